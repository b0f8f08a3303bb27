use portwatch_model::{Finding, Owner, Reason};

use crate::Draft;
use crate::view::{NodeView, declared_ports};

/// A fixed host port in the NodePort range can be given to any new Service.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let risk = move |owner: Owner, draft: &dyn Fn(Draft) -> Draft, what: String| {
        draft(Draft::on_node(Reason::PortInNodePortRange, &node.name, owner.clone())).says(|voice| {
            format!(
                "{} {what}, inside the NodePort range {}, so a new Service can be given the port and take its traffic. \
                 Use a port outside the range.",
                voice.subject(&owner),
                node.node_ports,
            )
        })
    };
    let listeners = super::fixed_host_listeners(node)
        .filter(|listener| {
            node.node_ports.contains(listener.socket.binding.port) && !super::is_proxy(listener)
        })
        .map(move |listener| {
            let binding = listener.socket.binding;
            risk(
                node.owner(listener),
                &|draft| draft.binding(binding),
                format!("listens on {binding}"),
            )
        });
    let mapped = node
        .pods
        .all()
        .filter(|pod| !pod.host_network && !pod.finished)
        .flat_map(move |pod| {
            declared_ports(pod).filter_map(move |(container, declared)| {
                let (protocol, port) = (
                    declared.protocol,
                    declared
                        .host_port
                        .filter(|&port| node.node_ports.contains(port))?,
                );
                let owner = Owner::Pod {
                    pod: pod.id.clone(),
                    container: Some(container.into()),
                    program: None,
                };
                Some(risk(
                    owner,
                    &|draft| draft.port(protocol, port),
                    format!("has the {protocol} hostPort {port}"),
                ))
            })
        });
    listeners.chain(mapped)
}
