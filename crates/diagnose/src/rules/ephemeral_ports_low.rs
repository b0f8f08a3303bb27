use portwatch_model::{Finding, Network, ObjectRef, Owner, Reason};

use crate::Draft;
use crate::view::NodeView;

/// Connections to one peer each need a port of their own, and so does each socket that binds before it connects.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    node.namespaces.values().filter_map(|namespace| {
        let connections = namespace.connections.as_ref()?;
        let high = connections.high_use(&namespace.ephemeral)?;
        let top = connections.top.as_ref().map(|holders| node.holder(holders)).filter(|top| *top != Owner::Unknown);
        let (owner, place) = match &namespace.network {
            Network::Pod(uid) => match node.pods.get(uid) {
                Some(pod) => (Owner::Pod { pod: pod.id.clone(), container: None, program: None }, "in this pod".into()),
                None => (top.clone()?, format!("in the pod with uid {uid}")),
            },
            _ => (Owner::Object(ObjectRef::node(&node.name)), format!("on {}", node.name)),
        };
        let cause = if high.peer.is_some() { "one-peer" } else { "bound-sockets" };
        let draft = Draft::on_node(Reason::EphemeralPortsLow, &node.name, owner).port(high.protocol, None);
        // A pod's top owner is the pod itself, or nobody while only TIME_WAIT is left, and that is one finding.
        Some(draft.holder(top.clone().filter(|_| namespace.pod().is_none())).cause(cause).says(|voice| {
            let (users, advice) = match high.peer {
                Some(peer) => (format!("Connections to {}", voice.peer(peer)), "Reuse connections"),
                None => (format!("Bound {} sockets", high.protocol), "Close sockets sooner or set IP_BIND_ADDRESS_NO_PORT"),
            };
            let most = match &top {
                Some(top) => format!("Most belong to {}.", voice.owner(top)),
                None => "Most are closed, and wait in TIME_WAIT.".into(),
            };
            format!(
                "{users} use {} of the {} ephemeral ports {place}. {most} {advice}, or widen net.ipv4.ip_local_port_range.",
                high.ports,
                namespace.ephemeral.size(),
            )
        }))
    })
}
