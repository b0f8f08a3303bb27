//! One port of some pods, when they are dialled with no Service in between.

use std::collections::BTreeSet;

use portwatch_model::{Binding, ClaimKind, ObjectKey, ObjectKind, Pod, Port, Protocol};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::target::Focus;
use super::walk::{Health, Walk};
use crate::facts::declared;
use crate::facts::reachability::probe_targets;
use crate::facts::routes::{Backend, Route, routes};
use crate::facts::serving::Gap;

pub(super) const STANDBY: &str =
    "Another pod of a headless Service serves, so a closed port may be a standby's.";

/// The pods' ports that are followed. A port that is asked about is followed in the protocols that the pods have it in.
pub(super) fn followed_ports(
    evidence: &Evidence,
    pods: &[&Pod],
    focus: &Focus,
) -> BTreeSet<(Port, Protocol)> {
    let mut ports = BTreeSet::from_iter(pods.iter().flat_map(|pod| named_ports(evidence, pod)));
    if let Some(port) = focus.ports.port {
        ports.retain(|(port, protocol)| focus.ports.takes(*port, *protocol));
        if ports.is_empty() {
            ports.insert((port, focus.protocol()));
        }
    }
    ports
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

/// None if no container of those that have the port runs.
pub(super) fn of_port(
    evidence: &Evidence,
    object: &ObjectKey,
    pods: &[&Pod],
    focus: &Focus,
    protocol: Protocol,
    port: Port,
) -> Option<Walk> {
    let (mut backends, mut ways) = (Vec::new(), BTreeSet::new());
    // While some are Ready, the others are starting, and get no calls.
    let are_all_unready = pods.iter().all(|it| !it.is_ready());
    for &pod in pods.iter().filter(|it| {
        (are_all_unready || it.is_ready())
            && (focus.has_port() || named_ports(evidence, it).contains(&(port, protocol)))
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
        // A probe may go to loopback, where no caller does.
        if let Some(ip) = probe
            .filter(|_| !focus.has_port() && focus.address.is_none())
            .or(pod.ips.iter().copied().find(|it| focus.has_family_of(*it)))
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
        object,
        format!("port {port}/{protocol}{how}"),
        Some((protocol, port)),
    );
    let is_called = backends.iter().any(|it| it.refusal.is_some());
    let followed = Vec::from_iter(&backends);
    let nearest = evidence.follow(&mut walk, &followed, focus);
    let is_needed = is_called || !ways.is_empty() || focus.has_port();
    let is_this_pod_wanted = focus.has_port() && object.kind == ObjectKind::Pod;
    if nearest.is_some()
        && is_needed
        && !focus.has_port()
        && !ways.contains("probed")
        && evidence.excuses_as_idle(&mut walk, &followed)
    {
        return Some(walk);
    }
    match nearest {
        Some(_)
            if ways.is_empty()
                && !is_this_pod_wanted
                && are_standbys(evidence, object, &backends) =>
        {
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
fn are_standbys(evidence: &Evidence, object: &ObjectKey, backends: &[Backend]) -> bool {
    let services = evidence.view.services_in(&object.namespace);
    let routes: Vec<_> = services
        .filter(|it| it.is_headless)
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
