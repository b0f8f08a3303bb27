use std::collections::BTreeSet;

use portwatch_model::{Finding, Owner, Protocol, Reason};

use crate::Draft;
use crate::view::NodeView;
use crate::wording::some_of;

/// A restarted server that opens its port early gets traffic from load balancers with stale endpoints.
pub(super) fn find(node: &NodeView) -> impl Iterator<Item = Finding> {
    node.traffic.early.iter().filter_map(|((uid, container, port), early)| {
        let owner =
            Owner::Pod { pod: node.pods.get(uid)?.id.clone(), container: Some(container.clone()), program: None };
        let peers: Vec<_> = early.peers.iter().map(|peer| peer.ip()).collect::<BTreeSet<_>>().into_iter().collect();
        let draft = Draft::on_node(Reason::TrafficBeforeReady, &node.name, owner.clone());
        Some(draft.port(Protocol::Tcp, *port).occurred(early.at).says(|voice| {
            let from = if voice.is_redacting() { String::new() } else { format!(" from {}", some_of(&peers, 3)) };
            format!(
                "{} restarted, and took at least {} connections on tcp port {port}{from} before it was Ready. \
                 Open the port only when it can serve, or give the load balancer a health check of its own.",
                voice.subject(&owner),
                early.peers.len(),
            )
        }))
    })
}
