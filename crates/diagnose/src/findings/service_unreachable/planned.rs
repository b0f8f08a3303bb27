//! A planned Service's selector misses a workload of the same manifests.

use portwatch_model::cluster::{Labels, Service};
use portwatch_model::{CauseName, ObjectKey, Reason};

use super::cause::Cause;
use crate::facts::near_labels::{missed, misspelt_label, nearness};
use crate::facts::planned_ports::Targets;
use crate::views::plan::Plan;
use crate::views::planned_pods::Outlined;
use crate::wording::phrases::selector;
use crate::{Audience, Draft, Problem};

enum Missed {
    /// The selector's wrong terms, and the labels that they are meant to be.
    Misspelt {
        workload: ObjectKey,
        wrong: Labels,
        right: Labels,
    },
    /// An operator may make the pods, and a pod may gain a label as it runs.
    Near { workload: ObjectKey, lacked: Labels },
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let unmatched = plan
        .services()
        .filter(|it| !it.is_external_name && plan.pods.is_unmatched(it));
    unmatched.filter_map(|it| draft(plan, it)).collect()
}

fn draft(plan: &Plan, service: &Service) -> Option<Draft> {
    let (beside, targets) = (plan.pods.beside(service), Targets::of(service));
    let misspelt = beside
        .iter()
        .find_map(|it| misspelt(service, &targets, *it));
    let problem = misspelt.or_else(|| near(service, beside))?;
    let is_note = matches!(problem, Missed::Near { .. });
    // A pod that has gained the label shows that its successors will.
    let is_served = match is_note {
        true => plan.pods.running_behind(service).next().is_some(),
        false => plan.pods.selects_a_lasting_pod(service),
    };
    (!is_served).then(|| Draft::on_object(&service.object, problem).note_if(is_note))
}

fn owned((key, value): (&String, &String)) -> (String, String) {
    (key.clone(), value.clone())
}

/// It takes a plain misspelling, and nothing that says that other pods are meant.
fn misspelt(service: &Service, targets: &Targets, candidate: Outlined) -> Option<Missed> {
    let (Outlined { workload, pod }, name) = (candidate, &service.object.name);
    let wrong = || missed(&service.selector, &pod.labels);
    let right = wrong().map(|term| misspelt_label(term, &service.selector, &pod.labels).map(owned));
    let right = right.collect::<Option<Labels>>()?;
    let has_other_ports = pod.ports().next().is_some() && !targets.reach(pod);
    // The Service `card` selects `app=card` on purpose, also beside a workload `cart`.
    let is_named_after_others = wrong().any(|(_, value)| {
        name.contains(value.as_str()) && !workload.object.name.contains(value.as_str())
    });
    let is_namesake = *name == workload.object.name;
    (!has_other_ports && (is_namesake || !is_named_after_others)).then(|| Missed::Misspelt {
        workload: workload.object.key(),
        wrong: wrong().map(owned).collect(),
        right,
    })
}

fn near(service: &Service, beside: &[Outlined]) -> Option<Missed> {
    let nearness = |it: &Outlined| nearness(service, &it.workload.object.name, &it.pod.labels);
    let near = beside.iter().filter_map(|it| Some((nearness(it)?, it)));
    let (_, nearest) = near.min_by_key(|(nearness, _)| *nearness)?;
    Some(Missed::Near {
        workload: nearest.workload.object.key(),
        lacked: missed(&service.selector, &nearest.pod.labels)
            .map(owned)
            .collect(),
    })
}

impl Problem for Missed {
    fn reason(&self) -> Reason {
        Reason::ServiceUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::NoPods.into()
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        match self {
            Missed::Misspelt {
                workload,
                wrong,
                right,
            } => format!(
                "The selector would match no pod. It has {}, and the pods of {workload} have {}. Correct the selector or the pods' labels.",
                selector(wrong),
                selector(right)
            ),
            Missed::Near { workload, lacked } => format!(
                "The selector matches no pod in these manifests. The pods of {workload} come nearest, and lack {}. That is fine if an operator \
                 makes the pods, or if a pod gains the label as it runs.",
                selector(lacked)
            ),
        }
    }
}
