//! What the Tracker asks of the kernel, and what it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::{
    AcceptedByListener, Address, Binding, Ephemeral, Holders, NetnsId, PodRef, PodUid, Port,
    Protocol, RefusedCalls, Socket, UnixHolder, UnixName,
};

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

/// Which processes are looked at for their namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// None, unless the tracer has seen a port open in a namespace that is not known.
    Hinted,
    New,
    All,
}

/// How much a reply about listeners is to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The asker has the last reply, and need not hear it again if nothing points to a change.
    /// A new socket that [looks like a client's](crate::looks_like_client) is [`Holders::Unsought`].
    Changes,
    /// Every socket, with its holders.
    Full,
}

/// What the Tracker wants to know from the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Which namespaces exist.
    Namespaces(Depth),
    Listeners {
        netns: NetnsId,
        detail: Detail,
    },
    /// The sockets on one port, with their holders. Those that overlap `address` have a cap of their own.
    Port {
        netns: NetnsId,
        protocol: Protocol,
        port: Port,
        address: Address,
        listeners_only: bool,
    },
    /// The connections on one local port, without their holders.
    Peers {
        netns: NetnsId,
        protocol: Protocol,
        port: Port,
    },
    Connections(NetnsId),
    /// Who is connected to the TCP listeners.
    Accepted(NetnsId),
    Addresses(NetnsId),
    /// The containers that have a process in the namespace.
    Containers(NetnsId),
    /// The pods that the kubelet keeps logs of, whether or not the API server has them.
    PodNames,
    /// Of the process with this PID.
    Provenance(u32),
    /// The calls that have found no socket since the last such query, in every namespace.
    Refusals,
    /// The flows to one port of the namespace's own addresses that NAT leads elsewhere, and that may be going unanswered.
    /// All such queries of a batch cost one reading of conntrack.
    Flows {
        netns: NetnsId,
        protocol: Protocol,
        port: Port,
    },
    UnixHolder {
        netns: NetnsId,
        name: UnixName,
    },
}

impl Query {
    pub fn netns(self) -> Option<NetnsId> {
        match self {
            Query::Namespaces(_) | Query::PodNames | Query::Provenance(_) | Query::Refusals => None,
            Query::Listeners { netns, .. }
            | Query::Port { netns, .. }
            | Query::Flows { netns, .. }
            | Query::UnixHolder { netns, .. }
            | Query::Peers { netns, .. } => Some(netns),
            Query::Connections(netns)
            | Query::Accepted(netns)
            | Query::Addresses(netns)
            | Query::Containers(netns) => Some(netns),
        }
    }
}

/// A query with its reply.
#[derive(Clone, Debug)]
pub struct Answer {
    pub query: Query,
    pub reply: Reply,
    /// The processor time that it took.
    pub cost: Duration,
}

/// What a [`Query`] found.
#[derive(Clone, Debug)]
pub enum Reply {
    Namespaces {
        all: BTreeMap<NetnsId, Network>,
        changed: Vec<NetnsId>,
    },
    Listeners(Listeners),
    /// For `Port` and `Peers`.
    Sockets {
        network: Network,
        sockets: Vec<Socket>,
    },
    Connections(Connections),
    Accepted(AcceptedByListener),
    Addresses(Vec<IpAddr>),
    Containers(Vec<String>),
    PodNames(Vec<Arc<PodRef>>),
    Provenance(Provenance),
    Refusals(Vec<RefusedCalls>),
    Flows(Vec<Flows>),
    UnixHolder(UnixHolder),
    /// The namespace has gone, or cannot be read.
    Nothing,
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
    /// A cap has left out some bindings, though none that the last reply had.
    pub is_partial: bool,
    pub ephemeral: Ephemeral,
    /// At least as many as the sockets that use a port there.
    pub sockets_in_use: u32,
    /// It is a pod's, and conntrack has had entries there, as it has only under rules such as NAT.
    pub has_nat: bool,
    /// None unless a TCP listener has ever dropped a connection.
    pub queues: Option<AcceptQueues>,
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
