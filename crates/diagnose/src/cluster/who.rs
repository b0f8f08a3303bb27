//! Who holds or claims a port, with equal answers on many nodes as one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{NodeMap, Owner, Port, Protocol};

use super::blocked::claimant;
use super::shadowed::Rules;

/// How a port is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Listener,
    HostPort,
    /// A claim behind which nothing listens.
    UnboundHostPort,
    NodePort,
    HealthCheckNodePort,
    ExternalIp,
}

impl Way {
    pub fn as_str(self) -> &'static str {
        match self {
            Way::Listener => "listener",
            Way::HostPort | Way::UnboundHostPort => "hostPort",
            Way::NodePort => "nodePort",
            Way::HealthCheckNodePort => "healthCheckNodePort",
            Way::ExternalIp => "externalIP",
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
    fn of(owner: &Owner, node: &str) -> Party {
        let (kind, namespace, name) = match owner {
            Owner::Pod { pod, .. } => match &pod.workload {
                Some(workload) => (
                    workload.kind.as_str(),
                    Some(&pod.namespace),
                    Some(workload.name.as_str()),
                ),
                // A static pod is named after its node, and its uid has no dashes.
                None => match pod
                    .name
                    .strip_suffix(node)
                    .and_then(|name| name.strip_suffix('-'))
                {
                    Some(name) if !pod.uid.0.contains('-') => {
                        ("StaticPod", Some(&pod.namespace), Some(name))
                    }
                    _ => ("Pod", Some(&pod.namespace), Some(pod.name.as_str())),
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
    ) {
        let party = Party::of(owner, node.unwrap_or_default());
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
                }
            });
        entry.addresses.extend(ip);
        entry.nodes.extend(node.map(String::from));
        entry.pods.extend(owner.pod().map(|pod| pod.name.clone()));
    }

    fn add_map(&mut self, map: &NodeMap, is_wanted: &dyn Fn(Port, Protocol) -> bool) {
        for listener in map
            .listeners
            .iter()
            .filter(|it| is_wanted(it.binding.port, it.binding.protocol))
        {
            let (binding, node) = (listener.binding, Some(map.node.as_str()));
            self.add(
                (binding.port, binding.protocol),
                Way::Listener,
                Some(binding.address.ip()),
                &listener.owner,
                node,
            );
        }
        for claim in map
            .claims
            .iter()
            .filter(|claim| is_wanted(claim.port, claim.protocol))
        {
            let way = if claim.bound {
                Way::HostPort
            } else {
                Way::UnboundHostPort
            };
            self.add(
                (claim.port, claim.protocol),
                way,
                claim.host_ip,
                &claimant(claim),
                Some(&map.node),
            );
        }
    }
}

/// The cluster's listeners, claims and Service ports, by port. A stale map counts: it is the best that is known.
pub fn uses(view: &ClusterView, is_wanted: &dyn Fn(Port, Protocol) -> bool) -> Vec<Use> {
    let mut uses = Uses::default();
    for stored in view
        .nodes
        .keys()
        .filter_map(|node| view.maps.get(node)?.as_ref().ok())
    {
        uses.add_map(&stored.map, is_wanted);
    }
    for rule in Rules::of(view.services.values())
        .all()
        .filter(|rule| is_wanted(rule.port, rule.protocol()))
    {
        let way = if rule.external_ip.is_some() {
            Way::ExternalIp
        } else {
            Way::NodePort
        };
        let service = Owner::Object(rule.service.object.clone());
        uses.add(
            (rule.port, rule.protocol()),
            way,
            rule.external_ip,
            &service,
            None,
        );
    }
    for service in view.services.values() {
        if let Some(port) = service
            .health_check_node_port
            .filter(|port| is_wanted(*port, Protocol::Tcp))
        {
            uses.add(
                (port, Protocol::Tcp),
                Way::HealthCheckNodePort,
                None,
                &Owner::Object(service.object.clone()),
                None,
            );
        }
    }
    uses.0.into_values().collect()
}
