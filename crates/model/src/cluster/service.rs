//! Services.

use std::net::IpAddr;

use super::Labels;
use crate::{Families, ObjectRef, Port, Protocol};

/// A Service, as far as it takes ports on nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub object: ObjectRef,
    /// Empty where its endpoints are set by hand.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    pub external_ips: Vec<IpAddr>,
    pub health_check_node_port: Option<Port>,
    pub families: Families,
}

/// An entry of a Service's `ports`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub protocol: Protocol,
    pub port: Port,
    pub node_port: Option<Port>,
    /// None if it is a name.
    pub target_port: Option<Port>,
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
