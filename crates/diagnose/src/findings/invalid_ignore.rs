//! An ignore annotation that cannot be read silences nothing, which its author would not notice.

use std::sync::Arc;

use portwatch_model::cluster::{Aspect, WorkloadSpec};
use portwatch_model::{
    IGNORE_ANNOTATION, Invalid, ObjectRef, OpenFinding, Owner, PodRef, Reason, WorkloadKind,
};

use super::Rule;
use crate::views::node::NodeView;
use crate::views::plan::Plan;
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Ignore, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    in_cluster,
    reads: &[Aspect::AgentFindings, Aspect::Silencing],
    in_plan,
    ..Rule::new(
        "An ignore annotation is malformed, and silences nothing.",
        "Correct it.",
    )
};

struct Malformed(Invalid);

/// The finding for an annotation on `on`, if it is malformed.
pub fn complaint(annotation: &str, on: ObjectRef, owner: Owner) -> Option<Draft> {
    Some(Draft::new(
        on,
        owner,
        Malformed(Ignore::of_annotation(annotation).err()?),
    ))
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let complaints = node.pods.all().filter_map(|pod| of_pod(&pod.id));
    complaints.map(|draft| draft.node(&node.name)).collect()
}

fn of_pod(pod: &Arc<PodRef>) -> Option<Draft> {
    let draft = complaint(
        pod.ignore.as_deref()?,
        pod.object(),
        Owner::in_pod(pod, None),
    )?;
    Some(draft.slip(pod.ignore.clone()))
}

/// An agent's finding, without its words on how many pods of its one node it stands for.
fn of_agent(open: &OpenFinding) -> Draft {
    let finding = &*open.finding;
    let Some(mut draft) = finding.owner.pod().and_then(of_pod) else {
        return Draft::from(finding).since(open.since);
    };
    draft.stand_for(finding.others);
    draft
        .node(finding.node.as_deref().unwrap_or_default())
        .since(open.since)
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    let complaints = survey
        .workloads()
        .filter_map(|workload| of_workload(workload, &workload.ignore));
    let of_services = survey
        .view
        .services
        .values()
        .filter_map(|it| of_object(&it.object, &it.ignore));
    let policies = survey.view.policies.all.iter().flatten();
    let of_policies = policies.filter_map(|(_, it)| of_object(&it.object, &it.ignore));
    let of_maps = survey.view.recent_maps().flat_map(|(_, map)| &map.findings);
    let of_pods = of_maps
        .filter(|it| it.finding.reason == Reason::InvalidIgnore)
        .map(of_agent);
    complaints
        .chain(of_services)
        .chain(of_policies)
        .chain(of_pods)
        .map(ClusterDraft::from)
        .collect()
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let own = plan
        .workloads
        .iter()
        .filter_map(|workload| of_workload(workload, &workload.ignore));
    let of_pods = plan
        .subjects()
        .filter_map(|it| of_workload(it.workload, &it.template.ignore));
    let of_services = plan
        .services()
        .filter_map(|it| of_object(&it.object, &it.ignore));
    let of_policies = plan
        .policies
        .iter()
        .filter_map(|it| of_object(&it.object, &it.ignore));
    own.chain(of_pods)
        .chain(of_services)
        .chain(of_policies)
        .collect()
}

fn of_object(object: &ObjectRef, annotation: &Option<String>) -> Option<Draft> {
    complaint(
        annotation.as_deref()?,
        object.clone(),
        Owner::Object(object.clone()),
    )
}

fn of_workload(workload: &WorkloadSpec, annotation: &Option<String>) -> Option<Draft> {
    let annotation = annotation.as_deref()?;
    let on = workload.parent.as_ref().unwrap_or(&workload.object).clone();
    let is_job = on.kind.workload() == Some(&WorkloadKind::Job);
    let draft = complaint(annotation, on, Owner::Object(workload.object.clone()))?;
    Some(draft.slip(is_job.then(|| annotation.into())))
}

impl Problem for Malformed {
    fn reason(&self) -> Reason {
        Reason::InvalidIgnore
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        format!(
            "The annotation {IGNORE_ANNOTATION} silences nothing: {}. List reasons and ports with commas, as in \
             \"PortShared, 53/udp, PortConflict:9000-9100\".",
            self.0
        )
    }
}
