//! Plain data that the other crates share. Nothing here does I/O or reads a clock.

pub mod cluster;
mod finding;
mod intake;
mod limit;
mod map;
mod mapping;
mod object;
mod observation;
mod owner;
mod pod;
mod port;
mod query;
mod reason;
mod socket;
mod text;
mod time;
mod trace;

pub use finding::*;
pub use intake::*;
pub use limit::*;
pub use map::*;
pub use mapping::*;
pub use object::*;
pub use observation::*;
pub use owner::*;
pub use pod::*;
pub use port::*;
pub use query::*;
pub use reason::*;
pub use socket::*;
pub use text::*;
pub use time::*;
pub use trace::*;
