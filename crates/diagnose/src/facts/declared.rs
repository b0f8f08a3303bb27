//! The ports that a pod's spec names.

use portwatch_model::{Claim, ClaimKind, ContainerKind, Pod, Port, Protocol};

/// Whether a container lists the port.
pub(crate) fn lists(pod: &Pod, protocol: Protocol, port: Port) -> bool {
    let mut listed = pod.containers.iter().flat_map(|container| &container.ports);
    listed.any(|it| (it.protocol, it.container_port) == (protocol, port))
}

/// Whether a container lists the port, or a probe connects to it.
pub(crate) fn names(pod: &Pod, protocol: Protocol, port: Port) -> bool {
    let mut probes = pod
        .containers
        .iter()
        .flat_map(|container| &container.probes);
    lists(pod, protocol, port)
        || protocol == Protocol::Tcp && probes.any(|probe| probe.port == Some(port))
}

/// The host ports that the scheduler counts against the pod, each with the container port behind it.
pub(crate) fn claims(pod: &Pod) -> impl Iterator<Item = (Claim, Port)> {
    let lasting = pod
        .containers
        .iter()
        .filter(|container| container.kind.is_lasting() && !pod.finished);
    lasting.flat_map(move |container| {
        let kind = match container.kind {
            _ if pod.host_network => ClaimKind::HostNetwork,
            ContainerKind::Regular => ClaimKind::Mapped,
            _ => ClaimKind::Unmapped,
        };
        container.ports.iter().filter_map(move |declared| {
            let claim = Claim {
                wanted: declared.on_host()?,
                pod: pod.id.clone(),
                container: container.name.clone(),
                kind,
                bound: true,
                terminating: pod.terminating,
            };
            Some((claim, declared.container_port))
        })
    })
}

/// How many [`claims`] it has.
pub(crate) fn count_claims(pod: &Pod) -> usize {
    let lasting = pod
        .containers
        .iter()
        .filter(|it| it.kind.is_lasting() && !pod.finished);
    lasting
        .flat_map(|it| &it.ports)
        .filter(|it| it.host_port.is_some())
        .count()
}

/// Whether the scheduler counts this host port against the pod.
pub(crate) fn claims_port(pod: &Pod, protocol: Protocol, port: Port) -> bool {
    claims(pod).any(|(claim, _)| (claim.wanted.protocol, claim.wanted.port) == (protocol, port))
}
