//! Kubernetes: objects to model, findings to Events, and the PortMap.
//!
//! [`connect`] gives a [`Cluster`], whose methods each spawn a task on the current tokio runtime and return its
//! handle. The tasks retry, and log a fault once and its end once. A call on a handle never blocks, and only `flush`
//! and `finish` wait for the network.
//!
//! ```no_run
//! # use portwatch_cluster::{Reporter, connect};
//! # async fn agent(change: portwatch_model::Change, map: portwatch_model::NodeMap) -> Result<(), Box<dyn std::error::Error>> {
//! let Some(cluster) = connect(None, None).await? else { return Ok(()) };
//! let mut pods = cluster.watch_pods("node-a");
//! let events = cluster.publish_events(Reporter::Agent, "node-a", false);
//! let mut port_map = cluster.write_port_map("node-a");
//!
//! // Both are safe to cancel, and never end: they suit the arms of a `select!` in a loop.
//! tokio::select! {
//!     pod_change = pods.next() => {}
//!     left_open = port_map.inherited() => {}
//! }
//! events.record(&change);
//! port_map.show(map);
//! let (limits, dropped) = (cluster.limits(), events.dropped());
//!
//! let deadline = std::time::Instant::now() + std::time::Duration::from_secs(1);
//! tokio::join!(events.flush(deadline), port_map.finish(deadline));
//! # Ok(()) }
//! ```

mod callers;
mod client;
mod clock;
mod cluster;
mod collection;
mod connect;
mod error;
mod events;
mod fault;
mod lineages;
mod list_splitter;
mod lock;
mod manifest;
mod mirror;
mod objects;
mod policy_kinds;
mod portmap;
mod promises;
mod raw;
mod resources;
#[cfg(test)]
mod scripted;
mod shared;
mod time;
mod watch;

pub use cluster::Cluster;
pub use connect::{ConnectError, UserOptions, connect, connect_as_user, tidied_proxy_variables};
pub use error::ApiError;
pub use events::{Publisher, Reporter};
pub use lineages::LineageReader;
pub use manifest::{Located, MAX_INPUT, ManifestError, Manifests, Room, read_manifests};
pub use mirror::Mirror;
pub use objects::policy_manifest;
pub use portmap::{LogWriter, MapWriter, load_snapshot, save_snapshot, stored_status};
pub use resources::{MapPart, NodeFilter, WORKLOAD_RESOURCES, WorkloadResource};
pub use watch::Watch;
