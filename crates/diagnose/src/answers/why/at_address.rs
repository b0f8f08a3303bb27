//! What has the address of an error message.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service};
use portwatch_model::{ClaimKind, Invalid, ObjectKind, ObjectRef, Pod, Port, Protocol};

use super::target::{Entry, Focus, Target};
use crate::answers::PortFilter;
use crate::facts::addresses::{Addresses, OtherPods};
use crate::facts::declared;

/// An address, with the ports that are asked about.
pub struct AtAddress<'a> {
    view: &'a ClusterView,
    addresses: Addresses<'a>,
    ip: IpAddr,
    ports: PortFilter,
}

/// Where the pods are that may have an address.
pub enum PodsToRead<'a> {
    /// It is a Service's.
    None,
    OfNode(&'a str),
    /// The API server finds a pod only by its first address. The maps have it in these namespaces.
    AtAddress(BTreeSet<&'a str>),
}

impl<'a> AtAddress<'a> {
    pub fn new(view: &'a ClusterView, ip: IpAddr, ports: PortFilter) -> AtAddress<'a> {
        AtAddress {
            view,
            addresses: Addresses::of(view, OtherPods::NONE),
            ip,
            ports,
        }
    }

    pub fn pods_to_read(&self) -> PodsToRead<'a> {
        if !self.services().is_empty() {
            return PodsToRead::None;
        }
        if let Some(node) = self.addresses.node(self.ip) {
            return PodsToRead::OfNode(node);
        }
        let mapped = self.view.last_maps().flat_map(|(_, map)| &map.pods);
        let mapped = mapped.filter(|it| it.addresses().any(|ip| ip == self.ip));
        let last = self.addresses.last_pod(self.ip);
        let namespaces = mapped.map(|it| &it.ports.namespace);
        let namespaces = namespaces.chain(last.map(|(holder, _)| &holder.party.namespace));
        PodsToRead::AtAddress(namespaces.map(String::as_str).collect())
    }

    /// At least one. `pods` are those [to read](Self::pods_to_read).
    pub fn targets(&self, pods: &[Pod]) -> Result<Vec<Target>, Invalid> {
        let (ip, services) = (self.ip, self.services());
        if !services.is_empty() {
            return Ok(services);
        }
        if let Some(node) = self.addresses.node(ip) {
            let example = std::net::SocketAddr::new(ip, 8080);
            let lack = || {
                Invalid(format!(
                    "{ip} is an address of node {node}; add the port, as in {example}"
                ))
            };
            let port = self.ports.port.ok_or_else(lack)?;
            return Ok(vec![self.on_node(node, port, pods)]);
        }
        let own = pods
            .iter()
            .filter(|it| !it.host_network && it.ips.contains(&ip));
        let holders = own.clone().filter(|it| !it.finished);
        // The status of a pod that is being deleted keeps an address that another may have by now.
        let holder = holders.min_by_key(|it| (it.terminating, std::cmp::Reverse(it.created)));
        Ok(vec![match holder {
            Some(pod) => Target::new(
                &pod.id.object(),
                self.focus(),
                format!("{ip} is this pod's address."),
            ),
            None => self.nobody(own.max_by_key(|it| it.created)),
        }])
    }

    fn focus(&self) -> Focus {
        Focus {
            ports: self.ports,
            address: Some(self.ip),
            ..Focus::default()
        }
    }

    /// Those with the address and the port, or else the NodePort. Failing that, those with the address, unless it is a node's.
    fn services(&self) -> Vec<Target> {
        let (ip, node) = (self.ip, self.addresses.node(self.ip));
        let with_address = Vec::from_iter(
            self.view
                .services
                .values()
                .filter_map(|it| Some((it, self.at_service(it, node)?))),
        );
        let has_port = |service: &Service| {
            let mut ports = service.ports.iter();
            ports.any(|it| self.ports.takes(it.port, it.protocol))
        };
        let (with_port, others): (Vec<_>, Vec<_>) =
            with_address.into_iter().partition(|(it, _)| has_port(it));
        let found = match node {
            _ if !with_port.is_empty() => with_port,
            Some(node) => return self.node_ports(ip, node),
            None => others,
        };
        found.into_iter().map(|(_, target)| target).collect()
    }

    fn at_service(&self, service: &Service, node: Option<&str>) -> Option<Target> {
        let (ip, mut focus) = (self.ip, self.focus());
        focus.entry = node.map_or(Entry::Balancer, |it| Entry::Node(it.into()));
        let role = if service.cluster_ips.contains(&ip) {
            focus.entry = Entry::Inside;
            "this Service's cluster IP"
        } else if service.external_ips.contains(&ip) {
            "an external IP of this Service"
        } else if service.balancer_ips.contains(&ip) {
            "the address of this Service's load balancer"
        } else if service.balancer_hosts.iter().any(|it| it.parse() == Ok(ip)) {
            // Such a balancer makes calls of its own, perhaps in the other family.
            focus.address = None;
            "the address of this Service's load balancer"
        } else {
            return None;
        };
        Some(Target::new(
            &service.object,
            focus,
            format!("{ip} is {role}."),
        ))
    }

    fn node_ports(&self, ip: IpAddr, node: &str) -> Vec<Target> {
        let of_service = |service: &Service| {
            let mut ports = service.ports.iter();
            let own = ports.find(|it| {
                it.node_port
                    .is_some_and(|port| self.ports.takes(port, it.protocol))
            })?;
            let port = self.ports.port?;
            let focus = Focus {
                ports: PortFilter {
                    port: Some(own.port),
                    ..self.ports
                },
                outer_port: Some(port),
                entry: Entry::Node(node.into()),
                ..self.focus()
            };
            let found_as =
                format!("{ip} is an address of {node}, and {port} is a NodePort of this Service.");
            Some(Target::new(&service.object, focus, found_as))
        };
        self.view.services.values().filter_map(of_service).collect()
    }

    /// A hostPort's rule comes before any socket. A pod that only claims the port comes after whoever holds it.
    fn on_node(&self, node: &str, port: Port, pods: &[Pod]) -> Target {
        let ip = self.ip;
        let on_node = format!("{ip} is an address of {node}");
        if let Some((pod, protocol, behind)) = self.claimant(pods, ClaimKind::Mapped) {
            let focus = Focus {
                ports: PortFilter {
                    port: Some(behind),
                    protocol: Some(protocol),
                },
                outer_port: Some(port),
                ..self.focus()
            };
            return Target::new(
                &pod.id.object(),
                focus,
                format!("{on_node}, and {port} is a hostPort of this pod."),
            );
        }
        let listeners = self
            .view
            .last_map(node)
            .into_iter()
            .flat_map(|it| &it.listeners);
        let on_port = listeners.filter(|it| self.ports.takes(it.binding.port, it.binding.protocol));
        let pod = match on_port.max_by_key(|it| it.binding.address.covers(ip)) {
            Some(listener) => pods
                .iter()
                .find(|it| listener.owner.pod_uid() == Some(&it.id.uid)),
            None => self
                .claimant(pods, ClaimKind::HostNetwork)
                .map(|(pod, ..)| pod),
        };
        match pod.filter(|it| it.host_network && it.ips.contains(&ip)) {
            Some(pod) => Target::new(
                &pod.id.object(),
                self.focus(),
                format!("{on_node}, where this pod uses the host network."),
            ),
            None => Target::new(
                &ObjectRef::node(node),
                self.focus(),
                format!("{ip} is an address of this node."),
            ),
        }
    }

    /// With the protocol, and the container's port.
    fn claimant<'p>(&self, pods: &'p [Pod], kind: ClaimKind) -> Option<(&'p Pod, Protocol, Port)> {
        let claims = pods
            .iter()
            .flat_map(|pod| declared::claims(pod).map(move |it| (pod, it)));
        let fitting = claims.filter(|(_, (claim, _))| {
            let wanted = claim.wanted;
            let is_at_address = |own: IpAddr| {
                own == self.ip || own.is_unspecified() && own.is_ipv4() == self.ip.is_ipv4()
            };
            claim.kind == kind
                && self.ports.takes(wanted.port, wanted.protocol)
                && wanted.host_ip.is_none_or(is_at_address)
        });
        let (pod, (claim, behind)) =
            fitting.min_by_key(|(pod, (claim, _))| (pod.terminating, claim.wanted.protocol))?;
        Some((pod, claim.wanted.protocol, behind))
    }

    /// An address that nothing has now. The maps remember pods for a day, and no Service.
    fn nobody(&self, finished: Option<&Pod>) -> Target {
        let ip = self.ip;
        let last = match (self.addresses.last_pod(ip), finished) {
            (Some((holder, until)), _) => {
                let object = holder.party.object().key();
                let who = match holder.pod {
                    _ if object.kind == ObjectKind::Pod => object.to_string(),
                    Some(pod) => format!("Pod {pod} of {object}"),
                    None => format!("A pod of {object}"),
                };
                let until = until.map(|it| format!(", until {}", it.of_day()));
                format!(" {who} had it last{}.", until.unwrap_or_default())
            }
            (None, Some(pod)) => format!(" Pod {} had it, and has finished.", pod.id),
            (None, None) => {
                " It may be outside the cluster, or have been a deleted Service's.".into()
            }
        };
        let object = ObjectRef {
            api_version: String::new(),
            kind: ObjectKind::Address,
            namespace: None,
            name: ip.to_string(),
            uid: None,
        };
        let owners = match self.view.coverage.lacks_services() {
            true => "pod or node",
            false => "Service, pod or node",
        };
        Target::new(
            &object,
            self.focus(),
            format!("No {owners} is known to have this address now.{last}"),
        )
    }
}
