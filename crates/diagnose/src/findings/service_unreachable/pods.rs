//! Why a Service has no pod to send its calls to. Each function gives what is wrong, and the fix.

use portwatch_model::cluster::{ClusterView, Replicas, Service, WorkloadSpec};
use portwatch_model::{Container, Pod, ProbeKind};

use crate::facts::near_labels::nearness;
use crate::facts::routes::routes;
use crate::facts::way::{selects, workloads_beside};
use crate::findings::common::advice::{lacking_name, look_at_unready, name_the_port};
use crate::wording::phrases::{capitalised, selector};

pub(super) fn why_there_are_none(view: &ClusterView, service: &Service) -> (String, String) {
    let what = format!(
        "Its selector {} matches no pod.",
        selector(&service.selector)
    );
    let own = workloads_beside(view, service).filter(|it| selects(service, it));
    if let Some(workload) = own.min_by_key(|it| it.replicas == Replicas::Count(0)) {
        let (key, kind) = (
            workload.object.key(),
            workload.object.kind.as_str().to_lowercase(),
        );
        let object = format!("-n {} {kind}/{}", key.namespace, key.name);
        return match workload.replicas {
            Replicas::Count(0) => (
                format!("{what} {key} is scaled to zero."),
                format!(
                    "Scale it up, as with `kubectl scale {object} --replicas=1`, or stop its callers."
                ),
            ),
            _ => (
                format!("{what} {key} should have pods, but has created none."),
                format!(
                    "See why with `kubectl describe {object}`, and in the FailedCreate Events."
                ),
            ),
        };
    }
    let nearness =
        |it: &WorkloadSpec| nearness(service, &it.object.name, &it.servers.as_ref()?.labels);
    let near = workloads_beside(view, service)
        .filter_map(|it| Some((nearness(it)?, it.object.key(), it.servers.as_ref()?)));
    match near.min_by_key(|(nearness, ..)| *nearness) {
        Some((_, key, servers)) => (
            format!(
                "{what} The pods of {key} come nearest, with the labels {}.",
                selector(&servers.labels)
            ),
            "If these are the right pods, change the selector to match their labels.".into(),
        ),
        None => (
            what,
            "Correct the selector or the pods' labels, or start the pods.".into(),
        ),
    }
}

pub(super) fn why_none_is_ready(view: &ClusterView, service: &Service) -> (String, String) {
    if let Some(route) = routes(view, service)
        .into_iter()
        .find(|it| it.backends.is_empty())
    {
        let name = route.port.target.to_string();
        let (why, fix) = match route.naming(view) {
            Some(naming) => (lacking_name(&name, &naming), name_the_port(&name, &naming)),
            None => (
                format!("its EndpointSlices have no port named {name}"),
                format!("Set targetPort to a number, or name a port {name}."),
            ),
        };
        return (
            format!("{} has no endpoint: {why}.", capitalised(&route.title())),
            fix,
        );
    }
    let what = "It has no Ready endpoint.";
    let selection = view.selections.get(&service.object.key());
    let pods = selection
        .into_iter()
        .flat_map(|it| it.pods.iter().flatten());
    match pods
        .filter(|it| !it.is_ready())
        .min_by_key(|it| it.terminating)
    {
        Some(pod) if view.is_down(&pod.node) => (
            format!(
                "{what} Pod {} is on {}, which is not Ready.",
                pod.id, pod.node
            ),
            format!("See why with `kubectl describe node {}`.", pod.node),
        ),
        Some(pod) => (
            format!("{what} Pod {} {}.", pod.id, state(pod)),
            look_at_unready(pod),
        ),
        None if service.selector.is_empty() => (
            format!("{what} It has no selector."),
            "Correct its EndpointSlices, or whatever writes them.".into(),
        ),
        None => (
            what.into(),
            "See why its pods are not Ready with `kubectl describe pod`.".into(),
        ),
    }
}

/// Of a pod that is not Ready, to follow its name.
fn state(pod: &Pod) -> String {
    if pod.terminating {
        return "is terminating".into();
    }
    if pod.node.is_empty() {
        return "is Pending, with no node".into();
    }
    let has_probe = |container: &Container, kind| container.probes.iter().any(|it| it.kind == kind);
    let unready = pod.containers.iter().find(|it| {
        !it.ready && (it.kind.is_lasting() || it.running_since.is_some() || it.restarts > 0)
    });
    let Some(container) = unready else {
        return "is held back by a readiness gate".into();
    };
    let name = &container.name;
    match (container.running_since, &container.last_run) {
        (None, Some(run)) if run.out_of_memory => {
            format!("keeps running out of memory in container {name}")
        }
        (None, Some(run)) => format!(
            "keeps crashing: container {name} last exited with {}",
            run.exit_code
        ),
        (None, None) => format!("has not started container {name}"),
        _ if !container.kind.is_lasting() => format!("waits for its init container {name}"),
        _ if !container.started && has_probe(container, ProbeKind::Startup) => {
            format!("fails the startup probe of container {name}")
        }
        _ if has_probe(container, ProbeKind::Readiness) => {
            format!("fails the readiness probe of container {name}")
        }
        _ => "is not Ready".into(),
    }
}
