//! The kernel's rule for whether a socket blocks a `bind()` or `listen()`.

use std::net::Ipv4Addr;

use portwatch_model::{Attempt, Options, Protocol, Socket, State};

/// The sockets that block `attempt`, with the one to name first: a listener, a bound socket, a connection, TIME_WAIT.
/// Those that block only if their unknown options are unlucky come after all that are sure to.
pub fn blockers<'a>(attempt: &Attempt, sockets: &'a [Socket]) -> Vec<&'a Socket> {
    let may_block = |socket: &&Socket| blocks(attempt, socket, socket.options.unwrap_or_default());
    let mut blockers: Vec<_> = sockets.iter().filter(may_block).collect();
    blockers.sort_by_key(|socket| (!surely_blocks(attempt, socket), socket.state, socket.id));
    blockers
}

pub(crate) fn surely_blocks(attempt: &Attempt, socket: &Socket) -> bool {
    let willing = Options {
        reuse_addr: true,
        reuse_port: true,
        v6only: true,
        ..Options::default()
    };
    blocks(attempt, socket, socket.options.unwrap_or(willing))
}

fn blocks(attempt: &Attempt, holder: &Socket, options: Options) -> bool {
    // An IPv6 connection keeps the IPv4 wildcard from its port too, unless it was bound to its address or is v6only.
    let is_dual_stack = holder.state.peer().is_some() && !options.v6only;
    let overlaps =
        attempt.binding().is_some_and(|wanted| {
            wanted.overlaps(holder.binding)
                || is_dual_stack
                    && wanted.same_port(holder.binding)
                    && wanted.address.ip() == Ipv4Addr::UNSPECIFIED
        }) && (attempt.device == 0 || holder.device == 0 || attempt.device == holder.device);
    let is_itself = holder.inode != 0 && holder.inode == attempt.inode;
    let is_tcp_listener = attempt.protocol == Protocol::Tcp && holder.state == State::Listening;
    let shares_address = attempt.options.reuse_addr && options.reuse_addr && !is_tcp_listener;
    let shares_port = attempt.options.reuse_port
        && options.reuse_port
        && (attempt.uid == holder.uid || matches!(holder.state, State::TimeWait(_)));
    overlaps && !is_itself && !shares_address && !shares_port
}
