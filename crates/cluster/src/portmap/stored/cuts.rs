//! What a map says of the entries that it has no room for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::Stamp;

/// Whose entries were cut.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Whose {
    /// Absent for entries that may be anyone's, and for the node's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    /// They are of the node's own processes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) node: bool,
}

/// The entries of one namespace that there was no room for.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct LeftOut {
    #[serde(flatten)]
    pub(crate) whose: Whose,
    /// By warnings, hostPorts, refusals, risks, pods, podPorts, silenced, history and peers, which counts the entries of calls.
    pub(crate) counts: BTreeMap<String, u32>,
}

/// The time of the latest of a namespace's entries that there was no room for.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct HistoryCut {
    #[serde(flatten)]
    pub(crate) whose: Whose,
    pub(crate) until: Stamp,
}
