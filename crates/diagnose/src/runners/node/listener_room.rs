//! How many listeners are read of each namespace. Each one that is read takes memory until it closes.

use portwatch_model::{NetnsId, Network, OwnerKey, portions};

use crate::views::node::{Namespace, NodeView};

const OF_HOST: usize = 65_536;
/// Pods share this by how many they had at their last polls, and as much again in equal parts for what they open next.
const OF_PODS: usize = 16_384;

/// Each namespace with the room for its next poll.
pub(super) fn rooms(node: &NodeView) -> impl Iterator<Item = (NetnsId, &Namespace, usize)> {
    let amounts = node.namespaces.values().map(|it| match &it.network {
        Network::Host => (None, 0),
        Network::Pod(uid) => (
            node.pods.tenant(&OwnerKey::Pod(uid.clone())),
            it.counts.offered,
        ),
        _ => (None, it.counts.offered),
    });
    let portions = portions(&Vec::from_iter(amounts), OF_PODS);
    let spare = OF_PODS.div_ceil(node.namespaces.len().max(1));
    node.namespaces
        .iter()
        .zip(portions)
        .map(move |((&id, namespace), portion)| match namespace.network {
            Network::Host => (id, namespace, OF_HOST),
            _ => (id, namespace, portion + spare),
        })
}
