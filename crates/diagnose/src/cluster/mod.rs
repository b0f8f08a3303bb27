//! Runs the rules on a whole cluster, as it is or as manifests would make it.

pub(crate) mod plan;
pub(crate) mod risks;
pub(crate) mod survey;

use portwatch_model::Owner;
use portwatch_model::cluster::{ClusterView, WorkloadSpec};

pub use self::survey::Found;
use self::survey::Survey;
use crate::findings::RULES;
use crate::{Ignore, Topic};

/// All that the controller publishes.
pub fn cluster_findings(view: &ClusterView) -> Vec<Found> {
    let survey = Survey::of(view);
    RULES
        .iter()
        .flat_map(|rule| (rule.in_cluster)(&survey))
        .collect()
}

/// Whether the affected workload's annotation, or the one in its pod template, silences the topic.
pub fn is_ignored(view: &ClusterView, topic: Topic) -> bool {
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
