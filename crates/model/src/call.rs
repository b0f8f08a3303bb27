//! Calls as the kernel counts them, and as a walk of the sockets finds them.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use crate::{Binding, Moment, NetnsId, PodUid, Port, Protocol};

/// A caller whose packets are dropped at this many ports of one namespace is scanning it. The kernel counts so many of its
/// ports, and beyond them only those that are tried more often than the rest. Keep in step with `drops.h`.
pub const SCANNED_PORTS: usize = 8;

/// Which end of a call is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// The callee's.
    Incoming,
    Outgoing,
}

impl Direction {
    pub const BOTH: [Direction; 2] = [Direction::Incoming, Direction::Outgoing];

    pub fn as_str(self) -> &'static str {
        match self {
            Direction::Incoming => "incoming",
            Direction::Outgoing => "outgoing",
        }
    }
}

/// What came of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Connected,
    Refused,
    /// It timed out, or its caller gave up.
    Unanswered,
    Unreachable,
    NoSourcePort,
    /// Only its packet's drop was seen, and no socket of its caller's.
    Dropped,
}

impl Outcome {
    pub const ALL: [Outcome; 6] = [
        Outcome::Connected,
        Outcome::Refused,
        Outcome::Unanswered,
        Outcome::Unreachable,
        Outcome::NoSourcePort,
        Outcome::Dropped,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Connected => "connected",
            Outcome::Refused => "refused",
            Outcome::Unanswered => "unanswered",
            Outcome::Unreachable => "unreachable",
            Outcome::NoSourcePort => "no-source-port",
            Outcome::Dropped => "dropped",
        }
    }
}

/// Why the kernel dropped a SYN or a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DropCause {
    NoSocket,
    /// A rule of iptables or nftables, or an eBPF program.
    Filter,
    NoRoute,
    NoNeighbour,
    /// Source NAT found no free port.
    NatFull,
    ConntrackFull,
    /// The socket had no room for it.
    BufferFull,
    /// The kernel gave no reason, as for a verdict through NFQUEUE.
    Unspecified,
}

impl DropCause {
    pub const ALL: [DropCause; 8] = [
        DropCause::NoSocket,
        DropCause::Filter,
        DropCause::NoRoute,
        DropCause::NoNeighbour,
        DropCause::NatFull,
        DropCause::ConntrackFull,
        DropCause::BufferFull,
        DropCause::Unspecified,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            DropCause::NoSocket => "no-socket",
            DropCause::Filter => "filter",
            DropCause::NoRoute => "no-route",
            DropCause::NoNeighbour => "no-neighbour",
            DropCause::NatFull => "nat-full",
            DropCause::ConntrackFull => "conntrack-full",
            DropCause::BufferFull => "buffer-full",
            DropCause::Unspecified => "unspecified",
        }
    }

    /// Whether the packet had reached the address that it was sent to.
    pub fn is_on_arrival(self) -> bool {
        matches!(self, DropCause::NoSocket | DropCause::BufferFull)
    }
}

/// The addresses of a call, without its source port. The caller's socket has them before NAT, and the callee's after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub caller: IpAddr,
    pub called: IpAddr,
    pub port: Port,
    pub protocol: Protocol,
}

impl Flow {
    pub fn destination(self) -> SocketAddr {
        SocketAddr::new(self.called, self.port.get())
    }

    pub fn called_binding(self) -> Binding {
        Binding {
            port: self.port,
            protocol: self.protocol,
            address: self.called.into(),
        }
    }
}

/// Where something was counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSource {
    pub netns: NetnsId,
    /// By the socket's cgroup. None for a process in no pod, for a drop, and on a machine with no cgroup v2 tree.
    pub pod: Option<Arc<PodUid>>,
}

/// What the kernel saw of some calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    Accepted,
    Made {
        outcome: Outcome,
        /// The socket has SO_LINGER with a time, as those of the kubelet's probes do.
        lingers: bool,
    },
    Dropped {
        cause: DropCause,
        /// Before NAT, where conntrack tells.
        dialled: Option<SocketAddr>,
    },
}

/// Equal calls since the kernel was last asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counted {
    pub source: CallSource,
    pub flow: Flow,
    pub sighting: Sighting,
    pub calls: u32,
    /// The connections that have ended, whenever they were made.
    pub closed: u32,
    /// For calls that went unanswered, when the first of them began.
    pub first: Moment,
    pub last: Moment,
}

/// What one owner had no room for in the kernel's counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uncounted {
    pub source: CallSource,
    /// None for drops.
    pub direction: Option<Direction>,
    pub count: u32,
}

/// All that the kernel has counted since it was last asked, in every namespace of the machine.
#[derive(Clone, Debug, Default)]
pub struct CallCounts {
    pub counted: Vec<Counted>,
    pub uncounted: Vec<Uncounted>,
    /// There was not even room to say whose these were.
    pub of_anyone: u32,
    /// The kernel did not run the hook for so many changes of sockets, since it was running already.
    pub skipped: u32,
}

/// The TCP connections of one flow, as a walk finds them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenCalls {
    /// Who has them. It is looked up only for outgoing ones on the host network.
    pub pod: Option<Arc<PodUid>>,
    pub direction: Direction,
    pub flow: Flow,
    pub open: u32,
    /// Those that are closing, or in TIME_WAIT. They are read only where one port is asked for.
    pub ended: u32,
}

/// One walk of a namespace's TCP connections.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    pub flows: Vec<OpenCalls>,
    /// The directions that have more flows than are read.
    pub cut: Vec<Direction>,
}
