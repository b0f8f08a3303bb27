//! The fields of Kubernetes objects that portwatch reads, and how they become model data.

mod affinity;
mod endpoint_slice;
mod metadata;
mod node;
mod pod;
mod policy;
mod referrer;
mod selector;
mod service;
mod spec;
mod workload;

pub(crate) use endpoint_slice::EndpointSlice;
pub(crate) use metadata::{Version, Versioned, Writer};
pub(crate) use node::Node;
pub(crate) use pod::Pod;
pub use policy::policy_manifest;
pub(crate) use policy::{Namespace, NetworkPolicy};
pub(crate) use referrer::{Ingress, Webhooks};
pub(crate) use service::Service;
pub(crate) use workload::Workload;
