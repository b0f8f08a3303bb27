//! Findings as faults: what one workload suffers on many nodes is one.

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Port, Protocol, Reason, Time};

use super::who::Party;
use crate::{Draft, Found};

/// A finding that is open, or has been.
#[derive(Clone)]
pub struct Fault {
    pub found: Found,
    pub closed: Option<Time>,
}

/// Equal for the findings that differ only in their pods and nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FaultKey {
    reason: Reason,
    pub victim: Party,
    holder: Option<Party>,
    port: Option<(Protocol, Option<Port>)>,
    cause: String,
    is_closed: bool,
}

impl Fault {
    pub fn key(&self) -> FaultKey {
        let finding = &self.found.draft;
        // Whether a pod's process is known depends on how its fault was seen.
        let party = |owner| {
            let party = Party::of(owner, finding.node_name());
            let process = party.process.clone().filter(|_| party.name.is_none());
            Party { process, ..party }
        };
        FaultKey {
            reason: finding.reason,
            victim: party(&finding.owner),
            holder: finding.holder.as_ref().map(party),
            port: finding.protocol.map(|protocol| (protocol, finding.port)),
            cause: finding.cause.clone(),
            is_closed: self.closed.is_some(),
        }
    }
}

/// The agents' Warnings that closed at `since` or later, the latest first. A stale map's count too.
pub fn closed_findings(view: &ClusterView, since: Time) -> Vec<Fault> {
    let histories = view.last_maps().filter_map(|(_, map)| map.history.as_ref());
    let recent = histories
        .flat_map(|it| &it.closed)
        .filter(|it| it.closed >= since);
    let mut all = Vec::from_iter(recent.map(|it| Fault {
        found: Found {
            since: Some(it.since),
            ..Draft::from(&*it.finding).into()
        },
        closed: Some(it.closed),
    }));
    all.sort_by_key(|it| std::cmp::Reverse(it.closed));
    all
}
