//! What the host's replies are made of.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::{Binding, Ephemeral, Holders, ListenerCounts, NetnsId, PodUid, Protocol, Socket};

/// Whose network namespace it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    Host,
    Pod(PodUid),
    /// A bind mount holds it, and no process. A pod's is like this between runs where the runtime has no pause process.
    Vacant,
    /// The one that portwatch was started in, where that is neither the host's nor a pod's.
    Own,
    Other,
}

/// The node's network namespaces.
#[derive(Clone, Debug)]
pub struct NamespaceList {
    pub all: BTreeMap<NetnsId, Network>,
    /// Those in which the tracer has seen a port open.
    pub changed: Vec<NetnsId>,
}

/// The sockets on one port.
#[derive(Clone, Debug)]
pub struct PortSockets {
    pub network: Network,
    pub sockets: Vec<Socket>,
}

/// Where a process comes from.
#[derive(Clone, Copy, Debug)]
pub struct Provenance {
    pub age: Duration,
    /// The low bits of its executable's.
    pub executable_inode: Option<u32>,
    /// The process that started it is known to have ended.
    pub is_orphan: bool,
}

/// A namespace's TCP listeners and unconnected UDP sockets.
#[derive(Clone, Debug)]
pub struct Listeners {
    pub network: Network,
    /// None if they are as in the last reply.
    pub sockets: Option<Vec<Socket>>,
    /// None that the last reply had is unread, unless the query has less room than the last.
    pub counts: ListenerCounts,
    pub ephemeral: Ephemeral,
    /// At least as many as the sockets that use a port there.
    pub sockets_in_use: u32,
    /// It is a pod's, and conntrack has had entries there, as it has only under rules such as NAT.
    pub has_nat: bool,
    /// None unless a TCP listener has ever dropped a connection.
    pub queues: Option<AcceptQueues>,
    /// The bytes that wait in each UDP socket that has some. None if the sockets were not read again.
    pub unread: Option<BTreeMap<Binding, u32>>,
}

/// The accept queues of one namespace that have dropped connections.
#[derive(Clone, Debug, Default)]
pub struct AcceptQueues {
    /// `ListenOverflows`. A listener's drops have other causes too.
    pub overflows: u64,
    /// `net.core.somaxconn`, which caps each backlog.
    pub somaxconn: Option<u32>,
    pub queues: BTreeMap<Binding, AcceptQueue>,
}

/// The queue of one binding. Of several sockets, it is the fullest, with the drops of all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AcceptQueue {
    pub waiting: u32,
    pub backlog: u32,
    pub drops: u32,
}

impl AcceptQueue {
    /// The kernel admits one connection more than the backlog.
    pub fn is_full(self) -> bool {
        self.waiting > self.backlog
    }
}

/// The entries of conntrack that lead from one address of the node to one other address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flows {
    pub called: IpAddr,
    pub leads_to: IpAddr,
    /// The node reaches `leads_to` with no gateway, and on another network than that of `called`, as on its pods' bridge.
    pub is_on_inner_link: bool,
    /// The lowest [`Flows::MAX_SOURCES`] of them.
    pub sources: BTreeSet<SocketAddr>,
    /// Until the last of them expires. Each packet that goes by one renews it.
    pub time_left: Duration,
}

impl Flows {
    pub const MAX_SOURCES: usize = 64;
}

/// A namespace's connections, as counts.
#[derive(Clone, Debug, Default)]
pub struct Connections {
    /// Established connections for each TCP listener.
    pub accepted: BTreeMap<Binding, u32>,
    /// The TCP peer that takes most ephemeral ports.
    pub busiest_peer: Option<PortUse>,
    /// Ephemeral ports that one socket has to itself, as after a bind to port 0, for the protocol that has most.
    pub exclusive: Option<PortUse>,
    /// Who has most of the ports of the high use. None if no use is high.
    pub top: Option<Holders>,
}

/// How many ephemeral ports go to one purpose.
#[derive(Clone, Debug)]
pub struct PortUse {
    pub protocol: Protocol,
    pub peer: Option<SocketAddr>,
    pub ports: u32,
}

impl Connections {
    /// The use that takes most of the range, if one does.
    pub fn high_use(&self, ephemeral: &Ephemeral) -> Option<&PortUse> {
        self.busiest_peer
            .iter()
            .chain(&self.exclusive)
            .find(|it| ephemeral.is_mostly_used_by(it.ports))
    }
}
