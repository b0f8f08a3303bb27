//! What a rule for the live cluster is given.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, WorkloadSpec};
use portwatch_model::{Claim, NodeMap, Pod, Refusal};

use crate::facts::callers::CallerNames;
use crate::facts::declared;
use crate::facts::service_ports::ServicePorts;

/// A refusal, with the map that has it.
pub(crate) type MappedRefusal<'a> = (&'a NodeMap, &'a Refusal);

/// A cluster, with what several rules need. Each part is worked out only if a rule asks for it.
pub(crate) struct Survey<'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) callers: &'a [Pod],
    service_ports: OnceCell<ServicePorts<'a>>,
    /// By node, where the view has the pods themselves.
    spec_claims: OnceCell<BTreeMap<&'a str, Vec<Claim>>>,
    caller_names: OnceCell<CallerNames>,
    live_maps: OnceCell<Vec<&'a NodeMap>>,
    /// By the namespace of their pods.
    refusals: OnceCell<BTreeMap<&'a str, Vec<MappedRefusal<'a>>>>,
    has_every_map: OnceCell<bool>,
}

impl<'a> Survey<'a> {
    /// `callers` are pods that the view may not know yet.
    pub(crate) fn of(view: &'a ClusterView, callers: &'a [Pod]) -> Survey<'a> {
        Survey {
            view,
            callers,
            service_ports: OnceCell::new(),
            spec_claims: OnceCell::new(),
            caller_names: OnceCell::new(),
            live_maps: OnceCell::new(),
            refusals: OnceCell::new(),
            has_every_map: OnceCell::new(),
        }
    }

    pub(crate) fn service_ports(&self) -> &ServicePorts<'a> {
        self.service_ports
            .get_or_init(|| ServicePorts::of(self.view.services.values()))
    }

    pub(crate) fn live_maps(&self) -> &[&'a NodeMap] {
        self.live_maps
            .get_or_init(|| self.view.live_maps().map(|(_, map)| map).collect())
    }

    pub(crate) fn has_every_map(&self) -> bool {
        *self.has_every_map.get_or_init(|| self.view.has_every_map())
    }

    pub(crate) fn refusals(&self) -> &BTreeMap<&'a str, Vec<MappedRefusal<'a>>> {
        self.refusals.get_or_init(|| {
            let mut all = BTreeMap::<_, Vec<_>>::new();
            for &map in self.live_maps() {
                for (refusal, pod) in map
                    .refusals
                    .iter()
                    .filter_map(|it| Some((it, it.pod.as_ref()?)))
                {
                    all.entry(pod.namespace.as_str())
                        .or_default()
                        .push((map, refusal));
                }
            }
            all
        })
    }

    /// By its map, or else by its pods' specs. None if neither is known.
    pub(crate) fn claims_on(&self, node: &str) -> Option<&[Claim]> {
        if let Some(map) = self.view.live_map(node) {
            return Some(&map.claims);
        }
        let placed = self.view.placed.as_ref()?;
        let all = self
            .spec_claims
            .get_or_init(|| by_node(placed.values().map(|it| &**it)));
        Some(all.get(node).map_or(&[], Vec::as_slice))
    }

    pub(crate) fn caller_names(&self) -> &CallerNames {
        self.caller_names
            .get_or_init(|| CallerNames::of(self.view).knowing(self.callers))
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = &'a WorkloadSpec> + use<'a> {
        self.view
            .workloads
            .values()
            .filter(|workload| !workload.is_deleted)
    }
}

fn by_node<'a>(pods: impl Iterator<Item = &'a Pod>) -> BTreeMap<&'a str, Vec<Claim>> {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        let own = declared::claims(pod).map(|(claim, _)| claim);
        claims.entry(pod.node.as_str()).or_default().extend(own);
    }
    claims
}
