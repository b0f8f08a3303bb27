use portwatch_model::{Finding, Reason};

use crate::Draft;
use crate::view::NodeView;

/// A fixed port in the ephemeral range can be given to any outgoing connection first.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let ephemeral = node.ephemeral_of(node.host_id);
    let range = ephemeral.range;
    let at_risk = super::fixed_host_listeners(node)
        .filter(move |it| ephemeral.hands_out(it.socket.binding.port));
    at_risk.map(move |listener| {
        let (owner, binding) = (node.owner(listener), listener.socket.binding);
        Draft::on_node(Reason::PortInEphemeralRange, &node.name, owner.clone()).binding(binding).says(|voice| {
            format!(
                "{} listens on {binding}, inside the ephemeral range {range}, so an outgoing connection can take the \
                 port before its next start. Add {} to net.ipv4.ip_local_reserved_ports, or use a port outside the range.",
                voice.subject(&owner),
                binding.port,
            )
        })
    })
}
