//! Takes out of a view what was not asked about.

use std::sync::Arc;

use portwatch_model::cluster::{ClusterView, StoredMap};
use portwatch_model::{ClaimKind, NodeMap, Owner, Whose};

use crate::facts::reachability::is_local_only;

/// Keeps what is in `namespace`, and what can be reached from outside a node if `is_exposed_only`. The view remembers it.
pub fn narrow(view: &mut ClusterView, namespace: Option<&str>, is_exposed_only: bool) {
    if let Some(namespace) = namespace {
        view.services.retain(|key, _| key.namespace == namespace);
        view.idle
            .retain(|it| it.object.namespace.as_deref() == Some(namespace));
        maps(view).for_each(|map| to_namespace(map, namespace));
        view.coverage.namespace = Some(namespace.into());
    }
    if is_exposed_only {
        view.idle.clear();
        maps(view).for_each(to_exposed);
        view.coverage.is_exposed_only = true;
    }
}

fn maps(view: &mut ClusterView) -> impl Iterator<Item = &mut NodeMap> {
    view.maps
        .values_mut()
        .flatten()
        .map(|StoredMap { map, .. }| map)
}

fn to_namespace(map: &mut NodeMap, namespace: &str) {
    let is_inside = |owner: &Owner| owner.pod().is_some_and(|pod| pod.namespace == namespace);
    map.listeners.retain(|it| is_inside(&it.owner));
    map.pools.retain(|it| is_inside(&it.owner));
    map.claims.retain(|it| it.pod.namespace == namespace);
    map.pods.retain(|it| it.ports.namespace == namespace);
    map.left_out
        .0
        .retain(|whose, _| [Whose::Anyone, Some(namespace).into()].contains(whose));
    map.refusals.retain(|it| {
        it.pod
            .as_ref()
            .is_some_and(|pod| pod.namespace == namespace)
    });
    map.failing
        .iter_mut()
        .for_each(|all| all.retain(|it| it.namespace() == Some(namespace)));
    map.losses.retain(|it| it.pod.namespace == namespace);
    map.findings
        .retain(|it| it.finding.on.namespace.as_deref() == Some(namespace));
    if let Some(silenced) = &mut map.silenced {
        silenced
            .findings
            .retain(|it| it.open.finding.on.namespace.as_deref() == Some(namespace));
    }
    if let Some(history) = &mut map.history {
        history
            .closed
            .retain(|it| it.finding.on.namespace.as_deref() == Some(namespace));
    }
    if let Some(calls) = map.calls.as_mut().map(Arc::make_mut) {
        calls
            .logs
            .retain(|it| it.owner.namespace() == Some(namespace));
        let cuts = calls
            .cuts
            .until(Some(namespace))
            .map(|until| (Some(namespace).into(), until));
        calls.cuts = cuts.into_iter().collect();
    }
}

/// A claim without a NAT rule opens nothing: if its pod binds the port, that is among the listeners.
fn to_exposed(map: &mut NodeMap) {
    map.listeners
        .retain(|it| !is_local_only(it.binding.address.ip()));
    map.claims
        .retain(|it| it.kind == ClaimKind::Mapped && !it.wanted.host_ip.is_some_and(is_local_only));
    map.pods.clear();
}
