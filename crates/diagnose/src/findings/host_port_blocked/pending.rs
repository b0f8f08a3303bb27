//! Why a Pending pod finds no node.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use portwatch_model::cluster::{ClusterView, PendingPod, Placement, Replicas};
use portwatch_model::{CauseName, Claim, ClaimKind, HostPort, Owner, PodRef, Reason, WorkloadKind};

use super::cause::Cause;
use crate::facts::ownership::{Runs, are_siblings, runs_of_one_template};
use crate::facts::scheduling::rivals;
use crate::findings::common::advice;
use crate::views::survey::Survey;
use crate::wording::phrases::{counted, listed};
use crate::{Audience, ClusterDraft, Draft, Problem};

/// So many of the claims are named.
const NAMED: usize = 3;
pub(super) const MOVE: &str = "Move one of them to another port, or to other nodes.";

#[derive(Clone)]
struct Pending {
    /// The first few.
    blockers: Vec<Blocker>,
    blocked: usize,
    candidates: usize,
    obstacle: Obstacle,
}

#[derive(Clone)]
struct Blocker {
    node: String,
    claim: Claim,
}

#[derive(Clone)]
enum Obstacle {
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

pub(super) fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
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
    fn of(&self, PendingPod { pod, since, .. }: &PendingPod) -> ClusterDraft {
        let draft = Draft::new(pod.object(), Owner::in_pod(pod, None), self.problem.clone());
        let mut draft = draft.port(self.wanted.protocol, self.wanted.port);
        // Among several nodes the claimants come and go, and the finding stays the same.
        if let [Blocker { node, claim }] = &self.problem.blockers[..] {
            draft = draft.node(node).holder(claim.owner());
        }
        ClusterDraft {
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
        obstacle: obstacle(view, pod, &claims)?,
    };
    let nodes = blockers.iter().map(|(node, _)| (*node).into()).collect();
    Some(Blockade {
        problem,
        wanted,
        nodes,
    })
}

/// None for a surge pod of a rollout that may take old pods down, which is only waiting its turn.
fn obstacle(view: &ClusterView, pod: &PodRef, claims: &[&Claim]) -> Option<Obstacle> {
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
            return Some(Obstacle::Runs(runs));
        }
        let is_unbound = claims.iter().all(|claim| !claim.bound);
        return Some(
            match claims
                .iter()
                .all(|claim| claim.kind == ClaimKind::HostNetwork)
            {
                true if is_unbound => Obstacle::Lock,
                false if is_unbound => Obstacle::Unbound,
                _ => Obstacle::Claimed,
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
        return Some(Obstacle::Replica(kind));
    }
    let can_progress = workload
        .and_then(|workload| workload.rollout)
        .is_some_and(|rollout| rollout.unavailable > 0);
    (!can_progress).then_some(Obstacle::Rollout(kind))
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

    fn cause(&self) -> CauseName {
        let cause = match self.obstacle {
            Obstacle::Rollout(_) => Cause::Rollout,
            Obstacle::Replica(_) => Cause::Replica,
            Obstacle::Lock | Obstacle::Unbound | Obstacle::Runs(_) | Obstacle::Claimed => {
                Cause::Claimed
            }
        };
        cause.into()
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
        let fix = match &self.obstacle {
            Obstacle::Rollout(kind) => {
                format!("No old pod stops until this one is ready. {}.", advice::stop_old_pods_first(kind, true))
            }
            Obstacle::Replica(WorkloadKind::Job) => "A node has room for one. Lower the parallelism, or add a node.".into(),
            Obstacle::Replica(_) => "A node has room for one replica. Lower the replicas, or add a node.".into(),
            Obstacle::Lock => "Nothing listens there, so the claim only acts as a lock. If both pods should run, give \
                            one another port.".into(),
            Obstacle::Unbound => format!("No socket is behind that claim, but its pod may forward by NAT. {MOVE}"),
            Obstacle::Runs(runs) => advice::wait_for_run(runs),
            Obstacle::Claimed => MOVE.into(),
        };
        format!(
            "This pod is Pending because a host port is taken on {scope}: {}. {fix}",
            listed(claims)
        )
    }
}

pub(super) fn bound_note(is_bound: bool) -> &'static str {
    if is_bound { "" } else { " (not bound)" }
}
