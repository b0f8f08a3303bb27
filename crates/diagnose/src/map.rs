//! The node's port map, within its caps.

use std::collections::BTreeMap;

use portwatch_model::{Claim, Cut, Limit, Listener, MAX_MAPPED_PORTS, Owner, Protocol};

use crate::view::{Namespace, NodeView, declared_ports, is_sandboxed};

/// A UDP port that lasts less than a poll is a client's, even if its program chose it.
const UDP_SECONDS: u64 = 4;

/// The namespaces' listeners, and how many of each owner's are left out.
pub(crate) fn listeners<'a>(
    node: &NodeView,
    namespaces: impl Iterator<Item = &'a Namespace>,
) -> (Vec<Listener>, Vec<Cut>) {
    let (mut all, mut cuts) = (Vec::new(), BTreeMap::<String, Cut>::new());
    let mut cut = |owner: &Owner, ports| {
        cuts.entry(owner.identity())
            .or_insert_with(|| Cut {
                owner: owner.clone(),
                ports: 0,
            })
            .ports += ports;
    };
    for namespace in namespaces {
        for listener in &namespace.listeners {
            let socket = &listener.socket;
            if socket.binding.protocol == Protocol::Tcp
                || node.has_lasted(listener, UDP_SECONDS)
                || node.pods.holder_declares(socket)
            {
                let (owner, fixed) = (
                    node.owner(listener).without_pid(),
                    node.is_fixed(socket, &namespace.ephemeral),
                );
                all.push(Listener {
                    binding: socket.binding,
                    owner,
                    fixed,
                });
            }
        }
        namespace
            .cuts
            .iter()
            .for_each(|(holders, ports)| cut(&node.holder(holders).without_pid(), *ports));
    }
    all.sort();
    all.dedup();
    share_out(
        &mut all,
        MAX_MAPPED_PORTS,
        |listener| listener.owner.identity(),
        |listener| cut(&listener.owner, 1),
    );
    (all, cuts.into_values().collect())
}

/// The host ports that pods claim. Those that do not fit are added to `cuts`.
pub(crate) fn claims(node: &NodeView, cuts: &mut Vec<Cut>) -> Vec<Claim> {
    let mut claims = Vec::new();
    for pod in node.pods.all().filter(|pod| !pod.finished) {
        let is_unseen = is_sandboxed(pod)
            || !node
                .namespace_of(pod)
                .is_some_and(|namespace| namespace.is_in_sight);
        for (container, declared) in declared_ports(pod) {
            let Some(port) = declared.host_port else {
                continue;
            };
            let mut open = node
                .listeners_of(pod)
                .map(|it| (it.socket.binding.protocol, it.socket.binding.port));
            claims.push(Claim {
                port,
                protocol: declared.protocol,
                host_ip: declared.host_ip,
                pod: pod.id.clone(),
                container: container.into(),
                host_network: pod.host_network,
                bound: is_unseen
                    || declared.protocol == Protocol::Sctp
                    || open.any(|open| open == (declared.protocol, declared.container_port)),
                terminating: pod.terminating,
            });
        }
    }
    claims.sort();
    let cut = |claim: &Claim| match cuts
        .iter_mut()
        .find(|cut| cut.owner.pod_uid() == Some(&claim.pod.uid))
    {
        Some(cut) => cut.ports += 1,
        None => cuts.push(Cut {
            owner: Owner::Pod {
                pod: claim.pod.clone(),
                container: None,
                program: None,
            },
            ports: 1,
        }),
    };
    share_out(
        &mut claims,
        MAX_MAPPED_PORTS,
        |claim| claim.pod.uid.0.clone(),
        cut,
    );
    claims
}

/// Keeps `room` items, in their order. Those who have most lose theirs first.
pub(crate) fn share_out<T>(
    items: &mut Vec<T>,
    room: usize,
    owner: impl Fn(&T) -> String,
    mut cut: impl FnMut(&T),
) {
    if items.len() <= room {
        return;
    }
    let mut counts = BTreeMap::<String, usize>::new();
    let mut turn = |item| {
        let count = counts.entry(owner(item)).or_default();
        *count += 1;
        *count
    };
    let turns: Vec<(usize, usize)> = items.iter().map(&mut turn).zip(0..).collect();
    let mut order = turns.clone();
    let first_out = *order.select_nth_unstable(room).1;
    let mut turns = turns.into_iter();
    items.retain(|item| {
        let is_kept = turns.next().is_some_and(|turn| turn < first_out);
        if !is_kept {
            cut(item);
        }
        is_kept
    });
}

/// The pods that the agent cannot see into.
pub(crate) fn limits(node: &NodeView) -> Option<Limit> {
    let pods: Vec<_> = node
        .pods
        .all()
        .filter(|pod| !pod.finished && is_sandboxed(pod))
        .map(|pod| &pod.id)
        .collect();
    (!pods.is_empty()).then(|| Limit {
        kind: "sandboxed-pod".into(),
        detail: format!(
            "The sockets of a pod with a kernel of its own (gVisor, Kata) are out of sight: {}.",
            crate::wording::some_of(&pods, 5)
        ),
    })
}
