//! Rules that need the whole cluster, and the answers of `who`, `free` and `check`.

mod blocked;
mod check;
mod free;
mod phrases;
mod risks;
mod rollout;
mod shadowed;
#[cfg(test)]
mod tests;
mod unseen;
mod well_known;
mod who;

use portwatch_model::cluster::{ClusterView, WorkloadSpec, name_of};
use portwatch_model::{Finding, Owner, Time};

pub use self::check::check;
pub use self::free::{Objection, Offer, Safety};
pub use self::phrases::{nodes as name_nodes, span};
pub use self::unseen::{Blindness, Unseen, unseen};
pub use self::who::{Party, Use, Way, uses};
use crate::Ignore;

#[derive(Clone, Debug)]
pub struct Found {
    pub finding: Finding,
    /// None where the view does not tell.
    pub since: Option<Time>,
    /// Every node that it holds on.
    pub nodes: Vec<String>,
}

impl From<Finding> for Found {
    fn from(finding: Finding) -> Found {
        Found {
            since: None,
            nodes: finding.node.iter().cloned().collect(),
            finding,
        }
    }
}

/// All that the controller publishes.
pub fn findings(view: &ClusterView) -> Vec<Found> {
    let live = view
        .workloads
        .values()
        .filter(|workload| !workload.is_deleted);
    let plain = rollout::find(view)
        .into_iter()
        .chain(shadowed::find(view))
        .chain(live.filter_map(complaint));
    blocked::find(view)
        .chain(risks::find(view))
        .chain(plain.map(Found::from))
        .collect()
}

fn complaint(workload: &WorkloadSpec) -> Option<Finding> {
    let on = workload.parent.as_ref().unwrap_or(&workload.object).clone();
    Ignore::complaint(
        workload.ignore.as_deref()?,
        on,
        Owner::Object(workload.object.clone()),
    )
}

/// Whether the affected workload's annotation, or the one in its pod template, silences `finding`.
pub fn is_ignored(view: &ClusterView, finding: &Finding) -> bool {
    let workload = match &finding.owner {
        Owner::Pod { pod, .. } => view.workload_of(pod),
        Owner::Object(object) => view.workloads.get(&name_of(object)),
        _ => None,
    };
    workload.is_some_and(|workload| ignores(workload, finding))
}

fn ignores(workload: &WorkloadSpec, finding: &Finding) -> bool {
    let of_pods = workload
        .template
        .as_ref()
        .and_then(|template| template.ignore.as_deref());
    [workload.ignore.as_deref(), of_pods]
        .into_iter()
        .any(|annotation| Ignore::annotation_covers(annotation, finding))
}
