use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use portwatch_model::{Container, Finding, Owner, Pod, Probe, ProbeKind, Protocol, Reason};

use crate::Draft;
use crate::view::{Listening, NodeView};

/// The kubelet probes a pod's address from outside, so a port that is open only on loopback never answers.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let pods = node.pods.all().filter(|pod| !pod.terminating);
    let containers =
        pods.flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)));
    containers.flat_map(move |(pod, container)| {
        container
            .probes
            .iter()
            .filter_map(move |probe| unreachable(node, pod, container, probe))
    })
}

fn unreachable(
    node: &NodeView,
    pod: &Pod,
    container: &Container,
    probe: &Probe,
) -> Option<Finding> {
    let port = probe
        .port
        .filter(|_| keeps_failing(node, pod, container, probe))?;
    let targets = targets(pod, probe)?;
    let is_on_port = |it: &&Listening| {
        (it.socket.binding.protocol, it.socket.binding.port) == (Protocol::Tcp, port)
    };
    let open: Vec<_> = node.listeners_of(pod).filter(is_on_port).collect();
    let is_out_of_reach = |listener: &&Listening| {
        let (address, ip) = (
            listener.socket.binding.address,
            listener.socket.binding.address.ip(),
        );
        targets.iter().all(|target| {
            !address.covers(*target) && (ip.is_loopback() || ip.is_ipv4() != target.is_ipv4())
        })
    };
    let (first, target) = (
        open.first().filter(|_| open.iter().all(is_out_of_reach))?,
        *targets.first()?,
    );
    // A database's entry point listens on loopback while it sets up, and its probe is meant to fail then.
    let failing = probe.period * probe.failure_threshold.saturating_sub(1);
    if probe.kind == ProbeKind::Readiness && !node.has_lasted(first, failing.as_secs()) {
        return None;
    }
    let binding = first.socket.binding;
    let (cause, advice) = match binding.address.ip().is_loopback() {
        true => (
            "loopback",
            if target.is_ipv4() {
                "Listen on 0.0.0.0."
            } else {
                "Listen on [::]."
            },
        ),
        false => (
            "other-family",
            "Listen on [::] without IPV6_V6ONLY, which takes both families.",
        ),
    };
    let kind = format!("{:?}", probe.kind).to_lowercase();
    let owner = Owner::Pod {
        pod: pod.id.clone(),
        container: Some(container.name.clone()),
        program: None,
    };
    Some(Draft::on_node(Reason::PortUnreachable, &node.name, owner.clone()).binding(binding).cause(cause).says(
        |voice| {
            format!(
                "{} keeps failing its {kind} probe of {}: the port is open only on {}. {advice}",
                voice.subject(&owner),
                SocketAddr::new(target, port.get()),
                binding.socket_address(),
            )
        },
    ))
}

/// Where the probe connects. None if that is not this pod, or cannot be told.
fn targets(pod: &Pod, probe: &Probe) -> Option<Vec<IpAddr>> {
    match probe.host.as_deref() {
        None => Some(vec![*pod.ips.first()?]),
        Some("localhost") if pod.host_network => {
            Some(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
        }
        Some(host) => {
            let ip: IpAddr = host.parse().ok()?;
            (pod.ips.contains(&ip) || pod.host_network && ip.is_loopback()).then(|| vec![ip])
        }
    }
}

/// No status reports a probe's result, but each kind has a consequence that shows.
fn keeps_failing(node: &NodeView, pod: &Pod, container: &Container, probe: &Probe) -> bool {
    let Some(age) = container.running_since.map(|since| node.now.since(since)) else {
        return false;
    };
    let patience = probe.initial_delay + probe.period * probe.failure_threshold;
    let was_killed = container
        .last_run
        .as_ref()
        .is_some_and(|run| run.finished.since(run.started) + probe.period >= patience);
    match probe.kind {
        ProbeKind::Readiness => container.started && !container.ready && age >= patience,
        ProbeKind::Startup => !container.started && (was_killed || age >= patience),
        // One that outlives its threshold is passing, perhaps through a mesh's redirect.
        ProbeKind::Liveness => {
            let longest = patience + probe.period + pod.grace;
            let ran_no_longer = container
                .last_run
                .as_ref()
                .is_some_and(|run| run.finished.since(run.started) <= longest);
            container.started && was_killed && ran_no_longer && age <= longest
        }
    }
}
