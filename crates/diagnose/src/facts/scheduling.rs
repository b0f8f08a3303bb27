//! What the scheduler keeps apart, and what it does not.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use portwatch_model::cluster::{ClusterView, Operator, Placement, Requirement};
use portwatch_model::{Claim, HostPort, ObjectKey, WorkloadKind};

/// The scheduler's rule. To it `::` is an address like any other.
pub(crate) fn exclude_each_other(a: HostPort, b: HostPort) -> bool {
    let is_everywhere = |it: HostPort| it.host_ip.is_none_or(|ip| ip == Ipv4Addr::UNSPECIFIED);
    (a.port, a.protocol) == (b.port, b.protocol)
        && (is_everywhere(a) || is_everywhere(b) || a.host_ip == b.host_ip)
}

/// The first of `ours` that keeps its pod away from one with `theirs`.
pub(crate) fn contested(ours: &[HostPort], theirs: &[HostPort]) -> Option<HostPort> {
    ours.iter()
        .copied()
        .find(|&a| theirs.iter().any(|&b| exclude_each_other(a, b)))
}

/// The claims on a node that keep a pod with `wanted` off it.
pub(crate) fn rivals<'a>(
    claims: &'a [Claim],
    wanted: &'a [HostPort],
) -> impl Iterator<Item = &'a Claim> {
    claims
        .iter()
        .filter(|claim| contested(wanted, &[claim.wanted]).is_some())
}

/// Whether two of a workload's pods can land on one node. Any claim keeps them apart.
pub(crate) fn may_stack(kind: &WorkloadKind, has_claims: bool, repels_siblings: bool) -> bool {
    !matches!(kind, WorkloadKind::DaemonSet | WorkloadKind::Other(_))
        && !has_claims
        && !repels_siblings
}

/// Whether some node could suit both.
pub(crate) fn are_compatible(a: &Placement, b: &Placement) -> bool {
    let excludes = |a: &Requirement, b: &Requirement| {
        a.key == b.key
            && match (a.operator, b.operator) {
                (Operator::In, Operator::In) => {
                    !a.values.iter().any(|value| b.values.contains(value))
                }
                (Operator::In, Operator::NotIn) => {
                    a.values.iter().all(|value| b.values.contains(value))
                }
                (Operator::In | Operator::Exists, Operator::DoesNotExist) => true,
                _ => false,
            }
    };
    let (ours, theirs) = (certain_requirements(a), certain_requirements(b));
    a.node_name
        .as_ref()
        .zip(b.node_name.as_ref())
        .is_none_or(|(a, b)| a == b)
        && !ours
            .iter()
            .any(|a| theirs.iter().any(|b| excludes(a, b) || excludes(b, a)))
}

/// The one node that a placement admits, if its spec alone tells.
pub(crate) fn only_node(placement: &Placement) -> Option<&str> {
    let by_label = || {
        let names_one = |it: &&Requirement| {
            it.key == "kubernetes.io/hostname"
                && it.operator == Operator::In
                && it.values.len() == 1
        };
        let requirement = certain_requirements(placement)
            .into_iter()
            .find(names_one)?;
        requirement.values.first()
    };
    placement
        .node_name
        .as_ref()
        .or_else(by_label)
        .map(String::as_str)
}

/// What every node that a placement admits must meet.
fn certain_requirements(placement: &Placement) -> Vec<&Requirement> {
    let of_first_term = placement
        .terms
        .iter()
        .take(1)
        .flat_map(|term| &term.labels.0);
    let in_every_term = of_first_term.filter(|it| {
        placement
            .terms
            .iter()
            .all(|term| term.labels.0.contains(it))
    });
    placement
        .node_selector
        .0
        .iter()
        .chain(in_every_term)
        .collect()
}

/// For each workload, the lowest host port that its pods listen on and that a second pod could not bind.
pub(crate) fn exclusive_ports(view: &ClusterView) -> BTreeMap<ObjectKey, HostPort> {
    let mut ports = BTreeMap::new();
    let listeners = view.live_maps().flat_map(|(_, map)| &map.listeners);
    for listener in listeners.filter(|listener| listener.fixed && !listener.reuse_port) {
        let Some(workload) = listener
            .owner
            .pod()
            .and_then(|pod| view.workload_key_of(pod))
        else {
            continue;
        };
        let port = HostPort {
            port: listener.binding.port,
            protocol: listener.binding.protocol,
            host_ip: None,
        };
        let lowest = ports.entry(workload).or_insert(port);
        *lowest = port.min(*lowest);
    }
    ports
}
