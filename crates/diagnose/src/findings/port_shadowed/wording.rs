//! The messages of PortShadowed.

use std::net::SocketAddr;

use portwatch_model::{Binding, CauseName, HostPort, Mapping, MappingKind, Reason};

use super::cause::Cause;
use crate::findings::common::advice::{MOVE, may_meet};
use crate::{Audience, Draft, Problem};

/// Whose traffic goes where.
pub(super) enum Shadow {
    /// The finding's owner listens, and its holder has the mapping.
    Now { binding: Binding, mapping: Mapping },
    /// A planned mapping would take the traffic of the finding's holder.
    WouldTake {
        binding: Binding,
        mapping: Mapping,
        nodes: String,
    },
    /// The holder's mapping would take the traffic of a planned port, on this node if on one alone.
    WouldLose {
        port: HostPort,
        mapping: Mapping,
        node: Option<String>,
    },
    /// The owner and the holder are Services with this one mapping.
    Twice(Mapping),
    /// Both are planned.
    Planned { ours: HostPort, theirs: HostPort },
}

/// `NodePort 32623`
fn name(mapping: &Mapping) -> String {
    match mapping.kind {
        MappingKind::HostPort(host_ip) => {
            format!(
                "hostPort {}",
                HostPort {
                    port: mapping.port,
                    protocol: mapping.protocol,
                    host_ip
                }
            )
        }
        MappingKind::NodePort => format!("NodePort {}", mapping.port),
        MappingKind::ExternalIp(ip) => {
            format!("external IP {}", SocketAddr::new(ip, mapping.port.get()))
        }
        MappingKind::BalancerIp(ip) => format!(
            "LoadBalancer address {}",
            SocketAddr::new(ip, mapping.port.get())
        ),
    }
}

fn fix(mapping: &Mapping) -> &'static str {
    match mapping.kind {
        MappingKind::HostPort(_) => MOVE,
        MappingKind::NodePort => {
            "Give the Service another nodePort, or move the listener out of the NodePort range."
        }
        MappingKind::ExternalIp(_) | MappingKind::BalancerIp(_) => {
            "Give the Service another port or address, or move the listener."
        }
    }
}

impl Problem for Shadow {
    fn reason(&self) -> Reason {
        Reason::PortShadowed
    }

    fn is_among_rivals(&self) -> bool {
        true
    }

    fn cause(&self) -> CauseName {
        let mapping = match self {
            Shadow::Now { mapping, .. }
            | Shadow::WouldTake { mapping, .. }
            | Shadow::WouldLose { mapping, .. } => mapping,
            Shadow::Twice(_) => return Cause::OtherService.into(),
            Shadow::Planned { .. } => return Cause::Planned.into(),
        };
        match mapping.kind {
            MappingKind::HostPort(_) => Cause::HostPort.into(),
            MappingKind::NodePort => Cause::NodePort.into(),
            MappingKind::ExternalIp(_) => Cause::ExternalIp.into(),
            MappingKind::BalancerIp(_) => Cause::LoadBalancer.into(),
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let other = about.holder_name(to);
        match self {
            Shadow::Now { binding, mapping } => {
                let taking = match mapping.kind {
                    MappingKind::HostPort(_) => format!(
                        "its traffic goes to {other}, whose hostPort {} is a NAT rule that comes first",
                        mapping.port
                    ),
                    _ => format!("{} of {other} takes that traffic first", name(mapping)),
                };
                let (subject, node) = (to.subject(&about.owner), about.node_name());
                format!(
                    "{subject} listens on {binding} on {node}, but {taking}. {}",
                    fix(mapping)
                )
            }
            Shadow::WouldTake {
                binding,
                mapping,
                nodes,
            } => format!(
                "Its {} would take the traffic of {other}, which listens on {binding} on {nodes}. {}",
                name(mapping),
                fix(mapping)
            ),
            Shadow::WouldLose {
                port,
                node: Some(node),
                ..
            } => {
                format!(
                    "The hostPort of {other} on {node} would take its traffic on {port}. {MOVE}"
                )
            }
            Shadow::WouldLose {
                port,
                mapping,
                node: None,
            } => {
                format!(
                    "Its traffic on {port} would go to {} of {other}. {}",
                    name(mapping),
                    fix(mapping)
                )
            }
            Shadow::Twice(mapping) => format!(
                "Its {} ({}) is also that of {other}, and only one of them gets the traffic. Give one of them another port or address.",
                name(mapping),
                mapping.protocol
            ),
            Shadow::Planned { ours, theirs } => may_meet(*ours, &other, *theirs),
        }
    }
}
