//! A call that was seen, with both its ends.

use std::fmt;

use portwatch_model::cluster::{IpNet, Labels};
use portwatch_model::{CallParty, Direction, Port, Protocol, Time};

use super::attempt::{Attempt, End, Ports};
use crate::facts::serving::mesh_proxy;

/// One end of a call.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub(crate) end: End<'a>,
    /// None unless it is a pod.
    pub(crate) party: Option<&'a CallParty>,
}

/// Equal for the ends that any policy treats alike.
pub(super) type SideKey<'a> = (
    Option<&'a CallParty>,
    Option<&'a Labels>,
    Option<(Option<&'a str>, Option<IpNet>)>,
);

impl<'a> Side<'a> {
    pub(super) fn of(end: End<'a>) -> Side<'a> {
        Side { end, party: None }
    }

    /// Empty unless it is a running pod.
    pub(super) fn name(self) -> &'a str {
        self.end.pod.map_or("", |it| it.name)
    }

    pub(crate) fn labels(self) -> Option<&'a Labels> {
        self.end.pod?.labels
    }

    /// Whether it is a pod in a mesh.
    pub(crate) fn has_proxy(self) -> bool {
        matches!(self.end.pod.map(|it| it.ports), Some(Ports::Mapped(it)) if mesh_proxy(it).is_some())
    }

    /// It stands for the callers from outside the cluster whose addresses source NAT has hidden.
    pub(crate) fn is_anyone(self) -> bool {
        self.end.address.is_some_and(|it| it.prefix_len() == 0)
    }

    pub(super) fn key(self) -> SideKey<'a> {
        let is_told_by_labels = self.party.is_some() && !self.end.is_on_host();
        let place = (self.end.node, self.end.address);
        (
            self.party,
            self.labels(),
            (!is_told_by_labels).then_some(place),
        )
    }
}

impl fmt::Display for Side<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.party, self.end.node, self.end.address) {
            (Some(party), ..) => party.object().key().fmt(f),
            (None, Some(node), _) => write!(f, "node {node}"),
            (.., Some(network)) if network.prefix_len() == network.max_prefix_len() => {
                network.addr().fmt(f)
            }
            (.., Some(network)) if !self.is_anyone() => network.fmt(f),
            _ => f.write_str("outside the cluster"),
        }
    }
}

/// The calls of one caller to one port of one callee.
#[derive(Clone, Copy)]
pub(crate) struct SeenCall<'a> {
    pub(crate) caller: Side<'a>,
    pub(crate) callee: Side<'a>,
    pub(crate) protocol: Protocol,
    pub(crate) port: Port,
    /// When it last did. None if it has only failed.
    pub(crate) worked: Option<Time>,
}

impl<'a> SeenCall<'a> {
    /// The end whose policies of that direction count, and the other.
    pub(crate) fn sides(&self, direction: Direction) -> (Side<'a>, Side<'a>) {
        match direction {
            Direction::Incoming => (self.callee, self.caller),
            Direction::Outgoing => (self.caller, self.callee),
        }
    }

    pub(crate) fn attempt(&self) -> Attempt<'a> {
        Attempt {
            caller: self.caller.end,
            callee: self.callee.end,
            protocol: self.protocol,
            port: self.port,
        }
    }

    pub(super) fn key(&self) -> CallId<'a> {
        let (caller, callee) = (self.caller.end, self.callee.end);
        let name = |it: End<'a>| it.pod.map(|it| it.name);
        // A pod may always be called by itself and by its node, and not by their like.
        let is_near =
            name(caller) == name(callee) || caller.is_on_host() && caller.node == callee.node;
        (
            self.callee.key(),
            self.port,
            self.protocol,
            self.caller.key(),
            is_near,
        )
    }
}

/// Equal for the calls that any policy treats alike.
pub(super) type CallId<'a> = (SideKey<'a>, Port, Protocol, SideKey<'a>, bool);
