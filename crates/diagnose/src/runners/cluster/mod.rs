//! Runs the rules on a whole cluster, as it is or as manifests would make it.

mod index;
mod judge;

use portwatch_model::cluster::{ClusterView, Touched};

use self::index::Index;
pub use self::judge::{Judge, Pass};
use super::cap;
use crate::findings::rules;
use crate::views::survey::Survey;
use crate::{ClusterDraft, Ledger, Silencing, Topic};

/// All that a controller which has just started publishes.
pub fn cluster_findings(view: &ClusterView) -> Vec<ClusterDraft> {
    continued_findings(view, &Ledger::default())
}

/// The same, with the ledger's findings that still seem to hold, though too much is in flux for them to open now.
pub(crate) fn continued_findings(view: &ClusterView, ledger: &Ledger) -> Vec<ClusterDraft> {
    let (mut index, silencing) = (Index::default(), Silencing::of(view));
    let admit = |drafts| {
        cap::apply(
            drafts,
            |key| ledger.has(key),
            |it| silencing.rule(Topic::of(it)).is_some(),
        )
    };
    index.update(&Survey::of(view, &[]), Touched::everything(), &admit);
    index.drafts().cloned().collect()
}

/// What cannot be judged without PortMaps, each by its reason.
pub fn lost_without_maps() -> impl Iterator<Item = &'static str> {
    rules().filter_map(|rule| rule.needs_maps)
}
