//! What the cluster rules see.

mod coverage;
mod endpoints;
mod placement;
mod published;
mod service;
mod touched;
mod view;
mod workload;

pub use coverage::*;
pub use endpoints::*;
pub use placement::*;
pub use published::*;
pub use service::*;
pub use touched::*;
pub use view::*;
pub use workload::*;
