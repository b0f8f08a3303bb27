//! The rows of an answer, each summed from the calls that both ends have recorded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{Call, CallFailure, CallParty, Calls, Direction, Port, Protocol, Time};

use crate::answers::who::Party;
use crate::facts::addresses::{Holder, NodeCalls};

/// Which calls are asked about.
#[derive(Clone, Copy, Debug)]
pub struct Asking {
    /// With none, what a namespace calls and who calls it from outside.
    pub direction: Option<Direction>,
    pub port: Option<Port>,
    pub protocol: Option<Protocol>,
    pub since: Option<Duration>,
}

impl Asking {
    /// It counts back from when the record was read, which can be minutes ago.
    pub(super) fn start(&self, calls: &Calls) -> Time {
        calls.read.before(self.since.unwrap_or(Calls::SPAN))
    }

    pub(super) fn has(&self, call: &Call, calls: &Calls) -> bool {
        call.used(calls.read) >= self.start(calls)
            && self.protocol.is_none_or(|it| it == call.key.protocol)
    }
}

/// Who is at the other end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PeerName {
    /// A workload, a pod that has none, or a Service.
    Object(Party),
    Node(String),
    /// Of no pod, Service or node that is known.
    Address(IpAddr),
    /// The first address of a public /24 or /48.
    Network(IpAddr),
    /// The pod itself, or its mesh proxy.
    Within,
    /// Those that an older agent's sample had no room for.
    Others,
}

pub(super) fn party(kind: &str, namespace: &str, name: &str) -> Party {
    Party {
        kind: kind.into(),
        namespace: Some(namespace.into()),
        name: Some(name.into()),
        container: None,
        process: None,
    }
}

impl From<&CallParty> for Party {
    fn from(it: &CallParty) -> Party {
        party(
            it.kind.as_ref().map_or("Pod", |kind| kind.as_str()),
            &it.namespace,
            &it.name,
        )
    }
}

/// How the latest try of a call went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallState {
    Worked,
    /// It connected, but maybe only to a mesh's proxy.
    Unproven,
    Failed(CallFailure),
}

/// The calls of one peer on one port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Of a namespace, the workload at its own end.
    pub own: Option<Party>,
    pub direction: Direction,
    pub port: Port,
    pub protocol: Protocol,
    pub name: PeerName,
    pub connections: u64,
    /// Of a workload, those of its running pods that are at the other end.
    pub pods: BTreeSet<String>,
    pub last: Time,
    pub state: CallState,
}

/// What tells the rows apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RowKey {
    pub(super) own: Option<Party>,
    pub(super) direction: Direction,
    pub(super) port: Port,
    pub(super) protocol: Protocol,
    pub(super) name: PeerName,
}

/// One end's record of a call.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub(super) record: NodeCalls<'a>,
    pub(super) call: &'a Call,
    /// Which end's it is.
    pub(super) end: Direction,
    /// How many of its connections belong to the row.
    pub(super) open: u32,
    pub(super) has_nat: bool,
    /// Who is at the row's other end, if that is a pod.
    pub(super) holder: Option<Holder<'a>>,
}

/// A row as it is summed.
#[derive(Default)]
pub(super) struct Row {
    /// As each end counts them.
    pub(super) open: [u64; 2],
    pub(super) is_seen_by_caller: bool,
    pods: BTreeSet<String>,
    last: Time,
    worked: Option<Time>,
    failure: Option<(Time, CallFailure)>,
}

/// All rows.
#[derive(Default)]
pub(super) struct Rows(pub(super) BTreeMap<RowKey, Row>);

impl Rows {
    pub(super) fn add(&mut self, key: RowKey, seen: Seen) {
        let (row, Seen { record, call, .. }) = (self.0.entry(key).or_default(), seen);
        let is_callers = seen.end == Direction::Outgoing;
        row.open[seen.end as usize] += u64::from(seen.open);
        row.is_seen_by_caller |= is_callers;
        row.pods
            .extend(seen.holder.and_then(|it| it.pod).map(String::from));
        row.last = row.last.max(record.time(call.used(record.calls.read)));
        let tried = record.time(call.last);
        let Some(failure) = call.failure.as_deref() else {
            if !(is_callers && seen.has_nat) {
                row.worked = row.worked.max(Some(tried));
            }
            return;
        };
        let new = CallFailure {
            since: record.time(failure.since),
            worked: failure.worked.map(|it| record.time(it)),
            ..*failure
        };
        // The caller knows what came of it, and the node that dropped it knows why.
        row.failure = Some(match row.failure {
            None => (tried, new),
            Some((at, old)) => {
                let is_better = (new.is_lasting, is_callers) >= (old.is_lasting, true);
                let (best, other) = if is_better { (new, old) } else { (old, new) };
                (
                    at.max(tried),
                    CallFailure {
                        drop: best.drop.or(other.drop),
                        is_lasting: old.is_lasting || new.is_lasting,
                        ..best
                    },
                )
            }
        });
    }

    /// By port, the busiest first.
    pub(super) fn finish(self) -> Vec<Peer> {
        let peer = |(key, row): (RowKey, Row)| Peer {
            own: key.own,
            direction: key.direction,
            port: key.port,
            protocol: key.protocol,
            name: key.name,
            connections: row.open[0].max(row.open[1]),
            pods: row.pods,
            last: row.last,
            state: match row.failure {
                // One replica that keeps failing is not made up for by another.
                Some((at, failure)) if failure.is_lasting || Some(at) > row.worked => {
                    CallState::Failed(failure)
                }
                _ if row.worked.is_some() => CallState::Worked,
                _ => CallState::Unproven,
            },
        };
        let mut peers = Vec::from_iter(self.0.into_iter().map(peer));
        peers.sort_by_cached_key(|it| {
            (
                it.own.clone(),
                it.direction,
                it.port,
                it.name == PeerName::Others,
                Reverse(it.connections),
            )
        });
        peers
    }
}
