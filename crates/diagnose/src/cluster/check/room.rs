//! Whether the scheduler can give each replica a node with its ports free.

use std::collections::BTreeSet;

use portwatch_model::cluster::{HostPort, Repels, Replicas};
use portwatch_model::{Claim, Finding, Reason};

use super::{Plan, Subject};
use crate::Draft;
use crate::cluster::blocked::claimant;
use crate::cluster::phrases::{counted, nodes};

pub(super) fn find<'a>(
    plan: &Plan<'a>,
    subject: &Subject<'a>,
    earlier: &[Subject],
) -> Vec<Finding> {
    let found = [
        claimed_twice(subject),
        among_live(plan, subject),
        among_planned(plan, subject, earlier),
        undeclared(plan, subject),
    ];
    found.into_iter().flatten().collect()
}

fn needed(subject: &Subject) -> usize {
    match subject.workload.replicas {
        Replicas::Count(count) => count as usize,
        Replicas::EveryNode => subject.candidates.len(),
    }
}

fn claimed_twice(subject: &Subject) -> Option<Finding> {
    let claims = &subject.template.claims;
    let (_, port) = claims
        .iter()
        .enumerate()
        .find(|(index, port)| claims[..*index].contains(port))?;
    let draft = subject.draft(Reason::PortConflict, *port).cause("same-pod");
    Some(draft.says(|_| {
        format!("Its pod claims host port {port} twice, which the API server refuses. Move one to another port.")
    }))
}

fn among_live<'a>(plan: &Plan<'a>, subject: &Subject<'a>) -> Option<Finding> {
    let first = *subject.template.claims.first()?;
    let (needed, open) = (needed(subject), subject.open.len());
    if subject.candidates.is_empty() || needed <= open {
        return None;
    }
    let pending = counted(needed - open, "pod");
    let blocked: Vec<_> = subject
        .candidates
        .iter()
        .filter_map(|node| Some((node, plan.blocker(node, subject.template)?)))
        .collect();
    let Some(&(_, claim)) = blocked.first() else {
        return Some(subject.draft(Reason::HostPortBlocked, first).cause("replica").says(|_| {
            format!(
                "{pending} would stay Pending: each of its {needed} replicas claims host port {first}, and it may use \
                 only {}. Lower the replicas, or add nodes.",
                counted(open, "node")
            )
        }));
    };
    let is_alike = |other: &Claim| other.pod == claim.pod || other.pod.is_sibling_of(&claim.pod);
    let places: Vec<_> = blocked
        .iter()
        .filter(|(_, other)| is_alike(other))
        .map(|(node, _)| &node.name)
        .collect();
    let port = HostPort::from(claim);
    Some(subject.draft(Reason::HostPortBlocked, port).holder(claimant(claim)).cause("claimed").says(|voice| {
        format!(
            "{pending} would stay Pending: host port {port} is claimed on {} by {}{}{}. Move one of them to another \
             port, or to other nodes.",
            nodes(&places),
            voice.pod(&claim.pod),
            if places.len() > 1 { " and its replicas" } else { "" },
            if claim.bound { "" } else { " (not bound)" },
        )
    }))
}

fn among_planned(plan: &Plan, subject: &Subject, earlier: &[Subject]) -> Option<Finding> {
    let shared = |other: &Subject| {
        let mut ours = subject.template.claims.iter().copied();
        ours.find(|port| {
            other
                .template
                .claims
                .iter()
                .any(|theirs| port.conflicts(*theirs))
        })
    };
    let rivals = earlier
        .iter()
        .filter_map(|other| Some((other, shared(other)?)));
    let rivals: Vec<_> = rivals
        .filter(|(other, _)| plan.may_meet(subject, other))
        .collect();
    let &(rival, port) = rivals.first()?;
    let all = || rivals.iter().map(|(other, _)| *other).chain([subject]);
    let outcome = if all().any(|it| it.workload.replicas == Replicas::EveryNode) {
        "so a pod would stay Pending on each node that both want".into()
    } else if plan.has_cluster() {
        let room = all()
            .flat_map(|it| &it.open)
            .map(|node| &node.name)
            .collect::<BTreeSet<_>>()
            .len();
        let pods = all().map(needed).sum::<usize>();
        if pods <= room {
            return None;
        }
        format!(
            "so {pods} pods need a node each, and they may use only {}",
            counted(room, "node")
        )
    } else {
        "so their pods cannot share a node".into()
    };
    Some(subject.draft(Reason::HostPortBlocked, port).holder(rival.owner()).cause("claimed").says(|voice| {
        format!(
            "It claims host port {port}, as {} does, {outcome}. Move one of them to another port, or to other nodes.",
            voice.owner(&rival.owner())
        )
    }))
}

/// Nothing tells the scheduler to keep these replicas apart.
fn undeclared(plan: &Plan, subject: &Subject) -> Option<Finding> {
    let Subject {
        workload, template, ..
    } = subject;
    let Replicas::Count(replicas) = workload.replicas else {
        return None;
    };
    if !template.claims.is_empty()
        || template.repels != Repels::Nobody
        || workload.object.kind == "Pod"
    {
        return None;
    }
    let room = subject.candidates.len();
    let crowding = (1..replicas as usize).contains(&room).then(|| {
        format!(
            "its {replicas} replicas must share {}",
            counted(room, "node")
        )
    });
    match (plan.undeclared_port(subject), crowding) {
        (Some(port), Some(crowding)) => Some(subject.draft(Reason::PortConflict, port).cause("replica").says(|_| {
            format!("It listens on {port} on the host network, and {crowding}, so some would fail to bind. Lower the replicas, or add nodes.")
        })),
        (Some(port), None) => Some(subject.draft(Reason::HostPortUndeclared, port).says(|_| {
            format!(
                "It listens on {port} on the host network and does not declare the port, so the scheduler may put two \
                 of its pods on one node. Add containerPort {} to its ports.",
                port.port
            )
        })),
        (None, Some(crowding)) => Some(Draft::new(Reason::HostPortUndeclared, workload.object.clone(), subject.owner()).says(|_| {
            format!(
                "It uses the host network and declares no port, and {crowding}. If it listens on a port, some would \
                 fail to bind: declare the port, and lower the replicas."
            )
        })),
        (None, None) => None,
    }
}
