use portwatch_model::{Finding, Reason};

use crate::Draft;
use crate::view::NodeView;

/// A server thread can die and leave its process, and so its pod's readiness, standing.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let closed = node
        .namespaces
        .values()
        .flat_map(|namespace| &namespace.closed);
    closed.filter(|closed| closed.is_confirmed).filter_map(|closed| {
        let (origin, binding) = (&closed.process.origin, closed.binding);
        let pod = node.pods.get(origin.pod()?).filter(|pod| !pod.terminating)?;
        pod.containers.iter().find(|container| container.id.as_deref() == origin.container_id() && container.ready)?;
        let mut declared = pod.containers.iter().flat_map(|container| &container.ports);
        declared.find(|port| (port.protocol, port.container_port) == (binding.protocol, binding.port))?;
        let owner = node.pods.owner(&closed.process);
        Some(Draft::on_node(Reason::ReadyWithoutListener, &node.name, owner.clone()).binding(binding).says(|voice| {
            format!(
                "{} is Ready, but its declared port {binding} has been closed since {}. \
                 Restart it, and give it a probe that checks this port.",
                voice.subject(&owner),
                closed.since.of_day(),
            )
        }))
    })
}
