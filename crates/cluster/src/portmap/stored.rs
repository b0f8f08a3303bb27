//! Format version 1, as `docs/portmap.md` and the CRD describe it. Every later release must read what this writes.
//!
//! Reasons, protocols and states are text, so that a reader can pass over what a later release adds.

use std::net::IpAddr;

use portwatch_model::cluster::Labels;
use serde::{Deserialize, Serialize};

use crate::time::Stamp;

pub(super) const FORMAT: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Deserialize)]
pub(super) struct PortMap {
    pub(super) metadata: crate::objects::Version,
    pub(super) status: Option<Status>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) format: u32,
    pub(super) heartbeat: Stamp,
    pub(super) agent: Agent,
    pub(super) ephemeral_range: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) reserved_ports: Vec<String>,
    pub(super) node_port_range: String,
    #[serde(default)]
    pub(super) counts: Counts,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pods: Vec<Pod>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) listeners: Vec<Listener>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) claims: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cuts: Vec<Cut>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) findings_cut: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Agent {
    pub(super) version: String,
    pub(super) ebpf: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ebpf_error: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) limits: Vec<Limit>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Limit {
    pub(super) kind: String,
    pub(super) detail: String,
}

/// For the columns of `kubectl get portmaps`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Counts {
    pub(super) listeners: usize,
    pub(super) claims: usize,
    pub(super) warnings: usize,
    pub(super) risks: usize,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Pod {
    pub(super) uid: String,
    pub(super) namespace: String,
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) workload: Option<Workload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ignore: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Workload {
    pub(super) kind: String,
    pub(super) name: String,
}

/// With no field set, the owner is unknown.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Owner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pod_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) container_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) process: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object: Option<Box<Object>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object {
    pub(super) api_version: String,
    pub(super) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uid: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listener {
    pub(super) port: u16,
    pub(super) protocol: String,
    pub(super) address: IpAddr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) v6only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) kernel_chosen: bool,
    #[serde(default)]
    pub(super) owner: Owner,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub(super) port: u16,
    pub(super) protocol: String,
    #[serde(rename = "hostIP", skip_serializing_if = "Option::is_none")]
    pub(super) host_ip: Option<IpAddr>,
    pub(super) pod_uid: String,
    pub(super) container: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) host_network: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unbound: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) terminating: bool,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Finding {
    pub(super) reason: String,
    pub(super) since: Stamp,
    pub(super) regarding: Object,
    #[serde(default)]
    pub(super) owner: Owner,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) holder: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) port: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) cause: String,
    pub(super) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) redacted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) occurred: Option<Stamp>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Cut {
    #[serde(default)]
    pub(super) owner: Owner,
    pub(super) ports: u32,
}
