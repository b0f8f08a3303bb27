//! The host ports that workloads declare while no pod of theirs has them: a CronJob's between runs, and the like.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Replicas, Template, WorkloadSpec};
use portwatch_model::{Claim, HostPort, PodRef};

use super::ownership::runs;

/// What [`ClusterView::idle`] holds, from the cluster's workloads and its pods that have no node.
pub fn idle_workloads(
    view: &ClusterView,
    mut workloads: Vec<WorkloadSpec>,
    waiting: Vec<(PodRef, Template)>,
) -> Vec<WorkloadSpec> {
    workloads.retain(|it| it.template.is_some() && !it.is_deleted && !it.is_finished);
    let listed: BTreeSet<_> = workloads.iter().map(|it| it.object.key()).collect();
    // A Job's CronJob speaks for it, as a pod's workload does. An unlisted workload is known by its first pod.
    workloads.retain(|it| {
        !it.parent
            .as_ref()
            .is_some_and(|it| listed.contains(&it.key()))
    });
    let mut unlisted = BTreeSet::new();
    for (pod, template) in waiting {
        let is_spoken_for = workloads
            .iter()
            .any(|it| runs(&it.object, &pod) && claims(it) == template.claims);
        let object = pod.workload_object().unwrap_or_else(|| pod.object());
        if !is_spoken_for && unlisted.insert(object.key()) {
            workloads.push(WorkloadSpec::single(object, Some(template)));
        }
    }

    let mut claimed = BTreeMap::<HostPort, Vec<&Claim>>::new();
    let maps = view.maps.values().flatten();
    for claim in maps
        .flat_map(|it| &it.map.claims)
        .filter(|it| !it.terminating)
    {
        claimed.entry(claim.wanted).or_default().push(claim);
    }
    let idle_part = |mut workload: WorkloadSpec| {
        let is_idle = |port: &HostPort| {
            let mut claims = claimed.get(port).into_iter().flatten();
            !claims.any(|claim| runs(&workload.object, &claim.pod))
        };
        let template = workload.template.as_mut()?;
        template.claims.retain(is_idle);
        template.mapped.retain(is_idle);
        (template.probed, template.at_start) = Default::default();
        if workload.replicas == Replicas::Count(0) {
            workload.replicas = Replicas::Count(1);
        }
        // One that no node suits may be for a pool that is empty now.
        let lands_on = |node| template.placement.admits(node);
        let is_elsewhere = !view.nodes.values().any(lands_on)
            && view.maps.keys().any(|node| !view.nodes.contains_key(node));
        (!template.claims.is_empty() && !is_elsewhere).then_some(workload)
    };
    workloads.into_iter().filter_map(idle_part).collect()
}

pub(crate) fn claims(workload: &WorkloadSpec) -> &[HostPort] {
    workload.template.as_ref().map_or(&[], |it| &it.claims)
}
