//! The parties to a port.

use std::fmt;
use std::sync::Arc;

use crate::{Demand, ObjectKey, ObjectRef, Origin, PodRef, PodUid, Process, Tenant};

/// A process as a message names it. Port maps leave the PID out, since it churns.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Program {
    /// The kernel keeps 15 bytes of it. Keys and metrics go by this one.
    pub name: String,
    /// The whole name, where `name` is cut.
    pub executable: Option<String>,
    pub pid: Option<u32>,
}

impl Program {
    /// What the kernel keeps of a process's name.
    pub const NAME_BYTES: usize = 15;

    /// The name that a process has when it runs a file of this name.
    pub fn cut_name(whole: &str) -> &str {
        whole.get(..Program::NAME_BYTES).unwrap_or(whole)
    }

    pub fn named(name: &str) -> Program {
        Program {
            name: name.into(),
            ..Program::default()
        }
    }

    pub fn whole_name(&self) -> &str {
        self.executable.as_deref().unwrap_or(&self.name)
    }
}

impl From<&Process> for Program {
    fn from(process: &Process) -> Program {
        Program {
            name: process.name.clone(),
            executable: process.executable.clone(),
            pid: Some(process.pid),
        }
    }
}

/// A party to a port: who holds it, claims it or wants it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// A pod or one of its containers, as its spec tells of it.
    pub fn in_pod(pod: &Arc<PodRef>, container: Option<&str>) -> Owner {
        Owner::Pod {
            pod: pod.clone(),
            container: container.map(String::from),
            program: None,
        }
    }

    pub fn pod(&self) -> Option<&Arc<PodRef>> {
        match self {
            Owner::Pod { pod, .. } => Some(pod),
            _ => None,
        }
    }

    pub fn tenant(&self) -> Tenant<'_> {
        match self {
            Owner::Pod { pod, .. } => Some(&pod.namespace),
            Owner::Object(object) => object.namespace.as_deref(),
            _ => None,
        }
    }

    /// One item of this owner's, in a total that counts items.
    pub fn demand(&self) -> Demand<'_> {
        Demand::one(self.tenant(), self.key())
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

    pub fn key(&self) -> OwnerKey {
        match self {
            Owner::Pod { pod, .. } => OwnerKey::Pod(pod.uid.clone()),
            Owner::UnlistedPod { uid, .. } => OwnerKey::Pod(uid.clone()),
            Owner::Host { unit, program } => OwnerKey::on_host(unit.as_deref(), &program.name),
            Owner::Kernel => OwnerKey::Kernel,
            Owner::Unknown => OwnerKey::Unknown,
            Owner::Object(object) => object.into(),
        }
    }
}

/// The same for as long as it is the same pod, unit, program or object, whatever its PID.
/// Its text is part of each Event's name, and so must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKey {
    Pod(PodUid),
    Unit(String),
    /// A host process in no unit, by its name.
    Process(String),
    Kernel,
    Unknown,
    Object {
        key: Box<ObjectKey>,
        uid: Option<String>,
    },
}

impl OwnerKey {
    fn on_host(unit: Option<&str>, process: &str) -> OwnerKey {
        unit.map_or_else(
            || OwnerKey::Process(process.into()),
            |unit| OwnerKey::Unit(unit.into()),
        )
    }
}

impl From<&Process> for OwnerKey {
    fn from(process: &Process) -> OwnerKey {
        match &process.origin {
            Origin::Pod { uid, .. } => OwnerKey::Pod(uid.clone()),
            Origin::Host { unit } => OwnerKey::on_host(unit.as_deref(), &process.name),
        }
    }
}

impl From<&ObjectRef> for OwnerKey {
    fn from(object: &ObjectRef) -> OwnerKey {
        OwnerKey::Object {
            key: object.key().into(),
            uid: object.uid.clone(),
        }
    }
}

impl fmt::Display for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            OwnerKey::Pod(uid) => write!(f, "pod {uid}"),
            OwnerKey::Unit(unit) => write!(f, "unit {unit}"),
            OwnerKey::Process(name) => write!(f, "process {name}"),
            OwnerKey::Kernel => f.write_str("kernel"),
            OwnerKey::Unknown => f.write_str("unknown"),
            OwnerKey::Object { key, uid } => {
                let uid = uid.as_deref().unwrap_or_default();
                write!(f, "{} {uid}", key.stored_text())
            }
        }
    }
}
