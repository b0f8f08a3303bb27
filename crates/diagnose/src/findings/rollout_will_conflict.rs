//! The new pod needs the old pod's port, and the old pod stays until the new one is ready.

use std::cell::LazyCell;

use portwatch_model::cluster::{Aspect, Repels, Replicas, Template, WorkloadSpec};
use portwatch_model::{CauseName, HostPort, Reason, WorkloadKind};

use super::common::advice;
use super::{Rule, causes, fix};
use crate::facts::ownership::runs;
use crate::facts::scheduling::{exclusive_ports, only_node, rivals};
use crate::views::plan::{Plan, Subject};
use crate::views::survey::Survey;
use crate::wording::phrases::counted;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_cluster,
    reads: &[Aspect::Nodes, Aspect::HostPorts, Aspect::Workloads],
    in_plan,
    needs_maps: Some("RolloutWillConflict on an undeclared port"),
    ..Rule::new("The next rollout cannot finish.", fix::OLD_PODS_FIRST)
};

causes! {
    RolloutWillConflict:
    Pending = "pending",
    Crash = "crash",
}

struct Stall {
    kind: WorkloadKind,
    port: HostPort,
    is_declared: bool,
    replicas: Replicas,
    /// How many nodes can hold one of its pods, if that is known.
    room: Option<usize>,
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    let (view, listening) = (survey.view, LazyCell::new(|| exclusive_ports(survey.view)));
    let stalls = survey
        .workloads()
        .filter(|workload| needs_room(workload))
        .filter_map(|workload| {
            let template = workload.template.as_deref()?;
            let is_free = |node: &str| {
                let mut claims =
                    rivals(survey.claims_on(node).unwrap_or_default(), &template.claims);
                claims.all(|claim| claim.terminating || runs(&workload.object, &claim.pod))
            };
            // One spare node is all that matters.
            let enough = match workload.replicas {
                Replicas::Count(count) => count as usize + 1,
                Replicas::EveryNode => 1,
            };
            let free = view
                .nodes
                .values()
                .filter(|node| template.placement.admits(node) && is_free(&node.name));
            let listens_on = match template.claims[..] {
                [] => listening.get(&workload.object.key()).copied(),
                _ => None,
            };
            stall(
                workload,
                template,
                listens_on,
                Some(free.take(enough).count()),
            )
        });
    stalls.map(ClusterDraft::from).collect()
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let stalls = plan
        .subjects()
        .filter(|it| needs_room(it.workload))
        .filter_map(|subject| {
            let Subject {
                workload, template, ..
            } = subject;
            let room = match plan.has_cluster() {
                true => Some(subject.open.len()),
                false => only_node(&template.placement).map(|_| 1),
            };
            let draft = stall(workload, template, plan.undeclared_port(subject), room)?;
            Some(draft.note_if(room.is_none() && workload.replicas != Replicas::EveryNode))
        });
    stalls.collect()
}

/// Whether its rollout starts a pod before it may stop any.
fn needs_room(workload: &WorkloadSpec) -> bool {
    workload.replicas != Replicas::Count(0)
        && workload
            .rollout
            .is_some_and(|rollout| rollout.surge > 0 && rollout.unavailable == 0)
}

fn stall(
    workload: &WorkloadSpec,
    template: &Template,
    listens_on: Option<HostPort>,
    room: Option<usize>,
) -> Option<Draft> {
    let has_spare = matches!((workload.replicas, room), (Replicas::Count(count), Some(room)) if room > count as usize);
    if has_spare || room == Some(0) {
        return None;
    }
    let (port, is_declared) = match template.claims.first() {
        Some(&port) => (port, true),
        None if template.host_network && template.repels != Repels::Siblings => {
            (listens_on?, false)
        }
        None => return None,
    };
    let kind = workload.object.kind.workload()?.clone();
    let problem = Stall {
        kind,
        port,
        is_declared,
        replicas: workload.replicas,
        room,
    };
    Some(Draft::on_object(&workload.object, problem).port(port.protocol, port.port))
}

impl Problem for Stall {
    fn reason(&self) -> Reason {
        Reason::RolloutWillConflict
    }

    fn cause(&self) -> CauseName {
        if self.is_declared {
            Cause::Pending.into()
        } else {
            Cause::Crash.into()
        }
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        let place = match (self.replicas, self.room) {
            (Replicas::EveryNode, _) => "on each node".into(),
            (Replicas::Count(_), None) => "unless a node is spare".into(),
            (Replicas::Count(count), Some(room)) => {
                format!(
                    "with {} on {} and none spare",
                    counted(count as usize, "replica"),
                    counted(room, "node")
                )
            }
        };
        let outcome = if self.is_declared {
            "would stay Pending, as the old pod claims"
        } else {
            "would fail to bind without SO_REUSEPORT, as the old pod listens on"
        };
        format!(
            "The next rollout cannot finish: it starts a new pod before it stops an old one, and {place} the new pod \
             {outcome} host port {} {}. {}.",
            self.port.protocol,
            self.port.port,
            advice::stop_old_pods_first(&self.kind, self.is_declared),
        )
    }
}
