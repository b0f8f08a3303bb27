//! Format version 1, as `docs/portmap.md` describes it. Every later release must read what this writes.
//!
//! Reasons, protocols and states are text, so that a reader can pass over what a later release adds.
//! The CRD's schema is derived from these types, so their doc comments are what `kubectl explain` shows.

mod calls;
mod cuts;
mod failing;

use std::net::IpAddr;

use portwatch_model::cluster::Labels;
use serde::{Deserialize, Serialize};

pub(super) use self::calls::{CallLog, Calls, Pause, Peers, Served};
pub(super) use self::cuts::{HistoryCut, LeftOut, Whose};
pub(super) use self::failing::{FailingCall, Loss};
use super::metadata::MapMetadata;
use crate::time::Stamp;

pub(super) const FORMAT: u32 = 1;
#[cfg(test)]
const RANGE: &str = "^[0-9]+(-[0-9]+)?$";

pub(crate) fn resource() -> kube::api::ApiResource {
    crate::raw::resource("portwatch.kube", "PortMap", "portmaps")
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The object.
#[derive(Deserialize)]
pub(super) struct PortMap<S = Status> {
    pub(super) metadata: MapMetadata,
    pub(super) status: Option<S>,
}

/// What the agent saw.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    /// The version of this format.
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(super) format: u32,
    /// When the agent last wrote, by the API server's clock. It writes at least every 10 minutes.
    pub(super) heartbeat: Stamp,
    pub(super) agent: Agent,
    /// net.ipv4.ip_local_port_range.
    #[cfg_attr(test, schemars(pattern(RANGE)))]
    pub(super) ephemeral_range: String,
    /// net.ipv4.ip_local_reserved_ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(inner(pattern(RANGE))))]
    pub(super) reserved_ports: Vec<String>,
    /// The NodePort range that the agent was given.
    #[cfg_attr(test, schemars(pattern(RANGE)))]
    pub(super) node_port_range: String,
    #[serde(default)]
    pub(super) counts: Counts,
    /// Each pod that another field names by its uid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pods: Vec<Pod>,
    /// TCP listeners and unconnected UDP sockets on the host network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) listeners: Vec<Listener>,
    /// UDP ports that are not among the listeners, since they do not last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pools: Vec<Pool>,
    /// Host ports that the scheduler counts against pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) claims: Vec<Claim>,
    /// What running pods listen on and declare. Nothing is known of a pod that is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) pod_ports: Vec<PodGroup>,
    /// Closed ports that keep turning callers away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) refusals: Vec<Refusal>,
    /// Calls that keep failing. Absent where they are not watched, or the agent is told to keep calls out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failing_calls: Option<Vec<FailingCall>>,
    /// Calls that pods refused as they came or went.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) losses: Vec<Loss>,
    /// The open findings that are not silenced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<Finding>,
    /// Owners with more ports than the map has room for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cuts: Vec<Cut>,
    /// How many findings are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) findings_cut: u32,
    /// What there was no room for, by namespace.
    // The migration guesses it where it is absent, so it is written even if empty where a guess would be wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) left_out: Option<Vec<LeftOut>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) silenced: Option<Silenced>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) history: Option<History>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) peers: Option<Peers>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) calls: Option<Calls>,
}

/// What the agent says of itself.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Agent {
    pub(super) version: String,
    /// fexit, kprobe, tracepoint, disabled or unavailable.
    pub(super) ebpf: String,
    /// Why eBPF is unavailable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ebpf_error: String,
    /// What else the agent cannot do or see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) limits: Vec<Limit>,
    /// The optional features that this node lacks. They fire no alert.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) omissions: Vec<Limit>,
    /// One of the limits may hide listeners on the host network.
    // The migration guesses it where it is absent, so it is written even if false where a limit would make it seem true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) misses_listeners: Option<bool>,
    /// The agent wrote this map as it stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) stopped: bool,
}

/// One thing that the agent cannot do or see.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Limit {
    pub(super) kind: String,
    pub(super) detail: String,
}

/// How many entries the lists have, for the columns of `kubectl get portmaps`.
#[derive(Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Counts {
    pub(super) listeners: usize,
    pub(super) claims: usize,
    pub(super) warnings: usize,
    pub(super) risks: usize,
}

/// A pod that another field names by its uid.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Pod {
    /// For a static pod, its config hash or the uid in its manifest.
    pub(super) uid: String,
    pub(super) namespace: String,
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) workload: Option<Workload>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) labels: Labels,
    /// The uid of an earlier pod in this list. This pod has that one's annotation, and its labels but for those that are given here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) like: Option<String>,
    /// The annotation portwatch.kube/ignore, of a pod that has a host port, a refusal, a failing call, a loss or an InvalidIgnore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ignore: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) r#static: bool,
}

/// What controls a pod.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Workload {
    pub(super) kind: String,
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) api_version: String,
    /// Known only of the pod's own controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uid: Option<String>,
}

/// A party to a port. With no field set, it is unknown.
#[derive(Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Owner {
    /// The pod. One that is missing from `pods` is not listed by the API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pod_uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) container: Option<String>,
    /// For a pod that is not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) container_id: Option<String>,
    /// The process's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) process: Option<String>,
    /// The whole name, where the kernel has cut that of the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) executable: Option<String>,
    /// The systemd unit of a process in no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unit: Option<String>,
    /// The kernel itself holds the socket.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) kernel: bool,
    /// A Service or a workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object: Option<Box<Object>>,
}

/// A Kubernetes object.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Listener {
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(super) port: u16,
    /// tcp or udp.
    pub(super) protocol: String,
    pub(super) address: IpAddr,
    /// The address is :: and does not cover IPv4.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) v6only: bool,
    /// The kernel chose the port, not the program.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) kernel_chosen: bool,
    /// The socket is known to have SO_REUSEPORT.
    // The migration guesses it where it is absent, so for a workload's pod it is written even if false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reuse_port: Option<bool>,
    /// Who holds the socket. Empty if unknown.
    #[serde(default)]
    pub(super) owner: Owner,
}

/// A host port that the scheduler counts.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(super) port: u16,
    /// tcp, udp or sctp.
    pub(super) protocol: String,
    /// Absent for every address.
    #[serde(rename = "hostIP", skip_serializing_if = "Option::is_none")]
    pub(super) host_ip: Option<IpAddr>,
    pub(super) pod_uid: String,
    pub(super) container: String,
    /// If not, the claim is a NAT rule, unless it is unmapped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) host_network: bool,
    /// The claim is a native sidecar's, for which the kubelet makes no rule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unmapped: bool,
    /// Nothing listens on the container port.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unbound: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) terminating: bool,
}

/// A finding.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Finding {
    pub(super) reason: String,
    pub(super) since: Stamp,
    /// The affected pod, or the Node.
    pub(super) regarding: Object,
    /// Who is affected.
    #[serde(default)]
    pub(super) owner: Owner,
    /// The other party.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) holder: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(super) port: Option<u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) cause: String,
    pub(super) message: String,
    /// The Event's message under redact, where that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) redacted: Option<String>,
    /// Beside redacted: the Event's message by default, without other namespaces' pods and processes.
    #[serde(rename = "withoutStrangers", skip_serializing_if = "Option::is_none")]
    pub(super) without_strangers: Option<String>,
    /// In place of that: the parties compete for a host port, so by default the Event has the whole message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) rivals: bool,
    /// For what recurs, the occurrence that the message tells of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) occurred: Option<Stamp>,
    /// How many more findings it stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) others: u32,
}

/// An owner with more ports than the map has room for.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Cut {
    /// Whose ports they are.
    #[serde(default)]
    pub(super) owner: Owner,
    /// How many are left out.
    pub(super) ports: u32,
}

/// UDP ports that their owner keeps opening and closing.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Pool {
    /// A range that has them all.
    #[cfg_attr(test, schemars(pattern(RANGE)))]
    pub(super) ports: String,
    /// Whose ports they are.
    #[serde(default)]
    pub(super) owner: Owner,
}

/// Pods of one workload that have equal ports.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct PodGroup {
    pub(super) namespace: String,
    /// KIND/NAME. Absent for bare and static pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) workload: Option<String>,
    /// Each pod's name, and after spaces its addresses.
    pub(super) pods: Vec<String>,
    /// Up to 2 KiB of their labels. Absent if the agent is told to keep calls out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) labels: Option<Labels>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) host_network: bool,
    /// They have listeners that are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) partial: bool,
    /// They have NAT or other stateful rules of their own, so a call may need no socket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) nat: bool,
    /// The container that is most likely the server, if that listens nowhere while another does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) silent_server: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) containers: Vec<ContainerPorts>,
}

/// The ports of one process in a container, or those of a container that no process has.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct ContainerPorts {
    /// Absent for a holder in none of the pod's containers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) process: String,
    /// Each is [NAME=][ADDRESS:]PORT[/PROTOCOL]. It is declared if it has =, and listens if it has an address. The address * is both families, and closed means that it was open.
    pub(super) ports: Vec<String>,
}

/// A closed port that keeps turning callers away.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Refusal {
    /// Absent for a port of the host that no pod declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pod_uid: Option<String>,
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub(super) port: u16,
    /// tcp or udp.
    pub(super) protocol: String,
    /// The calls are to the node, at a hostPort that should lead to the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) host_port: bool,
    /// The address that is called.
    pub(super) address: IpAddr,
    pub(super) since: Stamp,
    /// The first few: an address, node for the node's own, or within for the pod's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) callers: Vec<String>,
}

/// What the agent has been told to silence, and what it silences now.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct Silenced {
    /// The entries of --ignore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) ignore: Vec<String>,
    /// The entries of --ignore-process.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) ignore_processes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<SilencedFinding>,
    /// How many findings are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) cut: u32,
}

/// A finding, and what silences it.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct SilencedFinding {
    pub(super) by: Silencer,
    pub(super) finding: Finding,
}

/// A rule that silences.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Silencer {
    /// ignore, ignoreProcesses, annotation, or template for the annotation in a pod template.
    pub(super) source: String,
    /// KIND/NAME of what is annotated, in the affected pod's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) object: Option<String>,
    pub(super) entry: String,
}

/// The Warnings that have closed within a day.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(super) struct History {
    /// When the first agent began to keep it.
    pub(super) began: Stamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) findings: Vec<ClosedFinding>,
    /// When the latest of those closed that there was no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cut_until: Option<Stamp>,
    /// The same for each namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) cuts: Vec<HistoryCut>,
}

/// A finding, and when it closed.
#[derive(Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct ClosedFinding {
    pub(super) closed: Stamp,
    pub(super) finding: Finding,
}
