//! What pods listen on, beside what they declare.

use std::net::IpAddr;
use std::sync::Arc;

use crate::cluster::Labels;
use crate::{Address, Binding, CallParty, Port, Protocol, WorkloadKind};

/// A running pod in a node's map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedPod {
    pub name: Box<str>,
    /// Its primary address.
    pub ip: Option<IpAddr>,
    /// That of the other IP family.
    pub second_ip: Option<IpAddr>,
    pub ports: Arc<PodPorts>,
}

impl MappedPod {
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.ip.into_iter().chain(self.second_ip)
    }

    /// Its workload, or itself if it has none.
    pub fn party(&self) -> CallParty {
        let workload = self.ports.workload.as_ref();
        CallParty {
            namespace: self.ports.namespace.clone(),
            kind: workload.map(|(kind, _)| kind.clone()),
            name: workload
                .map_or(&*self.name, |(kind, name)| kind.stem(name))
                .into(),
        }
    }

    /// The order of a map's pods.
    pub fn key(&self) -> (&str, &str) {
        (&self.ports.namespace, &self.name)
    }
}

/// The ports of a pod, and what selects it. Replicas have equal ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodPorts {
    pub namespace: String,
    pub workload: Option<(WorkloadKind, String)>,
    /// None in an older map, and in one that keeps calls out. The last ones may have been cut.
    pub labels: Option<Arc<Labels>>,
    pub host_network: bool,
    /// It has listeners that are not among these.
    pub is_partial: bool,
    /// Its namespace has rules of its own, which may pass a call on with no socket.
    pub has_nat: bool,
    /// The container that is most likely its server, if that listens nowhere while another does.
    pub silent_server: Option<String>,
    /// Sorted.
    pub ports: Vec<PodPort>,
}

impl PodPorts {
    /// With so many of its ports: the declared ones, and then the lowest.
    pub fn with_first(&self, count: usize) -> PodPorts {
        let mut kept = Vec::from_iter(&self.ports);
        kept.sort_by_key(|it| it.precedence());
        kept.truncate(count);
        kept.sort();
        PodPorts {
            namespace: self.namespace.clone(),
            workload: self.workload.clone(),
            labels: self.labels.clone(),
            silent_server: self.silent_server.clone(),
            is_partial: self.is_partial || kept.len() < self.ports.len(),
            ports: kept.into_iter().cloned().collect(),
            ..*self
        }
    }
}

/// A listener of a container, a port that the container declares, or both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodPort {
    /// Empty for a holder in none of the pod's containers, such as Istio's ztunnel.
    pub container: String,
    /// Empty where nothing listens, or the holder is not known.
    pub process: String,
    pub port: Port,
    pub protocol: Protocol,
    pub socket: PortSocket,
    /// Its name, which may be empty, if the container declares it.
    pub declared_as: Option<String>,
}

/// Whether a container has a socket on a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PortSocket {
    Open(Address),
    /// This run of the container had one.
    Closed,
    Absent,
}

impl PodPort {
    /// Where not all of a pod's ports are kept, the least is kept first.
    pub fn precedence(&self) -> (bool, Port) {
        (self.declared_as.is_none(), self.port)
    }

    /// Whether a process outside the pod's containers holds it.
    pub fn is_foreign(&self) -> bool {
        self.container.is_empty() && !self.process.is_empty()
    }

    pub fn binding(&self) -> Option<Binding> {
        let PortSocket::Open(address) = self.socket else {
            return None;
        };
        Some(Binding {
            port: self.port,
            protocol: self.protocol,
            address,
        })
    }
}
