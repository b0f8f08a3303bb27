//! The Services that run, judged by their pods' sockets.

use portwatch_model::{CauseName, Reason};

use super::cause::Cause;
use crate::facts::routes::{Naming, Route};
use crate::facts::serving::{Gap, Miss};
use crate::findings::common::advice::without_endpoints;
use crate::views::routing::Routing;
use crate::wording::phrases::capitalised;
use crate::{Audience, ClusterDraft, Draft, Problem};

struct Unserved {
    route: String,
    near_miss: NearMiss,
}

enum NearMiss {
    Listener { miss: Miss, fix: String },
    Name { wanted: String, naming: Naming },
}

pub(super) fn in_namespace(routing: &Routing) -> Vec<ClusterDraft> {
    let mut found = Vec::new();
    for routes in routing.troubled_services() {
        // A port that is simply closed may be idle on purpose. If every one is, that is one slip.
        let is_dead = routes.iter().all(|it| {
            !it.is_served() && !it.has_unjudged_siblings && it.refusing().next().is_none()
        });
        let mut may_be_elsewhere = is_dead;
        for route in routes.iter().filter(|it| {
            !it.service.is_headless && !it.is_served() && it.refusing().next().is_none()
        }) {
            let miss = route.nearest_miss();
            let is_near = miss.is_none_or(|miss| match miss.gap {
                Gap::Loopback | Gap::OtherFamily => true,
                Gap::OtherProtocol if !has_twin(route) => true,
                Gap::OtherProtocol | Gap::Elsewhere => std::mem::take(&mut may_be_elsewhere),
                Gap::Closed | Gap::Nowhere => false,
            });
            if is_near {
                found.extend(draft(routing, route, miss).map(ClusterDraft::from));
            }
        }
    }
    found
}

/// Whether the Service has the same target in the other protocol too, as for DNS and HTTP/3.
fn has_twin(route: &Route) -> bool {
    let ours = route.port;
    route.service.ports.iter().any(|it| {
        it.protocol != ours.protocol && (it.target == ours.target || it.port == ours.port)
    })
}

fn draft(routing: &Routing, route: &Route, miss: Option<&Miss>) -> Option<Draft> {
    let near_miss = match miss {
        Some(miss) => NearMiss::Listener {
            miss: miss.clone(),
            fix: route.fix(miss),
        },
        None if route.backends.is_empty() => NearMiss::Name {
            wanted: route.port.target.to_string(),
            naming: route.naming(routing.view)?,
        },
        None => return None,
    };
    let port = miss.map_or(route.port.port, |miss| miss.called.port);
    let draft = Draft::on_object(
        &route.service.object,
        Unserved {
            route: route.title(),
            near_miss,
        },
    );
    Some(
        draft
            .port(route.port.protocol, port)
            .once(route.is_all_known() && route.is_settled(routing.view)),
    )
}

impl Problem for Unserved {
    fn reason(&self) -> Reason {
        Reason::ServicePortUnserved
    }

    fn cause(&self) -> CauseName {
        let NearMiss::Listener { miss, .. } = &self.near_miss else {
            return Cause::PortName.into();
        };
        match miss.gap {
            Gap::Loopback => Cause::Loopback.into(),
            Gap::OtherFamily => Cause::OtherFamily.into(),
            Gap::OtherProtocol => Cause::OtherProtocol.into(),
            Gap::Elsewhere | Gap::Closed | Gap::Nowhere => Cause::NoListener.into(),
        }
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let route = capitalised(&self.route);
        match &self.near_miss {
            NearMiss::Listener { miss, fix } => format!(
                "{route} reaches no listener, so its callers will be turned away: its Ready pods listen {}. {fix}",
                miss.place(to),
            ),
            NearMiss::Name { wanted, naming } => without_endpoints(&route, wanted, naming),
        }
    }
}
