//! A whole cluster, and what manifests would add to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Node, Service, Template, WorkloadSpec};
use crate::{NodeMap, ObjectKey, ObjectRef, PodRef, PodUid, Port, Protocol, Time};

/// An agent writes at least every 10 minutes, so one whose map is older than this is not running.
pub const STALE_AFTER: Duration = Duration::from_secs(15 * 60);

/// A pod that claims a host port, and that the scheduler has found no node for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingPod {
    pub pod: Arc<PodRef>,
    pub template: Template,
    pub since: Time,
    /// The scheduler's message says that some node lacked a free port.
    pub lacks_ports: bool,
}

/// A node's map, with when its agent wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMap {
    pub map: NodeMap,
    pub heartbeat: Time,
}

/// What is known of a cluster. A cluster rule is a function of this.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterView {
    pub now: Time,
    pub nodes: BTreeMap<String, Node>,
    /// By node. An error says why the PortMap cannot be read.
    pub maps: BTreeMap<String, Result<StoredMap, String>>,
    /// Those that touch nodes.
    pub services: BTreeMap<ObjectKey, Service>,
    /// Node ports that Services had until a moment ago. A map may still show the proxy's socket.
    pub former_node_ports: BTreeSet<(Protocol, Port)>,
    pub workloads: BTreeMap<ObjectKey, WorkloadSpec>,
    pub pending: BTreeMap<PodUid, PendingPod>,
}

impl ClusterView {
    /// The node's map, unless it is missing or stale.
    pub fn live_map(&self, node: &str) -> Option<&NodeMap> {
        let stored = self.maps.get(node)?.as_ref().ok()?;
        (self.now.since(stored.heartbeat) <= STALE_AFTER).then_some(&stored.map)
    }

    /// A stale map counts: it is the best that is known.
    pub fn last_map(&self, node: &str) -> Option<&NodeMap> {
        Some(&self.maps.get(node)?.as_ref().ok()?.map)
    }

    pub fn last_maps(&self) -> impl Iterator<Item = (&Node, &NodeMap)> {
        self.nodes
            .values()
            .filter_map(|node| Some((node, self.last_map(&node.name)?)))
    }

    pub fn live_maps(&self) -> impl Iterator<Item = (&Node, &NodeMap)> {
        self.nodes
            .values()
            .filter_map(|node| Some((node, self.live_map(&node.name)?)))
    }

    pub fn workload_of(&self, pod: &PodRef) -> Option<&WorkloadSpec> {
        self.workloads.get(&pod.workload_key()?)
    }
}

/// An object in a manifest that can take a port on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planned {
    Workload(WorkloadSpec),
    Service(Service),
}

impl Planned {
    pub fn object(&self) -> &ObjectRef {
        match self {
            Planned::Workload(workload) => &workload.object,
            Planned::Service(service) => &service.object,
        }
    }
}
