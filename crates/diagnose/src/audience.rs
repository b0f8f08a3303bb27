//! Who reads a message, and so whom it may name.

use std::net::SocketAddr;

use portwatch_model::{ObjectRef, Owner, PodRef, Words};

use crate::phrases::{capitalised, process};

/// Names the parties of a message, as far as its reader may know them.
pub struct Audience<'a> {
    reader: Option<&'a ObjectRef>,
}

impl<'a> Audience<'a> {
    pub const EVERYTHING: Audience<'static> = Audience { reader: None };

    /// Those who may read only the Events of this object's namespace.
    pub(crate) fn of(object: &'a ObjectRef) -> Audience<'a> {
        Audience {
            reader: Some(object),
        }
    }

    pub(crate) fn choose<'w>(&self, words: &'w Words) -> &'w str {
        if self.is_redacting() {
            &words.redacted
        } else {
            &words.message
        }
    }

    /// Whether the reader may know of things in `namespace`. None is the node itself.
    pub(crate) fn may_name(&self, namespace: Option<&str>) -> bool {
        self.reader
            .is_none_or(|reader| reader.namespace.as_deref() == namespace)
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
            Owner::UnlistedPod { uid, program, .. } if self.may_name(None) => {
                format!("the pod with uid {uid} ({})", process(program))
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
                Some(namespace) if self.may_name(Some(namespace)) => {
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

    pub(crate) fn peer(&self, peer: SocketAddr) -> String {
        if self.reader.is_none() {
            peer.to_string()
        } else {
            "a peer".into()
        }
    }

    pub(crate) fn is_redacting(&self) -> bool {
        self.reader.is_some()
    }
}
