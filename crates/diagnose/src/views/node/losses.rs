//! The calls that pods refuse as they come and go. Each rollout of their workload is likely to lose some again.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    Binding, Clocks, Counted, DropCause, Loss, LossPhase, Moment, Pod, PodUid, Sighting, Time,
    share_out,
};

use super::pods::Pods;
use crate::facts::declared;

/// Fewer refusals are no loss.
const LEAST_CALLS: u32 = 3;
/// Those after a deletion count for this long.
const AFTER_DELETION: Duration = Duration::from_secs(10);
/// The kubelet may act on a deletion before the agent has heard of it.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// A port that opens later than this after its pod was made is not late from a start.
const STARTING: Duration = Duration::from_secs(600);
const MAX_PORTS_PER_POD: usize = 16;
/// Of one workload's losses at one port and phase, those of so many revisions are kept.
const MAX_REVISIONS: usize = 3;
const MAX_LOSSES: usize = 256;

/// The losses of one node.
#[derive(Default)]
pub(crate) struct Losses {
    /// How many calls each pod has refused, at ports that it has not opened since.
    refused: BTreeMap<PodUid, BTreeMap<(Binding, LossPhase), u32>>,
    /// The latest first.
    all: Vec<Loss>,
}

/// None for a refusal that is no part of a rollout.
fn phase(pod: &Pod, deleted: Option<Moment>, refused: &Counted, now: Clocks) -> Option<LossPhase> {
    match deleted.filter(|at| refused.last + WATCH_LAG >= *at) {
        Some(at) => (refused.first <= at + AFTER_DELETION).then_some(LossPhase::Stop),
        None => (pod.is_ready() && now.at(refused.first).time >= pod.readiness_changed)
            .then_some(LossPhase::Start),
    }
}

impl Losses {
    pub(crate) fn all(&self) -> &[Loss] {
        &self.all
    }

    /// It goes by addresses, since a deleted pod's namespace may have gone before its counts are read.
    pub(super) fn hear(&mut self, counts: &[Counted], pods: &Pods, now: Clocks) {
        let is_refusal = |it: &&Counted| {
            matches!(
                it.sighting,
                Sighting::Dropped {
                    cause: DropCause::NoSocket,
                    ..
                }
            ) && !it.flow.called.is_loopback()
        };
        for counted in counts.iter().filter(is_refusal) {
            let called = counted.flow.called_binding();
            let is_called = |pod: &&Pod| {
                pod.ips.contains(&counted.flow.called)
                    && pod.id.revision().is_some()
                    && (!pod.host_network || declared::lists(pod, called.protocol, called.port))
            };
            let mut callees = pods.recent().filter(is_called);
            let found = callees.find_map(|pod| {
                Some((pod, phase(pod, pods.deleted_at(&pod.id.uid), counted, now)?))
            });
            if let Some((pod, phase)) = found {
                self.count(pod, called, phase, counted.calls);
            }
        }
    }

    /// A declared port has room even beside a scan.
    fn count(&mut self, pod: &Pod, called: Binding, phase: LossPhase, calls: u32) {
        let ports = self.refused.entry(pod.id.uid.clone()).or_default();
        if ports.len() < MAX_PORTS_PER_POD
            || ports.contains_key(&(called, phase))
            || declared::lists(pod, called.protocol, called.port)
        {
            let count = ports.entry((called, phase)).or_default();
            *count = count.saturating_add(calls);
        }
    }

    /// A port that never opens is another fault. So refusals at the start count once it has opened, and those at the end
    /// only if it had.
    pub(super) fn review(
        &mut self,
        pods: &Pods,
        is_open: impl Fn(&Pod, Binding) -> bool,
        now: Time,
    ) {
        let mut new = Vec::new();
        self.refused.retain(|uid, ports| {
            let Some(pod) = pods.get(uid).or_else(|| Some(pods.departed(uid)?.0)) else {
                return false;
            };
            let is_young = now.since(pod.created) < STARTING
                && pod.containers.iter().all(|it| it.restarts == 0);
            for ((called, phase), calls) in ports.extract_if(.., |(called, phase), _| {
                *phase == LossPhase::Start && is_open(pod, *called)
            }) {
                new.extend(
                    (calls >= LEAST_CALLS && is_young).then(|| loss(pod, called, phase, now)),
                );
            }
            let is_lost = |((called, phase), calls): &(&(Binding, LossPhase), &u32)| {
                *phase == LossPhase::Stop
                    && **calls >= LEAST_CALLS
                    && !ports.contains_key(&(*called, LossPhase::Start))
            };
            new.extend(
                ports
                    .iter()
                    .filter(is_lost)
                    .map(|((called, phase), _)| loss(pod, *called, *phase, now)),
            );
            !ports.is_empty()
        });
        self.all.retain(|it| now.apart_from(it.at) <= Loss::SPAN);
        self.add(new);
    }

    /// The first loss of a revision stands for all, so that the map changes once in a rollout.
    pub(crate) fn add(&mut self, losses: Vec<Loss>) {
        let kind = |it: &Loss| (it.pod.workload_key(), it.phase, it.protocol, it.port);
        for loss in losses {
            if self
                .all
                .iter()
                .any(|it| it.pod.revision() == loss.pod.revision() && kind(it) == kind(&loss))
            {
                continue;
            }
            let new = kind(&loss);
            self.all.push(loss);
            self.all.sort_by_key(|it| std::cmp::Reverse(it.at));
            let mut places = 0..;
            self.all
                .retain(|it| kind(it) != new || places.next() < Some(MAX_REVISIONS));
            share_out(&mut self.all, MAX_LOSSES, Loss::demand);
        }
    }
}

fn loss(pod: &Pod, called: Binding, phase: LossPhase, now: Time) -> Loss {
    let mut declared = pod.containers.iter().flat_map(|it| &it.ports);
    let declared =
        declared.find(|it| (it.protocol, it.container_port) == (called.protocol, called.port));
    Loss {
        pod: pod.id.clone(),
        pod_created: pod.created,
        phase,
        protocol: called.protocol,
        port: called.port,
        port_name: declared.map(|it| it.name.clone()).unwrap_or_default(),
        was_guarded: pod.guards.cover(phase),
        at: now.whole_seconds(),
    }
}
