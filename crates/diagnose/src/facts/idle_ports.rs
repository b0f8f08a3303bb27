//! A balancer checks every port that it is given, also one that a gateway leaves closed until it has a route. Such calls
//! are refused for ever, and nobody suffers.

use std::collections::BTreeSet;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Binding, Claim, ClaimKind, Protocol};

use super::callers::CallerNames;
use super::routes::{Backend, Route};
use super::serving::Miss;

/// Balancers check over TCP. A port that is open on loopback is a slip, and one that has closed is a failure.
pub(crate) fn may_be_idle(miss: &Miss) -> bool {
    miss.called.protocol == Protocol::Tcp && miss.gap.is_never_opened()
}

/// The ports that a balancer can reach, and that a pod has closed among served ones.
pub(crate) struct IdlePorts<'a> {
    view: &'a ClusterView,
    /// By node.
    of_services: BTreeSet<(&'a str, Binding)>,
}

impl<'a> IdlePorts<'a> {
    /// From all the routes of each Service.
    pub(crate) fn of(view: &'a ClusterView, services: &[Vec<Route<'a>>]) -> IdlePorts<'a> {
        let mut of_services = BTreeSet::new();
        for routes in services {
            let exposed = || {
                routes
                    .iter()
                    .filter(|it| it.service.is_exposed() && it.service.ports.len() > 1)
            };
            let backends = || exposed().flat_map(|it| &it.backends);
            let serving = BTreeSet::from_iter(
                backends()
                    .filter(|it| it.is_served() || it.is_partly_seen())
                    .map(|it| it.pod),
            );
            // Where another pod serves the port, it is not idle.
            let closed = exposed()
                .filter(|it| !it.is_served())
                .flat_map(|it| &it.backends);
            let may_serve_unjudged = routes.iter().any(|it| it.has_unjudged_siblings);
            let idle = closed.filter(|it| may_serve_unjudged || serving.contains(it.pod));
            of_services.extend(idle.map(|it| (it.node, it.called)));
        }
        IdlePorts { view, of_services }
    }

    pub(crate) fn has(&self, backend: &Backend) -> bool {
        let is_exposed = || {
            self.of_services.contains(&(backend.node, backend.called))
                || self.is_among_host_ports(backend)
        };
        backend.miss().is_some_and(may_be_idle) && is_exposed()
    }

    /// Whether it turns callers away, and all of them may be a balancer's checks.
    pub(crate) fn is_only_checked(&self, backend: &Backend, names: &CallerNames) -> bool {
        let callers = backend
            .refusal
            .map(|it| names.turned_away(it, backend.node));
        self.has(backend) && callers.is_some_and(|it| !it.has_a_pod())
    }

    /// A claim does not say which port of its container is behind it, only whether that is open.
    fn is_among_host_ports(&self, backend: &Backend) -> bool {
        let (Some(map), Some(ports), Some(miss)) = (
            self.view.live_map(backend.node),
            backend.ports,
            backend.miss(),
        ) else {
            return false;
        };
        let own = || {
            map.claims
                .iter()
                .filter(|it| it.pod.name == backend.pod && it.pod.namespace == ports.namespace)
        };
        let leads_there = |it: &Claim| match it.kind {
            ClaimKind::HostNetwork => it.wanted.binding().same_port(backend.called),
            ClaimKind::Mapped => {
                (!it.bound || ports.is_partial) && Some(&it.container) == miss.declarer.as_ref()
            }
            ClaimKind::Unmapped => false,
        };
        own().count() > 1 && own().any(leads_there) && own().any(|it| it.bound)
    }
}
