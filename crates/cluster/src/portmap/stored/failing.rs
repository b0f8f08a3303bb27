//! The calls that keep failing, and those that rollouts have lost.

use std::net::IpAddr;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::time::Stamp;

/// A call that keeps failing, as this node sees it.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailingCall {
    /// The end that is on this node. Absent for a process in no pod, and for a call that only passes through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pod_uid: Option<String>,
    /// That end is the callee, and this node drops the call on its way.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) incoming: bool,
    /// The caller's address.
    pub(crate) from: IpAddr,
    /// That is the first address of a public /24 or /48.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) network: bool,
    /// The address that is called. For an outgoing call, the one that was dialled.
    pub(crate) to: IpAddr,
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) port: u16,
    /// tcp or udp.
    pub(crate) protocol: String,
    /// refused, unanswered, unreachable, no-source-port or dropped.
    pub(crate) outcome: String,
    /// Why this node drops its packets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drop: Option<String>,
    /// They are dropped in the pod's own network.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) in_pod: bool,
    /// ADDRESS:PORT after this node's NAT, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leads_to: Option<String>,
    pub(crate) since: Stamp,
    /// When it was last seen to fail in this way.
    pub(crate) last: Stamp,
    /// When it last worked, if it has within a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) worked: Option<Stamp>,
    /// Only its drops go on and on, and other tries work.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) intermittent: bool,
    /// The caller has an open or a new connection on that port. For an incoming call, another outsider gets through.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) other_way: bool,
    /// The pod has NAT rules of its own.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) nat: bool,
    /// How the calling pod fares: carries-on, crashes or stays-unready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller: Option<String>,
}

/// Calls that a pod refused as it came or went, within a week.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Loss {
    /// It stands for all pods of its revision.
    pub(crate) pod_uid: String,
    pub(crate) pod_created: Stamp,
    /// start or stop.
    pub(crate) phase: String,
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(crate) port: u16,
    /// tcp or udp.
    pub(crate) protocol: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) port_name: String,
    /// The pod had a readiness probe, or for stop a preStop hook.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) guarded: bool,
    pub(crate) at: Stamp,
}
