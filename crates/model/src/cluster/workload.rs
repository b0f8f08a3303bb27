//! What workloads ask for.

use super::{Labels, Placement, TargetPort};
use crate::{DeclaredPort, Guards, HostPort, ObjectRef, PodRef, Port, ProbeKind, Time};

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
    /// Those of the claims that get a NAT rule.
    pub mapped: Vec<HostPort>,
    /// On the host network: ports that probes connect to and no container declares.
    pub probed: Vec<HostPort>,
    /// On the host network: those of ordinary init containers, which the scheduler does not count.
    pub at_start: Vec<HostPort>,
    pub placement: Placement,
    pub repels: Repels,
}

/// The labels and ports of a workload's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    pub labels: Labels,
    /// Those that run for as long as the pod does.
    pub containers: Vec<OutlinedContainer>,
}

/// The ports that a container declares and probes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutlinedContainer {
    pub name: String,
    /// It is a native sidecar.
    pub is_sidecar: bool,
    pub ports: Vec<DeclaredPort>,
    /// Each TCP, HTTP or gRPC probe, with its port as it is written.
    pub probes: Vec<(ProbeKind, TargetPort)>,
}

impl Outline {
    /// Those that any of its containers declares.
    pub fn ports(&self) -> impl Iterator<Item = &DeclaredPort> {
        self.containers.iter().flat_map(|it| &it.ports)
    }
}

impl OutlinedContainer {
    /// The kubelet looks for a probe's named port in the probe's own container alone.
    pub fn number_of(&self, port: &TargetPort) -> Option<Port> {
        match port {
            TargetPort::Number(number) => Some(*number),
            TargetPort::Name(name) => {
                let named = self.ports.iter().find(|it| it.name == *name);
                named.map(|it| it.container_port)
            }
        }
    }
}

/// What a Deployment, a StatefulSet or a DaemonSet says of the pods that it keeps running.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Servers {
    pub labels: Labels,
    pub guards: Guards,
    /// When the workload was.
    pub created: Time,
    /// It is a DaemonSet, and some node that should have a Ready pod of it has none.
    pub lacks_some: bool,
}

/// How many pods a workload wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    Count(u32),
    EveryNode,
}

/// A rolling update's limits, as numbers of pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RollingUpdate {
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
    /// It is a Job that has ended.
    pub is_finished: bool,
    pub replicas: Replicas,
    /// Of a Deployment or DaemonSet that updates by rolling.
    pub rollout: Option<RollingUpdate>,
    /// None unless its pods use the host network or a host port.
    pub template: Option<Box<Template>>,
    /// Only of a manifest, and not of one that is a mere patch.
    pub outline: Option<Box<Outline>>,
    pub servers: Option<Box<Servers>>,
}

impl WorkloadSpec {
    /// Of one pod, with nothing else known.
    pub fn single(object: ObjectRef, template: Option<Template>) -> WorkloadSpec {
        WorkloadSpec {
            object,
            parent: None,
            ignore: None,
            is_deleted: false,
            is_finished: false,
            replicas: Replicas::Count(1),
            rollout: None,
            template: template.map(Box::new),
            outline: None,
            servers: None,
        }
    }

    /// Whether the pod has all the labels of its template, as far as that is known.
    pub fn has_labels_of(&self, pod: &PodRef) -> bool {
        let is_set = |(key, value): (&String, &String)| pod.may_have_label(key, value);
        let labels = self.template.as_ref().map(|it| &it.labels);
        labels.is_some_and(|it| !it.is_empty() && it.iter().all(is_set))
    }

    /// Whether its own spec keeps it from ever having two pods.
    pub fn runs_alone(&self) -> bool {
        matches!(self.replicas, Replicas::Count(0 | 1))
            && self.rollout.is_none_or(|rollout| rollout.surge == 0)
    }
}
