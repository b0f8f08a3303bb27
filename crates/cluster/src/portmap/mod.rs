//! The PortMap: one node's map, as the API server stores it.

mod read;
mod stored;
mod write;
mod writer;

pub use writer::MapWriter;

const COLLECTION: &str = "/apis/portwatch.kube/v1/portmaps";
