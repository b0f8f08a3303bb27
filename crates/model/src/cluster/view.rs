//! A whole cluster, and what manifests would add to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{
    Accepted, Coverage, EndpointSlice, Labels, NetworkPolicy, Node, Policies, Referrer, Service,
    SliceKey, Template, WorkloadSpec,
};
use crate::{
    FindingLog, NodeMap, ObjectKey, ObjectKind, ObjectRef, Pod, PodRef, PodUid, Port, Protocol,
    Time,
};

/// An agent writes at least every 10 minutes, so one whose map is older than this is not running.
pub const STALE_AFTER: Duration = Duration::from_secs(15 * 60);
/// A change in a map that is no news, as in its pods, is written at most this often.
pub const SLOW_WRITE_GAP: Duration = Duration::from_secs(60);
/// An agent that says that it stops has a successor within this time, or none is coming.
const HANDOVER: Duration = Duration::from_secs(25);

/// A pod that claims a host port, and that the scheduler has found no node for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingPod {
    pub pod: Arc<PodRef>,
    pub template: Template,
    pub since: Time,
    /// The scheduler's message says that some node lacked a free port.
    pub lacks_ports: bool,
}

impl PendingPod {
    /// It is blocked once it has waited so long. Autoscalers look every 10 s.
    pub const PATIENCE: Duration = Duration::from_secs(15);
    /// The same where an autoscaler is known to be at work, and may be slow to answer.
    pub const PATIENCE_WITH_AUTOSCALER: Duration = Duration::from_secs(60);
    /// The same once it has been promised a node. The Cluster Autoscaler and Karpenter give one up after this long.
    pub const PATIENCE_WITH_PROMISE: Duration = Duration::from_secs(15 * 60);
}

/// The pods of one namespace to which an autoscaler has promised a node within the last hour.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Promises {
    /// When this was read.
    pub as_of: Time,
    pub pods: BTreeSet<PodUid>,
}

/// The pods that a Service selects. Its EndpointSlices leave out those that have no address yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// When this was read.
    pub as_of: Time,
    /// The first few that have not finished. None if they could not be listed.
    pub pods: Option<Vec<Pod>>,
}

/// A node's map, with when its agent wrote it, by the API server's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMap {
    pub map: NodeMap,
    pub heartbeat: Time,
    /// It was the agent's last.
    pub has_stopped: bool,
    /// Empty unless a reader has asked for them, and has room.
    pub accepted: Vec<Accepted>,
}

impl StoredMap {
    /// One that is dated far ahead is of an unknown age.
    pub fn is_recent(&self, now: Time) -> bool {
        let life = if self.has_stopped {
            HANDOVER
        } else {
            STALE_AFTER
        };
        now.apart_from(self.heartbeat) <= life
    }
}

/// What is known of a cluster. A cluster rule is a function of this.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterView {
    pub now: Time,
    pub coverage: Coverage,
    pub nodes: BTreeMap<String, Node>,
    /// By node. An error says why the PortMap cannot be read.
    pub maps: BTreeMap<String, Result<StoredMap, String>>,
    pub services: BTreeMap<ObjectKey, Service>,
    /// None if they have not been read.
    pub slices: Option<BTreeMap<SliceKey, EndpointSlice>>,
    /// Node ports that Services had until a moment ago. A map may still show the proxy's socket.
    pub former_node_ports: BTreeSet<(Protocol, Port)>,
    pub workloads: BTreeMap<ObjectKey, WorkloadSpec>,
    pub policies: Policies,
    pub pending: BTreeMap<PodUid, PendingPod>,
    /// The pods that have a node and claim a host port. They are read only where there are to be no maps.
    pub placed: Option<BTreeMap<PodUid, Box<Pod>>>,
    /// Workloads and Pending pods, each with only those of its host ports that no pod of it has on a node now.
    pub idle: Vec<WorkloadSpec>,
    /// The controller's, where a command has read it.
    pub log: Option<FindingLog>,
    /// By namespace, for those with Pending pods.
    pub promises: BTreeMap<String, Promises>,
    /// By Service, for those that have failing callers and no ready endpoint.
    pub selections: BTreeMap<ObjectKey, Selection>,
    /// The pods at the addresses of calls that no map has, where a command has asked for them.
    pub unmapped: Vec<Pod>,
}

impl ClusterView {
    /// The map to draw conclusions from. That the node is not Ready outweighs whatever its last map said.
    pub fn live_map(&self, node: &str) -> Option<&NodeMap> {
        if self.is_down(node) {
            return None;
        }
        self.recent_map(node)
    }

    pub fn is_down(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|it| it.is_down)
    }

    /// The node's map, unless it is missing or stale.
    pub fn recent_map(&self, node: &str) -> Option<&NodeMap> {
        let stored = self.maps.get(node)?.as_ref().ok()?;
        stored.is_recent(self.now).then_some(&stored.map)
    }

    /// Whether each node that can run the agent has a live map.
    pub fn has_every_map(&self) -> bool {
        self.nodes
            .values()
            .all(|node| !node.can_run_agent() || self.live_map(&node.name).is_some())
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

    /// For the agents' own findings: a conflict may be the very reason why a node is not Ready.
    pub fn recent_maps(&self) -> impl Iterator<Item = (&Node, &NodeMap)> {
        self.nodes
            .values()
            .filter_map(|node| Some((node, self.recent_map(&node.name)?)))
    }

    /// The namespaces with a Pending pod whose patience has run out since their promises were read.
    pub fn outdated_promises(&self) -> BTreeSet<&str> {
        let is_undecided = |pending: &&PendingPod| {
            let known = self.promises.get(&pending.pod.namespace);
            let then = known.map_or(Duration::ZERO, |it| it.as_of.since(pending.since));
            let now = self.now.since(pending.since);
            let is_promised = known.is_some_and(|it| it.pods.contains(&pending.pod.uid));
            let marks = [PendingPod::PATIENCE, PendingPod::PATIENCE_WITH_AUTOSCALER];
            let has_passed_mark = marks.iter().any(|mark| then < *mark && *mark <= now);
            has_passed_mark && !is_promised && now < PendingPod::PATIENCE_WITH_PROMISE
        };
        let undecided = self.pending.values().filter(is_undecided);
        undecided.map(|it| it.pod.namespace.as_str()).collect()
    }

    pub fn services_in(&self, namespace: &str) -> impl Iterator<Item = &Service> {
        let first = ObjectKey {
            namespace: namespace.into(),
            kind: ObjectKind::Service,
            name: String::new(),
        };
        let from = self.services.range(first..);
        from.take_while(move |(key, _)| key.namespace == namespace)
            .map(|(_, it)| it)
    }

    pub fn slices_of(&self, service: &Service) -> impl Iterator<Item = &EndpointSlice> + use<'_> {
        let service = service.object.key();
        let first = SliceKey {
            service: service.clone(),
            name: String::new(),
        };
        let from = self.slices.as_ref().map(|slices| slices.range(first..));
        let own = from
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.service == service);
        own.map(|(_, slice)| slice)
    }

    pub fn slices_in(&self, namespace: &str) -> impl Iterator<Item = (&SliceKey, &EndpointSlice)> {
        let service = ObjectKey {
            namespace: namespace.into(),
            kind: ObjectKind::Service,
            name: String::new(),
        };
        let first = SliceKey {
            service,
            name: String::new(),
        };
        let from = self.slices.as_ref().map(|slices| slices.range(first..));
        from.into_iter()
            .flatten()
            .take_while(move |(key, _)| key.service.namespace == namespace)
    }

    /// With the whole name, if the view has the workload.
    pub fn workload_key_of(&self, pod: &PodRef) -> Option<ObjectKey> {
        let known = self.workload_of(pod).map(|it| it.object.key());
        known.or_else(|| pod.workload_key())
    }

    /// Of several Deployments whose long names start alike, the one whose labels the pod has.
    pub fn workload_of(&self, pod: &PodRef) -> Option<&WorkloadSpec> {
        let (stem, told) = (pod.workload_key()?, pod.workload.as_ref()?);
        if !told.may_be_cut() {
            return self.workloads.get(&stem);
        }
        let from = self.workloads.range(&stem..);
        let alike = from.take_while(|(key, _)| (*key).clone().as_its_pods_tell() == stem);
        let fitting = alike.filter(|(key, _)| key.name.starts_with(&told.name));
        let workloads = fitting.map(|(_, workload)| workload);
        workloads.min_by_key(|it| (it.is_deleted, !it.has_labels_of(pod)))
    }
}

/// An object in a manifest that has a port, leads to one, or bears on who may call whom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planned {
    Workload(WorkloadSpec),
    Service(Service),
    Policy(NetworkPolicy),
    Referrer(Referrer),
    Namespace(ObjectRef, Labels),
}

impl Planned {
    pub fn object(&self) -> &ObjectRef {
        match self {
            Planned::Workload(workload) => &workload.object,
            Planned::Service(service) => &service.object,
            Planned::Policy(policy) => &policy.object,
            Planned::Referrer(referrer) => &referrer.object,
            Planned::Namespace(object, _) => object,
        }
    }
}
