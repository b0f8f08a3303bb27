//! A listener with its age.

use std::time::Duration;

use portwatch_model::{
    Binding, Ephemeral, Holders, Moment, OwnerKey, PodUid, Protocol, Socket, looks_like_client,
};

use crate::facts::ownership::share_container;

/// A UDP socket that lasts less than a poll is a client's, even if its program chose the port.
pub(super) const UDP_GLIMPSE: Duration = Duration::from_secs(4);
/// One in the ephemeral range is most likely a client's until it is this old.
pub(super) const UDP_CLIENT_LIFE: Duration = Duration::from_secs(30);

/// One container's or program's sockets on one binding.
pub(crate) struct Listening {
    /// The oldest of them.
    pub(crate) socket: Socket,
    /// The poll that first saw it.
    pub(crate) since: Moment,
    /// The poll before that one. None if it is older than the agent's knowledge.
    pub(crate) opened_after: Option<Moment>,
    /// When it is too old to be a client's.
    pub(super) serves_from: Moment,
}

/// When a socket that was first seen at `since` is too old to be a client's.
pub(super) fn serves_from(binding: Binding, since: Moment, ephemeral: &Ephemeral) -> Moment {
    match binding.protocol {
        _ if looks_like_client(binding, ephemeral) => since + UDP_CLIENT_LIFE,
        Protocol::Udp => since + UDP_GLIMPSE,
        _ => since,
    }
}

/// The listeners on one binding, of those that are sorted by it.
pub(super) fn on_binding(
    sorted: &[Listening],
    binding: Binding,
) -> impl Iterator<Item = &Listening> {
    let from = &sorted[sorted.partition_point(|it| it.socket.binding < binding)..];
    from.iter()
        .take_while(move |it| it.socket.binding == binding)
}

impl Listening {
    pub(crate) fn pod(&self) -> Option<&PodUid> {
        self.socket.process()?.origin.pod()
    }

    pub(crate) fn owner_key(&self) -> OwnerKey {
        match (&self.socket.holders, self.socket.process()) {
            (_, Some(process)) => process.into(),
            (Holders::Kernel, _) => OwnerKey::Kernel,
            _ => OwnerKey::Unknown,
        }
    }

    pub(crate) fn is_held_by(&self, uid: &PodUid) -> bool {
        self.socket
            .holders
            .processes()
            .iter()
            .any(|process| process.origin.pod() == Some(uid))
    }

    pub(crate) fn has_reuse_port(&self) -> bool {
        self.socket
            .options
            .is_some_and(|options| options.reuse_port)
    }

    /// Whether it stands for this socket too, as for each of a proxy's sockets on one binding.
    pub(crate) fn stands_for(&self, socket: &Socket) -> bool {
        let is_same_holder = match (self.socket.process(), socket.process()) {
            (Some(ours), Some(theirs)) => share_container(ours, theirs),
            _ => self.socket.holders == socket.holders,
        };
        (self.socket.binding, self.socket.device) == (socket.binding, socket.device)
            && is_same_holder
    }
}
