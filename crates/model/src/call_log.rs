//! What a node's map keeps of its calls for a day. Its times are whole seconds.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::Labels;
use crate::{
    Caller, Demand, Direction, DropCause, HistoryCuts, ObjectKind, ObjectRef, Outcome, Owner, Port,
    Protocol, Time, WorkloadKind,
};

/// The calls of one node's pods and processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// From when on they have been watched.
    pub since: Time,
    /// Up to when this tells of them. Of a sample, when its oldest part was taken.
    pub read: Time,
    /// Only the connections that were open at some moments are known.
    pub is_sample: bool,
    /// The short times since `since` in which no agent ran.
    pub pauses: Vec<Pause>,
    /// Sorted by whose they are. Nothing is known of a running pod that is missing.
    pub logs: Vec<CallLog>,
    /// Up to when each namespace has lost calls that no log here answers for.
    pub cuts: HistoryCuts,
    /// Rises when a change is worth a write. Other changes go along with the next one. It is not stored.
    pub revision: u64,
}

impl Calls {
    /// How long a call is kept.
    pub const SPAN: Duration = Duration::from_secs(24 * 3600);
}

/// A time in which calls were not watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub from: Time,
    pub until: Time,
}

/// Whose calls a log has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LogOwner {
    /// The processes that are in no pod.
    Node,
    Pod(CallParty, String),
    /// All pods of the party that have left this node.
    Departed(CallParty),
}

impl LogOwner {
    pub fn party(&self) -> Option<&CallParty> {
        match self {
            LogOwner::Node => None,
            LogOwner::Pod(party, _) | LogOwner::Departed(party) => Some(party),
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        self.party().map(|it| it.namespace.as_str())
    }

    /// The name of a running pod.
    pub fn pod(&self) -> Option<&str> {
        match self {
            LogOwner::Pod(_, name) => Some(name),
            _ => None,
        }
    }
}

/// A workload, or a pod that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallParty {
    pub namespace: String,
    /// None for a pod.
    pub kind: Option<WorkloadKind>,
    pub name: String,
}

impl CallParty {
    /// With no uid.
    pub fn object(&self) -> ObjectRef {
        ObjectRef {
            api_version: String::new(),
            kind: self
                .kind
                .clone()
                .map_or(ObjectKind::Pod, ObjectKind::Workload),
            namespace: Some(self.namespace.clone()),
            name: self.name.clone(),
            uid: None,
        }
    }
}

/// The calls of one owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallLog {
    pub owner: LogOwner,
    /// Of its pod, or of the last to leave. None where they are not known.
    pub labels: Option<Arc<Labels>>,
    pub host_network: bool,
    /// Its pods have NAT rules of their own, so a connect that succeeds may have reached only a mesh's proxy.
    pub has_nat: bool,
    /// Connections that it holds may be missing: they have yet to be walked, or are out of sight.
    pub is_unread: bool,
    /// The addresses that its pods had to themselves.
    pub leases: Vec<Lease>,
    pub incoming: CallList,
    pub outgoing: CallList,
}

impl CallLog {
    pub fn empty(owner: LogOwner) -> CallLog {
        CallLog {
            owner,
            labels: None,
            host_network: false,
            has_nat: false,
            is_unread: false,
            leases: Vec::new(),
            incoming: CallList::default(),
            outgoing: CallList::default(),
        }
    }

    pub fn list(&self, direction: Direction) -> &CallList {
        match direction {
            Direction::Incoming => &self.incoming,
            Direction::Outgoing => &self.outgoing,
        }
    }

    pub fn list_mut(&mut self, direction: Direction) -> &mut CallList {
        match direction {
            Direction::Incoming => &mut self.incoming,
            Direction::Outgoing => &mut self.outgoing,
        }
    }
}

/// The time for which a pod had an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lease {
    pub ip: IpAddr,
    /// No later than when it got it.
    pub from: Time,
    /// None while it has it.
    pub until: Option<Time>,
}

/// The calls of one direction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallList {
    /// Sorted by their keys.
    pub calls: Vec<Call>,
    /// When the latest of those was made that there was no room for.
    pub cut_until: Option<Time>,
}

impl CallList {
    /// Few servers have more callers, and few clients more destinations. Beyond so many, anybody else's calls are kept first.
    const USUAL: usize = 256;

    /// The part of a total that an owner's call has, given how many of its list are kept before it.
    pub fn demand(of_list: Demand, place: usize) -> Demand {
        of_list.ranked(of_list.rank + u8::from(place >= CallList::USUAL))
    }

    pub fn note_cut(&mut self, last: Time) {
        self.cut_until = self.cut_until.max(Some(last));
    }
}

/// The other end of a call. That of an outgoing one is the address that was dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Remote {
    One(Caller),
    /// The first address of a public /24 or /48.
    Network(IpAddr),
    /// Those whom the sample of an older agent had no room for.
    Unnamed,
}

impl Remote {
    pub fn at(ip: IpAddr) -> Remote {
        Remote::One(Caller::Address(ip))
    }

    pub fn address(self) -> Option<IpAddr> {
        match self {
            Remote::One(Caller::Address(ip)) => Some(ip),
            _ => None,
        }
    }

    /// The length of a network's prefix.
    pub fn prefix(ip: IpAddr) -> u32 {
        if ip.is_ipv4() { 24 } else { 48 }
    }
}

/// What tells apart the calls of one list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey {
    /// The callee's.
    pub port: Port,
    pub protocol: Protocol,
    pub remote: Remote,
}

/// All calls between an owner and one other end, on one port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub key: CallKey,
    /// How many connections are open.
    pub open: u32,
    /// When one was last tried, or last closed.
    pub last: Time,
    /// When the latest was tried. Its end may be long after that.
    pub tried: Time,
    /// None if the latest try worked.
    pub failure: Option<Box<CallFailure>>,
}

impl Call {
    /// The last time that it is known to have been in use, in a map that was read at `read`.
    pub fn used(&self, read: Time) -> Time {
        if self.open > 0 { read } else { self.last }
    }

    /// The last time that it is known to have worked, in a map that was read at `read`.
    pub fn worked(&self, read: Time) -> Option<Time> {
        match &self.failure {
            Some(failure) if self.open == 0 => failure.worked,
            _ => Some(self.used(read)),
        }
    }

    pub fn keeps_failing(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.is_lasting)
    }

    /// Adds the calls of another that has the same key.
    pub fn absorb(&mut self, other: Call) {
        self.open = self.open.saturating_add(other.open);
        self.tried = self.tried.max(other.tried);
        if other.last > self.last {
            (self.last, self.failure) = (other.last, other.failure);
        }
    }
}

/// The tries of a call since it last worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallFailure {
    /// Of the latest.
    pub outcome: Outcome,
    pub drop: Option<PacketDrop>,
    pub since: Time,
    /// None if it has not within the day.
    pub worked: Option<Time>,
    /// It keeps failing: its caller has tried for a while, and has not given up.
    pub is_lasting: bool,
}

/// Where and why this node dropped a call's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PacketDrop {
    pub cause: DropCause,
    /// In the pod's own network namespace, and not the node's.
    pub is_in_pod: bool,
}

/// One series of the counter of calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSeries {
    /// A workload, a pod that has none, or the node.
    pub owner: Arc<Owner>,
    pub direction: Direction,
    pub protocol: Protocol,
    pub outcome: Outcome,
}

impl CallSeries {
    /// The most that a node has.
    pub const MAX: usize = 1000;
}
