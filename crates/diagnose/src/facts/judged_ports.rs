//! Which of a Service's ports are followed to its pods. Following all is ports times endpoints, and a Service may have
//! thousands of both.

use std::collections::BTreeSet;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};

const MAX_PORTS: usize = 256;
/// A Service gets so many pairs of a port and an endpoint for each that it has, and some more.
const PAIRS_PER_ITEM: usize = 16;
const SPARE_PAIRS: usize = 1024;

fn room(view: &ClusterView, service: &Service) -> usize {
    let endpoints: usize = view.slices_of(service).map(|it| it.endpoints.len()).sum();
    let pairs = SPARE_PAIRS + PAIRS_PER_ITEM * (service.ports.len() + endpoints);
    pairs
        .checked_div(endpoints)
        .map_or(usize::MAX, |ports| ports.min(MAX_PORTS))
}

pub(crate) fn count_unjudged_ports(view: &ClusterView, service: &Service) -> usize {
    match service.ports.len() {
        ..=PAIRS_PER_ITEM => 0,
        ports => ports.saturating_sub(room(view, service)),
    }
}

/// All, or those that lead to a port where callers are turned away, and then the first.
pub(crate) fn judged_ports<'a>(view: &ClusterView, service: &'a Service) -> Vec<&'a ServicePort> {
    let mut ports = Vec::from_iter(&service.ports);
    let unjudged = count_unjudged_ports(view, service);
    if unjudged == 0 {
        return ports;
    }
    let endpoints = view.slices_of(service).flat_map(|it| &it.endpoints);
    let nodes = BTreeSet::from_iter(endpoints.map(|it| &*it.node));
    let refusals = nodes
        .into_iter()
        .filter_map(|node| view.live_map(node))
        .flat_map(|map| &map.refusals);
    let may_be_its = refusals.filter(|it| {
        it.pod
            .as_ref()
            .is_none_or(|pod| service.object.namespace.as_ref() == Some(&pod.namespace))
    });
    let mut refused =
        BTreeSet::from_iter(may_be_its.map(|it| (it.called.protocol, it.called.port)));
    let targets = view.slices_of(service).flat_map(|it| &it.ports);
    let urgent = targets.filter(|it| refused.remove(&(it.protocol, it.port)));
    let urgent = BTreeSet::from_iter(urgent.map(|it| (it.name.as_str(), it.protocol)));
    ports.sort_by_key(|it| !urgent.contains(&(it.name.as_str(), it.protocol)));
    ports.truncate(ports.len() - unjudged);
    ports
}
