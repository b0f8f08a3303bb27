//! The node's rules. Each is a function of a [`NodeView`], with its wording.

mod ephemeral_ports_low;
mod host_port_undeclared;
mod port_in_ephemeral_range;
mod port_in_node_port_range;
mod port_orphaned;
mod port_shadowed;
mod port_shared;
mod port_unreachable;
mod ready_without_listener;
mod traffic_before_ready;

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::{Finding, ObjectRef, Owner, Protocol};

use crate::view::{Listening, NodeView};
use crate::{Ignore, MAX_PER_SUBJECT};

/// What sockets and specs show.
pub(crate) fn of_sockets(node: &NodeView) -> impl Iterator<Item = Finding> {
    let malformed = node.pods.all().filter_map(|pod| {
        let owner = Owner::Pod {
            pod: pod.id.clone(),
            container: None,
            program: None,
        };
        let complaint =
            Ignore::complaint(pod.id.ignore.as_deref()?, ObjectRef::pod(&pod.id), owner)?;
        Some(Finding {
            node: Some(node.name.clone()),
            ..complaint
        })
    });
    port_shadowed::find(node)
        .chain(port_shared::find(node))
        .chain(ephemeral_ports_low::find(node))
        .chain(port_in_ephemeral_range::find(node))
        .chain(port_in_node_port_range::find(node))
        .chain(host_port_undeclared::find(node))
        .chain(malformed)
}

/// What depends on the pods' states this moment, and so needs a live watch.
pub(crate) fn of_pod_states(node: &NodeView) -> impl Iterator<Item = Finding> {
    port_orphaned::find(node)
        .chain(traffic_before_ready::find(node))
        .chain(ready_without_listener::find(node))
        .chain(port_unreachable::find(node))
}

/// Keeps a few findings of each reason for each owner, which then say that there are more. Also gives how many were cut.
pub(crate) fn capped(
    findings: impl Iterator<Item = Finding>,
    is_silenced: impl Fn(&Finding) -> bool,
) -> (Vec<Finding>, u32) {
    let group = |finding: &Finding| {
        (
            finding.reason,
            finding.owner.identity(),
            is_silenced(finding),
        )
    };
    let (mut keys, mut counts, mut kept) =
        (BTreeSet::new(), BTreeMap::<_, usize>::new(), Vec::new());
    for finding in findings.filter(|finding| keys.insert(finding.key())) {
        let count = counts.entry(group(&finding)).or_default();
        *count += 1;
        kept.extend((*count <= MAX_PER_SUBJECT).then_some(finding));
    }
    let cut = keys.len() - kept.len();
    for finding in kept.iter_mut().filter(|finding| {
        counts
            .get(&group(finding))
            .is_some_and(|&n| n > MAX_PER_SUBJECT)
    }) {
        let note = format!(" It has more such ports: the findings are cut to {MAX_PER_SUBJECT}.");
        finding.message.push_str(&note);
        finding.redacted.push_str(&note);
    }
    (kept, cut as u32)
}

/// The host's listeners on ports that their programs chose to serve on. A resolver's UDP ports come and go.
fn fixed_host_listeners(node: &NodeView) -> impl Iterator<Item = &Listening> {
    let ephemeral = node.ephemeral_of(node.host_id);
    node.host_listeners().iter().filter(move |listener| {
        let socket = &listener.socket;
        node.is_fixed(socket, &ephemeral)
            && (socket.binding.protocol == Protocol::Tcp
                || node.has_lasted(listener, 9)
                || node.pods.holder_declares(socket))
    })
}

/// The programs that hold a port on behalf of a Service or a port mapping.
fn is_proxy(listener: &Listening) -> bool {
    const NAMES: [&str; 13] = [
        "kube-proxy",
        "kube-router",
        "cilium-agent",
        "calico-node",
        "antrea-agent",
        "ovnkube",
        "k3s-server",
        "k3s-agent",
        "crio",
        "conmon",
        "docker-proxy",
        "cri-dockerd",
        "kubelet",
    ];
    listener
        .process()
        .is_some_and(|process| NAMES.contains(&process.name.as_str()))
}
