//! Runs the rules on a whole cluster, as it is or as manifests would make it.

pub(crate) mod calls;
mod enforcement;
mod index;
mod judge;

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::ObjectKey;
use portwatch_model::cluster::{ClusterView, Touched};

use self::index::Index;
pub use self::judge::{Judge, Pass};
use super::cap;
use crate::findings::rules;
use crate::views::failures::Failures;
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

/// The Services whose selections the rules go by.
pub fn wanted_selections(view: &ClusterView) -> impl Iterator<Item = ObjectKey> + use<> {
    calls::ways(&Survey::of(view, &[]), [].into_iter())
        .wanted
        .into_keys()
}

/// The addresses of failing calls that may be a pod's which no map has, as one that is terminating.
pub fn unnamed_callees(view: &ClusterView) -> BTreeSet<IpAddr> {
    let ways = calls::ways(&Survey::of(view, &[]), [].into_iter()).all;
    let drafts = calls::drafts(&Failures { view, ways: &ways });
    drafts
        .iter()
        .flat_map(|it| it.draft.problem.unnamed_callers())
        .collect()
}

/// The other namespaces that have a Service to which a call of this one keeps failing.
pub fn called_namespaces(view: &ClusterView, namespace: &str) -> BTreeSet<String> {
    let ways = calls::ways(&Survey::of(view, &[]), [].into_iter()).all;
    let own = ways.iter().filter(|it| {
        it.caller
            .pod()
            .is_some_and(|pod| pod.namespace == namespace)
    });
    let called = own.filter_map(|it| it.callee.service()?.object.namespace.clone());
    called.filter(|it| it != namespace).collect()
}

/// What cannot be judged without PortMaps, each by its reason.
pub fn lost_without_maps() -> impl Iterator<Item = &'static str> {
    rules().filter_map(|rule| rule.needs_maps)
}
