//! What a scan found.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::{Finding, Limit, NetnsId, Network, PodRef, PodUid, Port, Socket, State};

/// All that is printed.
pub(super) struct Report {
    pub(super) node: String,
    /// The one that was asked for.
    pub(super) port: Option<Port>,
    pub(super) has_connections: bool,
    /// The host's first, and then by pod and port.
    pub(super) rows: Vec<Row>,
    pub(super) pods: BTreeMap<PodUid, Arc<PodRef>>,
    pub(super) findings: Vec<Finding>,
    pub(super) limits: Vec<Limit>,
}

/// One socket.
pub(super) struct Row {
    pub(super) netns: NetnsId,
    pub(super) network: Network,
    pub(super) socket: Socket,
    pub(super) connections: Option<u32>,
}

pub(super) fn state_name(state: State) -> &'static str {
    match state {
        State::Listening => "listening",
        State::Bound => "bound",
        State::Connected(_) => "connected",
        State::TimeWait(_) => "time-wait",
    }
}
