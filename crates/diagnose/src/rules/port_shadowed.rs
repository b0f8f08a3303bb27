use portwatch_model::{Finding, Owner, Reason};

use crate::Draft;
use crate::view::{Listening, NodeView, declared_ports};

/// A hostPort of a pod on the pod network is a NAT rule, which takes a host listener's traffic with no error.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    let mapped = node
        .pods
        .all()
        .filter(|pod| !pod.host_network && !pod.finished && !pod.terminating);
    mapped.flat_map(|pod| declared_ports(pod).map(move |claim| (pod, claim))).flat_map(
        move |(pod, (container, claim))| {
            let is_shadowed = move |listener: &&Listening| {
                let binding = listener.socket.binding;
                // There is a rule for each family that the pod has an address in.
                let is_taken = |pod_ip: &std::net::IpAddr| match claim.host_ip.filter(|ip| !ip.is_unspecified()) {
                    Some(ip) => ip.is_ipv4() == pod_ip.is_ipv4() && binding.address.covers(ip),
                    None => binding.address.ip().is_ipv4() == pod_ip.is_ipv4() || binding.address.covers(*pod_ip),
                };
                (Some(binding.port), binding.protocol) == (claim.host_port, claim.protocol)
                    && pod.ips.iter().any(is_taken)
            };
            let shadowed =
                node.host_listeners().iter().filter(is_shadowed).filter(|listener| !super::is_proxy(listener));
            shadowed.filter_map(move |listener| {
                let owner = Some(node.owner(listener))
                    .filter(|it| *it != Owner::Unknown && it.pod_uid() != Some(&pod.id.uid))?;
                let binding = listener.socket.binding;
                let taker = Owner::Pod { pod: pod.id.clone(), container: Some(container.into()), program: None };
                let draft = Draft::on_node(Reason::PortShadowed, &node.name, owner.clone()).binding(binding);
                Some(draft.holder(taker.clone()).cause("host-port").says(|voice| {
                format!(
                    "{} listens on {binding} on {}, but its traffic goes to {}, whose hostPort {} is a NAT rule that \
                     comes first. Move one of them to another port.",
                    voice.subject(&owner),
                    node.name,
                    voice.owner(&taker),
                    binding.port,
                )
            }))
            })
        },
    )
}
