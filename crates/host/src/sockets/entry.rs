//! What is asked of the kernel's tables of sockets, and what they list.

use portwatch_model::{AcceptQueue, Binding, Port, Protocol, State};

/// A socket as the kernel lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) cookie: u64,
    /// 0 if no descriptor leads to it.
    pub(crate) inode: u32,
    pub(crate) binding: Binding,
    pub(crate) state: State,
    pub(crate) is_established: bool,
    pub(crate) device: u32,
    pub(crate) uid: u32,
    /// The id of the cgroup that made it. Where the kernel does not tell that, its uid.
    pub(crate) creator: u64,
    /// From sock_diag: that of a TCP listener, or the bytes that wait in a UDP socket. Otherwise empty.
    pub(crate) queue: AcceptQueue,
}

/// Which states a dump lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Listeners,
    /// Dear for TCP: the kernel walks one table of every namespace's connections.
    Others,
    /// Those of the others that are only bound.
    Bound,
    /// Those of the others that are established. It spares the walk for bound sockets, which is the dearer one.
    Established,
}

/// Which sockets a dump lists.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    pub(crate) protocol: Protocol,
    pub(crate) kind: Kind,
    pub(crate) port: Option<Port>,
}

impl Selection {
    pub(super) fn takes(&self, entry: &Entry) -> bool {
        (entry.state == State::Listening) == (self.kind == Kind::Listeners)
            && (entry.is_established || self.kind != Kind::Established)
            && self.port.is_none_or(|port| port == entry.binding.port)
    }
}

/// The kernel's TCP states, which UDP borrows.
pub(super) mod tcp_state {
    pub(crate) const ESTABLISHED: u8 = 1;
    pub(crate) const SYN_RECV: u8 = 3;
    pub(crate) const TIME_WAIT: u8 = 6;
    pub(crate) const CLOSE: u8 = 7;
    pub(crate) const LISTEN: u8 = 10;
    /// Only in requests, from Linux 6.8. Such sockets are reported as CLOSE.
    pub(crate) const BOUND_INACTIVE: u8 = 13;
}

/// None for a half-open connection, which holds no port.
pub(super) fn state_of(
    protocol: Protocol,
    number: u8,
    peer: std::net::SocketAddr,
) -> Option<State> {
    let peer = std::net::SocketAddr::new(peer.ip().to_canonical(), peer.port());
    Some(match (protocol, number) {
        (Protocol::Udp, tcp_state::CLOSE) | (_, tcp_state::LISTEN) => State::Listening,
        (_, tcp_state::CLOSE) => State::Bound,
        (_, tcp_state::SYN_RECV) => return None,
        (_, tcp_state::TIME_WAIT) => State::TimeWait(peer),
        _ => State::Connected(peer),
    })
}
