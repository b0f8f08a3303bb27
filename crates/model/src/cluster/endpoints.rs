//! Where Services send their traffic.

use std::net::IpAddr;
use std::sync::Arc;

use super::ServicePort;
use crate::{ObjectKey, Port, Protocol, Time};

/// Names an EndpointSlice. Those of one Service sort together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SliceKey {
    pub service: ObjectKey,
    pub name: String,
}

/// Some of a Service's pods, in one IP family.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EndpointSlice {
    /// When it was last written.
    pub changed: Time,
    /// The Service's ports, with the number that each leads to in these pods. One whose target is a name that the pods
    /// lack is missing.
    pub ports: Vec<SlicePort>,
    pub endpoints: Vec<Endpoint>,
}

impl EndpointSlice {
    /// The number to which that port of its Service leads.
    pub fn port_for(&self, port: &ServicePort) -> Option<Port> {
        let mut all = self.ports.iter();
        all.find_map(|it| (it.name == port.name && it.protocol == port.protocol).then_some(it.port))
    }
}

/// Where one of a Service's ports leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlicePort {
    /// That of the Service's port.
    pub name: String,
    pub protocol: Protocol,
    pub port: Port,
}

/// One address of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub ip: IpAddr,
    /// In the Service's namespace. Empty for an address that is no such pod's.
    pub pod: Box<str>,
    pub node: Arc<str>,
    pub state: EndpointState,
}

/// Whether an endpoint gets calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointState {
    /// It is Ready, and not terminating.
    Ready,
    /// It is not, and gets calls all the same, by `publishNotReadyAddresses`.
    Published,
    Withheld,
}
