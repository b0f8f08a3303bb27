//! What the cluster rules see.

mod accepted;
mod coverage;
mod endpoints;
mod placement;
mod policy;
mod published;
mod referrer;
mod service;
mod touched;
mod view;
mod workload;

pub use accepted::*;
pub use coverage::*;
pub use endpoints::*;
pub use placement::*;
pub use policy::*;
pub use published::*;
pub use referrer::*;
pub use service::*;
pub use touched::*;
pub use view::*;
pub use workload::*;
