//! What the cluster rules see.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use crate::{Address, Binding, Claim, NodeMap, ObjectRef, PodRef, PodUid, Port, Protocol, Time};

/// An agent writes at least every 10 minutes, so one whose map is older than this is not running.
pub const STALE_AFTER: Duration = Duration::from_secs(15 * 60);

pub type Labels = BTreeMap<String, String>;

/// Matches labels that meet every requirement, so an empty one matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed =
            || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || {
            Some((
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl Selector {
    pub fn exactly(labels: Labels) -> Selector {
        let equals = |(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        };
        Selector(labels.into_iter().map(equals).collect())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| {
            requirement.accepts(labels.get(&requirement.key).map(String::as_str))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    /// Those that keep new pods away. A cordon counts as its taint.
    pub taints: Vec<Taint>,
    /// Its InternalIPs.
    pub addresses: Vec<IpAddr>,
}

impl Node {
    /// Windows, Fargate and virtual nodes cannot.
    pub fn can_run_agent(&self) -> bool {
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        label("kubernetes.io/os").is_none_or(|os| os == "linux")
            && label("eks.amazonaws.com/compute-type") != Some("fargate")
            && label("type") != Some("virtual-kubelet")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// None matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        [
            (&self.key, &taint.key),
            (&self.value, &taint.value),
            (&self.effect, &taint.effect),
        ]
        .into_iter()
        .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == actual))
    }
}

/// One term of a required node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTerm {
    pub labels: Selector,
    /// On `metadata.name`, the only field that a term can match.
    pub name: Selector,
}

/// Which nodes a pod may land on, leaving resources and other pods aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub node_name: Option<String>,
    pub node_selector: Selector,
    /// If there are any, one must match.
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    pub fn admits(&self, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            !(term.labels.0.is_empty() && term.name.0.is_empty())
                && term.labels.matches(&node.labels)
                && term
                    .name
                    .0
                    .iter()
                    .all(|requirement| requirement.accepts(Some(&node.name)))
        };
        // A pod that names its node passes the scheduler by, and the kubelet heeds only NoExecute.
        let mut taints = node
            .taints
            .iter()
            .filter(|taint| self.node_name.is_none() || taint.effect == "NoExecute");
        self.node_name
            .as_ref()
            .is_none_or(|name| *name == node.name)
            && (self.terms.is_empty() || self.terms.iter().any(matches))
            && self.node_selector.matches(&node.labels)
            && taints.all(|taint| {
                self.tolerations
                    .iter()
                    .any(|toleration| toleration.tolerates(taint))
            })
    }
}

/// A host port that a pod's spec asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    pub port: Port,
    pub protocol: Protocol,
    /// None for an empty `hostIP` and for `0.0.0.0`.
    pub host_ip: Option<IpAddr>,
}

impl HostPort {
    /// The scheduler's rule. To it `::` is an address like any other.
    pub fn conflicts(self, other: HostPort) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && (self.host_ip.is_none() || other.host_ip.is_none() || self.host_ip == other.host_ip)
    }

    /// Where its traffic arrives.
    pub fn binding(self) -> Binding {
        Binding {
            port: self.port,
            protocol: self.protocol,
            address: self.host_ip.map_or(Address::ANY, Address::from),
        }
    }
}

impl From<&Claim> for HostPort {
    fn from(claim: &Claim) -> HostPort {
        HostPort {
            port: claim.port,
            protocol: claim.protocol,
            host_ip: claim.host_ip,
        }
    }
}

impl std::fmt::Display for HostPort {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let address = self.host_ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into()).into();
        Binding {
            address,
            ..self.binding()
        }
        .fmt(f)
    }
}

/// Whom a required anti-affinity keeps off a pod's node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repels {
    #[default]
    Nobody,
    /// By `matchLabelKeys`, so a rollout's new pod may join an old one.
    OwnRevision,
    Siblings,
}

/// What a pod's spec says of host ports and nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub labels: Labels,
    /// The pods' own ignore annotation.
    pub ignore: Option<String>,
    pub host_network: bool,
    /// Of containers and native sidecars, as the scheduler counts them.
    pub claims: Vec<HostPort>,
    /// On the host network: ports that probes connect to and no container declares.
    pub probed: Vec<HostPort>,
    pub placement: Placement,
    pub repels: Repels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    Count(u32),
    EveryNode,
}

/// A rolling update's limits, as numbers of pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rollout {
    pub surge: u32,
    pub unavailable: u32,
}

/// A workload's object, or a bare pod in a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkloadSpec {
    pub object: ObjectRef,
    /// The CronJob of a Job.
    pub parent: Option<ObjectRef>,
    /// The ignore annotation on the object itself.
    pub ignore: Option<String>,
    pub is_deleted: bool,
    pub replicas: Replicas,
    /// Of a Deployment or DaemonSet that updates by rolling.
    pub rollout: Option<Rollout>,
    /// None unless its pods use the host network or a host port.
    pub template: Option<Box<Template>>,
}

/// Namespace, kind and name.
pub type ObjectName = (String, String, String);

pub fn name_of(object: &ObjectRef) -> ObjectName {
    (
        object.namespace.clone().unwrap_or_default(),
        object.kind.clone(),
        object.name.clone(),
    )
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub object: ObjectRef,
    /// Empty where its endpoints are set by hand.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    pub external_ips: Vec<IpAddr>,
    pub health_check_node_port: Option<Port>,
    pub ipv4: bool,
    pub ipv6: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub protocol: Protocol,
    pub port: Port,
    pub node_port: Option<Port>,
    /// None if it is a name.
    pub target_port: Option<Port>,
}

impl Service {
    /// Its NodePorts and its health check's port.
    pub fn node_ports(&self) -> impl Iterator<Item = (Protocol, Port)> {
        let node_ports = self
            .ports
            .iter()
            .filter_map(|port| Some((port.protocol, port.node_port?)));
        node_ports.chain(
            self.health_check_node_port
                .map(|port| (Protocol::Tcp, port)),
        )
    }

    pub fn touches_nodes(&self) -> bool {
        !self.external_ips.is_empty() || self.node_ports().next().is_some()
    }

    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.object.namespace.as_deref() == Some(namespace)
            && !self.selector.is_empty()
            && self
                .selector
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
    }
}

/// A pod that claims a host port, and that the scheduler has found no node for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingPod {
    pub pod: Arc<PodRef>,
    pub template: Template,
    pub since: Time,
    /// The scheduler's message says that some node lacked a free port.
    pub lacks_ports: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMap {
    pub map: NodeMap,
    pub heartbeat: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterView {
    pub now: Time,
    pub nodes: BTreeMap<String, Node>,
    /// By node. An error says why the PortMap cannot be read.
    pub maps: BTreeMap<String, Result<StoredMap, String>>,
    /// Those that touch nodes.
    pub services: BTreeMap<ObjectName, Service>,
    /// Node ports that Services had until a moment ago. A map may still show the proxy's socket.
    pub former_node_ports: BTreeSet<(Protocol, Port)>,
    pub workloads: BTreeMap<ObjectName, WorkloadSpec>,
    pub pending: BTreeMap<PodUid, PendingPod>,
}

impl ClusterView {
    /// The node's map, unless it is missing or stale.
    pub fn live_map(&self, node: &str) -> Option<&NodeMap> {
        let stored = self.maps.get(node)?.as_ref().ok()?;
        (self.now.since(stored.heartbeat) <= STALE_AFTER).then_some(&stored.map)
    }

    pub fn live_maps(&self) -> impl Iterator<Item = (&Node, &NodeMap)> {
        self.nodes
            .values()
            .filter_map(|node| Some((node, self.live_map(&node.name)?)))
    }

    pub fn workload_of(&self, pod: &PodRef) -> Option<&WorkloadSpec> {
        let workload = pod.workload.as_ref()?;
        self.workloads.get(&(
            pod.namespace.clone(),
            workload.kind.clone(),
            workload.name.clone(),
        ))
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
