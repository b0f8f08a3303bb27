//! Findings, and how they change.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::{
    CauseName, Demand, ObjectRef, Owner, OwnerKey, Part, PodRef, Port, Protocol, Reason, Severity,
    Time,
};

/// Something that portwatch reports. The rules hold its problem as data, and it has [`Words`] once it leaves them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding<Problem = Words> {
    pub reason: Reason,
    /// Where it happens. None if it concerns no single node.
    pub node: Option<String>,
    /// The object that its Event goes on.
    pub on: ObjectRef,
    /// Who is affected.
    pub owner: Owner,
    /// The other party, if there is one.
    pub holder: Option<Owner>,
    pub protocol: Option<Protocol>,
    pub address: Option<IpAddr>,
    pub port: Option<Port>,
    pub cause: CauseName,
    /// When it last happened, for what happens again and again rather than holds.
    pub occurred: Option<Time>,
    /// How many more findings it stands for: of its owner's other ports, or of other pods with the same slip.
    pub others: u32,
    pub problem: Problem,
}

/// A problem as people read it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    /// For the commands and the log, which name everything.
    pub message: String,
    /// For its Event: without other namespaces' pods and processes. None where the parties compete for a host port, and so
    /// may know of each other.
    pub without_strangers: Option<String>,
    /// For its Event under `redact`: without those, host processes and peers, whoever they are.
    pub redacted: String,
}

impl Words {
    /// For a message that every reader may have.
    pub fn plain(message: String) -> Words {
        Words {
            without_strangers: Some(message.clone()),
            redacted: message.clone(),
            message,
        }
    }

    /// The note of its Event.
    pub fn for_event(&self, redact: bool) -> &str {
        match &self.without_strangers {
            _ if redact => &self.redacted,
            Some(own) => own,
            None => &self.message,
        }
    }
}

impl Finding {
    /// The holder's pod, if its Event may point at that.
    pub fn related_pod(&self, redact: bool) -> Option<&PodRef> {
        let pod = self.holder.as_ref()?.pod()?;
        let may_name = self.problem.without_strangers.is_none()
            || self.on.namespace.as_ref() == Some(&pod.namespace);
        (may_name && !redact).then_some(pod)
    }
}

impl<Problem> Finding<Problem> {
    pub fn key(&self) -> FindingKey {
        FindingKey {
            reason: self.reason,
            on: (&self.on).into(),
            owner: self.on.namespace.is_none().then(|| self.owner.key()),
            protocol: self.protocol,
            port: self.port,
            cause: self.cause.in_key(),
            holder: self.holder.as_ref().map(Owner::key),
        }
    }

    /// Its part of a total that counts findings.
    pub fn demand(&self) -> Demand<'_> {
        Demand::one(self.on.namespace.as_deref(), self.owner.key())
            .ranked(Part::of(self.reason).rank())
    }

    /// Whether an agent that finds it leaves the Event to the controller, which makes one of those on all nodes.
    pub fn is_gathered(&self) -> bool {
        self.reason.severity() == Severity::Risk
            || self.reason == Reason::InvalidIgnore && self.owner.pod().is_some()
    }

    /// The same finding, with its problem in another form.
    pub fn with<Other>(&self, problem: Other) -> Finding<Other> {
        Finding {
            reason: self.reason,
            node: self.node.clone(),
            on: self.on.clone(),
            owner: self.owner.clone(),
            holder: self.holder.clone(),
            protocol: self.protocol,
            address: self.address,
            port: self.port,
            cause: self.cause.clone(),
            occurred: self.occurred,
            others: self.others,
            problem,
        }
    }
}

/// Equal for one finding, whichever agent or controller finds it and when. It holds no PID.
/// Its text gives the Event's name, and so must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FindingKey {
    reason: Reason,
    on: OwnerKey,
    /// Host processes share the Node, so there the owner tells findings apart.
    owner: Option<OwnerKey>,
    protocol: Option<Protocol>,
    port: Option<Port>,
    cause: CauseName,
    holder: Option<OwnerKey>,
}

impl fmt::Display for FindingKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let party =
            |key: &Option<OwnerKey>| key.as_ref().map(OwnerKey::to_string).unwrap_or_default();
        write!(
            f,
            "{}\n{}\n{}\n{}\n{}\n{}\n{}",
            self.reason,
            self.on,
            party(&self.owner),
            self.protocol.map_or("", Protocol::as_str),
            self.port.map_or(0, Port::get),
            self.cause,
            party(&self.holder),
        )
    }
}

/// A finding that holds now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenFinding {
    pub finding: Arc<Finding>,
    pub since: Time,
}

/// What happened to a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// A notice is opened, and never closed.
    Opened,
    Recurred,
    Closed,
}

/// A finding that opened, recurred or closed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub kind: ChangeKind,
    /// When it happened, which can be before it was judged.
    pub at: Time,
    /// When the finding opened.
    pub since: Time,
    pub finding: Arc<Finding>,
    /// An annotation or a setting silences it: it is counted, and gets no Event.
    pub silenced: bool,
}
