//! Sockets, and the processes that hold them.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::{Binding, PodUid};

/// A network namespace's inode number. The kernel reuses these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NetnsId(pub u32);

/// What a socket does with its port, in the order in which blockers are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// A TCP listener or an unconnected UDP socket.
    Listening,
    /// A TCP socket that is bound, and neither listens nor connects.
    Bound,
    /// A connection in any state but TIME_WAIT, with its peer.
    Connected(SocketAddr),
    TimeWait(SocketAddr),
}

impl State {
    pub fn peer(self) -> Option<SocketAddr> {
        match self {
            State::Listening | State::Bound => None,
            State::Connected(peer) | State::TimeWait(peer) => Some(peer),
        }
    }
}

/// What sock_diag does not tell of a socket. eBPF reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The program chose the port, not the kernel.
    pub fixed: bool,
    pub reuse_addr: bool,
    pub reuse_port: bool,
    /// It has joined a multicast group.
    pub multicast: bool,
    /// sock_diag tells this of listeners alone.
    pub v6only: bool,
}

/// A socket that holds a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Socket {
    /// The kernel's cookie, which is never reused.
    pub id: u64,
    pub inode: u32,
    pub binding: Binding,
    pub state: State,
    /// It is a connection that neither side has begun to close.
    pub is_established: bool,
    /// The index of the device that it is bound to, or 0.
    pub device: u32,
    pub uid: u32,
    pub options: Option<Options>,
    pub holders: Holders,
}

/// Who has a descriptor of a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holders {
    /// Never empty. The one to name comes first.
    Processes(Arc<[Process]>),
    /// VXLAN, WireGuard, NFS and the like.
    Kernel,
    /// No descriptor is left: TIME_WAIT, or a connection that is closing or not yet accepted.
    Nobody,
    /// Part of /proc could not be read.
    Unknown,
    /// Nobody has looked.
    Unsought,
}

impl Socket {
    /// The holder to name.
    pub fn process(&self) -> Option<&Process> {
        self.holders.processes().first()
    }
}

impl Holders {
    pub fn processes(&self) -> &[Process] {
        match self {
            Holders::Processes(processes) => processes,
            _ => &[],
        }
    }
}

/// A process on the node. Its texts have been through [`crate::printable`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    /// As the node sees it.
    pub pid: u32,
    /// The kernel keeps 15 bytes of it.
    pub name: String,
    /// The whole name, where `name` is cut.
    pub executable: Option<String>,
    pub origin: Origin,
}

/// What a process's cgroup says of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Pod {
        uid: PodUid,
        container_id: Option<String>,
    },
    Host {
        unit: Option<String>,
    },
}

impl Origin {
    pub fn pod(&self) -> Option<&PodUid> {
        match self {
            Origin::Pod { uid, .. } => Some(uid),
            Origin::Host { .. } => None,
        }
    }

    pub fn container_id(&self) -> Option<&str> {
        match self {
            Origin::Pod { container_id, .. } => container_id.as_deref(),
            Origin::Host { .. } => None,
        }
    }
}
