//! Findings as faults: what one workload suffers on many nodes is one.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{
    CauseName, Finding, OpenFinding, Port, Protocol, Reason, Severity, Silencer, Time,
};

use super::who::Party;
use crate::findings::common::risks::by_workload;
use crate::runners::cluster::continued_findings;
use crate::{ClusterDraft, Draft, Ledger, Silencing, Topic};

/// A finding that is open, or has been.
#[derive(Clone)]
pub struct ListedFinding {
    pub found: ClusterDraft,
    pub closed: Option<Time>,
    pub silenced: Option<Silencer>,
}

impl From<ClusterDraft> for ListedFinding {
    fn from(found: ClusterDraft) -> ListedFinding {
        ListedFinding {
            found,
            closed: None,
            silenced: None,
        }
    }
}

/// Equal for the findings that differ only in their pods and nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedKey {
    reason: Reason,
    pub victim: Party,
    holder: Option<Party>,
    port: Option<(Protocol, Option<Port>)>,
    cause: CauseName,
    is_closed: bool,
    silenced: Option<Silencer>,
}

impl ListedFinding {
    pub fn key(&self) -> ListedKey {
        let finding = &self.found.draft;
        // Whether a pod's process is known depends on how its fault was seen.
        let party = |owner| {
            let party = Party::of(owner, finding.node_name());
            let process = party.process.clone().filter(|_| party.name.is_none());
            Party { process, ..party }
        };
        ListedKey {
            reason: finding.reason,
            victim: party(&finding.owner),
            holder: finding.holder.as_ref().map(party),
            port: finding.protocol.map(|protocol| (protocol, finding.port)),
            cause: finding.cause.clone(),
            is_closed: self.closed.is_some(),
            silenced: self.silenced.clone(),
        }
    }
}

fn quoted(finding: &Finding, since: Time) -> ClusterDraft {
    Draft::from(finding).since(since).into()
}

/// A Warning stays on its pod, and a risk goes on its workload.
fn of_agents<'a>(
    view: &ClusterView,
    all: impl IntoIterator<Item = &'a OpenFinding>,
) -> impl Iterator<Item = ClusterDraft> {
    let is_risk = |it: &&OpenFinding| it.finding.reason.severity() == Severity::Risk;
    let (risks, warnings): (Vec<_>, Vec<_>) = all.into_iter().partition(is_risk);
    let warnings = warnings.into_iter().map(|it| quoted(&it.finding, it.since));
    warnings.chain(by_workload(view, risks))
}

/// With the ages in its log, and with those that it keeps open though they could not open now.
fn of_controller(view: &ClusterView) -> Vec<ClusterDraft> {
    let mut ledger = Ledger::default();
    view.log.iter().for_each(|log| ledger.inherit_ages(log));
    let ages = BTreeMap::from_iter(ledger.awaited().map(|(it, _)| (it.finding.key(), it.since)));
    let mut all = continued_findings(view, &ledger);
    for ClusterDraft { draft, .. } in &mut all {
        draft.since = draft.since.or(ages.get(&draft.key()).copied());
    }
    all
}

/// The agents' findings, and what the controller's rules make of the same view, silenced or not.
pub fn open_findings(view: &ClusterView) -> Vec<ListedFinding> {
    let maps = || view.recent_maps().map(|(_, map)| map);
    // The controller's rules pass on the rest.
    let has_no_rule = |it: &&OpenFinding| {
        !it.finding.is_gathered() || matches!(it.finding.reason, Reason::Later { .. })
    };
    let open = of_agents(
        view,
        maps().flat_map(|map| &map.findings).filter(has_no_rule),
    );
    let mut all = Vec::from_iter(open.chain(of_controller(view)).map(ListedFinding::from));
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    for it in maps()
        .flat_map(|map| &map.silenced)
        .flat_map(|it| &it.findings)
    {
        by_rule.entry(&it.by).or_default().push(&it.open);
    }
    for (rule, findings) in by_rule {
        all.extend(of_agents(view, findings).map(|found| ListedFinding {
            silenced: Some(rule.clone()),
            ..found.into()
        }));
    }
    silence(view, &mut all);
    let mut keys = BTreeSet::new();
    all.retain(|it| keys.insert((it.found.draft.key(), it.silenced.is_some())));
    sort(&mut all);
    all
}

/// Marks those that the view's annotations and settings silence.
pub(super) fn silence(view: &ClusterView, faults: &mut [ListedFinding]) {
    let silencing = Silencing::of(view);
    for fault in faults.iter_mut().filter(|it| it.silenced.is_none()) {
        fault.silenced = silencing.rule(Topic::of(&fault.found.draft));
    }
}

/// Warnings come first.
pub(super) fn sort(faults: &mut [ListedFinding]) {
    faults.sort_by_cached_key(|it| {
        let finding = &it.found.draft;
        let on = (finding.on.namespace.clone(), finding.on.name.clone());
        (finding.reason.severity(), on, finding.reason, finding.port)
    });
}

/// The Warnings that closed at `since` or later, the latest first. A stale map's count too.
pub fn closed_findings(view: &ClusterView, since: Time) -> Vec<ListedFinding> {
    let histories = view.last_maps().filter_map(|(_, map)| map.history.as_ref());
    let recent = histories
        .chain(view.log.as_ref().map(|it| &it.history))
        .flat_map(|it| &it.closed)
        .filter(|it| it.closed >= since);
    let mut all = Vec::from_iter(recent.map(|it| ListedFinding {
        closed: Some(it.closed),
        ..quoted(&it.finding, it.since).into()
    }));
    silence(view, &mut all);
    all.sort_by_key(|it| std::cmp::Reverse(it.closed));
    all
}
