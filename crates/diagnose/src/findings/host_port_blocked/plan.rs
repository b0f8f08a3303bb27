//! Why some of a manifest's pods would find no node.

use std::collections::BTreeSet;

use portwatch_model::cluster::Replicas;
use portwatch_model::{CauseName, Claim, HostPort, Reason};

use super::cause::Cause;
use super::pending::{MOVE, bound_note};
use crate::facts::ownership::Family;
use crate::facts::scheduling::{contested, only_node};
use crate::views::plan::{Plan, Subject};
use crate::wording::phrases::{counted, name_nodes};
use crate::{Audience, Draft, Problem};

/// Why some of a planned workload's pods would stay Pending.
enum NoRoom {
    Replicas {
        port: HostPort,
        needed: usize,
        open: usize,
    },
    Live {
        claim: Claim,
        pending: usize,
        nodes: Vec<String>,
    },
    /// Another workload, planned or idle, claims the port.
    Planned {
        port: HostPort,
        shortage: Shortage,
        is_idle: bool,
    },
}

enum Shortage {
    OnEachNode,
    Counted {
        pods: usize,
        room: usize,
    },
    /// There is no cluster to count nodes in.
    Unknown,
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let both = plan
        .subjects()
        .flat_map(|subject| [among_live(plan, subject), among_planned(plan, subject)]);
    both.flatten().collect()
}

fn needed(subject: &Subject) -> usize {
    match subject.workload.replicas {
        Replicas::Count(count) => count as usize,
        Replicas::EveryNode => subject.candidates.len(),
    }
}

fn among_live<'a>(plan: &Plan<'a>, subject: &Subject<'a>) -> Option<Draft> {
    let port = *subject.template.claims.first()?;
    let (needed, open) = (needed(subject), subject.open.len());
    if subject.candidates.is_empty() || needed <= open {
        return None;
    }
    let blocked = subject
        .candidates
        .iter()
        .filter_map(|node| Some((node, plan.blocker(node, subject.template)?)));
    let Some((_, claim)) = blocked.clone().next() else {
        return Some(Draft::planned(
            subject,
            port,
            NoRoom::Replicas { port, needed, open },
        ));
    };
    let family = Family::from(&claim.owner());
    let alike = blocked.filter(|(_, other)| Family::from(&other.owner()) == family);
    let nodes = alike.map(|(node, _)| node.name.clone()).collect();
    let problem = NoRoom::Live {
        claim: claim.clone(),
        pending: needed - open,
        nodes,
    };
    Some(Draft::planned(subject, claim.wanted, problem).holder(claim.owner()))
}

fn among_planned(plan: &Plan, subject: &Subject) -> Option<Draft> {
    let rivals = plan.earlier(subject).filter_map(|other| {
        Some((
            other,
            contested(&subject.template.claims, &other.template.claims)?,
        ))
    });
    let rivals: Vec<_> = rivals
        .filter(|(other, _)| plan.may_meet(subject, other))
        .collect();
    let pin = only_node(&subject.template.placement);
    let is_inescapable = |other: &Subject| {
        [subject, other]
            .iter()
            .any(|it| it.workload.replicas == Replicas::EveryNode)
            || pin.is_some() && pin == only_node(&other.template.placement)
    };
    let &(rival, port) = rivals
        .iter()
        .min_by_key(|(other, _)| (!is_inescapable(other), other.is_idle))?;
    let all = || rivals.iter().map(|(other, _)| *other).chain([subject]);
    let shortage = if is_inescapable(rival) {
        Shortage::OnEachNode
    } else if plan.has_cluster() {
        let room = all()
            .flat_map(|it| &it.open)
            .map(|node| &node.name)
            .collect::<BTreeSet<_>>()
            .len();
        let pods = all().map(needed).sum::<usize>();
        (pods > room).then_some(Shortage::Counted { pods, room })?
    } else {
        Shortage::Unknown
    };
    // One that has the port already takes nothing from an idle workload by being applied again.
    let has_it_already = || {
        let mut claims = plan.view.last_maps().flat_map(|(_, map)| &map.claims);
        claims.any(|claim| claim.wanted == port && subject.owns(&claim.owner()))
    };
    let is_note = matches!(shortage, Shortage::Unknown)
        || rivals.iter().all(|(other, _)| other.is_idle) && has_it_already();
    let problem = NoRoom::Planned {
        port,
        shortage,
        is_idle: rival.is_idle,
    };
    let draft = Draft::planned(subject, port, problem).holder(rival.owner());
    Some(draft.note_if(is_note))
}

impl Problem for NoRoom {
    fn reason(&self) -> Reason {
        Reason::HostPortBlocked
    }

    fn cause(&self) -> CauseName {
        match self {
            NoRoom::Replicas { .. } => Cause::Replica.into(),
            _ => Cause::Claimed.into(),
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        match self {
            NoRoom::Replicas { port, needed, open } => format!(
                "{} would stay Pending: each of its {needed} replicas claims host port {port}, and it may use only \
                 {}. Lower the replicas, or add nodes.",
                counted(needed - open, "pod"),
                counted(*open, "node"),
            ),
            NoRoom::Live {
                claim,
                pending,
                nodes,
            } => format!(
                "{} would stay Pending: host port {} is claimed on {} by {}{}{}. {MOVE}",
                counted(*pending, "pod"),
                claim.wanted,
                name_nodes(nodes),
                to.pod(&claim.pod),
                if nodes.len() > 1 {
                    " and its replicas"
                } else {
                    ""
                },
                bound_note(claim.bound),
            ),
            NoRoom::Planned {
                port,
                shortage,
                is_idle,
            } => {
                let outcome = match *shortage {
                    Shortage::OnEachNode => {
                        "a pod would stay Pending on each node that both want".into()
                    }
                    Shortage::Counted { pods, room } => {
                        format!(
                            "{pods} pods need a node each, and they may use only {}",
                            counted(room, "node")
                        )
                    }
                    Shortage::Unknown => "their pods cannot share a node".into(),
                };
                format!(
                    "It claims host port {port}, as {} does{}, so {outcome}. {MOVE}",
                    about.holder_name(to),
                    if *is_idle { " whenever it runs" } else { "" }
                )
            }
        }
    }
}
