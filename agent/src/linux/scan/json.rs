//! `scan -o json`. Programs rely on these fields: add to them, and change none.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};

use portwatch_model::{Finding, Holders, Network, Origin, PodUid, Process};
use serde::Serialize;

use super::report::{Report, Row, state_name};
use crate::linux::log;

#[derive(Serialize)]
struct Scan<'a> {
    node: &'a str,
    ports: Vec<Socket<'a>>,
    findings: Vec<FindingJson<'a>>,
    limits: Vec<Limit<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Socket<'a> {
    protocol: &'static str,
    address: IpAddr,
    port: u16,
    v6_only: bool,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<SocketAddr>,
    host_network: bool,
    network_namespace: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    network_pod: Option<Pod<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connections: Option<u32>,
    held_by: &'static str,
    owners: Vec<Owner<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Owner<'a> {
    pid: u32,
    process: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<Pod<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container_id: Option<&'a str>,
}

#[derive(Serialize)]
struct Pod<'a> {
    uid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    reason: &'static str,
    severity: &'static str,
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    message: &'a str,
}

#[derive(Serialize)]
struct Limit<'a> {
    kind: &'a str,
    detail: &'a str,
}

pub(super) fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let scan = Scan {
        node: &report.node,
        ports: report.rows.iter().map(|row| socket(report, row)).collect(),
        findings: report.findings.iter().map(found).collect(),
        limits: report
            .limits
            .iter()
            .map(|limit| Limit {
                kind: limit.kind.as_str(),
                detail: &limit.detail,
            })
            .collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &scan)?;
    writeln!(out)
}

fn socket<'a>(
    report: &'a Report,
    Row {
        netns,
        network,
        socket,
        connections,
    }: &'a Row,
) -> Socket<'a> {
    Socket {
        protocol: socket.binding.protocol.as_str(),
        address: socket.binding.address.ip(),
        port: socket.binding.port.get(),
        v6_only: socket.binding.address.is_v6only(),
        state: state_name(socket.state),
        peer: socket.state.peer(),
        host_network: *network == Network::Host,
        network_namespace: netns.0,
        network_pod: if let Network::Pod(uid) = network {
            Some(pod(report, uid))
        } else {
            None
        },
        fixed: socket.options.map(|options| options.fixed),
        connections: *connections,
        held_by: match socket.holders {
            Holders::Processes(_) => "process",
            Holders::Kernel => "kernel",
            Holders::Nobody => "nobody",
            Holders::Unknown | Holders::Unsought => "unknown",
        },
        owners: socket
            .holders
            .processes()
            .iter()
            .map(|process| owner(report, process))
            .collect(),
    }
}

fn owner<'a>(report: &'a Report, process: &'a Process) -> Owner<'a> {
    Owner {
        pid: process.pid,
        process: &process.name,
        executable: process.executable.as_deref(),
        unit: if let Origin::Host { unit } = &process.origin {
            unit.as_deref()
        } else {
            None
        },
        pod: process.origin.pod().map(|uid| pod(report, uid)),
        container_id: process.origin.container_id(),
    }
}

fn pod<'a>(report: &'a Report, uid: &'a PodUid) -> Pod<'a> {
    let known = report.pods.get(uid);
    Pod {
        uid: &uid.0,
        namespace: known.map(|pod| &*pod.namespace),
        name: known.map(|pod| &*pod.name),
    }
}

fn found(finding: &Finding) -> FindingJson<'_> {
    FindingJson {
        reason: finding.reason.as_str(),
        severity: finding.reason.severity().as_str(),
        object: log::object(&finding.on),
        protocol: finding.protocol.map(|protocol| protocol.as_str()),
        port: finding.port.map(|port| port.get()),
        message: &finding.problem.message,
    }
}
