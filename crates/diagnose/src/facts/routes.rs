//! Where each port of a Service leads, and what a call finds there.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::cluster::{
    ClusterView, Endpoint, EndpointSlice, EndpointState, SLOW_WRITE_GAP, Service, ServicePort,
    TargetPort,
};
use portwatch_model::{
    Binding, NodeMap, PodPort, PodPorts, Port, Protocol, Refusal, Time, WorkloadKind,
};

use super::callers::{CallerNames, TurnedAway};
use super::judged_ports::judged_ports;
use super::serving::{Gap, Miss, is_for_metrics, mesh_proxy, miss, takes};
use crate::wording::phrases::{declared_port, listed, selector};

/// Pods have opened their ports, and a standby has taken over, this long after a Service or its endpoints changed.
pub(crate) const SETTLING: Duration = Duration::from_secs(60);
/// A map tells of a pod's new listener at most this much later: a poll, and the gap between writes.
pub(crate) const MAP_LAG: Duration = SLOW_WRITE_GAP.saturating_add(Duration::from_secs(5));

const CALLED: &[EndpointState] = &[EndpointState::Ready, EndpointState::Published];

/// What a call to one pod finds.
pub(crate) enum Outcome {
    Served,
    Missed(Box<Miss>),
    /// No listener that is known takes it, and a mesh's proxy may.
    Redirected,
    /// The same, and the pod's own NAT rules may.
    Forwarded,
    Unseen,
}

/// One address and port of one pod.
pub(crate) struct Backend<'a> {
    pub(crate) pod: &'a str,
    pub(crate) node: &'a str,
    pub(crate) called: Binding,
    pub(crate) ports: Option<&'a PodPorts>,
    pub(crate) outcome: Outcome,
    pub(crate) refusal: Option<&'a Refusal>,
}

/// What the pod's node has told of it. A StatefulSet's new pod has the name of the old one, and another address.
fn ports_of<'a>(
    map: &'a NodeMap,
    namespace: &str,
    name: &str,
    called: Binding,
) -> Option<&'a Arc<PodPorts>> {
    let (mapped, ip) = (map.pod(namespace, name)?, called.address.ip());
    let is_same = mapped
        .addresses()
        .all(|known| known == ip || known.is_ipv4() != ip.is_ipv4());
    is_same.then_some(&mapped.ports)
}

impl<'a> Backend<'a> {
    pub(crate) fn of(
        view: &'a ClusterView,
        namespace: &str,
        pod: &'a str,
        node: &'a str,
        called: Binding,
    ) -> Backend<'a> {
        let mut backend = Backend {
            pod,
            node,
            called,
            ports: None,
            outcome: Outcome::Unseen,
            refusal: None,
        };
        let Some(map) = view
            .live_map(node)
            .filter(|_| called.protocol != Protocol::Sctp)
        else {
            return backend;
        };
        let Some(ports) = ports_of(map, namespace, pod, called) else {
            return backend;
        };
        // On the host network, whoever has the port gets the call.
        let is_anothers =
            || ports.host_network && map.listeners.iter().any(|it| takes(it.binding, called));
        let is_its = |it: &&Refusal| {
            let is_of_pod = it
                .pod
                .as_ref()
                .is_some_and(|it| it.name == pod && it.namespace == namespace);
            it.called == called
                && !it.is_host_port
                && (is_of_pod || it.pod.is_none() && ports.host_network)
        };
        backend.ports = Some(ports);
        backend.outcome = match miss(ports, called).filter(|_| !is_anothers()) {
            None => Outcome::Served,
            Some(miss) => {
                backend.refusal = map.refusals.iter().find(is_its);
                match backend.refusal {
                    None if ports.is_partial => Outcome::Unseen,
                    None if called.protocol == Protocol::Tcp && mesh_proxy(ports).is_some() => {
                        Outcome::Redirected
                    }
                    None if ports.has_nat => Outcome::Forwarded,
                    _ => Outcome::Missed(miss.into()),
                }
            }
        };
        backend
    }

    pub(crate) fn miss(&self) -> Option<&Miss> {
        match &self.outcome {
            Outcome::Missed(miss) => Some(miss),
            _ => None,
        }
    }

    pub(crate) fn is_served(&self) -> bool {
        matches!(self.outcome, Outcome::Served)
    }

    /// Whether the pod has listeners that its map leaves out.
    pub(crate) fn is_partly_seen(&self) -> bool {
        self.ports.is_some_and(|it| it.is_partial)
    }

    fn workload(&self) -> Option<&'a (WorkloadKind, String)> {
        self.ports?.workload.as_ref()
    }

    /// `Deployment web`, or `pod web` for one that has no workload.
    fn family_name(&self) -> String {
        self.workload().map_or_else(
            || format!("pod {}", self.pod),
            |(kind, name)| format!("{kind} {name}"),
        )
    }

    pub(crate) fn is_known(&self) -> bool {
        matches!(self.outcome, Outcome::Served | Outcome::Missed(_))
    }
}

/// The callers whom any of these turn away.
pub(crate) fn turned_away<'a>(
    backends: impl IntoIterator<Item = &'a Backend<'a>>,
    names: &CallerNames,
) -> Option<TurnedAway> {
    let each = backends
        .into_iter()
        .filter_map(|it| Some(names.turned_away(it.refusal?, it.node)));
    each.reduce(TurnedAway::joined)
}

/// One port of a Service, in one IP family, with the pods that it leads to.
pub(crate) struct Route<'a> {
    pub(crate) service: &'a Service,
    pub(crate) port: &'a ServicePort,
    pub(crate) is_ipv4: bool,
    pub(crate) backends: Vec<Backend<'a>>,
    /// The Ready pods that declare no port of the target's name.
    pub(crate) nameless: Vec<&'a Endpoint>,
    /// When the Service or its endpoints last did.
    pub(crate) changed: Time,
    /// The Service has ports that are not [judged](judged_ports), and that its pods may serve.
    pub(crate) has_unjudged_siblings: bool,
}

/// Why a `targetPort`'s name leads nowhere.
pub(crate) enum Naming {
    /// The pods declare only these, as `site (7330/tcp)`.
    Others(BTreeSet<String>),
    /// They have it, with this number. Before Kubernetes 1.33 no EndpointSlice has a native sidecar's named port.
    Unpublished(Port),
}

/// Those that have a Ready pod.
pub(crate) fn routes<'a>(view: &'a ClusterView, service: &'a Service) -> Vec<Route<'a>> {
    routes_to(view, service, &[EndpointState::Ready], || {
        judged_ports(view, service)
    })
}

/// The same for these ports, with the pods that get calls although they are not Ready. No rule blames those for a closed port.
pub(crate) fn called_routes<'a>(
    view: &'a ClusterView,
    service: &'a Service,
    ports: Vec<&'a ServicePort>,
) -> Vec<Route<'a>> {
    routes_to(view, service, CALLED, || ports)
}

/// One of those. None if no pod gets the port's calls.
pub(crate) fn called_route<'a>(
    view: &'a ClusterView,
    service: &'a Service,
    port: &'a ServicePort,
    is_ipv4: bool,
) -> Option<Route<'a>> {
    let both = called_routes(view, service, vec![port]);
    both.into_iter().find(|it| it.is_ipv4 == is_ipv4)
}

/// The numbers to which a Service's port leads in its pods.
pub(crate) fn pod_ports(
    view: &ClusterView,
    service: &Service,
    port: &ServicePort,
) -> impl Iterator<Item = Port> {
    let named = view.slices_of(service).filter_map(|it| it.port_for(port));
    port.target.number().into_iter().chain(named)
}

/// When the Service or its endpoints last changed.
pub(crate) fn last_change(view: &ClusterView, service: &Service) -> Time {
    view.slices_of(service)
        .map(|it| it.changed)
        .fold(service.changed, Time::max)
}

fn routes_to<'a>(
    view: &'a ClusterView,
    service: &'a Service,
    states: &[EndpointState],
    ports: impl FnOnce() -> Vec<&'a ServicePort>,
) -> Vec<Route<'a>> {
    let namespace = service.object.namespace.as_deref().unwrap_or_default();
    let slices: Vec<_> = view.slices_of(service).collect();
    let changed = last_change(view, service);
    let targets = |slice: &'a EndpointSlice| {
        let ports = slice.ports.iter().rev();
        (
            slice,
            BTreeMap::from_iter(ports.map(|it| ((it.name.as_str(), it.protocol), it))),
        )
    };
    let slices = Vec::from_iter(
        slices
            .into_iter()
            .filter(|it| !it.endpoints.is_empty())
            .map(targets),
    );
    if slices.is_empty() {
        return Vec::new();
    }
    let ports = ports();
    let route = |port: &'a ServicePort, is_ipv4| {
        let mut route = Route {
            service,
            port,
            is_ipv4,
            backends: Vec::new(),
            nameless: Vec::new(),
            changed,
            has_unjudged_siblings: ports.len() < service.ports.len(),
        };
        // An endpoint is in two slices while it moves.
        let mut addresses = BTreeSet::new();
        for (slice, targets) in &slices {
            let target = targets.get(&(port.name.as_str(), port.protocol));
            for endpoint in slice
                .endpoints
                .iter()
                .filter(|it| states.contains(&it.state) && it.ip.is_ipv4() == is_ipv4)
            {
                match target {
                    Some(target) if addresses.insert((endpoint.ip, target.port)) => {
                        let called = Binding {
                            port: target.port,
                            protocol: target.protocol,
                            address: endpoint.ip.into(),
                        };
                        route.backends.push(Backend::of(
                            view,
                            namespace,
                            &endpoint.pod,
                            &endpoint.node,
                            called,
                        ));
                    }
                    None if matches!(port.target, TargetPort::Name(_))
                        && !endpoint.pod.is_empty() =>
                    {
                        route.nameless.push(endpoint)
                    }
                    _ => {}
                }
            }
        }
        route
    };
    let all = ports
        .iter()
        .flat_map(|port| [true, false].map(|is_ipv4| route(port, is_ipv4)));
    all.filter(|it| !it.backends.is_empty() || !it.nameless.is_empty())
        .collect()
}

impl<'a> Route<'a> {
    pub(crate) fn is_served(&self) -> bool {
        self.backends.iter().any(Backend::is_served)
    }

    pub(crate) fn is_all_known(&self) -> bool {
        self.backends.iter().all(Backend::is_known)
    }

    pub(crate) fn misses(&self) -> impl Iterator<Item = &Miss> {
        self.backends.iter().filter_map(Backend::miss)
    }

    pub(crate) fn nearest_miss(&self) -> Option<&Miss> {
        self.misses().min_by_key(|it| (it.gap, it.called.port))
    }

    pub(crate) fn refusing(&self) -> impl Iterator<Item = &Backend<'a>> {
        self.backends.iter().filter(|it| it.refusal.is_some())
    }

    /// The mismatch for which callers are turned away, if no pod serves.
    pub(crate) fn refused_mismatch(&self) -> Option<&Miss> {
        let misses = self
            .refusing()
            .filter_map(Backend::miss)
            .filter(|it| it.gap.is_mismatch());
        misses
            .min_by_key(|it| (it.gap, it.called.port))
            .filter(|_| !self.is_served())
    }

    /// The pods that the selector takes in beside those that serve: of other workloads, none of which has opened the port.
    pub(crate) fn bystanders(&self) -> Vec<&Backend<'a>> {
        if self.service.is_headless || self.service.selector.is_empty() || !self.is_served() {
            return Vec::new();
        }
        let is_idle = |it: &Backend| it.miss().is_some_and(|miss| miss.gap.is_never_opened());
        let involved = self
            .backends
            .iter()
            .filter(|it| it.ports.is_some() && !is_idle(it));
        let involved = BTreeSet::from_iter(involved.map(Backend::workload));
        self.backends
            .iter()
            .filter(|it| is_idle(it) && !involved.contains(&it.workload()))
            .collect()
    }

    /// None if it has no [bystanders](Route::bystanders).
    pub(crate) fn blame_selector(&self) -> Option<String> {
        let names = |backends: Vec<&Backend>| {
            listed(BTreeSet::from_iter(backends.into_iter().map(Backend::family_name)).into_iter())
        };
        let bystanders = self.bystanders();
        let port = bystanders.first()?.called.port;
        let (others, servers) = (
            names(bystanders),
            names(self.backends.iter().filter(|it| it.is_served()).collect()),
        );
        Some(format!(
            "The selector {} also matches {others}, which has not opened port {port}, unlike {servers}. Unless it is meant to serve \
         there, narrow the selector with a label that it lacks.",
            selector(&self.service.selector),
        ))
    }

    /// Whether it has been as it is for [`SETTLING`], and the maps have had the time to say otherwise.
    pub(crate) fn is_settled(&self, view: &ClusterView) -> bool {
        let at = self.changed + SETTLING;
        let is_told = |it: &Backend| matches!(view.maps.get(it.node), Some(Ok(stored)) if stored.heartbeat >= at);
        view.now >= at + MAP_LAG || view.now >= at && self.backends.iter().all(is_told)
    }

    /// Whether the pod may be a standby, which is meant to be Ready with this port closed.
    pub(crate) fn allows_standby(&self, miss: &Miss) -> bool {
        self.service.is_headless && miss.gap != Gap::Closed
    }

    /// `port 80/tcp -> 7300`
    pub(crate) fn title(&self) -> String {
        let ServicePort {
            port,
            protocol,
            target,
            ..
        } = self.port;
        let numbers: BTreeSet<Port> = self.backends.iter().map(|it| it.called.port).collect();
        let number = match (target, Vec::from_iter(numbers).as_slice()) {
            (TargetPort::Name(_), [only]) => format!(" ({only})"),
            _ => String::new(),
        };
        let families = self.service.families;
        let family = match self.is_ipv4 {
            _ if !(families.ipv4 && families.ipv6) => "",
            true => " over IPv4",
            false => " over IPv6",
        };
        format!("port {port}/{protocol} -> {target}{number}{family}")
    }

    /// What mends the miss. A listener to which another of the Service's ports leads is not the one that was meant.
    pub(crate) fn fix(&self, miss: &Miss) -> String {
        let others = self.service.ports.iter().filter(|it| *it != self.port);
        let targets =
            LazyCell::new(|| BTreeSet::from_iter(others.map(|it| (it.protocol, &it.target))));
        let is_spoken_for = |open: &PodPort| {
            let name = open.declared_as.clone().map(TargetPort::Name);
            let mut ways = name.into_iter().chain([TargetPort::Number(open.port)]);
            ways.any(|way| targets.contains(&(open.protocol, &way)))
        };
        let mut rest = miss.clone();
        rest.is_for_metrics |= [&self.port.name, &self.service.object.name]
            .into_iter()
            .any(|name| is_for_metrics(name));
        if matches!(miss.gap, Gap::Elsewhere | Gap::OtherProtocol) {
            rest.pass_over(is_spoken_for);
        }
        match &self.port.target {
            _ if !rest.has_open() && miss.silent_server.is_some() => miss.fix("targetPort"),
            _ if !rest.has_open() && miss.has_open() => format!(
                "Listen on {}, or remove port {}/{} from the Service.",
                miss.called.port, self.port.port, self.port.protocol
            ),
            TargetPort::Number(_) => rest.fix("targetPort"),
            TargetPort::Name(name) => rest.fix(&format!("the containerPort named {name}")),
        }
    }

    /// What its nameless pods do declare. None unless the maps tell.
    pub(crate) fn naming(&self, view: &ClusterView) -> Option<Naming> {
        let namespace = self.service.object.namespace.as_deref()?;
        let pods = self
            .nameless
            .iter()
            .filter_map(|it| view.live_map(&it.node)?.pod(namespace, &it.pod));
        let pods: BTreeSet<_> = pods
            .map(|it| &*it.ports)
            .filter(|it| !it.is_partial)
            .collect();
        pods.first()?;
        let named = pods
            .iter()
            .flat_map(|it| &it.ports)
            .filter_map(|it| Some((it.declared_as.as_deref()?, it)));
        let wanted = self.port.target.to_string();
        let own = named
            .clone()
            .find(|(name, it)| *name == wanted && it.protocol == self.port.protocol);
        Some(match own {
            Some((_, it)) => Naming::Unpublished(it.port),
            None => Naming::Others(
                named
                    .map(|(name, it)| declared_port(name, it.port, it.protocol))
                    .collect(),
            ),
        })
    }
}
