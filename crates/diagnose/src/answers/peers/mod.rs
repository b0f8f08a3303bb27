//! Who calls a Service, a workload, a pod, a node or a namespace, and what it calls.

mod coverage;
mod join;
mod rows;
mod subject;

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Direction, Pod};

pub use self::coverage::{Unread, Watched};
use self::join::Join;
use self::rows::Rows;
pub use self::rows::{Asking, CallState, Peer, PeerName};
pub use self::subject::Subject;
use crate::facts::addresses::{Addresses, OtherPods};

/// What the maps say of a subject's calls.
#[derive(Debug)]
pub struct Peers {
    pub peers: Vec<Peer>,
    pub coverage: Watched,
}

impl Peers {
    /// `listed` are pods that the maps may lack.
    pub fn of(subject: &Subject, asking: Asking, view: &ClusterView, listed: &[Pod]) -> Peers {
        let others = OtherPods::of(view, listed);
        let join = Join {
            subject,
            asking,
            view,
            addresses: Addresses::of(view, &others),
        };
        let mut rows = Rows::default();
        if asking.direction != Some(Direction::Outgoing) {
            join.incoming(&mut rows);
        }
        if asking.direction.is_none() {
            // A call within the namespace is listed once, as its caller has dialled it. So is one within a pod.
            rows.0.retain(|key, row| match &key.name {
                PeerName::Object(it) => {
                    !row.is_seen_by_caller || it.namespace.as_deref() != Some(subject.namespace)
                }
                PeerName::Within => false,
                _ => true,
            });
        }
        if asking.direction != Some(Direction::Incoming) {
            join.outgoing(&mut rows);
        }
        Peers {
            peers: rows.finish(),
            coverage: Watched::of(subject, asking, view),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.coverage.unread.is_empty()
    }

    /// Those that no pod, Service or node is known to have.
    pub fn addresses(&self) -> BTreeSet<IpAddr> {
        let address = |peer: &Peer| match peer.name {
            PeerName::Address(ip) => Some(ip),
            _ => None,
        };
        self.peers.iter().filter_map(address).collect()
    }
}
