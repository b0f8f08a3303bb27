//! A pod finds no node with its host port free. The scheduler's message names neither the port nor who has it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use portwatch_model::cluster::{ClusterView, PendingPod, Placement, Replicas};
use portwatch_model::{Claim, ClaimKind, HostPort, Owner, PodRef, Reason, WorkloadKind};

use super::{Rule, advice};
use crate::cluster::plan::{Plan, Subject};
use crate::cluster::survey::{Found, Survey};
use crate::facts::ownership::{Family, Runs, are_siblings, runs_of_one_template};
use crate::facts::scheduling::{contested, only_node, rivals};
use crate::phrases::{counted, listed, name_nodes};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    in_cluster,
    in_plan,
    ..Rule::NONE
};

/// So many of the claims are named.
const NAMED: usize = 3;
const MOVE: &str = "Move one of them to another port, or to other nodes.";

#[derive(Clone)]
struct Pending {
    /// The first few.
    blockers: Vec<Blocker>,
    blocked: usize,
    candidates: usize,
    cause: Cause,
}

#[derive(Clone)]
struct Blocker {
    node: String,
    claim: Claim,
}

#[derive(Clone)]
enum Cause {
    Rollout(WorkloadKind),
    Replica(WorkloadKind),
    /// By pods on the host network that listen on nothing there.
    Lock,
    /// By pods that have no socket behind it, and may forward by NAT as k3s's balancer does.
    Unbound,
    /// By other runs of its own CronJob.
    Runs(Runs),
    Claimed,
}

fn in_cluster(survey: &Survey) -> Vec<Found> {
    let view = survey.view;
    let overdue = view.pending.values().filter(|it| is_overdue(view, it));
    let overdue = Vec::from_iter(overdue);
    // A map can tell of a pod's node before the pod does.
    let maps = view.live_maps().filter(|_| !overdue.is_empty());
    let placed = BTreeSet::from_iter(maps.flat_map(|(_, map)| &map.claims).map(|it| &it.pod.uid));
    // A workload's surplus pods are blocked alike, and there may be as many of them as there are nodes.
    let mut explained = BTreeMap::<_, (&Placement, Option<Blockade>)>::new();
    let found = overdue
        .iter()
        .filter(|it| !placed.contains(&it.pod.uid))
        .filter_map(|pending| {
            let PendingPod { pod, template, .. } = pending;
            let key = (
                pod.workload_key(),
                pod.revision(),
                &template.claims,
                pending.lacks_ports,
            );
            let (placement, blockade) = explained
                .entry(key)
                .or_insert_with(|| (&template.placement, explain(survey, pending)));
            if **placement != template.placement {
                (*placement, *blockade) = (&template.placement, explain(survey, pending));
            }
            Some(blockade.as_ref()?.of(pending))
        });
    found.collect()
}

/// Why pods of one shape find no node.
struct Blockade {
    problem: Pending,
    wanted: HostPort,
    nodes: Rc<[String]>,
}

impl Blockade {
    fn of(&self, PendingPod { pod, since, .. }: &PendingPod) -> Found {
        let draft = Draft::new(pod.object(), Owner::in_pod(pod, None), self.problem.clone());
        let mut draft = draft.port(self.wanted.protocol, self.wanted.port);
        // Among several nodes the claimants come and go, and the finding stays the same.
        if let [Blocker { node, claim }] = &self.problem.blockers[..] {
            draft = draft.node(node).holder(claim.owner());
        }
        Found {
            draft: draft.since(*since),
            nodes: self.nodes.clone(),
        }
    }
}

/// A pod that is likely to get a new node is only waiting.
fn is_overdue(view: &ClusterView, pending: &PendingPod) -> bool {
    let waited = view.now.since(pending.since);
    let Some(promises) = view.promises.get(&pending.pod.namespace) else {
        return waited >= PendingPod::PATIENCE;
    };
    if waited >= PendingPod::PATIENCE_WITH_PROMISE {
        return true;
    }
    let patience = if promises.pods.is_empty() {
        PendingPod::PATIENCE
    } else {
        PendingPod::PATIENCE_WITH_AUTOSCALER
    };
    !promises.pods.contains(&pending.pod.uid) && promises.as_of.since(pending.since) >= patience
}

fn explain(survey: &Survey, pending: &PendingPod) -> Option<Blockade> {
    let view = survey.view;
    let PendingPod { pod, template, .. } = pending;
    let (mut candidates, mut blockers) = (0, Vec::new());
    for node in view
        .nodes
        .values()
        .filter(|node| template.placement.admits(node))
    {
        candidates += 1;
        let Some(on_node) = survey.claims_on(&node.name) else {
            continue;
        };
        let claims = || rivals(on_node, &template.claims);
        match claims().find(|claim| !claim.terminating) {
            Some(claim) => blockers.push((node.name.as_str(), claim)),
            // This node is about to have room.
            None if claims().next().is_some() => return None,
            None => {}
        }
    }
    let wanted = blockers.first()?.1.wanted;
    if blockers.len() < candidates && !pending.lacks_ports {
        return None;
    }
    let named = blockers.iter().take(NAMED).map(|&(node, claim)| Blocker {
        node: node.into(),
        claim: claim.clone(),
    });
    let claims: Vec<_> = blockers.iter().map(|&(_, claim)| claim).collect();
    let problem = Pending {
        blockers: named.collect(),
        blocked: blockers.len(),
        candidates,
        cause: cause(view, pod, &claims)?,
    };
    let nodes = blockers.iter().map(|(node, _)| (*node).into()).collect();
    Some(Blockade {
        problem,
        wanted,
        nodes,
    })
}

/// None for a surge pod of a rollout that may take old pods down, which is only waiting its turn.
fn cause(view: &ClusterView, pod: &PodRef, claims: &[&Claim]) -> Option<Cause> {
    let siblings: Vec<_> = claims
        .iter()
        .map(|claim| &claim.pod)
        .filter(|other| are_siblings(other, pod))
        .collect();
    let Some(kind) = pod
        .workload_kind()
        .filter(|_| !siblings.is_empty())
        .cloned()
    else {
        if let Some(runs) = earlier_runs(view, pod, claims) {
            return Some(Cause::Runs(runs));
        }
        let is_unbound = claims.iter().all(|claim| !claim.bound);
        return Some(
            match claims
                .iter()
                .all(|claim| claim.kind == ClaimKind::HostNetwork)
            {
                true if is_unbound => Cause::Lock,
                false if is_unbound => Cause::Unbound,
                _ => Cause::Claimed,
            },
        );
    };
    let workload = view.workload_of(pod);
    if workload.is_none() && view.coverage.lacks_workloads(&kind) {
        // Only its spec tells whether this is a surge pod that waits its turn.
        return None;
    }
    let is_surplus = match workload.map(|workload| workload.replicas) {
        Some(Replicas::Count(replicas)) => siblings.len() >= replicas as usize,
        Some(Replicas::EveryNode) => true,
        None => {
            kind == WorkloadKind::Rollout
                && siblings
                    .iter()
                    .any(|other| other.revision() != pod.revision())
        }
    };
    if !is_surplus {
        return Some(Cause::Replica(kind));
    }
    let can_progress = workload
        .and_then(|workload| workload.rollout)
        .is_some_and(|rollout| rollout.unavailable > 0);
    (!can_progress).then_some(Cause::Rollout(kind))
}

/// One node that an earlier run will leave is enough.
fn earlier_runs(view: &ClusterView, pod: &PodRef, claims: &[&Claim]) -> Option<Runs> {
    let parent = |pod: &PodRef| {
        Some(
            view.workload_of(pod)?
                .parent
                .as_ref()
                .map(|it| it.name.clone()),
        )
    };
    claims
        .iter()
        .find_map(|claim| runs_of_one_template([pod, &claim.pod], false, parent))
}

impl Problem for Pending {
    fn reason(&self) -> Reason {
        Reason::HostPortBlocked
    }

    fn is_among_rivals(&self) -> bool {
        true
    }

    fn cause(&self) -> &str {
        match self.cause {
            Cause::Rollout(_) => "rollout",
            Cause::Replica(_) => "replica",
            Cause::Lock | Cause::Unbound | Cause::Runs(_) | Cause::Claimed => "claimed",
        }
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let scope = match (self.blocked, self.candidates) {
            (1, 1) => "the only node that it may use".into(),
            (blocked, all) if blocked == all => format!("all {all} nodes that it may use"),
            (blocked, all) => format!("{blocked} of the {} that it may use", counted(all, "node")),
        };
        let claims = (0..self.blocked).map(|index| {
            let Some(Blocker { node, claim }) = self.blockers.get(index) else {
                return String::new();
            };
            format!(
                "{} claims {} on {node}{}",
                to.pod(&claim.pod),
                claim.wanted,
                bound_note(claim.bound)
            )
        });
        let fix = match &self.cause {
            Cause::Rollout(kind) => {
                format!("No old pod stops until this one is ready. {}.", advice::stop_old_pods_first(kind, true))
            }
            Cause::Replica(WorkloadKind::Job) => "A node has room for one. Lower the parallelism, or add a node.".into(),
            Cause::Replica(_) => "A node has room for one replica. Lower the replicas, or add a node.".into(),
            Cause::Lock => "Nothing listens there, so the claim only acts as a lock. If both pods should run, give \
                            one another port.".into(),
            Cause::Unbound => format!("No socket is behind that claim, but its pod may forward by NAT. {MOVE}"),
            Cause::Runs(runs) => advice::wait_for_run(runs),
            Cause::Claimed => MOVE.into(),
        };
        format!(
            "This pod is Pending because a host port is taken on {scope}: {}. {fix}",
            listed(claims)
        )
    }
}

fn bound_note(is_bound: bool) -> &'static str {
    if is_bound { "" } else { " (not bound)" }
}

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

fn in_plan(plan: &Plan) -> Vec<Draft> {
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
        return Some(subject.draft(port, NoRoom::Replicas { port, needed, open }));
    };
    let family = Family::from(&claim.owner());
    let alike = blocked.filter(|(_, other)| Family::from(&other.owner()) == family);
    let nodes = alike.map(|(node, _)| node.name.clone()).collect();
    let problem = NoRoom::Live {
        claim: claim.clone(),
        pending: needed - open,
        nodes,
    };
    Some(subject.draft(claim.wanted, problem).holder(claim.owner()))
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
    let draft = subject.draft(port, problem).holder(rival.owner());
    Some(draft.note_if(is_note))
}

impl Problem for NoRoom {
    fn reason(&self) -> Reason {
        Reason::HostPortBlocked
    }

    fn cause(&self) -> &str {
        if matches!(self, NoRoom::Replicas { .. }) {
            "replica"
        } else {
            "claimed"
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
