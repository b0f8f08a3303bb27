//! Services.

use std::fmt;
use std::net::IpAddr;

use super::Labels;
use crate::{Families, ObjectRef, Port, Protocol, Time};

/// A Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub object: ObjectRef,
    /// Empty where its endpoints are set by hand.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    pub external_ips: Vec<IpAddr>,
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

/// A Service port's `targetPort`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetPort {
    Number(Port),
    /// Of a port that the pods declare.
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
        !self.external_ips.is_empty() || self.node_ports().next().is_some()
    }

    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.object.namespace.as_deref() == Some(namespace)
            && !self.selector.is_empty()
            && self
                .selector
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
    }
}
