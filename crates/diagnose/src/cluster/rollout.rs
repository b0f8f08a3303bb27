//! RolloutWillConflict: the new pod needs the old pod's port, and the old pod stays until the new one is ready.

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, HostPort, Repels, Replicas, Template, WorkloadSpec};
use portwatch_model::{Finding, ObjectRef, Owner, PodRef, Reason};

use super::blocked::rivals;
use super::phrases::counted;
use crate::Draft;

pub(super) fn find(view: &ClusterView) -> Vec<Finding> {
    let listening = Listening::of(view);
    let live = view
        .workloads
        .values()
        .filter(|workload| !workload.is_deleted);
    live.filter_map(|workload| {
        let template = workload
            .template
            .as_deref()
            .filter(|_| stalls_without_room(workload))?;
        let is_free = |node: &str| {
            let mut claims = view
                .live_map(node)
                .into_iter()
                .flat_map(|map| rivals(map, &template.claims));
            claims.all(|claim| claim.terminating || runs(&workload.object, &claim.pod))
        };
        let room = view
            .nodes
            .values()
            .filter(|node| template.placement.admits(node) && is_free(&node.name))
            .count();
        judge(
            workload,
            template,
            listening.port_of(&workload.object),
            Some(room),
        )
    })
    .collect()
}

/// Whether `pod` belongs to `object`, or is it.
pub(super) fn runs(object: &ObjectRef, pod: &PodRef) -> bool {
    let is_run = |job: &str| {
        let suffix = job
            .strip_prefix(object.name.as_str())
            .and_then(|rest| rest.strip_prefix('-'));
        suffix.is_some_and(|minutes| minutes.parse::<u64>().is_ok())
    };
    object.namespace.as_ref() == Some(&pod.namespace)
        && match (object.kind.as_str(), &pod.workload) {
            ("Pod", _) => pod.name == object.name,
            ("CronJob", Some(workload)) => workload.kind == "Job" && is_run(&workload.name),
            (kind, workload) => workload
                .as_ref()
                .is_some_and(|it| it.kind == kind && it.name == object.name),
        }
}

/// The lowest host port that each workload's pods listen on and may not have declared.
pub(super) struct Listening<'a>(BTreeMap<(&'a str, &'a str, &'a str), HostPort>);

impl<'a> Listening<'a> {
    pub(super) fn of(view: &'a ClusterView) -> Listening<'a> {
        let mut ports = BTreeMap::new();
        for (_, map) in view.live_maps() {
            // The agent knows of SO_REUSEPORT, and leaves such ports out of this risk. A DaemonSet never has the risk.
            let risks = map
                .findings
                .iter()
                .map(|open| &open.finding)
                .filter(|it| it.reason == Reason::HostPortUndeclared);
            let undeclared = risks.filter_map(|it| Some((it.owner.pod()?, it.protocol?, it.port?)));
            let fixed = map.listeners.iter().filter(|listener| listener.fixed);
            let of_pods = fixed
                .filter_map(|it| Some((it.owner.pod()?, it.binding.protocol, it.binding.port)));
            let of_daemons = of_pods.filter(|(pod, ..)| {
                pod.workload
                    .as_ref()
                    .is_some_and(|it| it.kind == "DaemonSet")
            });
            for (pod, protocol, port) in undeclared.chain(of_daemons) {
                let Some(workload) = &pod.workload else {
                    continue;
                };
                let port = HostPort {
                    port,
                    protocol,
                    host_ip: None,
                };
                let lowest = ports
                    .entry((&*pod.namespace, &*workload.kind, &*workload.name))
                    .or_insert(port);
                *lowest = port.min(*lowest);
            }
        }
        Listening(ports)
    }

    pub(super) fn port_of(&self, object: &ObjectRef) -> Option<HostPort> {
        self.0
            .get(&(object.namespace.as_deref()?, &*object.kind, &*object.name))
            .copied()
    }
}

fn stalls_without_room(workload: &WorkloadSpec) -> bool {
    workload.replicas != Replicas::Count(0)
        && workload
            .rollout
            .is_some_and(|rollout| rollout.surge > 0 && rollout.unavailable == 0)
}

/// `room` is how many nodes can hold one of its pods, if that is known.
pub(super) fn judge(
    workload: &WorkloadSpec,
    template: &Template,
    listens_on: Option<HostPort>,
    room: Option<usize>,
) -> Option<Finding> {
    if !stalls_without_room(workload) || room == Some(0) {
        return None;
    }
    let (port, cause, outcome) = match template.claims.first() {
        Some(port) => (
            *port,
            "pending",
            "would stay Pending, as the old pod claims",
        ),
        None if template.host_network && template.repels != Repels::Siblings => (
            listens_on?,
            "crash",
            "would fail to bind without SO_REUSEPORT, as the old pod listens on",
        ),
        None => return None,
    };
    let (place, fix) = match (workload.replicas, room) {
        (Replicas::EveryNode, _) => (
            "on each node".into(),
            "Set maxSurge to 0 and maxUnavailable to 1.",
        ),
        (Replicas::Count(replicas), Some(room)) if room > replicas as usize => return None,
        (Replicas::Count(replicas), room) => (
            room.map_or("unless a node is spare".into(), |room| {
                format!(
                    "with {} on {} and none spare",
                    counted(replicas as usize, "replica"),
                    counted(room, "node")
                )
            }),
            "Use the strategy Recreate, or maxSurge 0 with maxUnavailable 1.",
        ),
    };
    let draft = Draft::new(
        Reason::RolloutWillConflict,
        workload.object.clone(),
        Owner::Object(workload.object.clone()),
    );
    Some(draft.port(port.protocol, port.port).cause(cause).says(|_| {
        format!(
            "The next rollout cannot finish: it starts a new pod before it stops an old one, and {place} the new pod \
             {outcome} host port {} {}. {fix}",
            port.protocol, port.port
        )
    }))
}
