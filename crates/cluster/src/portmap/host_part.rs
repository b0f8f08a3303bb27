//! The part of a stored map that tells of the host's ports. The rest is most of a map, and slow to read.

use serde::Deserialize;

use super::stored::{Agent, Claim, Cut, Listener, Pod, Pool, Status};
use crate::time::Stamp;

/// Those fields of [`Status`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HostPart {
    format: u32,
    heartbeat: Stamp,
    agent: Agent,
    ephemeral_range: String,
    #[serde(default)]
    reserved_ports: Vec<String>,
    node_port_range: String,
    #[serde(default)]
    pods: Vec<Pod>,
    #[serde(default)]
    listeners: Vec<Listener>,
    #[serde(default)]
    pools: Vec<Pool>,
    #[serde(default)]
    claims: Vec<Claim>,
    #[serde(default)]
    cuts: Vec<Cut>,
}

impl From<HostPart> for Status {
    fn from(part: HostPart) -> Status {
        Status {
            format: part.format,
            heartbeat: part.heartbeat,
            agent: part.agent,
            ephemeral_range: part.ephemeral_range,
            reserved_ports: part.reserved_ports,
            node_port_range: part.node_port_range,
            pods: part.pods,
            listeners: part.listeners,
            pools: part.pools,
            claims: part.claims,
            cuts: part.cuts,
            counts: Default::default(),
            pod_ports: Vec::new(),
            refusals: Vec::new(),
            failing_calls: None,
            losses: Vec::new(),
            findings: Vec::new(),
            findings_cut: 0,
            left_out: None,
            silenced: None,
            history: None,
            peers: None,
            calls: None,
        }
    }
}
