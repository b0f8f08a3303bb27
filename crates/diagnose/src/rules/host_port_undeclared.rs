use portwatch_model::{Finding, Protocol, Reason};

use crate::Draft;
use crate::view::{NodeView, declared_ports};

/// The kinds that can put two pods on one node.
const KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "Job",
    "CronJob",
    "ReplicaSet",
    "ReplicationController",
    "Rollout",
];

/// The scheduler keeps host-network replicas apart only by the ports that their spec declares.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    super::fixed_host_listeners(node).filter_map(|listener| {
        let pod = node.pods.get(listener.pod()?).filter(|pod| pod.host_network)?;
        let workload = pod.id.workload.as_ref().filter(|workload| KINDS.contains(&workload.kind.as_str()))?;
        let is_kept_apart = pod.repels_siblings || declared_ports(pod).next().is_some();
        if is_kept_apart || listener.socket.options.is_some_and(|options| options.reuse_port) {
            return None;
        }
        let (owner, binding) = (node.owner(listener), listener.socket.binding);
        let protocol = if binding.protocol == Protocol::Udp { " with protocol UDP" } else { "" };
        Some(Draft::on_node(Reason::HostPortUndeclared, &node.name, owner.clone()).binding(binding).says(|voice| {
            format!(
                "{} listens on {binding} on the host network, and its spec omits the port, so the scheduler can put \
                 another pod of {} {}/{} on the same node. Declare containerPort {}{protocol}.",
                voice.subject(&owner),
                workload.kind,
                pod.id.namespace,
                workload.name,
                binding.port,
            )
        }))
    })
}
