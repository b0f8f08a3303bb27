//! Who reads a message, and so whom it may name.

use std::net::SocketAddr;

use portwatch_model::{ObjectKind, ObjectRef, Owner, PodRef, Words};

use super::phrases::{capitalised, process};

/// Names the parties of a message, as far as its reader may know them.
pub struct Audience<'a>(Reader<'a>);

/// An Event's readers are those of its object's namespace. A Node has none.
#[derive(Clone, Copy)]
enum Reader<'a> {
    Operator,
    Namespace(Option<&'a str>),
    Redacted(Option<&'a str>),
}

impl<'a> Audience<'a> {
    pub const EVERYTHING: Audience<'static> = Audience(Reader::Operator);

    /// Those who read this object's Events. They may know of addresses, nodes, host processes and Services.
    pub(crate) fn of(object: &'a ObjectRef) -> Audience<'a> {
        Audience(Reader::Namespace(object.namespace.as_deref()))
    }

    /// The same under `redact`, which keeps all but the nodes from them.
    pub(crate) fn redacted(object: &'a ObjectRef) -> Audience<'a> {
        Audience(Reader::Redacted(object.namespace.as_deref()))
    }

    pub(crate) fn choose<'w>(&self, words: &'w Words) -> &'w str {
        match self.0 {
            Reader::Operator => &words.message,
            _ => words.for_event(self.is_redacting()),
        }
    }

    /// Whether the reader may know of the pods and processes in `namespace`. None is the node itself.
    pub(crate) fn may_name(&self, namespace: Option<&str>) -> bool {
        match self.0 {
            Reader::Operator => true,
            Reader::Namespace(own) => namespace.is_none() || namespace == own,
            Reader::Redacted(own) => namespace == own,
        }
    }

    /// Whether the reader may know of a process whose namespace is not known.
    pub(crate) fn may_name_anyone(&self) -> bool {
        matches!(self.0, Reader::Operator)
    }

    /// `pod billing/recorder`
    pub(crate) fn pod(&self, pod: &PodRef) -> String {
        self.pod_named(&pod.namespace, &pod.name)
    }

    pub(crate) fn pod_named(&self, namespace: &str, name: &str) -> String {
        if self.may_name(Some(namespace)) {
            format!("pod {namespace}/{name}")
        } else {
            "a pod in another namespace".into()
        }
    }

    /// `pod billing/recorder (process otelsvc, pid 2222)`
    pub fn owner(&self, owner: &Owner) -> String {
        match owner {
            Owner::Pod {
                pod,
                program: Some(program),
                ..
            } if self.may_name(Some(&pod.namespace)) => {
                format!("pod {pod} ({})", process(program))
            }
            Owner::Pod { pod, .. } => self.pod(pod),
            Owner::UnlistedPod { uid, program, .. } if self.may_name_anyone() => {
                format!("the pod with uid {uid} ({})", process(program))
            }
            Owner::UnlistedPod { uid, .. }
                if matches!(self.0, Reader::Namespace(None) | Reader::Redacted(None)) =>
            {
                format!("the pod with uid {uid}")
            }
            Owner::UnlistedPod { .. } => "another pod".into(),
            Owner::Host { unit, program } if self.may_name(None) => {
                let details = [
                    program.pid.map(|pid| format!("pid {pid}")),
                    unit.as_ref().map(|u| format!("unit {u}")),
                ];
                match details.into_iter().flatten().collect::<Vec<_>>().join(", ") {
                    details if details.is_empty() => {
                        format!("host process {}", program.whole_name())
                    }
                    details => format!("host process {} ({details})", program.whole_name()),
                }
            }
            Owner::Host { .. } => "a host process".into(),
            Owner::Kernel => "the kernel".into(),
            Owner::Unknown => "an unknown process".into(),
            Owner::Object(object) => match &object.namespace {
                None => format!("{} {}", object.kind, object.name),
                Some(namespace)
                    if self.may_name(Some(namespace))
                        || object.kind == ObjectKind::Service && !self.is_redacting() =>
                {
                    format!("{} {namespace}/{}", object.kind, object.name)
                }
                Some(_) => format!("a {} in another namespace", object.kind),
            },
        }
    }

    /// The affected party, to start a sentence on its own Event: `Container recorder`.
    pub(crate) fn subject(&self, owner: &Owner) -> String {
        match owner {
            Owner::Pod {
                container: Some(container),
                ..
            } => format!("Container {container}"),
            Owner::Pod {
                program: Some(program),
                ..
            } => format!("Process {}", program.whole_name()),
            _ => capitalised(&self.owner(&owner.clone().without_pid())),
        }
    }

    /// `Container recorder (process otelsvc, pid 2222)`
    pub(crate) fn subject_with_process(&self, owner: &Owner) -> String {
        match owner {
            Owner::Pod {
                program: Some(program),
                container: Some(_),
                ..
            } => format!("{} ({})", self.subject(owner), process(program)),
            _ => self.subject(owner),
        }
    }

    pub(crate) fn peer(&self, peer: SocketAddr) -> String {
        if self.is_redacting() {
            "a peer".into()
        } else {
            peer.to_string()
        }
    }

    pub(crate) fn is_redacting(&self) -> bool {
        matches!(self.0, Reader::Redacted(_))
    }
}
