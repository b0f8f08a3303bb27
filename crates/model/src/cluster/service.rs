//! Services.

use std::fmt;
use std::net::IpAddr;

use super::Labels;
use crate::{Families, ObjectRef, PodRef, Port, Protocol, Time};

/// A Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub object: ObjectRef,
    /// Empty where its endpoints are set by hand.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    /// One for each IP family. None in a manifest, a saved map or a headless Service.
    pub cluster_ips: Vec<IpAddr>,
    /// Those that the proxies write rules for, so none of a headless or an ExternalName Service.
    pub external_ips: Vec<IpAddr>,
    /// The same of a LoadBalancer's addresses. One whose `ipMode` is `Proxy` gets no rule.
    pub balancer_ips: Vec<IpAddr>,
    /// The host names and addresses of its balancer for which the proxies write no rule.
    pub balancer_hosts: Box<[String]>,
    pub is_load_balancer: bool,
    /// It is only a name in DNS, so it need list no port.
    pub is_external_name: bool,
    /// Its `internalTrafficPolicy` is `Local`: a call to its cluster IP stays on the caller's node.
    pub is_internally_local: bool,
    /// Its `externalTrafficPolicy` is `Local`: a call from outside stays on the node at which it arrives.
    pub is_externally_local: bool,
    pub health_check_node_port: Option<Port>,
    pub families: Families,
    /// It has no address of its own, so callers choose among its pods.
    pub is_headless: bool,
    /// The value of its ignore annotation.
    pub ignore: Option<String>,
    /// When it was last written.
    pub changed: Time,
}

/// An entry of a Service's `ports`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    /// It may be empty.
    pub name: String,
    pub protocol: Protocol,
    pub port: Port,
    pub node_port: Option<Port>,
    pub target: TargetPort,
}

/// A port by its number or its name, as in a Service port's `targetPort`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetPort {
    Number(Port),
    Name(String),
}

impl TargetPort {
    pub fn number(&self) -> Option<Port> {
        match self {
            TargetPort::Number(port) => Some(*port),
            TargetPort::Name(_) => None,
        }
    }
}

impl fmt::Display for TargetPort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            TargetPort::Number(port) => port.fmt(f),
            TargetPort::Name(name) => name.fmt(f),
        }
    }
}

impl Service {
    /// One with a cluster IP, no ports and no selector.
    pub fn named(object: ObjectRef) -> Service {
        Service {
            object,
            selector: Labels::new(),
            ports: Vec::new(),
            external_ips: Vec::new(),
            balancer_ips: Vec::new(),
            balancer_hosts: Box::default(),
            is_load_balancer: false,
            is_external_name: false,
            is_internally_local: false,
            is_externally_local: false,
            health_check_node_port: None,
            families: Families::BOTH,
            is_headless: false,
            cluster_ips: Vec::new(),
            ignore: None,
            changed: Time(0),
        }
    }

    /// Its NodePorts and its health check's port.
    pub fn node_ports(&self) -> impl Iterator<Item = (Protocol, Port)> {
        let node_ports = self
            .ports
            .iter()
            .filter_map(|port| Some((port.protocol, port.node_port?)));
        node_ports.chain(
            self.health_check_node_port
                .map(|port| (Protocol::Tcp, port)),
        )
    }

    pub fn touches_nodes(&self) -> bool {
        !self.external_ips.is_empty()
            || !self.balancer_ips.is_empty()
            || self.node_ports().next().is_some()
    }

    /// Whether callers from outside the cluster can reach its ports.
    pub fn is_exposed(&self) -> bool {
        self.is_load_balancer || self.touches_nodes()
    }

    /// For labels that are whole.
    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.selects_by(namespace, |key, value| labels.get(key) == Some(value))
    }

    /// For a pod as a map or a watch has it, whose last labels may have been cut.
    pub fn may_select(&self, pod: &PodRef) -> bool {
        self.selects_by(&pod.namespace, |key, value| pod.may_have_label(key, value))
    }

    fn selects_by(&self, namespace: &str, has_label: impl Fn(&String, &String) -> bool) -> bool {
        self.object.namespace.as_deref() == Some(namespace)
            && !self.selector.is_empty()
            && self
                .selector
                .iter()
                .all(|(key, value)| has_label(key, value))
    }
}
