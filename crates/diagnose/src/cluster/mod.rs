//! Runs the rules on a whole cluster, as it is or as manifests would make it.

pub(crate) mod plan;
pub(crate) mod risks;
pub(crate) mod survey;

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service, WorkloadSpec};
use portwatch_model::{Owner, Pod};

pub use self::survey::Found;
use self::survey::Survey;
use crate::findings::RULES;
use crate::{Ignore, Ledger, Topic};

/// All that a controller which has just started publishes.
pub fn cluster_findings(view: &ClusterView) -> Vec<Found> {
    continued_findings(view, &Ledger::default(), &[])
}

/// The same, with the ledger's findings that still seem to hold, though too much is in flux for them to open now.
/// `callers` are pods that the view may not know yet.
pub fn continued_findings(view: &ClusterView, ledger: &Ledger, callers: &[Pod]) -> Vec<Found> {
    let survey = Survey::of(view, callers);
    RULES
        .iter()
        .flat_map(|rule| (rule.in_cluster)(&survey))
        .filter(|found| !found.draft.is_early || ledger.has(&found.draft.key()))
        .collect()
}

/// The addresses that are worth asking the API server about: those in the findings that are still to be worded.
pub fn unnamed_callers(found: &[Found], ledger: &Ledger) -> BTreeSet<IpAddr> {
    let new = found.iter().filter(|it| !ledger.has(&it.draft.key()));
    new.flat_map(|it| it.draft.problem.unnamed_callers())
        .collect()
}

/// Whether the annotation of the affected Service or workload, or the one in its pod template, silences the topic.
pub fn is_ignored(view: &ClusterView, topic: Topic) -> bool {
    if let Owner::Object(object) = topic.owner
        && let Some(service) = view.services.get(&object.key())
    {
        return service_ignores(service, topic);
    }
    let workload = match topic.owner {
        Owner::Pod { pod, .. } => view.workload_of(pod),
        Owner::Object(object) => view.workloads.get(&object.key()),
        _ => None,
    };
    workload.is_some_and(|workload| workload_ignores(workload, topic))
}

pub(crate) fn workload_ignores(workload: &WorkloadSpec, topic: Topic) -> bool {
    let of_pods = workload
        .template
        .as_ref()
        .and_then(|template| template.ignore.as_deref());
    [workload.ignore.as_deref(), of_pods]
        .into_iter()
        .any(|annotation| Ignore::annotation_covers(annotation, topic))
}

/// A finding has the target's number, and the annotation may give the Service's own.
pub(crate) fn service_ignores(service: &Service, topic: Topic) -> bool {
    let leading_there = service
        .ports
        .iter()
        .filter(|it| topic.port.is_some() && it.target.number() == topic.port);
    let mut ports = leading_there.map(|it| Some(it.port)).chain([topic.port]);
    ports.any(|port| Ignore::annotation_covers(service.ignore.as_deref(), Topic { port, ..topic }))
}
