//! Whether a mapping takes a listener's traffic.

use std::net::IpAddr;

use portwatch_model::cluster::{Service, ServicePort};
use portwatch_model::{Binding, Mapping, MappingKind, Owner};

use super::programs::{Role, is_placeholder};

/// Whether traffic for a socket at `binding` goes to the mapping instead, on a node with these addresses.
pub(crate) fn takes(mapping: Mapping, binding: Binding, node: &[IpAddr]) -> bool {
    let (address, families) = (binding.address, mapping.families);
    let is_in_family =
        |wildcard: IpAddr| address.ip().is_ipv4() == wildcard.is_ipv4() || address.covers(wildcard);
    (binding.protocol, binding.port) == (mapping.protocol, mapping.port)
        && match mapping.kind {
            MappingKind::HostPort(None) => families.wildcards().any(is_in_family),
            MappingKind::HostPort(Some(ip)) if ip.is_unspecified() => {
                families.include(ip) && is_in_family(ip)
            }
            MappingKind::HostPort(Some(ip)) => families.include(ip) && address.covers(ip),
            // Proxies differ on loopback and on a node's further addresses, so only what all of them take counts.
            MappingKind::NodePort => {
                let own = node.iter().copied().filter(|&ip| families.include(ip));
                own.chain(families.wildcards()).any(|ip| address.covers(ip))
            }
            MappingKind::ExternalIp(ip) | MappingKind::BalancerIp(ip) => {
                families.include(ip)
                    && (address.ip() == ip || address.covers(ip) && node.contains(&ip))
            }
        }
}

/// Whether the mapping takes traffic that `owner` wants. A socket whose owner is not known may be a placeholder.
pub(crate) fn shadows(mapping: Mapping, binding: Binding, owner: &Owner, node: &[IpAddr]) -> bool {
    let role = match mapping.kind {
        MappingKind::HostPort(_) => Role::Runtime,
        MappingKind::NodePort | MappingKind::ExternalIp(_) | MappingKind::BalancerIp(_) => {
            Role::ServiceProxy
        }
    };
    takes(mapping, binding, node)
        && *owner != Owner::Unknown
        && !is_placeholder(owner, binding.port, role)
}

/// One port that a Service takes on nodes.
#[derive(Clone, Copy)]
pub(crate) struct ServiceMapping<'a> {
    pub(crate) mapping: Mapping,
    pub(crate) service: &'a Service,
    declared: &'a ServicePort,
}

impl<'a> ServiceMapping<'a> {
    /// None for a NodePort that this port of the Service lacks.
    pub(super) fn new(
        service: &'a Service,
        declared: &'a ServicePort,
        kind: MappingKind,
    ) -> Option<Self> {
        let mapping = Mapping {
            kind,
            protocol: declared.protocol,
            port: if kind == MappingKind::NodePort {
                declared.node_port?
            } else {
                declared.port
            },
            families: service.families,
        };
        Some(ServiceMapping {
            mapping,
            service,
            declared,
        })
    }

    /// Whether the Service sends the traffic on to this owner, or may by labels that were cut.
    pub(crate) fn leads_to(&self, owner: &Owner) -> bool {
        // Endpoints that are set by hand are not read. With the same port they are most likely this listener.
        let is_by_hand = self.service.selector.is_empty()
            && self.declared.target.number() == Some(self.mapping.port);
        is_by_hand || owner.pod().is_some_and(|pod| self.service.may_select(pod))
    }

    /// Whether only labels that were cut could make the Service lead to this owner.
    pub(crate) fn leads_by_cut_labels(&self, owner: &Owner) -> bool {
        let service = self.service;
        owner.pod().is_some_and(|pod| {
            service.may_select(pod) && !service.selects(&pod.namespace, &pod.labels)
        })
    }

    /// Whether it would shadow the listener, if the Service led elsewhere.
    pub(crate) fn covers(&self, binding: Binding, owner: &Owner, node: &[IpAddr]) -> bool {
        shadows(self.mapping, binding, owner, node)
    }

    /// Whether it makes no difference which of the two gets a call.
    pub(crate) fn leads_alike(&self, other: &ServiceMapping) -> bool {
        let (ours, theirs) = (self.service, other.service);
        !ours.selector.is_empty()
            && (
                &ours.object.namespace,
                &ours.selector,
                &self.declared.target,
            ) == (
                &theirs.object.namespace,
                &theirs.selector,
                &other.declared.target,
            )
    }

    pub(crate) fn shadows(&self, binding: Binding, owner: &Owner, node: &[IpAddr]) -> bool {
        self.covers(binding, owner, node) && !self.leads_to(owner)
    }
}
