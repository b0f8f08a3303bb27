//! What the cluster rules see.

mod coverage;
mod endpoints;
mod placement;
mod service;
mod view;
mod workload;

pub use coverage::*;
pub use endpoints::*;
pub use placement::*;
pub use service::*;
pub use view::*;
pub use workload::*;
