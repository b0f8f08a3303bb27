//! From a Service's ports to its pods' sockets.

use std::collections::BTreeSet;

use portwatch_model::cluster::{Service, ServicePort};
use portwatch_model::{CauseName, Pod, Reason};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::port::{STANDBY, of_port};
use super::target::Focus;
use super::traffic_policy;
use super::walk::{Health, Walk, readiness};
use crate::Draft;
use crate::facts::routes::{Backend, Route, pod_ports};
use crate::facts::serving::{Gap, Miss};
use crate::findings::common::advice::{lacking_name, look_at_unready, name_the_port};
use crate::findings::common::missing_port::{call_another, port_numbers};
use crate::wording::phrases::{capitalised, listed, selector};

/// With the pods that they depend on.
pub(super) fn walks<'a>(
    evidence: &Evidence<'a>,
    service: &'a Service,
    focus: &Focus,
) -> (Vec<Walk>, Vec<&'a Pod>) {
    let selected = evidence.pods.iter().filter(|it| {
        !it.finished && !it.terminating && service.selects(&it.id.namespace, &it.id.labels)
    });
    let (selected, ports) = (Vec::from_iter(selected), evidence.ports(service, focus));
    if let Some(walk) = refusal(evidence, service, focus, &ports, &selected) {
        return (vec![walk], selected);
    }
    let is_past_its_ports = ports.is_empty() && focus.bypasses(service);
    if is_past_its_ports && let Some(walks) = to_pods(evidence, service, focus, &selected) {
        return (walks, selected);
    }
    let routes = evidence.routes(service, focus);
    let mut walks = Vec::from_iter(
        routes
            .iter()
            .map(|route| along(evidence, route, focus, selected.len(), &|_| true)),
    );
    let is_unrouted = ports
        .iter()
        .any(|port| routes.iter().all(|route| route.port != *port));
    if is_unrouted || routes.is_empty() {
        walks.push(without_routes(evidence, service, &selected));
    }
    if let Some(first) = walks.first_mut() {
        first.facts.extend(evidence.down_nodes(&selected));
    }
    walks.extend(
        evidence
            .unjudged_ports(service)
            .filter(|_| !focus.has_port()),
    );
    walks.extend(traffic_policy::walks(
        evidence,
        service,
        &focus.entry,
        &routes,
    ));

    let backends = || routes.iter().flat_map(|route| &route.backends);
    let called = BTreeSet::from_iter(backends().map(|it| it.pod));
    let pods = match routes[..] {
        [] => selected,
        _ => Vec::from_iter(
            evidence
                .pods
                .iter()
                .filter(|it| called.contains(it.id.name.as_str())),
        ),
    };
    let is_in_the_way = |finding: &Draft, pod: &Pod| {
        let is_on_port = |it: &Backend| {
            finding.protocol.zip(finding.port) == Some((it.called.protocol, it.called.port))
        };
        // A broken hostPort is another way in, and early traffic is over.
        let is_aside = matches!(
            finding.reason,
            Reason::HostPortBroken | Reason::TrafficBeforeReady
        );
        routes.is_empty()
            || !is_aside
                && (finding.cause == CauseName::MANY_PORTS
                    || backends().any(|it| it.pod == pod.id.name && is_on_port(it)))
    };
    // A Service's finding has its own port, its NodePort or the pods'.
    let is_in_focus = |finding: &Draft| {
        let is_its = |own: &&ServicePort| {
            let numbers = pod_ports(evidence.view, service, own).chain(own.node_port);
            finding.protocol == Some(own.protocol)
                && numbers.chain([own.port]).any(|it| finding.port == Some(it))
        };
        !focus.has_port() || finding.port.is_none() || ports.iter().any(is_its)
    };
    evidence.add_warnings(&mut walks, |finding| {
        let pod = pods
            .iter()
            .find(|it| finding.owner.pod_uid() == Some(&it.id.uid));
        finding.on.key() == service.object.key() && is_in_focus(finding)
            || pod.is_some_and(|pod| is_in_the_way(finding, pod))
    });
    (walks, pods)
}

/// The one step of an answer in which the Service has no such port, or no such IP family.
fn refusal(
    evidence: &Evidence,
    service: &Service,
    focus: &Focus,
    ports: &[&ServicePort],
    selected: &[&Pod],
) -> Option<Walk> {
    let port = focus.ports.port.filter(|_| !service.is_external_name)?;
    let (key, protocol) = (service.object.key(), focus.protocol());
    let mut walk = Walk::of(
        &key,
        format!("port {port}/{protocol}"),
        Some((protocol, port)),
    );
    if let Some(ip) = focus.address.filter(|it| !service.families.include(*it)) {
        let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
        let fix = "Call an address of the other IP family, or set the Service's ipFamilyPolicy to PreferDualStack.";
        let fact = format!("The Service does not serve {family}.");
        return Some(walk.with(
            fact,
            Health::Broken,
            WalkCause::OtherFamily,
            Some(fix.into()),
        ));
    }
    if !ports.is_empty() || focus.bypasses(service) {
        return None;
    }
    walk.facts.push(format!(
        "The Service has no such port. It has only {}.",
        port_numbers(service)
    ));
    walk.facts.extend(evidence.listeners(selected));
    let fix = call_another(evidence.view, service, protocol, port);
    walk.conclude(Health::Broken, WalkCause::NoSuchPort, Some(fix));
    Some(walk)
}

/// A headless Service's name leads to its Ready pods, at any port. None if it has no such pod.
fn to_pods(
    evidence: &Evidence,
    service: &Service,
    focus: &Focus,
    selected: &[&Pod],
) -> Option<Vec<Walk>> {
    let (key, port) = (service.object.key(), focus.ports.port?);
    selected.iter().find(|it| it.is_ready())?;
    let mut walk = of_port(evidence, &key, selected, focus, focus.protocol(), port)?;
    let fact = "The Service is headless, so its callers dial this port of its pods, whatever its targetPort says.";
    walk.facts.insert(0, fact.into());
    let mut walks = vec![walk];
    evidence.add_warnings(&mut walks, |finding| {
        let mut uids = selected.iter().map(|it| &it.id.uid);
        finding.port.is_none_or(|it| it == port)
            && uids.any(|it| finding.owner.pod_uid() == Some(it))
    });
    Some(walks)
}

fn without_routes(evidence: &Evidence, service: &Service, selected: &[&Pod]) -> Walk {
    let mut walk = Walk::of(&service.object.key(), String::new(), None);
    let doubt = match selected {
        _ if service.is_external_name => {
            "It is an ExternalName Service: a name in DNS for another host. Ask about that host."
        }
        [] if service.selector.is_empty() => {
            "It has no selector, and no Ready endpoint that portwatch can follow."
        }
        [] => {
            let fact = format!(
                "Its selector {} matches no pod.",
                selector(&service.selector)
            );
            let fix = "Correct the selector or the pods' labels, or start the pods.".into();
            return walk.with(fact, Health::Broken, WalkCause::NoPods, Some(fix));
        }
        _ if selected.iter().all(|it| !it.is_ready()) => {
            walk.facts.push(readiness(0, selected.len(), "endpoint"));
            evidence.none_ready(&mut walk, selected);
            return walk;
        }
        _ if service.ports.is_empty() => "It lists no ports, so ask about one of its pods.",
        _ if evidence.view.slices.is_none() => "Its EndpointSlices cannot be read.",
        _ => "It has Ready pods that its EndpointSlices do not list yet.",
    };
    walk.with(doubt.into(), Health::Unknown, WalkCause::Unseen, None)
}

/// Follows the route to those of its pods that are `wanted`. The Service selects `selected` pods.
pub(super) fn along(
    evidence: &Evidence,
    route: &Route,
    focus: &Focus,
    selected: usize,
    wanted: &dyn Fn(&str) -> bool,
) -> Walk {
    let mut walk = Walk::of(
        &route.service.object.key(),
        route.title(),
        Some((route.port.protocol, route.port.port)),
    );
    let unready = Vec::from_iter(
        route
            .backends
            .iter()
            .filter(|it| evidence.unready_pod(it).is_some()),
    );
    let called = route.backends.len() + route.nameless.len();
    walk.facts.push(readiness(
        called - unready.len(),
        called.max(selected),
        "endpoint",
    ));
    if !unready.is_empty() {
        let pods = listed(unready.iter().map(|it| it.pod.into()));
        walk.facts.push(format!(
            "Calls also go to {pods}, as with publishNotReadyAddresses."
        ));
    }
    let name = route.port.target.to_string();
    if route.backends.is_empty() {
        let Some(naming) = route.naming(evidence.view) else {
            let fix = format!("Set targetPort to a number, or name a port {name}.");
            return walk.with(
                format!("Its EndpointSlices have no port named {name}."),
                Health::Broken,
                WalkCause::PortName,
                Some(fix),
            );
        };
        let fact = format!("{}.", capitalised(&lacking_name(&name, &naming)));
        return walk.with(
            fact,
            Health::Broken,
            WalkCause::PortName,
            Some(name_the_port(&name, &naming)),
        );
    }
    if !route.nameless.is_empty() {
        walk.facts.push(format!(
            "{} of them have no port named {name}, and get no calls.",
            route.nameless.len()
        ));
    }
    let backends = Vec::from_iter(route.backends.iter().filter(|it| wanted(it.pod)));
    if let Some(miss) = evidence.follow(&mut walk, &backends, focus)
        && (focus.has_port() || !evidence.excuses_as_idle(&mut walk, &backends))
    {
        judge(evidence, route, &backends, miss, &mut walk);
    }
    walk
}

/// `miss` is the nearest of those of the `backends`.
fn judge(evidence: &Evidence, route: &Route, backends: &[&Backend], miss: &Miss, walk: &mut Walk) {
    let missing = || backends.iter().filter(|it| it.miss().is_some());
    let unready = missing().find_map(|it| evidence.unready_pod(it));
    let bystanders = route.bystanders();
    let is_of_bystander = missing().any(|it| bystanders.iter().any(|other| other.pod == it.pod));
    let (health, cause, fix) = match unready {
        _ if is_of_bystander => (Health::Broken, WalkCause::Selector, route.blame_selector()),
        // Peers find each other this way before they are Ready.
        Some(pod) if route.service.is_headless && route.is_served() => (
            Health::Unknown,
            WalkCause::NotReady,
            Some(look_at_unready(pod)),
        ),
        Some(pod) => (
            Health::Broken,
            WalkCause::NotReady,
            Some(look_at_unready(pod)),
        ),
        None if route.allows_standby(miss) && route.is_served() => {
            return walk.facts.push(STANDBY.into());
        }
        None if route.is_served() && matches!(miss.gap, Gap::Elsewhere | Gap::Nowhere) => (
            Health::Broken,
            WalkCause::of(miss.gap),
            Some(miss.add_probe()),
        ),
        None => (
            Health::Broken,
            WalkCause::of(miss.gap),
            Some(route.fix(miss)),
        ),
    };
    walk.conclude(health, cause, fix);
}
