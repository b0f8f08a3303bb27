//! What an agent shows of its node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{
    AcceptQueue, BindError, Binding, CallSeries, Calls, Ephemeral, FailingCall, History, HostPort,
    LeftOut, Limit, Loss, MappedPod, OpenFinding, Owner, PodRef, PortRange, Reason, Refusal,
    Silenced, Time,
};

/// One node's ports. It has no PIDs, which would change all the time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeMap {
    pub node: String,
    pub ephemeral: Ephemeral,
    pub node_ports: PortRange,
    /// Sorted, with one entry for each binding and owner.
    pub listeners: Vec<Listener>,
    /// Sorted. Their ports are not among the listeners.
    pub pools: Vec<Pool>,
    /// Sorted.
    pub claims: Vec<Claim>,
    /// Sorted by [`MappedPod::key`]. Nothing is known of a pod that is missing, as all are from the oldest stored maps.
    pub pods: Vec<MappedPod>,
    pub refusals: Vec<Refusal>,
    /// None where they are not watched, or the agent is told to keep calls out.
    pub failing: Option<Vec<FailingCall>>,
    pub losses: Vec<Loss>,
    /// Silenced findings are left out.
    pub findings: Vec<OpenFinding>,
    /// Owners with more ports than the map has room for.
    pub cuts: Vec<Cut>,
    /// How many findings are left out, with those for which another stands.
    pub findings_cut: u32,
    pub left_out: LeftOut,
    /// None in an older stored map.
    pub silenced: Option<Silenced>,
    /// None in an older stored map.
    pub history: Option<History>,
    /// None where the agent is told to keep them out.
    pub calls: Option<Arc<Calls>>,
    pub agent: AgentState,
}

impl NodeMap {
    /// Of a node that has nothing, with the usual ranges.
    pub fn empty(node: String, agent: AgentState) -> NodeMap {
        NodeMap {
            node,
            ephemeral: Ephemeral::default(),
            node_ports: PortRange::NODE_PORTS,
            listeners: Vec::new(),
            pools: Vec::new(),
            claims: Vec::new(),
            pods: Vec::new(),
            refusals: Vec::new(),
            failing: Some(Vec::new()),
            losses: Vec::new(),
            findings: Vec::new(),
            cuts: Vec::new(),
            findings_cut: 0,
            left_out: LeftOut::default(),
            silenced: None,
            history: None,
            calls: None,
            agent,
        }
    }

    /// Whether it differs from the other in more than the times and counts of calls, which change all the time.
    pub fn is_worth_writing_over(&self, other: &NodeMap) -> bool {
        let revision = |map: &NodeMap| map.calls.as_ref().map(|it| it.revision);
        let steady = |map: &NodeMap| {
            let mut steady = map.clone();
            steady.calls = None;
            for call in steady.failing.iter_mut().flatten() {
                (call.last, call.worked) = (Time(0), call.worked.map(|_| Time(0)));
            }
            steady
        };
        revision(self) != revision(other) || steady(self) != steady(other)
    }

    pub fn failing_calls(&self) -> &[FailingCall] {
        self.failing.as_deref().unwrap_or_default()
    }

    pub fn pods_in(&self, namespace: &str) -> &[MappedPod] {
        let from = &self.pods[self.pods.partition_point(|it| it.key().0 < namespace)..];
        &from[..from.partition_point(|it| it.key().0 == namespace)]
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&MappedPod> {
        let index = self
            .pods
            .binary_search_by(|it| it.key().cmp(&(namespace, name)));
        self.pods.get(index.ok()?)
    }
}

/// A TCP listener or an unconnected UDP socket. One stands for all that its owner has on that binding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Listener {
    pub binding: Binding,
    pub owner: Owner,
    /// The program chose the port. A port that the kernel chose is never a metric's attribute.
    pub fixed: bool,
    /// It is known to have SO_REUSEPORT, so a replica can bind beside it.
    pub reuse_port: bool,
}

/// The UDP ports that one owner keeps opening and closing, as a media relay does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub ports: PortRange,
    pub owner: Owner,
}

/// A host port that the scheduler counts against a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    pub wanted: HostPort,
    pub pod: Arc<PodRef>,
    pub container: String,
    pub kind: ClaimKind,
    /// Something listens on the container port in the pod's network namespace. True where that cannot be seen.
    pub bound: bool,
    pub terminating: bool,
}

impl Claim {
    pub fn owner(&self) -> Owner {
        Owner::in_pod(&self.pod, Some(&self.container))
    }
}

/// What a claim does besides keeping other pods off the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClaimKind {
    /// Nothing: the pod binds the port itself.
    HostNetwork,
    /// A NAT rule leads the port to the pod.
    Mapped,
    /// Nothing: it is a native sidecar's, and the kubelet maps the ports of `spec.containers` alone.
    Unmapped,
}

/// An owner with more ports than a map has room for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub owner: Owner,
    /// How many of its ports are left out.
    pub ports: u32,
}

/// What an agent says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AgentState {
    pub version: String,
    pub ebpf: Ebpf,
    /// What else the agent cannot do or see here.
    pub limits: Vec<Limit>,
    /// One of the limits may hide listeners on the host network.
    pub misses_listeners: bool,
}

/// The hook that the tracer uses, or why it has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ebpf {
    Fexit,
    Kprobe,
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
            Ebpf::Kprobe => "kprobe",
            Ebpf::Tracepoint => "tracepoint",
            Ebpf::Disabled => "disabled",
            Ebpf::Unavailable(_) => "unavailable",
        }
    }

    pub fn is_on(&self) -> bool {
        matches!(self, Ebpf::Fexit | Ebpf::Kprobe | Ebpf::Tracepoint)
    }
}

/// The figures of a node that churn, for metrics alone. Counts start with the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeStats {
    /// Established connections for each host TCP listener. A listener that is missing has none.
    pub connections: BTreeMap<Binding, u32>,
    /// Listeners on the pod network, on request.
    pub pod_listeners: Vec<Listener>,
    /// The fullest first.
    pub queues: Vec<DroppingListener>,
    /// Every failed call, also those that are no fault.
    pub bind_failures: BTreeMap<BindError, u64>,
    /// How often each verdict on a failed call was given.
    pub verdicts: BTreeMap<VerdictName, u64>,
    pub calls: Vec<(CallSeries, u64)>,
    /// Calls and drops that the kernel's counts, or the series, had no room for.
    pub calls_uncounted: u64,
    /// Ephemeral ports that the host's connections to its busiest peer use.
    pub busiest_peer: u32,
    /// Open findings that are silenced.
    pub silenced: BTreeMap<Reason, u32>,
    /// Failed calls that were counted but not judged, because their source was over its limit.
    pub reports_dropped: u64,
    /// Calls whose kprobes did not fire, so that their results are unknown.
    pub probes_missed: u64,
    /// What the latest sweep of all namespaces took.
    pub scan_time: Duration,
    /// The time between sweeps. It stretches on a crowded node.
    pub scan_interval: Duration,
}

/// A listener that has dropped connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DroppingListener {
    pub listener: Listener,
    pub is_on_host: bool,
    pub queue: AcceptQueue,
}

/// A verdict on a failed call, as the log and the metrics name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VerdictName {
    /// `fault` or `excuse`.
    pub kind: &'static str,
    /// Which harm or excuse.
    pub name: &'static str,
}
