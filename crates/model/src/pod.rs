//! Pods, as the API server tells of them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::object::DEPLOYMENT_STEM;
use crate::{
    Guards, HostPort, ObjectKey, ObjectKind, ObjectRef, Port, Protocol, Time, WorkloadKind,
};

/// The annotation that silences findings.
pub const IGNORE_ANNOTATION: &str = "portwatch.kube/ignore";
/// Its value ends the name of a Deployment's ReplicaSet.
pub const DEPLOYMENT_REVISION_LABEL: &str = "pod-template-hash";
/// The same for an Argo Rollout.
pub const ROLLOUT_REVISION_LABEL: &str = "rollouts-pod-template-hash";

/// A pod's uid.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodUid(pub String);

impl PodUid {
    /// A static pod whose manifest gives no uid has a hash for one, with no dashes.
    pub fn is_config_hash(&self) -> bool {
        !self.0.contains('-')
    }
}

impl fmt::Display for PodUid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What controls a pod, in the pod's namespace. A ReplicaSet counts as the Deployment or Rollout that made it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
    /// Empty if unknown.
    pub api_version: String,
    /// Known only of a pod's own controller.
    pub uid: Option<String>,
}

pub(crate) const REVISION_LABELS: [&str; 3] = [
    DEPLOYMENT_REVISION_LABEL,
    ROLLOUT_REVISION_LABEL,
    "controller-revision-hash",
];

impl Workload {
    /// Whether its true name may be longer.
    pub fn may_be_cut(&self) -> bool {
        self.kind == WorkloadKind::Deployment && self.name.len() >= DEPLOYMENT_STEM
    }
}

/// The part of a pod that findings and port maps carry. Prints as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    /// The uid that cgroups and Events use. For a static pod that is its config hash or the uid in its
    /// manifest, not the mirror pod's.
    pub uid: PodUid,
    pub is_static: bool,
    /// None for a bare or static pod.
    pub workload: Option<Workload>,
    pub labels: Arc<BTreeMap<String, String>>,
    /// The value of [`IGNORE_ANNOTATION`].
    pub ignore: Option<Arc<str>>,
}

impl PodRef {
    pub fn object(&self) -> ObjectRef {
        ObjectRef {
            api_version: "v1".into(),
            kind: ObjectKind::Pod,
            namespace: Some(self.namespace.clone()),
            name: self.name.clone(),
            uid: Some(self.uid.0.clone()),
        }
    }

    /// A static pod is named after its node. This is the rest, which its copies on other nodes share.
    pub fn static_name(&self, node: &str) -> Option<&str> {
        let name = self.name.strip_suffix(node)?.strip_suffix('-');
        name.filter(|_| self.is_static)
    }

    /// Equal for all pods of a workload. It has only the [stem](WorkloadKind::stem) of the name.
    pub fn workload_key(&self) -> Option<ObjectKey> {
        self.workload.as_ref().map(|workload| ObjectKey {
            namespace: self.namespace.clone(),
            kind: ObjectKind::Workload(workload.kind.clone()),
            name: workload.kind.stem(&workload.name).into(),
        })
    }

    /// The object to ask the API server for: its workload, or the ReplicaSet where that alone has the whole name.
    pub fn controller_key(&self) -> Option<ObjectKey> {
        let (workload, key) = (self.workload.as_ref()?, self.workload_key()?);
        match self.labels.get(DEPLOYMENT_REVISION_LABEL) {
            Some(hash) if workload.may_be_cut() => Some(ObjectKey {
                kind: ObjectKind::Workload(WorkloadKind::ReplicaSet),
                name: format!("{}-{hash}", workload.name),
                ..key
            }),
            _ => Some(key),
        }
    }

    /// Its workload, as far as the pod tells of it.
    pub fn workload_object(&self) -> Option<ObjectRef> {
        self.workload.as_ref().map(|workload| ObjectRef {
            api_version: workload.api_version.clone(),
            kind: ObjectKind::Workload(workload.kind.clone()),
            namespace: Some(self.namespace.clone()),
            name: workload.name.clone(),
            uid: workload.uid.clone(),
        })
    }

    pub fn workload_kind(&self) -> Option<&WorkloadKind> {
        self.workload.as_ref().map(|workload| &workload.kind)
    }

    /// Which of its workload's templates it was made from.
    pub fn revision(&self) -> Option<&str> {
        REVISION_LABELS
            .into_iter()
            .find_map(|label| self.labels.get(label))
            .map(String::as_str)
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
    /// The uid of its object in the API server, which for a static pod is its mirror.
    pub object_uid: PodUid,
    pub created: Time,
    /// Empty until it is scheduled.
    pub node: String,
    /// Its Ready condition is not True, whatever its containers say: a readiness gate is closed, or its node is down.
    pub is_marked_unready: bool,
    /// When it last became Ready or unready.
    pub readiness_changed: Time,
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
    pub guards: Guards,
    /// Init containers first.
    pub containers: Vec<Container>,
    /// It declares more ports than were [kept](Pod::trim), and so many of those are the host's.
    pub has_ports_cut: bool,
    pub host_ports_cut: u32,
}

impl Pod {
    /// Whether Services send it traffic.
    pub fn is_ready(&self) -> bool {
        let mut lasting = self.containers.iter().filter(|it| it.kind.is_lasting());
        !(self.terminating || self.finished || self.is_marked_unready || self.containers.is_empty())
            && lasting.all(|container| container.ready)
    }

    /// A pod of which only the name is known.
    pub fn named(id: Arc<PodRef>) -> Pod {
        Pod {
            object_uid: id.uid.clone(),
            id,
            created: Time(0),
            node: String::new(),
            is_marked_unready: false,
            readiness_changed: Time(0),
            host_network: false,
            ips: Vec::new(),
            terminating: false,
            grace: Duration::from_secs(30),
            finished: false,
            repels_siblings: false,
            runtime_class: None,
            guards: Guards::default(),
            containers: Vec::new(),
            has_ports_cut: false,
            host_ports_cut: 0,
        }
    }
}

/// When a container runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerKind {
    Regular,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    Init,
    /// From `kubectl debug`.
    Ephemeral,
}

/// A container of a pod, with its status.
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
    /// It is started again even if it exits with 0.
    pub restarts_always: bool,
    /// It is not started again even if it fails.
    pub runs_once: bool,
    /// The latest run that has ended: `state.terminated`, or else `lastState.terminated`.
    pub last_run: Option<Run>,
}

/// One run of a container that has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: Option<String>,
    pub started: Time,
    pub finished: Time,
    pub exit_code: i32,
    pub out_of_memory: bool,
}

/// An entry of a container's `ports`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredPort {
    /// It may be empty.
    pub name: String,
    pub protocol: Protocol,
    pub container_port: Port,
    /// On the host network this is always the container port.
    pub host_port: Option<Port>,
    /// None for an empty `hostIP`, and on the host network for `0.0.0.0`.
    pub host_ip: Option<IpAddr>,
}

impl ContainerKind {
    /// Whether it runs for as long as its pod does. The scheduler counts the ports of these alone.
    pub fn is_lasting(self) -> bool {
        matches!(self, ContainerKind::Regular | ContainerKind::Sidecar)
    }
}

impl DeclaredPort {
    pub fn on_host(&self) -> Option<HostPort> {
        Some(HostPort {
            port: self.host_port?,
            protocol: self.protocol,
            host_ip: self.host_ip,
        })
    }
}

/// What a probe decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

impl ProbeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            ProbeKind::Startup => "startup",
            ProbeKind::Readiness => "readiness",
            ProbeKind::Liveness => "liveness",
        }
    }
}

/// One of a container's probes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub kind: ProbeKind,
    /// Of a TCP, HTTP or gRPC probe, with a name looked up in the container's ports. None for an exec probe.
    pub port: Option<Port>,
    /// The probe's `host`, where it sets one.
    pub host: Option<String>,
    /// Of an exec probe: the words of its command, without folders. Any of them may name a program.
    pub command: Vec<String>,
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
    /// With its [`Pod::object_uid`].
    Deleted(PodUid),
    /// The watch broke: what is known may be stale until the next `Listed`.
    Lost,
}
