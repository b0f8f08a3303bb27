use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    BindError, Binding, Ephemeral, OpenFinding, Owner, PodRef, Port, PortRange, Protocol, Reason,
};

/// The most listeners, and the most claims, in one [`NodeMap`].
pub const MAX_MAPPED_PORTS: usize = 1000;
/// The most findings in one [`NodeMap`].
pub const MAX_MAPPED_FINDINGS: usize = 200;

/// One node's host ports. Nothing in it churns, so equal maps need no write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeMap {
    pub node: String,
    pub ephemeral: Ephemeral,
    pub node_ports: PortRange,
    /// Sorted, with one entry for each binding and owner.
    pub listeners: Vec<Listener>,
    /// Sorted.
    pub claims: Vec<Claim>,
    /// Silenced findings are left out.
    pub findings: Vec<OpenFinding>,
    /// Owners with more ports than the map has room for.
    pub cuts: Vec<Cut>,
    pub findings_cut: u32,
    pub agent: AgentState,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listener {
    pub binding: Binding,
    pub owner: Owner,
    /// The program chose the port. A port that the kernel chose is never a metric's attribute.
    pub fixed: bool,
}

/// A host port that the scheduler counts against a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub port: Port,
    pub protocol: Protocol,
    /// None for every address.
    pub host_ip: Option<IpAddr>,
    pub pod: Arc<PodRef>,
    pub container: String,
    /// If not, the claim is a NAT rule.
    pub host_network: bool,
    /// Something listens on the container port in the pod's network namespace. True where that cannot be seen.
    pub bound: bool,
    pub terminating: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub owner: Owner,
    /// How many of its ports are left out.
    pub ports: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentState {
    pub version: String,
    pub ebpf: Ebpf,
    /// What else the agent cannot do or see here.
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ebpf {
    Fexit,
    Tracepoint,
    /// By `--ebpf=off`.
    Disabled,
    /// With the reason.
    Unavailable(String),
}

impl Ebpf {
    pub fn as_str(&self) -> &'static str {
        match self {
            Ebpf::Fexit => "fexit",
            Ebpf::Tracepoint => "tracepoint",
            Ebpf::Disabled => "disabled",
            Ebpf::Unavailable(_) => "unavailable",
        }
    }

    pub fn is_on(&self) -> bool {
        matches!(self, Ebpf::Fexit | Ebpf::Tracepoint)
    }
}

/// A reduced mode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    /// A stable word, fit for a metric's attribute: `privileges`, `sock-diag`, `socket-options`, `sandboxed-pod`,
    /// `api-server` or `port-map`.
    pub kind: String,
    /// A sentence that says what is missing, and what to do.
    pub detail: String,
}

/// The figures of a node that churn, for metrics alone. Counts start with the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeStats {
    /// Established connections for each host TCP listener. A listener that is missing has none.
    pub connections: BTreeMap<Binding, u32>,
    /// Listeners on the pod network, on request. At most [`MAX_MAPPED_PORTS`].
    pub pod_listeners: Vec<Listener>,
    /// Every failed call, also those that are no fault.
    pub bind_failures: BTreeMap<BindError, u64>,
    /// Ephemeral ports that the host's connections to its busiest peer use.
    pub busiest_peer: u32,
    /// Open findings that are silenced.
    pub silenced: BTreeMap<Reason, u32>,
    /// Failed calls that were counted but not judged, because their source was over its limit.
    pub reports_dropped: u64,
    /// What the latest sweep of all namespaces took.
    pub scan_time: Duration,
    /// The time between sweeps. It stretches on a crowded node.
    pub scan_interval: Duration,
}
