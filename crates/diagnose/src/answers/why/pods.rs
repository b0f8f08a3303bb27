//! From the Services, hostPorts and probes of a pod or a workload to its sockets.

use std::collections::BTreeSet;

use portwatch_model::{Binding, ClaimKind, ObjectRef, Owner, Pod, Port, Protocol};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::service::{STANDBY, along};
use super::walk::{Health, Walk, readiness};
use crate::facts::declared;
use crate::facts::reachability::probe_targets;
use crate::facts::routes::{Backend, Route, routes};
use crate::facts::serving::Gap;

/// None if the pod or workload has no pod at all.
pub(super) fn walks(evidence: &Evidence, object: &ObjectRef, all: &[&Pod]) -> Option<Vec<Walk>> {
    all.first()?;
    let pods = Vec::from_iter(
        all.iter()
            .copied()
            .filter(|it| !it.finished && !it.terminating),
    );
    let mut whole = Walk::of(&object.key(), String::new(), None);
    let ready = pods.iter().filter(|it| it.is_ready()).count();
    whole.facts.push(if pods.is_empty() {
        "No pod of it runs.".into()
    } else {
        readiness(ready, pods.len(), "pod")
    });
    whole.facts.extend(evidence.down_nodes(all));
    if ready == 0 {
        evidence.none_ready(&mut whole, if pods.is_empty() { all } else { &pods });
    }
    let mut walks = vec![whole];
    let ports: BTreeSet<_> = pods
        .iter()
        .flat_map(|pod| named_ports(evidence, pod))
        .collect();
    walks.extend(
        ports
            .into_iter()
            .filter_map(|(port, protocol)| of_port(evidence, object, &pods, protocol, port)),
    );
    walks.extend(of_services(evidence, &pods));
    evidence.add_warnings(&mut walks, |finding| {
        finding.on.key() == object.key()
            || matches!(&finding.owner, Owner::Object(it) if it.key() == object.key())
            || all
                .iter()
                .any(|it| finding.owner.pod_uid() == Some(&it.id.uid))
    });
    Some(walks)
}

/// Those that it declares, that its probes check, and at which it turns callers away.
fn named_ports(evidence: &Evidence, pod: &Pod) -> Vec<(Port, Protocol)> {
    let containers = || pod.containers.iter().filter(|it| it.kind.is_lasting());
    let declared = containers()
        .flat_map(|it| &it.ports)
        .map(|it| (it.container_port, it.protocol));
    let probed = containers()
        .flat_map(|it| &it.probes)
        .filter_map(|it| Some((it.port?, Protocol::Tcp)));
    let refusals = evidence
        .view
        .live_map(&pod.node)
        .into_iter()
        .flat_map(|map| &map.refusals);
    let refused = refusals
        .filter(|it| !it.is_host_port && it.pod.as_ref().is_some_and(|it| it.uid == pod.id.uid));
    declared
        .chain(probed)
        .chain(refused.map(|it| (it.called.port, it.called.protocol)))
        .collect()
}

fn of_port(
    evidence: &Evidence,
    object: &ObjectRef,
    pods: &[&Pod],
    protocol: Protocol,
    port: Port,
) -> Option<Walk> {
    let (mut backends, mut ways) = (Vec::new(), BTreeSet::new());
    // While some are Ready, the others are starting, and get no calls.
    let are_all_unready = pods.iter().all(|it| !it.is_ready());
    for &pod in pods.iter().filter(|it| {
        (are_all_unready || it.is_ready()) && named_ports(evidence, it).contains(&(port, protocol))
    }) {
        let probes = pod.containers.iter().flat_map(|it| &it.probes);
        let probe = probes
            .filter(|it| protocol == Protocol::Tcp && it.port == Some(port))
            .find_map(|it| probe_targets(pod, it).first().copied());
        let mapped = declared::claims(pod).filter(|(claim, behind)| {
            (claim.kind, claim.wanted.protocol, *behind) == (ClaimKind::Mapped, protocol, port)
        });
        ways.extend(
            mapped
                .map(|(claim, _)| format!("hostPort {}", claim.wanted.port))
                .chain(probe.map(|_| "probed".into())),
        );
        if let Some(ip) = probe
            .or(pod.ips.first().copied())
            .filter(|_| pod.containers.iter().any(|it| it.running_since.is_some()))
        {
            let called = Binding {
                port,
                protocol,
                address: ip.into(),
            };
            backends.push(Backend::of(
                evidence.view,
                &pod.id.namespace,
                &pod.id.name,
                &pod.node,
                called,
            ));
        }
    }
    backends.first()?;
    let how = if ways.is_empty() {
        String::new()
    } else {
        format!(" ({})", Vec::from_iter(ways.iter().cloned()).join(", "))
    };
    let mut walk = Walk::of(
        &object.key(),
        format!("port {port}/{protocol}{how}"),
        Some((protocol, port)),
    );
    let is_called = backends.iter().any(|it| it.refusal.is_some());
    let followed = Vec::from_iter(&backends);
    let nearest = evidence.follow(&mut walk, &followed);
    let is_needed = is_called || !ways.is_empty();
    if nearest.is_some()
        && is_needed
        && !ways.contains("probed")
        && evidence.excuses_as_idle(&mut walk, &followed)
    {
        return Some(walk);
    }
    match nearest {
        Some(_) if ways.is_empty() && are_standbys(evidence, object, &backends) => {
            walk.facts.push(STANDBY.into())
        }
        Some(miss) if is_needed || miss.gap == Gap::Closed && !miss.has_open() => {
            let field = match miss.declarer {
                _ if ways.contains("probed") => "the probe's port",
                Some(_) => "containerPort",
                None => "the callers' port",
            };
            walk.conclude(
                Health::Broken,
                WalkCause::of(miss.gap),
                Some(miss.fix(field)),
            );
        }
        Some(_) => walk
            .facts
            .push("No probe or hostPort leads there, and nobody is seen calling.".into()),
        None => {}
    }
    Some(walk)
}

/// Whether each that misses is behind a headless Service whose other pod serves.
fn are_standbys(evidence: &Evidence, object: &ObjectRef, backends: &[Backend]) -> bool {
    let services = evidence.view.services.values();
    let routes: Vec<_> = services
        .filter(|it| it.is_headless && it.object.namespace == object.namespace)
        .flat_map(|it| routes(evidence.view, it))
        .filter(Route::is_served)
        .collect();
    backends.iter().all(|backend| {
        backend.miss().is_none_or(|miss| {
            routes.iter().any(|route| {
                route.allows_standby(miss)
                    && route.backends.iter().any(|it| it.called == backend.called)
            })
        })
    })
}

fn of_services(evidence: &Evidence, pods: &[&Pod]) -> Vec<Walk> {
    let is_wanted = |name: &str| pods.iter().any(|it| it.id.name == name);
    let mut walks = Vec::new();
    for service in evidence.view.services.values() {
        let is_selected = |it: &Pod| {
            !it.finished && !it.terminating && service.selects(&it.id.namespace, &it.id.labels)
        };
        if !pods.iter().any(|it| is_selected(it)) {
            continue;
        }
        if evidence.view.slices.is_none() {
            let walk = Walk::of(&service.object.key(), String::new(), None);
            walks.push(walk.with(
                "Its EndpointSlices cannot be read.".into(),
                Health::Unknown,
                WalkCause::Unseen,
                None,
            ));
        }
        walks.extend(evidence.unjudged_ports(service));
        let selected = evidence.pods.iter().filter(|it| is_selected(it)).count();
        for route in evidence.routes(service) {
            let names = route
                .backends
                .iter()
                .map(|it| it.pod)
                .chain(route.nameless.iter().map(|it| &*it.pod));
            if names.into_iter().any(is_wanted) {
                walks.push(along(evidence, &route, selected, &is_wanted));
            }
        }
    }
    walks
}
