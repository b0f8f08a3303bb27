//! What the cluster rules see.

mod placement;
mod service;
mod view;
mod workload;

pub use placement::*;
pub use service::*;
pub use view::*;
pub use workload::*;
