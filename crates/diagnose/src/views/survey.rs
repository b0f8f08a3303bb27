//! What a rule for the live cluster is given.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, WorkloadSpec};
use portwatch_model::{Claim, Pod};

use crate::facts::callers::CallerNames;
use crate::facts::declared;
use crate::facts::idle_ports::IdlePorts;
use crate::facts::routes::{Backend, Route, routes};
use crate::facts::shadowing::ServicePorts;

/// A cluster, with the indexes that several rules need.
pub(crate) struct Survey<'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) service_ports: ServicePorts<'a>,
    /// All the routes of each Service that has a Ready pod which does not serve one.
    troubled: Vec<Vec<Route<'a>>>,
    /// By node, where the view has the pods themselves.
    spec_claims: Option<BTreeMap<&'a str, Vec<Claim>>>,
    idle_ports: IdlePorts<'a>,
    callers: &'a [Pod],
    caller_names: OnceCell<CallerNames>,
}

impl<'a> Survey<'a> {
    pub(crate) fn of(view: &'a ClusterView, callers: &'a [Pod]) -> Survey<'a> {
        let is_troubled =
            |route: &Route| !route.nameless.is_empty() || route.misses().next().is_some();
        let all = view.services.values().map(|service| routes(view, service));
        let mut troubled = Vec::from_iter(all.filter(|routes| routes.iter().any(is_troubled)));
        let mut survey = Survey {
            view,
            idle_ports: IdlePorts::of(view, &troubled),
            troubled: Vec::new(),
            spec_claims: view
                .placed
                .as_ref()
                .map(|pods| by_node(pods.values().map(|it| &**it))),
            callers,
            caller_names: OnceCell::new(),
            service_ports: ServicePorts::of(view.services.values()),
        };
        for backend in troubled
            .iter_mut()
            .flatten()
            .flat_map(|route| &mut route.backends)
        {
            if survey.is_only_checked(backend) {
                backend.refusal = None;
            }
        }
        survey.troubled = troubled;
        survey
    }

    /// Whether all whom it turns away may be a balancer's checks, which are no callers.
    pub(crate) fn is_only_checked(&self, backend: &Backend) -> bool {
        backend.refusal.is_some()
            && self
                .idle_ports
                .is_only_checked(backend, self.caller_names())
    }

    /// By its map, or else by its pods' specs. None if neither is known.
    pub(crate) fn claims_on(&self, node: &str) -> Option<&[Claim]> {
        match self.view.live_map(node) {
            Some(map) => Some(&map.claims),
            None => Some(
                self.spec_claims
                    .as_ref()?
                    .get(node)
                    .map_or(&[], Vec::as_slice),
            ),
        }
    }

    pub(crate) fn troubled_services(&self) -> impl Iterator<Item = &[Route<'a>]> {
        self.troubled.iter().map(Vec::as_slice)
    }

    pub(crate) fn troubled_routes(&self) -> impl Iterator<Item = &Route<'a>> {
        self.troubled.iter().flatten()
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
