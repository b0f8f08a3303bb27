//! What was on the port when a bind failed.

use std::borrow::Cow;
use std::net::IpAddr;

use portwatch_model::{Attempt, Network, OwnerKey, Process, Provenance, Socket, State, Time};

use crate::facts::bind_rule::{blockers, surely_blocks};
use crate::facts::ownership::share_container;
use crate::facts::reachability::is_local_only;

/// The most of the loser's owner's sockets that are kept.
const MAX_OWN: usize = 64;

/// As much of it as a verdict and its wording need.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scene {
    pub(crate) network: Option<Network>,
    /// The namespace is there, and could not be read.
    pub(crate) is_out_of_sight: bool,
    /// The socket to name. A stranger's comes before one in the loser's own container.
    pub(crate) blocker: Option<Socket>,
    /// Of the blocker's process. They are asked only for a guess, and of the loser's namesake.
    pub(crate) holder_started: Option<Time>,
    pub(crate) holder_provenance: Option<Provenance>,
    /// Every listener in the way is in the loser's own container.
    pub(crate) is_held_within: bool,
    /// Every socket in the way has a loopback or link-local address.
    pub(crate) is_held_locally: bool,
    /// What the loser's pod, unit or program had on the port.
    pub(crate) own: Vec<Socket>,
    /// The same, of listeners, at the last look.
    pub(crate) own_later: Vec<Socket>,
    /// The namespace's, if the wanted one is not among them.
    pub(crate) addresses: Vec<IpAddr>,
}

impl Scene {
    pub(crate) fn find_blocker(
        &mut self,
        attempt: &Attempt,
        loser: Option<&Process>,
        sockets: &[Socket],
    ) {
        let all = blockers(attempt, sockets);
        let is_server = |socket: &Socket| matches!(socket.state, State::Listening | State::Bound);
        let is_within = |socket: &Socket| {
            let mut holders = socket.holders.processes().iter();
            is_server(socket)
                && loser.is_some_and(|loser| holders.any(|holder| share_container(loser, holder)))
        };
        let is_stranger = |socket: &&&Socket| {
            is_server(socket) && !is_within(socket) && surely_blocks(attempt, socket)
        };
        let blocker = all.iter().find(is_stranger).or(all.first()).copied();
        self.is_held_within = blocker.is_some_and(is_within);
        self.is_held_locally = !all.is_empty()
            && all
                .iter()
                .all(|socket| is_local_only(socket.binding.address.ip()));
        self.blocker = blocker.cloned();
    }

    /// Whether the blocker explains the failure whatever its unknown options are.
    pub(crate) fn is_explained(&self, attempt: &Attempt) -> bool {
        self.blocker
            .as_ref()
            .is_some_and(|socket| surely_blocks(attempt, socket))
    }
}

/// The sockets on the port as they were. By the first look, a container that ends at once has let go of its own.
pub(crate) fn with_neighbour<'a>(
    sockets: &'a [Socket],
    neighbour: Option<&Socket>,
) -> Cow<'a, [Socket]> {
    let Some(neighbour) = neighbour else {
        return sockets.into();
    };
    let is_it = |socket: &Socket| socket.inode == neighbour.inode;
    if sockets.iter().any(|it| is_it(it) && it.process().is_some()) {
        return sockets.into();
    }
    let others = sockets.iter().filter(|it| !is_it(it));
    others.chain([neighbour]).cloned().collect()
}

/// The owner's sockets, but for the one that failed. Those in the way come first.
pub(crate) fn own_sockets(owner: &OwnerKey, attempt: &Attempt, sockets: &[Socket]) -> Vec<Socket> {
    let is_own = |socket: &&Socket| {
        socket.inode != attempt.inode
            && socket
                .holders
                .processes()
                .iter()
                .any(|holder| OwnerKey::from(holder) == *owner)
    };
    let mut own: Vec<_> = sockets.iter().filter(is_own).collect();
    own.sort_by_key(|socket| {
        (
            socket.state,
            !socket.binding.address.overlaps(attempt.address),
        )
    });
    own.into_iter().take(MAX_OWN).cloned().collect()
}
