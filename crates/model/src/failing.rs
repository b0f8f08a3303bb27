//! The calls that keep failing. A node's map has them, for the controller to judge.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::{CauseName, Demand, Direction, Flow, ObjectKey, Outcome, PacketDrop, PodRef, Time};

/// A call that keeps failing, as the node of one of its ends sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailingCall {
    /// The end that is on this node. None for a process in no pod, and for a call that only passes through.
    pub pod: Option<Arc<PodRef>>,
    pub direction: Direction,
    /// An outgoing call has the address that was dialled. An incoming one is listed only if it is dropped on its way.
    pub flow: Flow,
    /// The caller is the first address of a public /24 or /48.
    pub is_from_network: bool,
    pub outcome: Outcome,
    pub drop: Option<PacketDrop>,
    pub translation: Translation,
    pub since: Time,
    /// When it was last seen to fail in this way.
    pub last: Time,
    /// None if it has not within the day.
    pub worked: Option<Time>,
    /// Only its drops go on and on. Other tries work, as where one replica of several is blocked.
    pub is_intermittent: bool,
    /// Outgoing: the caller has an open or a new connection on that port. Incoming: an outsider gets through to it.
    pub has_other_way: bool,
    /// The pod has NAT rules of its own, as under a mesh.
    pub has_own_nat: bool,
    pub fate: Option<CallerFate>,
    /// Rises each time that the failure has gone on twice as long, so that a later `last` is written. It is not stored.
    pub confirmations: u8,
}

impl FailingCall {
    pub fn namespace(&self) -> Option<&str> {
        self.pod.as_ref().map(|it| it.namespace.as_str())
    }

    /// Its part of a total that counts failing calls.
    pub fn demand(&self) -> Demand<'_> {
        let uid = self.pod.as_ref().map(|it| &it.uid);
        Demand::one(self.namespace(), (uid, self.direction))
    }
}

/// What the NAT of the caller's node has made of the address that was dialled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Translation {
    #[default]
    Unknown,
    Untranslated,
    To(SocketAddr),
}

impl Translation {
    pub fn of(dialled: SocketAddr, leads_to: SocketAddr) -> Translation {
        if dialled == leads_to {
            Translation::Untranslated
        } else {
            Translation::To(leads_to)
        }
    }

    pub fn address(self) -> Option<SocketAddr> {
        match self {
            Translation::To(address) => Some(address),
            _ => None,
        }
    }
}

/// How a pod fares while its call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallerFate {
    /// It has been Ready all the same.
    CarriesOn,
    /// Two of its runs have ended with an error right after a try.
    Crashes,
    StaysUnready,
}

impl CallerFate {
    pub const ALL: [CallerFate; 3] = [
        CallerFate::CarriesOn,
        CallerFate::Crashes,
        CallerFate::StaysUnready,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            CallerFate::CarriesOn => "carries-on",
            CallerFate::Crashes => "crashes",
            CallerFate::StaysUnready => "stays-unready",
        }
    }
}

/// One series of the controller's gauge of failing calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FailingSeries {
    /// A workload, a pod that has none, or a node. None for an address that nothing in the cluster has.
    pub caller: Option<ObjectKey>,
    /// The same, or a Service.
    pub callee: Option<ObjectKey>,
    pub cause: CauseName,
}
