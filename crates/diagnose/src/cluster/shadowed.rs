//! PortShadowed by a Service: a NodePort or an externalIP is a NAT rule, which takes traffic before any socket can.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use portwatch_model::cluster::{ClusterView, Node, Service, ServicePort};
use portwatch_model::{Binding, Finding, Listener, Owner, Port, Protocol, Reason};

use crate::Draft;

/// Service proxies, some of which hold a socket on each port that they map. The kernel keeps 15 bytes of a name.
const PROXIES: &[&str] = &[
    "antrea-agent",
    "cilium-agent",
    "hyperkube",
    "k3s",
    "k3s-agent",
    "k3s-server",
    "kube-proxy",
    "kube-router",
    "kubelite",
    "openshift-sdn",
    "openshift-sdn-n",
    "ovnkube",
];

/// One port that a Service takes on nodes.
#[derive(Clone, Copy)]
pub(super) struct Rule<'a> {
    pub(super) service: &'a Service,
    declared: &'a ServicePort,
    pub(super) port: Port,
    /// None for a NodePort.
    pub(super) external_ip: Option<IpAddr>,
}

impl Rule<'_> {
    pub(super) fn protocol(&self) -> Protocol {
        self.declared.protocol
    }

    /// Proxies differ on loopback and on a node's further addresses, so only what all of them take counts.
    pub(super) fn takes(&self, binding: Binding, node: &Node) -> bool {
        let address = binding.address;
        let serves = |ip: IpAddr| {
            if ip.is_ipv4() {
                self.service.ipv4
            } else {
                self.service.ipv6
            }
        };
        let wildcards = [
            IpAddr::from(Ipv4Addr::UNSPECIFIED),
            Ipv6Addr::UNSPECIFIED.into(),
        ];
        (binding.protocol, binding.port) == (self.protocol(), self.port)
            && match self.external_ip {
                Some(ip) => {
                    address.ip() == ip || address.covers(ip) && node.addresses.contains(&ip)
                }
                None => node
                    .addresses
                    .iter()
                    .chain(&wildcards)
                    .any(|ip| serves(*ip) && address.covers(*ip)),
            }
    }

    /// The listener is the proxy's placeholder, or where the Service sends the traffic.
    pub(super) fn is_meant_for(&self, owner: &Owner) -> bool {
        owner.program().is_some_and(|program| PROXIES.contains(&program.name.as_str()))
            || owner.pod().is_some_and(|pod| self.service.selects(&pod.namespace, &pod.labels))
            // Endpoints that are set by hand are not read. With the same port they are most likely this listener.
            || self.service.selector.is_empty() && self.declared.target_port == Some(self.port)
    }

    /// `NodePort 32623`
    pub(super) fn name(&self) -> String {
        match self.external_ip {
            Some(ip) => format!("external IP {}", SocketAddr::new(ip, self.port.get())),
            None => format!("NodePort {}", self.port),
        }
    }

    pub(super) fn cause(&self) -> &'static str {
        if self.external_ip.is_some() {
            "external-ip"
        } else {
            "node-port"
        }
    }

    pub(super) fn fix(&self) -> &'static str {
        match self.external_ip {
            Some(_) => "Give the Service another port or address, or move the listener.",
            None => {
                "Give the Service another nodePort, or move the listener out of the NodePort range."
            }
        }
    }
}

pub(super) struct Rules<'a>(BTreeMap<Port, Vec<Rule<'a>>>);

impl<'a> Rules<'a> {
    pub(super) fn of(services: impl IntoIterator<Item = &'a Service>) -> Rules<'a> {
        let mut rules: BTreeMap<Port, Vec<Rule>> = BTreeMap::new();
        for service in services {
            for declared in &service.ports {
                let external = service
                    .external_ips
                    .iter()
                    .map(|ip| (declared.port, Some(*ip)));
                for (port, external_ip) in declared
                    .node_port
                    .map(|port| (port, None))
                    .into_iter()
                    .chain(external)
                {
                    rules.entry(port).or_default().push(Rule {
                        service,
                        declared,
                        port,
                        external_ip,
                    });
                }
            }
        }
        Rules(rules)
    }

    pub(super) fn on(&self, port: Port) -> impl Iterator<Item = &Rule<'a>> {
        self.0.get(&port).into_iter().flatten()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Rule<'a>> {
        self.0.values().flatten()
    }

    pub(super) fn shadowing(
        &self,
        listener: &Listener,
        node: &Node,
    ) -> impl Iterator<Item = &Rule<'a>> {
        let rules = self.on(listener.binding.port);
        rules.filter(|rule| {
            rule.takes(listener.binding, node) && !rule.is_meant_for(&listener.owner)
        })
    }
}

pub(super) fn find(view: &ClusterView) -> Vec<Finding> {
    let rules = Rules::of(view.services.values());
    let mut findings = Vec::new();
    for (node, map) in view.live_maps() {
        // A socket whose owner cannot be seen may be the proxy's own.
        for listener in map
            .listeners
            .iter()
            .filter(|listener| listener.owner != Owner::Unknown)
        {
            findings.extend(
                rules
                    .shadowing(listener, node)
                    .map(|rule| finding(node, listener, rule)),
            );
        }
    }
    findings
}

fn finding(node: &Node, listener: &Listener, rule: &Rule) -> Finding {
    let service = Owner::Object(rule.service.object.clone());
    let draft = Draft::on_node(Reason::PortShadowed, &node.name, listener.owner.clone());
    draft
        .holder(service.clone())
        .binding(listener.binding)
        .cause(rule.cause())
        .says(|voice| {
            format!(
                "{} listens on {} on {}, but {} of {} takes that traffic first. {}",
                voice.subject(&listener.owner),
                listener.binding,
                node.name,
                rule.name(),
                voice.owner(&service),
                rule.fix()
            )
        })
}
