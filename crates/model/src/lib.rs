//! Plain data that the other crates share. Nothing here does I/O or reads a clock.

pub mod cluster;
mod finding;
mod map;
mod observation;
mod owner;
mod pod;
mod port;
mod socket;
mod text;
mod time;

pub use finding::*;
pub use map::*;
pub use observation::*;
pub use owner::*;
pub use pod::*;
pub use port::*;
pub use socket::*;
pub use text::*;
pub use time::*;
