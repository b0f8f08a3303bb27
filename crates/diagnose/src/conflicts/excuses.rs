//! The failed binds that are no fault. They are counted, and get no Event.

use std::ops::RangeInclusive;

use portwatch_model::{BindError, Binding, FailedBind, Network, Protocol, Socket, State};

use super::trial::{Loser, Trial};
use crate::view::NodeView;

/// The furthest that a program walks in search of a free port.
const WALK: u16 = 100;
/// Where `bindresvport` draws a source port for RPC, and goes on without one if it may not.
const RESERVED_DRAWS: RangeInclusive<u16> = 512..=1023;
/// So many ports, each far from the others, are not a server's.
const SCATTERED: usize = 4;

/// What needs no trial: a transparent proxy's bind, and a bind to any port that only tests an address.
pub(super) fn is_harmless(failure: &FailedBind) -> bool {
    failure.transparent || failure.attempt.port.is_none() && failure.error != BindError::InUse
}

impl Trial {
    pub(super) fn is_excused(&self, node: &NodeView) -> bool {
        let is_leaving = self.loser.pod().is_some_and(|uid| {
            node.pods.departed(uid).is_some()
                || node.pods.get(uid).is_some_and(|pod| pod.terminating)
        });
        let is_main = matches!(self.loser, Loser::Traced { is_main: true, .. });
        let has_failed = self.exit == Some(false);
        !self.is_in_scope()
            || is_leaving
            || self.has_the_port()
            || self.exit == Some(true) && !is_main
            || !has_failed
                && (self.holds_another_address() || self.walked_on(node) || self.drew_again(node))
            || !(has_failed && is_main) && self.drew_a_reserved_port(node)
    }

    /// The host's namespace or a pod's, and not one of Docker in Docker.
    pub(super) fn is_in_scope(&self) -> bool {
        match self.network {
            Some(Network::Host | Network::Pod(_) | Network::Own) => true,
            Some(Network::Vacant) => self.loser.pod().is_some(),
            Some(Network::Other) | None => false,
        }
    }

    fn holds(&self, socket: &Socket) -> bool {
        socket.inode != self.attempt.inode
            && socket
                .holders
                .processes()
                .iter()
                .any(|it| Some(it.pid) == self.pid())
    }

    fn has_the_port(&self) -> bool {
        let Some((wanted, loser)) = self.attempt.binding().zip(self.loser.process()) else {
            return false;
        };
        // A daemon may have passed the new socket to a child by now.
        let is_kin = |socket: &Socket| {
            socket.holders.processes().iter().any(|it| {
                it.pid == loser.pid || (&it.origin, &it.name) == (&loser.origin, &loser.name)
            })
        };
        let is_new = |socket: &Socket| {
            self.sockets
                .iter()
                .all(|old| old.id != socket.id || old.state != State::Listening)
        };
        self.later.iter().any(|(binding, _)| *binding == wanted)
            || self
                .listeners_now
                .iter()
                .any(|socket| socket.binding == wanted && is_new(socket) && is_kin(socket))
    }

    /// As after `[::]` and then `0.0.0.0`, or an optional `::1`.
    pub(super) fn holds_another_address(&self) -> bool {
        let Some(wanted) = self.attempt.binding() else {
            return false;
        };
        self.later
            .iter()
            .any(|(binding, _)| binding.same_port(wanted))
            || self
                .sockets
                .iter()
                .chain(&self.listeners_now)
                .any(|it| it.state == State::Listening && self.holds(it))
    }

    /// The port that it tried instead, for the same purpose as far as one can tell.
    fn next_bind(&self) -> Option<Binding> {
        let wanted = self.attempt.binding()?;
        let is_instead = |next: &Binding| {
            (next.protocol, next.address) == (wanted.protocol, wanted.address)
                && next.port != wanted.port
        };
        self.later.iter().map(|&(next, _)| next).find(is_instead)
    }

    fn declares(&self, node: &NodeView, binding: Binding) -> bool {
        self.loser.process().is_some_and(|process| {
            node.pods
                .declares(&process.origin, binding.protocol, binding.port)
        })
    }

    /// 4040, then 4041. A port that its pod declares is one that it wanted anyway.
    fn walked_on(&self, node: &NodeView) -> bool {
        self.attempt
            .port
            .zip(self.next_bind())
            .is_some_and(|(port, next)| {
                next.port > port
                    && next.port.get() - port.get() <= WALK
                    && !self.declares(node, next)
                    && !self.has_retried()
            })
    }

    /// A resolver draws source ports at random, and takes another where one is refused.
    fn drew_again(&self, node: &NodeView) -> bool {
        let Some((wanted, next)) = self.attempt.binding().zip(self.next_bind()) else {
            return false;
        };
        let mut ports: Vec<u16> = self
            .later
            .iter()
            .map(|(binding, _)| binding.port.get())
            .filter(|&port| port > 1023)
            .collect();
        ports.sort_unstable();
        ports.dedup_by(|a, b| a.abs_diff(*b) <= WALK);
        // A busy resolver draws the same taken port again and again.
        let is_scattered = ports.len() >= SCATTERED;
        if self.declares(node, wanted)
            || self.declares(node, next)
            || self.has_retried() && !is_scattered
        {
            return false;
        }
        // A UDP socket does not say whether it serves, so there only a well-known port is surely a server's.
        let is_served = self
            .later
            .iter()
            .any(|&(binding, listening)| listening && binding.same_port(next));
        !is_served
            && (wanted.protocol == Protocol::Tcp
                || wanted.port.get() > 1023
                || self.error == BindError::Denied && is_scattered)
    }

    fn drew_a_reserved_port(&self, node: &NodeView) -> bool {
        self.attempt.binding().is_some_and(|wanted| {
            self.error == BindError::Denied
                && RESERVED_DRAWS.contains(&wanted.port.get())
                && wanted.address.ip().is_unspecified()
                && !self.attempt.options.reuse_addr
                && !self.has_retried()
                && !self.declares(node, wanted)
        })
    }
}
