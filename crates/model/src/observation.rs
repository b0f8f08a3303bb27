use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::{
    Address, Binding, Ephemeral, Holders, OpenFinding, Options, PodChange, PodUid, Port, Process,
    Protocol, Socket, Time,
};

/// All that was learnt since the last step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub pods: Vec<PodChange>,
    pub traces: Vec<Trace>,
    pub answers: Vec<Answer>,
    /// What this node's previous agent left open.
    pub inherited: Vec<OpenFinding>,
}

/// A network namespace's inode number. The kernel reuses these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NetnsId(pub u32);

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

/// What the Tracker wants to know from the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Which namespaces exist.
    Namespaces(Depth),
    /// If `lazy`, the asker has the last reply, and need not hear it again if nothing points to a change.
    Listeners {
        netns: NetnsId,
        lazy: bool,
    },
    /// The sockets on one port, with their holders.
    Port {
        netns: NetnsId,
        protocol: Protocol,
        port: Port,
        listeners_only: bool,
    },
    /// The TCP connections on one local port, without their holders.
    Peers {
        netns: NetnsId,
        port: Port,
    },
    Connections(NetnsId),
    Addresses(NetnsId),
    /// The containers that have a process in the namespace.
    Containers(NetnsId),
}

impl Query {
    pub fn netns(self) -> Option<NetnsId> {
        match self {
            Query::Namespaces(_) => None,
            Query::Listeners { netns, .. }
            | Query::Port { netns, .. }
            | Query::Peers { netns, .. } => Some(netns),
            Query::Connections(netns) | Query::Addresses(netns) | Query::Containers(netns) => {
                Some(netns)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub query: Query,
    pub reply: Reply,
    /// The processor time that it took.
    pub cost: Duration,
}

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
    Addresses(Vec<IpAddr>),
    Containers(Vec<String>),
    /// The namespace has gone, or cannot be read.
    Nothing,
}

#[derive(Clone, Debug)]
pub struct Listeners {
    pub network: Network,
    /// None if they are as in the last reply.
    pub sockets: Option<Vec<Socket>>,
    pub ephemeral: Ephemeral,
    /// At least as many as the sockets that use a port there.
    pub sockets_in_use: u32,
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

impl Ephemeral {
    /// Whether so many ports are 80% of the range.
    pub fn is_mostly_used_by(&self, ports: u32) -> bool {
        ports > 0 && u64::from(ports) * 5 >= u64::from(self.size()) * 4
    }
}

/// What the tracer reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trace {
    Failed(FailedBind),
    /// A process that failed before has bound a port that it chose, or begun to listen.
    Bound {
        pid: u32,
        binding: Binding,
        listening: bool,
    },
    /// A process that failed before has ended.
    Exited {
        pid: u32,
        success: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BindError {
    InUse,
    Denied,
    NoSuchAddress,
    Forbidden,
}

impl BindError {
    pub const ALL: [BindError; 4] = [
        BindError::InUse,
        BindError::Denied,
        BindError::NoSuchAddress,
        BindError::Forbidden,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            BindError::InUse => "EADDRINUSE",
            BindError::Denied => "EACCES",
            BindError::NoSuchAddress => "EADDRNOTAVAIL",
            BindError::Forbidden => "EPERM",
        }
    }
}

/// A failed `bind()` or `listen()`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedBind {
    pub at: Time,
    pub error: BindError,
    pub netns: NetnsId,
    pub process: Process,
    /// It is PID 1 of its container.
    pub main_process: bool,
    pub attempt: Attempt,
    /// IP_TRANSPARENT is set, as a transparent proxy does.
    pub transparent: bool,
}

/// The side of the bind rule that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub protocol: Protocol,
    pub address: Address,
    /// None if it asked for any port.
    pub port: Option<Port>,
    /// Its own socket, which is still bound after a failed `listen()`.
    pub inode: u32,
    pub device: u32,
    pub uid: u32,
    pub options: Options,
}

impl Attempt {
    pub fn binding(&self) -> Option<Binding> {
        Some(Binding {
            port: self.port?,
            protocol: self.protocol,
            address: self.address,
        })
    }
}
