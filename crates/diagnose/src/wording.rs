//! How a rule makes a finding, and the phrases that messages share.

use std::net::SocketAddr;

use portwatch_model::{
    Binding, Finding, ObjectRef, Owner, PodRef, Port, Program, Protocol, Reason, Time,
};

/// A finding that lacks its message.
pub struct Draft(Finding);

impl Draft {
    /// A finding whose Event goes on `on`.
    pub fn new(reason: Reason, on: ObjectRef, owner: Owner) -> Draft {
        Draft(Finding {
            reason,
            node: None,
            on,
            owner,
            holder: None,
            protocol: None,
            address: None,
            port: None,
            cause: String::new(),
            message: String::new(),
            redacted: String::new(),
            occurred: None,
        })
    }

    /// A finding whose Event goes on the owner's pod, or on the Node for an owner in no pod.
    pub fn on_node(reason: Reason, node: &str, owner: Owner) -> Draft {
        let on = owner
            .pod()
            .map_or_else(|| ObjectRef::node(node), |pod| ObjectRef::pod(pod));
        Draft::new(reason, on, owner).node(node)
    }

    pub fn node(mut self, node: &str) -> Draft {
        self.0.node = Some(node.into());
        self
    }

    pub fn holder(mut self, holder: impl Into<Option<Owner>>) -> Draft {
        self.0.holder = holder.into();
        self
    }

    pub fn port(mut self, protocol: Protocol, port: impl Into<Option<Port>>) -> Draft {
        (self.0.protocol, self.0.port) = (Some(protocol), port.into());
        self
    }

    pub fn binding(mut self, binding: Binding) -> Draft {
        self.0.address = Some(binding.address.ip());
        self.port(binding.protocol, binding.port)
    }

    pub fn cause(mut self, cause: &str) -> Draft {
        self.0.cause = cause.into();
        self
    }

    pub fn occurred(mut self, at: Time) -> Draft {
        self.0.occurred = Some(at);
        self
    }

    /// `sentence` runs twice: in full, and for a reader who may see only the Event's own namespace.
    pub fn says(mut self, sentence: impl Fn(&Voice) -> String) -> Finding {
        self.0.message = sentence(&Voice { reader: None });
        self.0.redacted = sentence(&Voice {
            reader: Some(&self.0.on),
        });
        self.0
    }
}

/// Names the parties of a message, as far as its reader may know them.
pub struct Voice<'a> {
    reader: Option<&'a ObjectRef>,
}

impl Voice<'_> {
    /// Names everything.
    pub const OPEN: Voice<'static> = Voice { reader: None };

    /// Whether the reader may know of things in `namespace`. None is the node itself.
    pub fn may_name(&self, namespace: Option<&str>) -> bool {
        self.reader
            .is_none_or(|reader| reader.namespace.as_deref() == namespace)
    }

    /// `pod billing/recorder`
    pub fn pod(&self, pod: &PodRef) -> String {
        if self.may_name(Some(&pod.namespace)) {
            format!("pod {pod}")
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
                    details if details.is_empty() => format!("host process {}", program.name),
                    details => format!("host process {} ({details})", program.name),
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
    pub fn subject(&self, owner: &Owner) -> String {
        match owner {
            Owner::Pod {
                container: Some(container),
                ..
            } => format!("Container {container}"),
            Owner::Pod {
                program: Some(program),
                ..
            } => format!("Process {}", program.name),
            _ => capitalised(&self.owner(&owner.clone().without_pid())),
        }
    }

    pub fn peer(&self, peer: SocketAddr) -> String {
        if self.reader.is_none() {
            peer.to_string()
        } else {
            "a peer".into()
        }
    }

    pub fn is_redacting(&self) -> bool {
        self.reader.is_some()
    }
}

/// `process otelsvc, pid 2222`
pub(crate) fn process(program: &Program) -> String {
    match program.pid {
        Some(pid) => format!("process {}, pid {pid}", program.name),
        None => format!("process {}", program.name),
    }
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(characters)
        .collect()
}

/// `a, b, c and 4 more`
pub(crate) fn some_of(items: &[impl std::fmt::Display], most: usize) -> String {
    let named = items
        .iter()
        .take(most)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > most {
        format!("{named} and {} more", items.len() - most)
    } else {
        named
    }
}
