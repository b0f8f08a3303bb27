use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::{Port, Protocol, Time};

/// The annotation that silences findings.
pub const IGNORE_ANNOTATION: &str = "portwatch.kube/ignore";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodUid(pub String);

impl fmt::Display for PodUid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What controls a pod, in the pod's namespace. A ReplicaSet that a Deployment made counts as that Deployment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub kind: String,
    pub name: String,
}

/// The part of a pod that findings and port maps carry. Prints as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    /// The uid that cgroups and Events use. For a static pod that is its config hash, not the mirror pod's uid.
    pub uid: PodUid,
    /// None for a bare or static pod.
    pub workload: Option<Workload>,
    pub labels: BTreeMap<String, String>,
    /// The value of [`IGNORE_ANNOTATION`].
    pub ignore: Option<String>,
}

impl PodRef {
    /// Whether one workload controls both.
    pub fn is_sibling_of(&self, other: &PodRef) -> bool {
        self.workload.is_some()
            && self.workload == other.workload
            && self.namespace == other.namespace
    }
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A pod on this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub id: Arc<PodRef>,
    pub created: Time,
    /// `pod-template-hash` or `controller-revision-hash`.
    pub revision: Option<String>,
    pub is_static: bool,
    pub host_network: bool,
    /// The primary address comes first. Empty until the sandbox is up.
    pub ips: Vec<IpAddr>,
    /// It has a deletion timestamp.
    pub terminating: bool,
    /// `terminationGracePeriodSeconds`, or the deletion's own if that is longer.
    pub grace: Duration,
    /// Its phase is Succeeded or Failed.
    pub finished: bool,
    /// A required anti-affinity term selects the pod's own labels.
    pub repels_siblings: bool,
    pub runtime_class: Option<String>,
    /// Init containers first.
    pub containers: Vec<Container>,
}

impl Pod {
    /// A pod of which only the name is known.
    pub fn named(id: Arc<PodRef>) -> Pod {
        Pod {
            id,
            created: Time(0),
            revision: None,
            is_static: false,
            host_network: false,
            ips: Vec::new(),
            terminating: false,
            grace: Duration::from_secs(30),
            finished: false,
            repels_siblings: false,
            runtime_class: None,
            containers: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerKind {
    Regular,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    Init,
    /// From `kubectl debug`.
    Ephemeral,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub kind: ContainerKind,
    pub ports: Vec<DeclaredPort>,
    pub probes: Vec<Probe>,
    /// Of the current or latest run, without the `containerd://` prefix.
    pub id: Option<String>,
    /// None unless it is running.
    pub running_since: Option<Time>,
    /// Its startup probe has passed, or it has none.
    pub started: bool,
    pub ready: bool,
    pub restarts: u32,
    /// The latest run that has ended: `state.terminated`, or else `lastState.terminated`.
    pub last_run: Option<Run>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: Option<String>,
    pub started: Time,
    pub finished: Time,
    pub exit_code: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeclaredPort {
    pub protocol: Protocol,
    pub container_port: Port,
    /// On the host network this is always the container port.
    pub host_port: Option<Port>,
    /// None for an empty `hostIP` and for `0.0.0.0`.
    pub host_ip: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub kind: ProbeKind,
    /// Of a TCP, HTTP or gRPC probe, with a name looked up in the container's ports. None for an exec probe.
    pub port: Option<Port>,
    /// The probe's `host`, where it sets one.
    pub host: Option<String>,
    pub initial_delay: Duration,
    pub period: Duration,
    pub failure_threshold: u32,
}

/// What the watch of this node's pods reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodChange {
    /// Every pod on the node. The watch is live from here on.
    Listed(Vec<Pod>),
    Applied(Pod),
    Deleted(PodUid),
    /// The watch broke: what is known may be stale until the next `Listed`.
    Lost,
}
