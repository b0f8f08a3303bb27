//! Each rollout of a workload refuses callers for some seconds, and then all is well.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::cluster::{Aspect, ClusterView, Service, TargetPort, WorkloadSpec};
use portwatch_model::{
    CauseName, Loss, LossPhase, ObjectKey, ObjectKind, Owner, Port, Reason, Time, WorkloadKind,
};

use super::{Rule, causes};
use crate::facts::ownership::workload_for_events;
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_cluster,
    reads: &[Aspect::Losses],
    needs_maps: Some("RolloutDropsCalls"),
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new(
        "Its rollouts lose calls.",
        "Add a readinessProbe or a preStop pause.",
    )
};

causes! {
    RolloutDropsCalls:
    ReadyTooSoon = "ready-too-soon" ("New pods are Ready before they listen.", "Add a readinessProbe."),
    ClosesTooSoon = "closes-too-soon" ("Old pods close their port while calls still come.", "Add a preStop pause."),
}

const ROLLOUTS: usize = 2;
/// The risk stays open this long after the latest of them, since a mended probe or hook does not always show.
const OPEN_FOR: Duration = Duration::from_secs(24 * 3600);
/// A pod that is made this soon after its workload is of the first install, which is no rollout.
const FIRST_INSTALL: Duration = Duration::from_secs(5);

struct Drops {
    phase: LossPhase,
    port: Port,
    rollouts: usize,
    latest: Time,
    was_guarded: bool,
    service: Owner,
}

/// One with a cluster IP that leads to the loss's port. The callers of a headless one choose their pods, and try again.
fn service_of<'a>(view: &'a ClusterView, loss: &Loss) -> Option<&'a Service> {
    let first = ObjectKey {
        namespace: loss.pod.namespace.clone(),
        kind: ObjectKind::Service,
        name: String::new(),
    };
    let own = view
        .services
        .range(first..)
        .take_while(|(key, _)| key.namespace == loss.pod.namespace);
    let is_its = |target: &TargetPort| match target {
        TargetPort::Number(port) => *port == loss.port,
        TargetPort::Name(name) => *name == loss.port_name,
    };
    own.map(|(_, it)| it).find(|it| {
        !it.is_headless
            && it.may_select(&loss.pod)
            && it
                .ports
                .iter()
                .any(|it| it.protocol == loss.protocol && is_its(&it.target))
    })
}

/// Those that say anything of the workload's next rollout.
fn still_counting<'a>(
    all: &[(&'a str, &'a Loss)],
    workload: Option<&WorkloadSpec>,
) -> Vec<(&'a str, &'a Loss)> {
    let mut counting = all.to_vec();
    if let Some(servers) = workload.and_then(|it| it.servers.as_ref()) {
        counting.retain(|(_, it)| it.at >= servers.created);
        let is_first = |it: &&Loss| {
            it.phase == LossPhase::Start && it.pod_created <= servers.created + FIRST_INSTALL
        };
        let installed = counting
            .iter()
            .map(|(_, it)| *it)
            .find(is_first)
            .map(|it| it.pod.revision());
        let is_mended = |it: &Loss| servers.guards.cover(it.phase) && !it.was_guarded;
        counting.retain(|(_, it)| Some(it.pod.revision()) != installed && !is_mended(it));
    }
    counting
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    let view = survey.view;
    let mut groups = BTreeMap::<_, Vec<(&str, &Loss)>>::new();
    for map in view.maps.values().flatten().map(|it| &it.map) {
        for loss in &map.losses {
            groups
                .entry((
                    loss.pod.workload_key(),
                    loss.phase,
                    loss.protocol,
                    loss.port,
                ))
                .or_default()
                .push((&map.node, loss));
        }
    }
    groups.values().filter_map(|it| found(view, it)).collect()
}

fn found(view: &ClusterView, all: &[(&str, &Loss)]) -> Option<ClusterDraft> {
    let pod = &all.first()?.1.pod;
    let workload = view.workload_of(pod);
    // Losses outlive their workload.
    let is_watched = matches!(
        pod.workload_kind()?,
        WorkloadKind::Deployment | WorkloadKind::StatefulSet | WorkloadKind::DaemonSet
    );
    if is_watched && workload.is_none() {
        return None;
    }
    let counted = still_counting(all, workload);
    let rollouts = BTreeSet::from_iter(counted.iter().map(|(_, it)| it.pod.revision())).len();
    let latest = counted.iter().map(|(_, it)| *it).max_by_key(|it| it.at)?;
    if rollouts < ROLLOUTS || view.now.since(latest.at) > OPEN_FOR {
        return None;
    }
    let problem = Drops {
        phase: latest.phase,
        port: latest.port,
        rollouts,
        latest: latest.at,
        was_guarded: latest.was_guarded,
        service: Owner::Object(service_of(view, latest)?.object.clone()),
    };
    let (on, _) = workload_for_events(view, &latest.pod)?;
    Some(ClusterDraft {
        draft: Draft::new(on, Owner::in_pod(&latest.pod, None), problem)
            .port(latest.protocol, latest.port),
        nodes: BTreeSet::from_iter(counted.iter().map(|(node, _)| *node))
            .into_iter()
            .map(String::from)
            .collect(),
    })
}

impl Problem for Drops {
    fn reason(&self) -> Reason {
        Reason::RolloutDropsCalls
    }

    fn cause(&self) -> CauseName {
        match self.phase {
            LossPhase::Start => Cause::ReadyTooSoon.into(),
            LossPhase::Stop => Cause::ClosesTooSoon.into(),
        }
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let port = self.port;
        let (what, fix) = match (self.phase, self.was_guarded) {
            (LossPhase::Start, false) => (
                "New pods are Ready before they listen on",
                format!("Add a readinessProbe of port {port}."),
            ),
            (LossPhase::Start, true) => (
                "New pods are Ready before they listen on",
                format!("Make the readinessProbe check port {port}."),
            ),
            (LossPhase::Stop, false) => (
                "While calls still come, old pods close",
                "Add a preStop sleep of a few seconds, so that the nodes stop sending calls first."
                    .into(),
            ),
            (LossPhase::Stop, true) => (
                "While calls still come, old pods close",
                "Make the preStop hook pause for longer, before anything closes the port.".into(),
            ),
        };
        format!(
            "{} rollouts have refused callers of {}, the latest at {}. {what} port {port}. {fix}",
            self.rollouts,
            to.owner(&self.service),
            self.latest.of_day(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use portwatch_model::cluster::WorkloadSpec;
    use portwatch_model::{DEPLOYMENT_REVISION_LABEL, PodRef};

    use crate::tests::incidents::Scene;

    pub(super) fn incident(
        Scene {
            stage,
            cluster,
            victim,
            app,
            other,
        }: Scene,
    ) {
        victim.serve(cluster, 8080, None, victim.address());
        let workload = WorkloadSpec::single(victim.object(victim.kind, victim.name), None);
        cluster.workloads.insert(workload.object.key(), workload);
        let template = stage.pods[&app.uid()].id.clone();
        for (revision, ip) in [("first", "10.244.0.21"), ("second", "10.244.0.22")] {
            let replica = stage.pod(&format!("{}-{revision}", victim.name), |pod| {
                let PodRef {
                    namespace,
                    workload,
                    labels,
                    ..
                } = Arc::make_mut(&mut pod.id);
                (*namespace, *workload, *labels) = (
                    template.namespace.clone(),
                    template.workload.clone(),
                    template.labels.clone(),
                );
                Arc::make_mut(labels).insert(DEPLOYMENT_REVISION_LABEL.into(), revision.into());
                pod.ips = vec![ip.parse().unwrap()];
            });
            for _ in 0..6 {
                stage.call(replica.netns, &format!("tcp {ip}:8080"), other.address());
                stage.pass(1.0);
            }
            stage.listen(&replica, "tcp 0.0.0.0:8080");
        }
    }
}
