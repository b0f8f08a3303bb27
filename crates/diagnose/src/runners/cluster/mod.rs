//! Runs the rules on a whole cluster, as it is or as manifests would make it.

mod judge;

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::Pod;
use portwatch_model::cluster::ClusterView;

pub use self::judge::Judge;
use crate::ClusterDraft;
use crate::Ledger;
use crate::findings::rules;
use crate::views::survey::Survey;

/// All that a controller which has just started publishes.
pub fn cluster_findings(view: &ClusterView) -> Vec<ClusterDraft> {
    continued_findings(view, &Ledger::default(), &[])
}

/// The same, with the ledger's findings that still seem to hold, though too much is in flux for them to open now.
/// `callers` are pods that the view may not know yet.
pub fn continued_findings(
    view: &ClusterView,
    ledger: &Ledger,
    callers: &[Pod],
) -> Vec<ClusterDraft> {
    let survey = Survey::of(view, callers);
    rules()
        .flat_map(|rule| (rule.in_cluster)(&survey))
        .filter(|found| !found.draft.is_early || ledger.has(&found.draft.key()))
        .collect()
}

/// The addresses that are worth asking the API server about: those in the findings that are still to be worded.
pub fn unnamed_callers(found: &[ClusterDraft], ledger: &Ledger) -> BTreeSet<IpAddr> {
    let new = found.iter().filter(|it| !ledger.has(&it.draft.key()));
    new.flat_map(|it| it.draft.problem.unnamed_callers())
        .collect()
}

/// What cannot be judged without PortMaps, each by its reason.
pub fn lost_without_maps() -> impl Iterator<Item = &'static str> {
    rules().filter_map(|rule| rule.needs_maps)
}
