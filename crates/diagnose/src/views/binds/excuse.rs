//! Why a failed bind is no fault. `docs/findings.md` has the same table.

use std::ops::RangeInclusive;
use std::time::Duration;

use portwatch_model::{BindError, Binding, Exit, Network, Port, Protocol, Socket, Success};

use super::failure::Failure;
use crate::views::node::NodeView;

/// The furthest that a program walks in search of a free port.
const WALK: u16 = 100;
/// Where `bindresvport` draws a source port for RPC, and goes on without one if it may not.
const RESERVED_DRAWS: RangeInclusive<u16> = 512..=1023;
/// So many ports, each far from the others, are not a server's.
const SCATTERED: usize = 4;
/// No query waits this long for its answer, so a port that is kept longer was not drawn for one.
pub(crate) const LONGEST_QUERY: Duration = Duration::from_secs(20);
/// A program that keeps more UDP ports than this draws them, as a relay does.
const FEW: usize = 16;

/// A reason to let a failed bind pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Excuse {
    ForeignNamespace,
    Terminating,
    TestsForIpv6,
    HasThePort,
    OwnContainer,
    ExitsCleanly,
    HoldsAnotherAddress,
    WalksOn,
    TakesAnyPort,
    DrawsSourcePorts,
    DrawsReservedPort,
    AsksForAnyPort,
    Transparent,
}

impl Excuse {
    /// With one of these nobody is kept from a port, so no harm that follows can come of the bind.
    pub(crate) const FINAL: [Excuse; 4] = [
        Excuse::ForeignNamespace,
        Excuse::Terminating,
        Excuse::TestsForIpv6,
        Excuse::HasThePort,
    ];

    /// These hold until harm shows.
    pub(crate) const UNLESS_HARMED: [Excuse; 9] = [
        Excuse::OwnContainer,
        Excuse::ExitsCleanly,
        Excuse::HoldsAnotherAddress,
        Excuse::WalksOn,
        Excuse::TakesAnyPort,
        Excuse::DrawsSourcePorts,
        Excuse::DrawsReservedPort,
        Excuse::AsksForAnyPort,
        Excuse::Transparent,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Excuse::ForeignNamespace => "foreign-namespace",
            Excuse::Terminating => "terminating",
            Excuse::TestsForIpv6 => "tests-for-ipv6",
            Excuse::HasThePort => "has-the-port",
            Excuse::OwnContainer => "own-container",
            Excuse::ExitsCleanly => "exits-cleanly",
            Excuse::HoldsAnotherAddress => "holds-another-address",
            Excuse::WalksOn => "walks-on",
            Excuse::TakesAnyPort => "takes-any-port",
            Excuse::DrawsSourcePorts => "draws-source-ports",
            Excuse::DrawsReservedPort => "draws-reserved-port",
            Excuse::AsksForAnyPort => "asks-for-any-port",
            Excuse::Transparent => "transparent",
        }
    }

    pub(crate) fn covers(self, failure: &Failure, node: &NodeView) -> bool {
        let Failure {
            attempt,
            error,
            scene,
            ..
        } = failure;
        match self {
            Excuse::ForeignNamespace => {
                !is_in_scope(failure) || scene.network.as_ref().is_some_and(|it| node.is_inner(it))
            }
            Excuse::Terminating => failure
                .loser
                .pod()
                .is_some_and(|uid| node.pods.is_leaving(uid)),
            // Every Go program does this as it starts, whatever it may die of later.
            Excuse::TestsForIpv6 => {
                attempt.port.is_none()
                    && *error == BindError::NoSuchAddress
                    && attempt.address.ip().is_loopback()
            }
            Excuse::HasThePort => has_the_port(failure),
            Excuse::OwnContainer => scene.is_held_within,
            Excuse::ExitsCleanly => failure
                .ending
                .is_some_and(|ending| ending.exit == Exit::Clean),
            Excuse::HoldsAnotherAddress => {
                scene.blocker.is_none() && failure.holdings().next().is_some()
            }
            Excuse::WalksOn => walks_on(failure, node),
            Excuse::TakesAnyPort => takes_any_port(failure, node),
            Excuse::DrawsSourcePorts => draws_source_ports(failure, node),
            Excuse::DrawsReservedPort => draws_reserved_port(failure, node),
            Excuse::AsksForAnyPort => attempt.port.is_none() && *error != BindError::InUse,
            Excuse::Transparent => failure.is_transparent,
        }
    }

    pub(crate) fn first_of(
        excuses: &[Excuse],
        failure: &Failure,
        node: &NodeView,
    ) -> Option<Excuse> {
        excuses
            .iter()
            .copied()
            .find(|excuse| excuse.covers(failure, node))
    }
}

/// The host's namespace or a pod's, and not one of Docker in Docker.
pub(crate) fn is_in_scope(failure: &Failure) -> bool {
    match failure.scene.network {
        Some(Network::Host | Network::Pod(_) | Network::Own) => true,
        Some(Network::Vacant) => failure.loser.pod().is_some(),
        Some(Network::Other) | None => false,
    }
}

fn has_the_port(failure: &Failure) -> bool {
    let Some((wanted, loser)) = failure.attempt.binding().zip(failure.loser.process()) else {
        return false;
    };
    // A daemon may have passed the new socket to a child by now.
    let is_kin = |socket: &Socket| {
        let mut holders = socket.holders.processes().iter();
        holders
            .any(|it| it.pid == loser.pid || (&it.origin, &it.name) == (&loser.origin, &loser.name))
    };
    let is_new = |socket: &Socket| {
        failure
            .scene
            .own
            .iter()
            .all(|old| (old.id, old.state) != (socket.id, socket.state))
    };
    failure.later.iter().any(|later| later.binding == wanted)
        || failure
            .scene
            .own_later
            .iter()
            .any(|socket| socket.binding == wanted && is_new(socket) && is_kin(socket))
}

/// The wanted binding, and what the loser bound next that may be for the same purpose.
fn next_bind(failure: &Failure) -> Option<(Binding, Success)> {
    let wanted = failure.attempt.binding()?;
    let is_instead = |next: &&Success| {
        (next.binding.protocol, next.binding.address) == (wanted.protocol, wanted.address)
            && next.binding.port != wanted.port
    };
    Some((wanted, *failure.later.iter().find(is_instead)?))
}

/// 4040, then 4041. A port that its pod declares is one that it wanted anyway.
fn walks_on(failure: &Failure, node: &NodeView) -> bool {
    let Some((wanted, next)) = next_bind(failure) else {
        return false;
    };
    let is_near = next
        .binding
        .port
        .get()
        .checked_sub(wanted.port.get())
        .is_some_and(|step| step <= WALK);
    is_near && next.fixed && !failure.has_retried && !failure.is_named(next.binding, node)
}

/// Nobody can have been counting on a port that the spec does not name.
fn takes_any_port(failure: &Failure, node: &NodeView) -> bool {
    next_bind(failure).is_some_and(|(wanted, next)| !next.fixed && !failure.is_named(wanted, node))
}

/// A resolver draws source ports at random, and takes another where one is refused.
fn draws_source_ports(failure: &Failure, node: &NodeView) -> bool {
    let Some((wanted, next)) = next_bind(failure) else {
        return false;
    };
    if failure.is_named(wanted, node) || failure.is_named(next.binding, node) {
        return false;
    }
    let unprivileged = failure
        .later
        .iter()
        .map(|later| later.binding.port.get())
        .filter(|port| *port >= Port::FIRST_UNPRIVILEGED);
    let mut ports: Vec<u16> = unprivileged.collect();
    ports.sort_unstable();
    ports.dedup_by(|a, b| a.abs_diff(*b) <= WALK);
    let is_scattered = ports.len() >= SCATTERED;
    // A busy resolver draws the same taken port again and again.
    if failure.has_retried && !is_scattered {
        return false;
    }
    if wanted.protocol == Protocol::Tcp {
        return !failure
            .later
            .iter()
            .any(|later| later.listening && later.binding.same_port(next.binding));
    }
    // A UDP socket does not say whether it serves. A well-known port is a server's, and so is one that is kept.
    let may_be_drawn = wanted.port.get() >= Port::FIRST_UNPRIVILEGED
        || failure.error == BindError::Denied && is_scattered;
    may_be_drawn && !keeps_as_one_of_few(failure, next, node)
}

fn keeps_as_one_of_few(failure: &Failure, next: Success, node: &NodeView) -> bool {
    let Some(namespace) = node.namespaces.get(&failure.netns) else {
        return false;
    };
    if namespace.polled < Some(next.at + LONGEST_QUERY) {
        return false;
    }
    let is_kept = namespace.on_port(next.binding.port).any(|listener| {
        listener.socket.binding == next.binding
            && listener.owner_key() == failure.owner
            && listener.opened_after.is_none_or(|poll| poll <= next.at)
    });
    let own = || {
        namespace.listeners.iter().filter(|it| {
            it.socket.binding.protocol == Protocol::Udp && it.owner_key() == failure.owner
        })
    };
    is_kept && !namespace.pools.has_one_of(&failure.owner) && own().count() <= FEW
}

fn draws_reserved_port(failure: &Failure, node: &NodeView) -> bool {
    failure.attempt.binding().is_some_and(|wanted| {
        failure.error == BindError::Denied
            && RESERVED_DRAWS.contains(&wanted.port.get())
            && wanted.address.ip().is_unspecified()
            && !failure.attempt.options.reuse_addr
            && !failure.has_retried
            && !failure.is_named(wanted, node)
    })
}
