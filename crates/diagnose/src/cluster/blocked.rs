//! HostPortBlocked: the scheduler's message names neither the port nor who has it.

use std::time::Duration;

use portwatch_model::cluster::{ClusterView, HostPort, PendingPod, Replicas};
use portwatch_model::{Claim, NodeMap, ObjectRef, Owner, Reason};

use super::Found;
use super::phrases::{counted, listed};
use crate::Draft;

const PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn find(view: &ClusterView) -> impl Iterator<Item = Found> {
    let overdue = view
        .pending
        .values()
        .filter(|pending| view.now.since(pending.since) >= PATIENCE);
    overdue.filter_map(|pending| explain(view, pending))
}

/// The claims on a node that keep a pod with `wanted` off it.
pub(super) fn rivals<'a>(
    map: &'a NodeMap,
    wanted: &'a [HostPort],
) -> impl Iterator<Item = &'a Claim> {
    map.claims.iter().filter(|claim| {
        wanted
            .iter()
            .any(|port| port.conflicts(HostPort::from(*claim)))
    })
}

pub(super) fn claimant(claim: &Claim) -> Owner {
    Owner::Pod {
        pod: claim.pod.clone(),
        container: Some(claim.container.clone()),
        program: None,
    }
}

fn explain(view: &ClusterView, pending: &PendingPod) -> Option<Found> {
    let PendingPod { pod, template, .. } = pending;
    let (mut candidates, mut blockers) = (0, Vec::new());
    for node in view
        .nodes
        .values()
        .filter(|node| template.placement.admits(node))
    {
        candidates += 1;
        let Some(map) = view.live_map(&node.name) else {
            continue;
        };
        let claims = || rivals(map, &template.claims).filter(|claim| claim.pod.uid != pod.uid);
        match claims().find(|claim| !claim.terminating) {
            Some(claim) => blockers.push((node.name.as_str(), claim)),
            // This node is about to have room.
            None if claims().next().is_some() => return None,
            None => {}
        }
    }
    let &(_, first) = blockers.first()?;
    if blockers.len() < candidates && !pending.lacks_ports {
        return None;
    }
    let siblings = blockers
        .iter()
        .filter(|(_, claim)| claim.pod.is_sibling_of(pod))
        .count();
    let workload = view.workload_of(pod);
    let is_surplus = siblings > 0
        && match workload.map(|workload| workload.replicas) {
            Some(Replicas::Count(replicas)) => siblings >= replicas as usize,
            Some(Replicas::EveryNode) => true,
            None => false,
        };
    // A surge pod of a rollout that may take old pods down is only waiting its turn.
    if is_surplus
        && workload
            .and_then(|workload| workload.rollout)
            .is_some_and(|rollout| rollout.unavailable > 0)
    {
        return None;
    }
    let is_daemon = pod
        .workload
        .as_ref()
        .is_some_and(|workload| workload.kind == "DaemonSet");
    let (cause, fix) = if is_surplus && is_daemon {
        (
            "rollout",
            "The old pod stays until this one is ready. Set the DaemonSet's maxSurge to 0 and maxUnavailable to 1.",
        )
    } else if is_surplus {
        (
            "rollout",
            "The old pods stay until this one is ready. Use the strategy Recreate, or maxSurge 0 with maxUnavailable 1.",
        )
    } else if siblings > 0 {
        (
            "replica",
            "A node has room for one replica. Lower the replicas, or add a node.",
        )
    } else if blockers.iter().all(|(_, claim)| !claim.bound) {
        (
            "claimed",
            "Nothing listens there, so the claim only acts as a lock. If both pods should run, give one another port.",
        )
    } else {
        (
            "claimed",
            "Move one of them to another port, or to other nodes.",
        )
    };
    let scope = match (blockers.len(), candidates) {
        (1, 1) => "the only node that it may use".into(),
        (blocked, all) if blocked == all => format!("all {all} nodes that it may use"),
        (blocked, all) => format!("{blocked} of the {} that it may use", counted(all, "node")),
    };
    let owner = Owner::Pod {
        pod: pod.clone(),
        container: None,
        program: None,
    };
    let mut draft = Draft::new(Reason::HostPortBlocked, ObjectRef::pod(pod), owner);
    // Among several nodes the claimants come and go, and the finding stays the same.
    if let [(node, claim)] = blockers[..] {
        draft = draft.node(node).holder(claimant(claim));
    }
    let finding = draft
        .port(first.protocol, first.port)
        .cause(cause)
        .says(|voice| {
            let claims = blockers.iter().map(|(node, claim)| {
                let state = if claim.bound { "" } else { " (not bound)" };
                format!(
                    "{} claims {} on {node}{state}",
                    voice.pod(&claim.pod),
                    HostPort::from(*claim)
                )
            });
            format!(
                "This pod is Pending because a host port is taken on {scope}: {}. {fix}",
                listed(claims)
            )
        });
    Some(Found {
        finding,
        since: Some(pending.since),
        nodes: blockers.iter().map(|(node, _)| (*node).into()).collect(),
    })
}
