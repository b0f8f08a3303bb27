//! Who is connected to a node's servers.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::{Binding, Caller, Port, Time};

/// The established connections of one TCP listener.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accepted {
    pub by_peer: BTreeMap<IpAddr, u32>,
    /// Those whose peers a cap has left out.
    pub others: u32,
}

/// What each listener of a namespace has accepted. One that is missing has no connection.
pub type AcceptedByListener = BTreeMap<Binding, Accepted>;

/// A pod's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodName {
    pub namespace: String,
    pub name: String,
}

/// The callers of one TCP port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    /// None for a process in no pod.
    pub pod: Option<PodName>,
    pub port: Port,
    /// With how many connections each has, the busiest first.
    pub callers: Vec<(Caller, u32)>,
    /// The connections of the callers that are left out.
    pub others: u32,
}

/// The callers of a node's pods and host processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peers {
    /// When the oldest part was read.
    pub read: Time,
    /// A port that is missing had no connection, unless its pod is unread.
    pub served: Vec<Served>,
    /// The pods that listen, and whose connections have not been read or do not all fit.
    pub unread: Vec<PodName>,
    /// The same holds of the host's own processes.
    pub is_host_unread: bool,
    /// Rises when a change is worth a write. Other changes go along with the next one. It is not stored.
    pub revision: u64,
}
