//! The record of calls, and the part of it that earlier releases had.

use std::ops::Not;

use portwatch_model::cluster::Labels;
use serde::{Deserialize, Serialize};

use super::cuts::HistoryCut;
use crate::time::Stamp;

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Who has called whom within a day. Absent if the agent is told to keep that out.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Calls {
    /// From when on calls have been watched.
    pub(crate) since: Stamp,
    /// Up to when this tells of them. Each AGE below is in seconds before it.
    pub(crate) read: Stamp,
    /// Only the connections that were open at some moments are known.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) sample: bool,
    /// The short times since then in which no agent ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pauses: Vec<Pause>,
    /// Up to when each namespace has lost calls that no log answers for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) cuts: Vec<HistoryCut>,
    /// Nothing is known of a running pod that is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) logs: Vec<CallLog>,
}

/// A time in which calls were not watched.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Pause {
    pub(crate) from: Stamp,
    pub(crate) until: Stamp,
}

/// The calls of one pod, of a workload's pods that have left, or with no namespace of the node's own processes.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallLog {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    /// KIND/NAME. Absent for bare and static pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<String>,
    /// Absent for a workload's pods that have left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pod: Option<String>,
    /// Those of its pod, or of the last to leave. Absent where podPorts has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) labels: Option<Labels>,
    /// Its pods have finished, or have been deleted.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) departed: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) host_network: bool,
    /// It has NAT rules of its own, so a connect that succeeds may have reached only a mesh's proxy.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) nat: bool,
    /// Connections that it holds may be missing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) unread: bool,
    /// Each is ADDRESS AGE [AGE]: from when its pod had the address, and until when.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) addresses: Vec<String>,
    /// Each is CALLER PORT[/udp] AGE, and then any of open=COUNT, tried=AGE, failed=OUTCOME, since=AGE, worked=AGE, drop=CAUSE, in-pod and lasting. CALLER is an address, a network, node, within or others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) incoming: Vec<String>,
    /// The same, with the address that was dialled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) outgoing: Vec<String>,
    /// When the latest incoming call was made that there was no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) incoming_cut: Option<Stamp>,
    /// The same of the outgoing ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outgoing_cut: Option<Stamp>,
}

/// Who is connected to the TCP listeners now. It is a part of calls, and absent with that.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Peers {
    /// When the oldest part was read.
    pub(crate) read: Stamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) served: Vec<Served>,
    /// NAMESPACE/NAME of each pod whose connections have not been read, or do not all fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unread: Vec<String>,
    /// The same holds of the host's own processes.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) host_unread: bool,
}

/// The established connections of one TCP port.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Served {
    /// NAMESPACE/NAME. Absent for a process in no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pod: Option<String>,
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) port: u16,
    /// An address, node or within, and after a space how many connections it has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) callers: Vec<String>,
    /// The connections of the callers that are left out, or are kept as networks.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) others: u32,
}
