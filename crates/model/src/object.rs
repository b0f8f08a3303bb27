//! Kubernetes objects by name.

use std::fmt;

/// A ReplicaSet's name has 253 bytes at most, of which up to 11 are its hash. The rest is the start of its Deployment's.
pub(crate) const DEPLOYMENT_STEM: usize = 242;

/// A kind of object that controls pods.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    /// Of Argo Rollouts.
    Rollout,
    StatefulSet,
    /// One whose ways portwatch does not know.
    Other(Box<str>),
}

impl WorkloadKind {
    const KNOWN: [WorkloadKind; 8] = [
        WorkloadKind::CronJob,
        WorkloadKind::DaemonSet,
        WorkloadKind::Deployment,
        WorkloadKind::Job,
        WorkloadKind::ReplicaSet,
        WorkloadKind::ReplicationController,
        WorkloadKind::Rollout,
        WorkloadKind::StatefulSet,
    ];

    /// As much of such a workload's name as all its pods tell.
    pub fn stem<'a>(&self, name: &'a str) -> &'a str {
        match self {
            WorkloadKind::Deployment => name.get(..DEPLOYMENT_STEM).unwrap_or(name),
            _ => name,
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            WorkloadKind::CronJob => "CronJob",
            WorkloadKind::DaemonSet => "DaemonSet",
            WorkloadKind::Deployment => "Deployment",
            WorkloadKind::Job => "Job",
            WorkloadKind::ReplicaSet => "ReplicaSet",
            WorkloadKind::ReplicationController => "ReplicationController",
            WorkloadKind::Rollout => "Rollout",
            WorkloadKind::StatefulSet => "StatefulSet",
            WorkloadKind::Other(kind) => kind,
        }
    }
}

impl From<&str> for WorkloadKind {
    fn from(name: &str) -> WorkloadKind {
        let known = WorkloadKind::KNOWN
            .into_iter()
            .find(|kind| kind.as_str() == name);
        known.unwrap_or_else(|| WorkloadKind::Other(name.into()))
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A kind of object that a finding or an answer can be about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    Node,
    Pod,
    Service,
    Workload(WorkloadKind),
    NetworkPolicy,
    Ingress,
    MutatingWebhooks,
    ValidatingWebhooks,
    /// An IP address that no object has.
    Address,
}

impl ObjectKind {
    pub fn as_str(&self) -> &str {
        match self {
            ObjectKind::Node => "Node",
            ObjectKind::Pod => "Pod",
            ObjectKind::Service => "Service",
            ObjectKind::Workload(kind) => kind.as_str(),
            ObjectKind::NetworkPolicy => "NetworkPolicy",
            ObjectKind::Ingress => "Ingress",
            ObjectKind::MutatingWebhooks => "MutatingWebhookConfiguration",
            ObjectKind::ValidatingWebhooks => "ValidatingWebhookConfiguration",
            ObjectKind::Address => "Address",
        }
    }

    pub fn is_of_webhooks(&self) -> bool {
        matches!(
            self,
            ObjectKind::MutatingWebhooks | ObjectKind::ValidatingWebhooks
        )
    }

    pub fn workload(&self) -> Option<&WorkloadKind> {
        match self {
            ObjectKind::Workload(kind) => Some(kind),
            _ => None,
        }
    }
}

impl From<&str> for ObjectKind {
    fn from(name: &str) -> ObjectKind {
        let plain = [
            ObjectKind::Node,
            ObjectKind::Pod,
            ObjectKind::Service,
            ObjectKind::NetworkPolicy,
        ];
        let known = plain.into_iter().find(|kind| kind.as_str() == name);
        known.unwrap_or_else(|| ObjectKind::Workload(name.into()))
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What a manifest and the live object that it would replace have in common.
/// Prints as `Deployment shop/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// Empty for a kind that has none, such as a Node.
    pub namespace: String,
    pub kind: ObjectKind,
    pub name: String,
}

impl ObjectKey {
    /// Its part of an Event's name, which must never change, however messages print it.
    pub(crate) fn stored_text(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    /// The same as [`crate::PodRef::workload_key`] of its pods.
    pub fn as_its_pods_tell(mut self) -> ObjectKey {
        if let ObjectKind::Workload(kind) = &self.kind {
            self.name.truncate(kind.stem(&self.name).len());
        }
        self
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// A Kubernetes object that an Event can go on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: ObjectKind,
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
            kind: ObjectKind::Node,
            namespace: None,
            name: name.into(),
            uid: Some(name.into()),
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey {
            namespace: self.namespace.clone().unwrap_or_default(),
            kind: self.kind.clone(),
            name: self.name.clone(),
        }
    }
}
