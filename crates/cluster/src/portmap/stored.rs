//! Format version 1, as `docs/portmap.md` and the CRD describe it. Every later release must read what this writes.
//!
//! Reasons, protocols and states are text, so that a reader can pass over what a later release adds.

use std::net::IpAddr;

use portwatch_model::cluster::Labels;
use serde::{Deserialize, Serialize};

use crate::time::Stamp;

pub(crate) const COLLECTION: &str = "/apis/portwatch.kube/v1/portmaps";
pub(super) const FORMAT: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The object.
#[derive(Deserialize)]
pub(super) struct PortMap {
    pub(super) metadata: crate::objects::Version,
    pub(super) status: Option<Status>,
}

/// One node's map.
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
    pub(super) pools: Vec<Pool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) claims: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cuts: Vec<Cut>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) findings_cut: u32,
}

/// What the agent says of itself.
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

/// One thing that the agent cannot do or see.
#[derive(Deserialize, Serialize)]
pub(super) struct Limit {
    pub(super) kind: String,
    pub(super) detail: String,
}

/// How many entries the lists have, for the columns of `kubectl get portmaps`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Counts {
    pub(super) listeners: usize,
    pub(super) claims: usize,
    pub(super) warnings: usize,
    pub(super) risks: usize,
}

/// A pod that another field names by its uid.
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) r#static: bool,
}

/// What controls a pod.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Workload {
    pub(super) kind: String,
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uid: Option<String>,
}

/// A party to a port. With no field set, it is unknown.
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
    pub(super) executable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object: Option<Box<Object>>,
}

/// A Kubernetes object.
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

/// A listener on the host network.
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
    /// Release 0.1.0 lacks it, so for a workload's pod it is written even if false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reuse_port: Option<bool>,
    #[serde(default)]
    pub(super) owner: Owner,
}

/// A host port that the scheduler counts.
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
    pub(super) unmapped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unbound: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) terminating: bool,
}

/// An open finding.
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

/// An owner with more ports than the map has room for.
#[derive(Deserialize, Serialize)]
pub(super) struct Cut {
    #[serde(default)]
    pub(super) owner: Owner,
    pub(super) ports: u32,
}

/// UDP ports that their owner keeps opening and closing.
#[derive(Deserialize, Serialize)]
pub(super) struct Pool {
    pub(super) ports: String,
    #[serde(default)]
    pub(super) owner: Owner,
}
