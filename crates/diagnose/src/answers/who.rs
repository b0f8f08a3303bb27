//! Who holds or claims a port, with equal answers on many nodes as one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{MappedPod, MappingKind, NodeMap, Owner, Port, PortRange, Protocol};

use crate::facts::service_ports::{ListedPort, ServicePorts};

/// How a port is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Listener,
    /// One of the UDP ports that its owner keeps opening and closing.
    Pool(PortRange),
    HostPort,
    /// A claim behind which nothing listens.
    UnboundHostPort,
    NodePort,
    HealthCheckNodePort,
    ExternalIp,
    /// On a LoadBalancer's address that is a node's too.
    BalancerIp,
    /// In a pod's own network namespace, where it takes no port of the node.
    PodListener,
    /// On a Service's cluster IP, or as its target. It takes no port of a node either.
    ServicePort,
    TargetPort,
}

impl Way {
    pub fn as_str(self) -> &'static str {
        match self {
            Way::Listener => "listener",
            Way::Pool(_) => "pool",
            Way::HostPort | Way::UnboundHostPort => "hostPort",
            Way::NodePort => "nodePort",
            Way::HealthCheckNodePort => "healthCheckNodePort",
            Way::ExternalIp => "externalIP",
            Way::BalancerIp => "loadBalancerIP",
            Way::PodListener => "podListener",
            Way::ServicePort => "servicePort",
            Way::TargetPort => "targetPort",
        }
    }
}

/// An owner without what differs from node to node: a pod counts as its workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Party {
    /// An object's kind, or `Host`, `Kernel` or `Unknown`.
    pub kind: String,
    pub namespace: Option<String>,
    /// An object's name, or a host process's unit.
    pub name: Option<String>,
    pub container: Option<String>,
    pub process: Option<String>,
}

impl Party {
    pub fn with_process(&self) -> String {
        match &self.process {
            Some(process) if self.name.is_none() => format!("{self} {process}"),
            Some(process) => format!("{self} (process {process})"),
            None => self.to_string(),
        }
    }

    pub(super) fn of_mapped(pod: &MappedPod) -> Party {
        let (kind, name) = match &pod.ports.workload {
            Some((kind, name)) => (kind.as_str(), name.as_str()),
            None => ("Pod", &*pod.name),
        };
        Party {
            kind: kind.into(),
            namespace: Some(pod.ports.namespace.clone()),
            name: Some(name.into()),
            container: None,
            process: None,
        }
    }

    pub(super) fn of(owner: &Owner, node: &str) -> Party {
        let (kind, namespace, name) = match owner {
            Owner::Pod { pod, .. } => match &pod.workload {
                Some(workload) => (
                    workload.kind.as_str(),
                    Some(&pod.namespace),
                    Some(workload.name.as_str()),
                ),
                None => match pod.static_name(node) {
                    Some(name) => ("StaticPod", Some(&pod.namespace), Some(name)),
                    None => ("Pod", Some(&pod.namespace), Some(pod.name.as_str())),
                },
            },
            Owner::UnlistedPod { uid, .. } => ("Pod", None, Some(uid.0.as_str())),
            Owner::Host { unit, .. } => ("Host", None, unit.as_deref()),
            Owner::Kernel => ("Kernel", None, None),
            Owner::Unknown => ("Unknown", None, None),
            Owner::Object(object) => (
                object.kind.as_str(),
                object.namespace.as_ref(),
                Some(object.name.as_str()),
            ),
        };
        Party {
            kind: kind.into(),
            namespace: namespace.cloned(),
            name: name.map(String::from),
            container: owner.container().map(String::from),
            process: owner.program().map(|program| program.name.clone()),
        }
    }
}

impl std::fmt::Display for Party {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.kind.as_str(), &self.namespace, &self.name) {
            ("Host", _, Some(unit)) => write!(f, "host unit {unit}"),
            ("Host", _, None) => write!(f, "host process"),
            (kind, Some(namespace), Some(name)) => {
                write!(f, "{} {namespace}/{name}", kind.to_lowercase())
            }
            (kind, None, Some(name)) => write!(f, "{} {name}", kind.to_lowercase()),
            (kind, _, None) => f.write_str(&kind.to_lowercase()),
        }
    }
}

/// One way in which one party uses a port, on all the nodes where it does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Use {
    pub port: Port,
    pub protocol: Protocol,
    pub way: Way,
    pub party: Party,
    /// Empty for every address.
    pub addresses: BTreeSet<IpAddr>,
    /// Empty for a Service, which is on every node.
    pub nodes: BTreeSet<String>,
    pub pods: BTreeSet<String>,
    /// The port differs from one start to the next: the kernel chose it, or it is one of a pool.
    pub is_drawn: bool,
}

/// Which ports are asked about. The default is all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortFilter {
    pub port: Option<Port>,
    pub protocol: Option<Protocol>,
}

impl PortFilter {
    pub(super) fn takes(self, port: Port, protocol: Protocol) -> bool {
        self.port.is_none_or(|wanted| wanted == port)
            && self.protocol.is_none_or(|wanted| wanted == protocol)
    }
}

#[derive(Default)]
struct Uses(BTreeMap<(Port, Protocol, Way, Party, Option<IpAddr>), Use>);

impl Uses {
    fn add(
        &mut self,
        (port, protocol): (Port, Protocol),
        way: Way,
        ip: Option<IpAddr>,
        owner: &Owner,
        node: Option<&str>,
    ) -> &mut Use {
        let party = Party::of(owner, node.unwrap_or_default());
        let entry = self.entry((port, protocol), way, ip, party);
        entry.nodes.extend(node.map(String::from));
        entry.pods.extend(owner.pod().map(|pod| pod.name.clone()));
        entry
    }

    fn entry(
        &mut self,
        (port, protocol): (Port, Protocol),
        way: Way,
        ip: Option<IpAddr>,
        party: Party,
    ) -> &mut Use {
        // Each node has its own address, so such addresses are all one answer.
        let reach = ip.filter(|ip| ip.is_unspecified() || ip.is_loopback());
        let entry = self
            .0
            .entry((port, protocol, way, party.clone(), reach))
            .or_insert_with(|| {
                let (addresses, nodes, pods) = Default::default();
                Use {
                    port,
                    protocol,
                    way,
                    party,
                    addresses,
                    nodes,
                    pods,
                    is_drawn: matches!(way, Way::Pool(_)),
                }
            });
        entry.addresses.extend(ip);
        entry
    }

    fn add_pods(&mut self, map: &NodeMap, filter: PortFilter) {
        let named = |name: &String| Some(name.clone()).filter(|it| !it.is_empty());
        for pod in map.pods.iter().filter(|it| !it.ports.host_network) {
            for port in pod
                .ports
                .ports
                .iter()
                .filter(|it| filter.takes(it.port, it.protocol))
            {
                let Some(binding) = port.binding() else {
                    continue;
                };
                let party = Party {
                    container: named(&port.container),
                    process: named(&port.process),
                    ..Party::of_mapped(pod)
                };
                let ip = Some(binding.address.ip());
                let entry = self.entry((port.port, port.protocol), Way::PodListener, ip, party);
                entry.nodes.insert(map.node.clone());
                entry.pods.insert(pod.name.to_string());
            }
        }
    }

    fn add_services(&mut self, view: &ClusterView, filter: PortFilter) {
        for ListedPort { taken, ip } in
            ServicePorts::of(view.services.values()).listed(view, filter.port)
        {
            let (mapping, service) = (taken.mapping, Owner::Object(taken.service.object.clone()));
            let way = match mapping.kind {
                MappingKind::ExternalIp(_) => Way::ExternalIp,
                MappingKind::BalancerIp(_) => Way::BalancerIp,
                _ => Way::NodePort,
            };
            if filter.takes(mapping.port, mapping.protocol) {
                self.add((mapping.port, mapping.protocol), way, ip, &service, None);
            }
        }
        for service in view.services.values() {
            if let Some(port) = service
                .health_check_node_port
                .filter(|&port| filter.takes(port, Protocol::Tcp))
            {
                let service = Owner::Object(service.object.clone());
                self.add(
                    (port, Protocol::Tcp),
                    Way::HealthCheckNodePort,
                    None,
                    &service,
                    None,
                );
            }
        }
    }

    fn add_map(&mut self, map: &NodeMap, filter: PortFilter) {
        for listener in map
            .listeners
            .iter()
            .filter(|it| filter.takes(it.binding.port, it.binding.protocol))
        {
            let (binding, node) = (listener.binding, Some(map.node.as_str()));
            self.add(
                (binding.port, binding.protocol),
                Way::Listener,
                Some(binding.address.ip()),
                &listener.owner,
                node,
            )
            .is_drawn |= !listener.fixed;
        }
        for pool in &map.pools {
            let port = filter.port.or(pool.ports.ports().next());
            if let Some(port) =
                port.filter(|&port| pool.ports.contains(port) && filter.takes(port, Protocol::Udp))
            {
                self.add(
                    (port, Protocol::Udp),
                    Way::Pool(pool.ports),
                    None,
                    &pool.owner,
                    Some(&map.node),
                );
            }
        }
        for claim in &map.claims {
            let (wanted, owner) = (claim.wanted, claim.owner());
            let way = if claim.bound {
                Way::HostPort
            } else {
                Way::UnboundHostPort
            };
            if filter.takes(wanted.port, wanted.protocol) {
                self.add(
                    (wanted.port, wanted.protocol),
                    way,
                    wanted.host_ip,
                    &owner,
                    Some(&map.node),
                );
            }
        }
    }
}

/// The cluster's listeners, pools, claims and Service ports, by port.
pub fn uses(view: &ClusterView, filter: PortFilter) -> Vec<Use> {
    let mut uses = Uses::default();
    view.last_maps()
        .for_each(|(_, map)| uses.add_map(map, filter));
    uses.add_services(view, filter);
    uses.0.into_values().collect()
}

/// The ports that Services take on nodes.
pub(super) fn service_uses(view: &ClusterView, filter: PortFilter) -> Vec<Use> {
    let mut uses = Uses::default();
    uses.add_services(view, filter);
    uses.0.into_values().collect()
}

/// The ports that Services have on the pod network.
pub fn uses_of_cluster_ips(view: &ClusterView, filter: PortFilter) -> Vec<Use> {
    let mut uses = Uses::default();
    for service in view.services.values() {
        for it in &service.ports {
            let target = it.target.number().filter(|number| *number != it.port);
            let ports = [(Way::ServicePort, it.port)]
                .into_iter()
                .chain(target.map(|number| (Way::TargetPort, number)));
            for (way, port) in ports.filter(|(_, port)| filter.takes(*port, it.protocol)) {
                uses.add(
                    (port, it.protocol),
                    way,
                    None,
                    &Owner::Object(service.object.clone()),
                    None,
                );
            }
        }
    }
    uses.0.into_values().collect()
}

/// The [`uses`] of nodes, and after them the listeners and the Services' ports on the pod network.
pub fn uses_with_pods(view: &ClusterView, filter: PortFilter) -> Vec<Use> {
    let mut of_pods = Uses::default();
    view.last_maps()
        .for_each(|(_, map)| of_pods.add_pods(map, filter));
    uses(view, filter)
        .into_iter()
        .chain(of_pods.0.into_values())
        .chain(uses_of_cluster_ips(view, filter))
        .collect()
}
