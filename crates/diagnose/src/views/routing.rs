//! What a rule for the Services of one namespace is given.

use portwatch_model::cluster::{ClusterView, Service};

use super::survey::{MappedRefusal, Survey};
use crate::facts::idle_ports::IdlePorts;
use crate::facts::routes::{Backend, Route, routes};

/// Whether the Service has a Ready pod that does not serve one of its ports. No other Service can have a finding by its routes.
pub(crate) fn is_troubled(view: &ClusterView, service: &Service) -> bool {
    let has_gap = |route: &Route| !route.nameless.is_empty() || route.misses().next().is_some();
    routes(view, service).iter().any(has_gap)
}

/// One namespace of a cluster.
pub(crate) struct Routing<'s, 'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) survey: &'s Survey<'a>,
    pub(crate) namespace: &'s str,
    /// Somebody is turned away there, so it matters who has which address.
    pub(crate) has_callers: bool,
    /// All the routes of each troubled Service.
    troubled: Vec<Vec<Route<'a>>>,
    idle_ports: IdlePorts<'a>,
}

impl<'s, 'a> Routing<'s, 'a> {
    pub(crate) fn of(
        survey: &'s Survey<'a>,
        namespace: &'s str,
        troubled: impl Iterator<Item = &'a Service>,
    ) -> Self {
        let view = survey.view;
        let mut troubled = Vec::from_iter(troubled.map(|service| routes(view, service)));
        let mut routing = Routing {
            view,
            survey,
            namespace,
            has_callers: survey.refusals().contains_key(namespace),
            idle_ports: IdlePorts::of(view, &troubled),
            troubled: Vec::new(),
        };
        for backend in troubled
            .iter_mut()
            .flatten()
            .flat_map(|route| &mut route.backends)
        {
            routing.has_callers |= backend.refusal.is_some();
            if routing.is_only_checked(backend) {
                backend.refusal = None;
            }
        }
        Routing {
            troubled,
            ..routing
        }
    }

    /// Whether all whom it turns away may be a balancer's checks, which are no callers.
    pub(crate) fn is_only_checked(&self, backend: &Backend) -> bool {
        backend.refusal.is_some()
            && self
                .idle_ports
                .is_only_checked(backend, self.survey.caller_names())
    }

    /// Those of its pods.
    pub(crate) fn refusals(&self) -> &'s [MappedRefusal<'a>] {
        self.survey
            .refusals()
            .get(self.namespace)
            .map_or(&[], Vec::as_slice)
    }

    pub(crate) fn troubled_services(&self) -> impl Iterator<Item = &[Route<'a>]> {
        self.troubled.iter().map(Vec::as_slice)
    }

    pub(crate) fn troubled_routes(&self) -> impl Iterator<Item = &Route<'a>> {
        self.troubled.iter().flatten()
    }
}
