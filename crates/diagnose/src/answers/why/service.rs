//! From a Service's ports to its pods' sockets.

use portwatch_model::cluster::Service;
use portwatch_model::{Finding, Pod, Reason, printable};

use super::walk::{Evidence, Health, Walk, look_at_unready, readiness};
use crate::facts::routes::{Route, routes};
use crate::facts::serving::Gap;
use crate::findings::advice::name_the_port;

pub(super) const STANDBY: &str =
    "Another pod of a headless Service serves, so a closed port may be a standby's.";

pub fn why_service(evidence: &Evidence, service: &Service) -> Vec<Walk> {
    let selected = evidence.pods.iter().filter(|it| {
        !it.finished && !it.terminating && service.selects(&it.id.namespace, &it.id.labels)
    });
    let (selected, routes) = (Vec::from_iter(selected), routes(evidence.view, service));
    let mut walks = Vec::from_iter(
        routes
            .iter()
            .map(|route| along(evidence, route, selected.len(), &|_| true)),
    );
    let is_unrouted = service
        .ports
        .iter()
        .any(|port| routes.iter().all(|route| route.port != port));
    if is_unrouted || routes.is_empty() {
        walks.push(without_routes(evidence, service, &selected));
    }
    let is_on_route = |finding: &Finding, pod: &str| {
        let mut backends = routes.iter().flat_map(|route| &route.backends);
        backends.any(|it| {
            it.pod == pod
                && finding.protocol.zip(finding.port) == Some((it.called.protocol, it.called.port))
        })
    };
    walks.extend(evidence.warnings(|finding| {
        let pod = selected
            .iter()
            .find(|it| finding.owner.pod_uid() == Some(&it.id.uid));
        // What is wrong with a hostPort is not in a Service's way.
        let is_in_the_way = |pod: &&Pod| {
            routes.is_empty()
                || is_on_route(finding, &pod.id.name) && finding.reason != Reason::HostPortBroken
        };
        finding.on.key() == service.object.key() || pod.is_some_and(is_in_the_way)
    }));
    walks
}

fn without_routes(evidence: &Evidence, service: &Service, selected: &[&Pod]) -> Walk {
    let walk = Walk::of(&service.object.key(), String::new(), None);
    let ready = selected.iter().filter(|it| it.is_ready()).count();
    let unknown = |walk: Walk, fact: &str| walk.with(fact.into(), Health::Unknown, "unseen", None);
    match selected.first() {
        None if service.selector.is_empty() => unknown(
            walk,
            "It has no selector, and no Ready endpoint that portwatch can follow.",
        ),
        None => {
            let selector = Vec::from_iter(
                service
                    .selector
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
            )
            .join(",");
            let fact = format!(
                "Its selector {} matches no pod.",
                printable(selector.as_bytes())
            );
            walk.with(
                fact,
                Health::Broken,
                "no-pods",
                Some("Correct the selector or the pods' labels, or start the pods.".into()),
            )
        }
        Some(pod) if ready == 0 => walk.with(
            readiness(0, selected.len(), "endpoint"),
            Health::Broken,
            "none-ready",
            Some(look_at_unready(pod)),
        ),
        Some(_) if service.ports.is_empty() => {
            unknown(walk, "It lists no ports, so ask about one of its pods.")
        }
        Some(_) if evidence.view.slices.is_none() => {
            unknown(walk, "Its EndpointSlices cannot be read.")
        }
        Some(_) => unknown(
            walk,
            "It has Ready pods that its EndpointSlices do not list yet.",
        ),
    }
}

/// Follows the route to those of its pods that are `wanted`. The Service selects `selected` pods.
pub(super) fn along(
    evidence: &Evidence,
    route: &Route,
    selected: usize,
    wanted: &dyn Fn(&str) -> bool,
) -> Walk {
    let mut walk = Walk::of(
        &route.service.object.key(),
        route.title(),
        Some((route.port.protocol, route.port.port)),
    );
    let ready = route.backends.len() + route.nameless.len();
    walk.facts
        .push(readiness(ready, ready.max(selected), "endpoint"));
    let name = route.port.target.to_string();
    if route.backends.is_empty() {
        let fix = route
            .naming(evidence.view)
            .map(|declared| name_the_port(&name, &declared));
        let fix =
            fix.unwrap_or_else(|| format!("Set targetPort to a number, or name a port {name}."));
        return walk.with(
            format!("No Ready pod has a port named {name}."),
            Health::Broken,
            "port-name",
            Some(fix),
        );
    }
    if !route.nameless.is_empty() {
        walk.facts.push(format!(
            "{} of them have no port named {name}, and get no calls.",
            route.nameless.len()
        ));
    }
    let backends = Vec::from_iter(route.backends.iter().filter(|it| wanted(it.pod)));
    match evidence.follow(&mut walk, &backends) {
        Some(miss) if route.allows_standby(miss) && route.is_served() => {
            walk.facts.push(STANDBY.into());
        }
        Some(miss) if route.is_served() && miss.gap >= Gap::Elsewhere => {
            let fix =
                "Restart the pods that do not, and add a readiness probe of this port.".into();
            walk.conclude(Health::Broken, miss.gap.as_str(), Some(fix));
        }
        Some(miss) => walk.conclude(Health::Broken, miss.gap.as_str(), Some(route.fix(miss))),
        None => {}
    }
    walk
}
