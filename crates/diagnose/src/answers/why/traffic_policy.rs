//! Under a traffic policy of `Local`, a node sends calls only to the Service's pods on that node, and drops them if it has none.

use std::collections::BTreeSet;

use portwatch_model::cluster::{Node, Service};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::target::Entry;
use super::walk::{Health, Walk};
use crate::facts::routes::Route;
use crate::wording::phrases::name_nodes;

pub(super) fn walks(
    evidence: &Evidence,
    service: &Service,
    entry: &Entry,
    routes: &[Route],
) -> Vec<Walk> {
    let with_pod = BTreeSet::from_iter(routes.iter().flat_map(|it| &it.backends).map(|it| it.node));
    let without = evidence
        .view
        .nodes
        .values()
        .filter(|it| !it.is_down && !with_pod.contains(it.name.as_str()));
    let callers = evidence.callers_nodes.as_ref();
    let without =
        Vec::from_iter(without.filter(|it| callers.is_none_or(|nodes| nodes.contains(&it.name))));
    if service.is_headless || with_pod.is_empty() || without.is_empty() {
        return Vec::new();
    }
    let is_from_inside = matches!(entry, Entry::Any | Entry::Inside);
    let internal = (service.is_internally_local && is_from_inside)
        .then(|| internal(evidence, service, &without));
    let external = match entry {
        _ if !service.is_externally_local || callers.is_some() => None,
        Entry::Inside | Entry::Endpoints => None,
        Entry::Any | Entry::Balancer => Some(external(service, &without, None)),
        Entry::Node(name) => {
            let node = without.iter().find(|it| it.name == *name);
            node.map(|it| external(service, &[it], Some(name)))
        }
    };
    internal.into_iter().chain(external).collect()
}

fn names<'a>(nodes: impl IntoIterator<Item = &'a &'a Node>) -> Option<String> {
    let names = Vec::from_iter(nodes.into_iter().map(|it| &it.name));
    (!names.is_empty()).then(|| name_nodes(&names))
}

/// A tainted node, such as one of the control plane, counts only if the namespace has a pod there.
fn internal(evidence: &Evidence, service: &Service, without: &[&Node]) -> Walk {
    let mut walk = Walk::of(
        &service.object.key(),
        "internalTrafficPolicy Local".into(),
        None,
    );
    let may_call = |node: &Node| {
        node.taints.is_empty()
            || evidence.callers_nodes.is_some()
            || evidence
                .pods
                .iter()
                .any(|it| it.node == node.name && !it.finished)
    };
    let (ordinary, tainted): (Vec<&Node>, Vec<_>) = without.iter().partition(|it| may_call(it));
    if let Some(nodes) = names(&ordinary) {
        let fix = "Run a pod of it on each node that has callers, or set internalTrafficPolicy to Cluster.".into();
        walk = walk.with(
            format!("It has no Ready pod on {nodes}, so calls from there are dropped."),
            Health::Broken,
            WalkCause::NoLocalPod,
            Some(fix),
        );
    }
    walk.facts.extend(names(&tainted).map(|nodes| {
        format!("A pod that tolerates the taints of {nodes} cannot call it from there.")
    }));
    walk
}

/// `called` is the node whose address is dialled, if that is known.
fn external(service: &Service, without: &[&Node], called: Option<&str>) -> Walk {
    let walk = Walk::of(
        &service.object.key(),
        "externalTrafficPolicy Local".into(),
        None,
    );
    let dropped = |nodes: Option<String>| {
        format!(
            "It has no Ready pod on {}, so calls from outside that arrive there are dropped.",
            nodes.unwrap_or_default()
        )
    };
    let is_called = |node: &&&Node| {
        let mut addresses = service.external_ips.iter().chain(&service.balancer_ips);
        called == Some(&node.name) || addresses.any(|ip| node.addresses.contains(ip))
    };
    match names(without.iter().filter(is_called)) {
        Some(nodes) => {
            let fix = "Run one of its pods on the node that has the Service's address, or set externalTrafficPolicy to Cluster.".into();
            walk.with(
                dropped(Some(nodes)),
                Health::Broken,
                WalkCause::NoLocalPod,
                Some(fix),
            )
        }
        None if service.is_load_balancer => {
            let fact = format!(
                "{} Its health check tells the load balancer to avoid those nodes.",
                dropped(names(without))
            );
            Walk {
                facts: vec![fact],
                ..walk
            }
        }
        None => {
            let fact = format!(
                "{} Which nodes its callers use cannot be seen.",
                dropped(names(without))
            );
            walk.with(fact, Health::Unknown, WalkCause::NoLocalPod, None)
        }
    }
}
