//! What a question is about: an object, and perhaps one way into it.

use std::net::{IpAddr, SocketAddr};

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Pod, Port, Protocol};

use crate::answers::PortFilter;
use crate::facts::ownership::runs;
use crate::facts::routes::pod_ports;
use crate::wording::phrases::some_of;

/// How calls come to a Service.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entry {
    #[default]
    Any,
    /// By its cluster IP, or its name in DNS.
    Inside,
    /// By an external IP or a balancer's address that is no node's.
    Balancer,
    /// From outside, at this node.
    Node(String),
    /// An Ingress's controller looks the port up, and calls the endpoints itself.
    Endpoints,
}

/// The part of an object that is judged. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Focus {
    /// Of the object's own ports.
    pub(super) ports: PortFilter,
    /// The address that is dialled.
    pub(super) address: Option<IpAddr>,
    /// The NodePort or hostPort that is dialled in place of the object's own port.
    pub(super) outer_port: Option<Port>,
    pub(super) entry: Entry,
}

/// An object to ask `why` about.
#[derive(Clone, Debug)]
pub struct Target {
    pub object: ObjectRef,
    pub(super) focus: Focus,
    /// How the question led here, as a sentence.
    pub(super) found_as: Option<String>,
}

impl From<&ObjectRef> for Target {
    fn from(object: &ObjectRef) -> Target {
        Target::at_port(object, PortFilter::default())
    }
}

impl Target {
    pub fn at_port(object: &ObjectRef, ports: PortFilter) -> Target {
        Target {
            object: object.clone(),
            focus: Focus {
                ports,
                ..Focus::default()
            },
            found_as: None,
        }
    }

    pub(super) fn new(object: &ObjectRef, focus: Focus, found_as: String) -> Target {
        Target {
            object: object.clone(),
            focus,
            found_as: Some(found_as),
        }
    }

    /// Empty for a node, and for an address that nothing has.
    pub fn namespace(&self) -> &str {
        self.object.namespace.as_deref().unwrap_or_default()
    }

    /// The arguments that ask about it alone: `service/db:5432 -n shop`.
    pub fn arguments(&self) -> String {
        let PortFilter { port, protocol } = self.focus.ports;
        let port = port.map(|it| format!(":{it}")).unwrap_or_default();
        let protocol = protocol.filter(|it| *it != Protocol::Tcp && !port.is_empty());
        let protocol = protocol.map(|it| format!("/{it}")).unwrap_or_default();
        arguments(&self.object.key(), &(port + &protocol))
    }
}

/// `deployment/db -n shop`, with the suffix after its name.
pub fn arguments(object: &ObjectKey, suffix: &str) -> String {
    let kind = object.kind.as_str().to_lowercase();
    match object.namespace.as_str() {
        "" => format!("{kind}/{}{suffix}", object.name),
        namespace => format!("{kind}/{}{suffix} -n {namespace}", object.name),
    }
}

/// Some such arguments, for a user to choose from.
pub fn candidates(all: &[String]) -> String {
    const MOST: usize = 10;
    some_of(
        &Vec::from_iter(all.iter().map(|it| format!("`why {it}`"))),
        MOST,
    )
}

/// Whether it is a Service of the view, or has one of these pods.
pub fn is_known(view: &ClusterView, pods: &[Pod], object: &ObjectRef) -> bool {
    match object.kind {
        ObjectKind::Service => view.services.contains_key(&object.key()),
        _ => pods.iter().any(|it| runs(object, &it.id)),
    }
}

impl Focus {
    /// Whoever names a port wants it open, so nothing excuses a closed one.
    pub(super) fn has_port(&self) -> bool {
        self.ports.port.is_some()
    }

    /// The protocol to go by where nothing else tells.
    pub(super) fn protocol(&self) -> Protocol {
        self.ports.protocol.unwrap_or(Protocol::Tcp)
    }

    pub(super) fn dialled(&self) -> Option<SocketAddr> {
        let port = self.outer_port.or(self.ports.port)?;
        Some(SocketAddr::new(self.address?, port.get()))
    }

    pub(super) fn has_family_of(&self, ip: IpAddr) -> bool {
        self.address.is_none_or(|it| it.is_ipv4() == ip.is_ipv4())
    }

    /// A headless Service has no address, so its callers dial a port of its pods.
    pub(super) fn bypasses(&self, service: &Service) -> bool {
        service.is_headless && self.has_port() && self.entry != Entry::Endpoints
    }

    /// Whether calls take this port of the Service.
    pub(super) fn takes(&self, view: &ClusterView, service: &Service, port: &ServicePort) -> bool {
        match self.bypasses(service) {
            true => pod_ports(view, service, port).any(|it| self.ports.takes(it, port.protocol)),
            false => self.ports.takes(port.port, port.protocol),
        }
    }
}
