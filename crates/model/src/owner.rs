use std::sync::Arc;

use crate::{PodRef, PodUid};

/// A process as a message names it. Port maps leave the PID out, since it churns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub name: String,
    pub pid: Option<u32>,
}

/// A party to a port: who holds it, claims it or wants it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Pod {
        pod: Arc<PodRef>,
        container: Option<String>,
        program: Option<Program>,
    },
    /// A pod that only its cgroup tells of: there is no cluster, or the API server does not list it.
    UnlistedPod {
        uid: PodUid,
        container_id: Option<String>,
        program: Program,
    },
    Host {
        unit: Option<String>,
        program: Program,
    },
    Kernel,
    Unknown,
    /// A Service or a workload.
    Object(ObjectRef),
}

impl Owner {
    pub fn pod(&self) -> Option<&Arc<PodRef>> {
        match self {
            Owner::Pod { pod, .. } => Some(pod),
            _ => None,
        }
    }

    pub fn pod_uid(&self) -> Option<&PodUid> {
        match self {
            Owner::Pod { pod, .. } => Some(&pod.uid),
            Owner::UnlistedPod { uid, .. } => Some(uid),
            _ => None,
        }
    }

    pub fn container(&self) -> Option<&str> {
        match self {
            Owner::Pod { container, .. } => container.as_deref(),
            _ => None,
        }
    }

    pub fn program(&self) -> Option<&Program> {
        match self {
            Owner::Pod { program, .. } => program.as_ref(),
            Owner::UnlistedPod { program, .. } | Owner::Host { program, .. } => Some(program),
            _ => None,
        }
    }

    pub fn without_pid(mut self) -> Owner {
        if let Owner::Pod {
            program: Some(program),
            ..
        }
        | Owner::UnlistedPod { program, .. }
        | Owner::Host { program, .. } = &mut self
        {
            program.pid = None;
        }
        self
    }

    /// The same for as long as it is the same pod, unit or program, whatever its PID.
    pub fn identity(&self) -> String {
        match self {
            Owner::Pod { pod, .. } => format!("pod {}", pod.uid),
            Owner::UnlistedPod { uid, .. } => format!("pod {uid}"),
            Owner::Host {
                unit: Some(unit), ..
            } => format!("unit {unit}"),
            Owner::Host {
                unit: None,
                program,
            } => format!("process {}", program.name),
            Owner::Kernel => "kernel".into(),
            Owner::Unknown => "unknown".into(),
            Owner::Object(object) => object.identity(),
        }
    }
}

/// A Kubernetes object that an Event can go on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// None for a Node.
    pub namespace: Option<String>,
    pub name: String,
    pub uid: Option<String>,
}

impl ObjectRef {
    /// `kubectl describe node` finds Events whose uid is the Node's name, as the kubelet writes them.
    pub fn node(name: &str) -> ObjectRef {
        ObjectRef {
            api_version: "v1".into(),
            kind: "Node".into(),
            namespace: None,
            name: name.into(),
            uid: Some(name.into()),
        }
    }

    pub fn pod(pod: &PodRef) -> ObjectRef {
        ObjectRef {
            api_version: "v1".into(),
            kind: "Pod".into(),
            namespace: Some(pod.namespace.clone()),
            name: pod.name.clone(),
            uid: Some(pod.uid.0.clone()),
        }
    }

    pub fn identity(&self) -> String {
        let (namespace, uid) = (
            self.namespace.as_deref().unwrap_or(""),
            self.uid.as_deref().unwrap_or(""),
        );
        format!("{} {namespace}/{} {uid}", self.kind, self.name)
    }
}
