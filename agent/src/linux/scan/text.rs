//! `scan` as a table.

use std::io::{self, Write};

use portwatch_model::{Holders, Network, Origin, PodUid};

use super::report::{Report, Row, state_name};
use crate::linux::log;
use crate::output::table::Table;
use crate::output::terminal::Terminal;

const MAX_LISTED: usize = 3;

pub(super) fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    if report.rows.is_empty() {
        return match report.port {
            Some(port) => writeln!(out, "No socket is on port {port}."),
            None => writeln!(out, "Nothing listens."),
        };
    }
    let titles = [
        "NETWORK",
        "PROTO",
        "ADDRESS",
        "PORT",
        "STATE",
        "PEER",
        "CONNECTIONS",
        "PROCESS",
        "PID",
        "OWNER",
    ];
    let mut table = Table::new(titles)
        .hide_unless(report.port.is_some(), &["STATE", "PEER"])
        .hide_unless(report.has_connections, &["CONNECTIONS"]);
    report
        .rows
        .iter()
        .for_each(|row| table.add(cells(report, row), None));
    out.write_all(table.render().as_bytes())?;
    let terminal = Terminal::stdout();
    for finding in &report.findings {
        let (severity, object) = (finding.reason.severity(), log::object(&finding.on));
        let reason = terminal.paint(finding.reason.as_str(), severity);
        let (severity, message) = (severity.as_str(), &finding.problem.message);
        let text = format!("\n{reason} ({severity}) on {object}\n  {message}");
        writeln!(out, "{}", terminal.wrap(&text))?;
    }
    Ok(())
}

fn cells(
    report: &Report,
    Row {
        netns,
        network,
        socket,
        connections,
    }: &Row,
) -> [String; 10] {
    let pod = |uid: &PodUid| match report.pods.get(uid) {
        Some(pod) => format!("pod {pod}"),
        None => format!("pod {}", uid.0.get(..8).unwrap_or(&uid.0)),
    };
    let (binding, processes) = (socket.binding, socket.holders.processes());
    [
        match network {
            Network::Host => "host".into(),
            Network::Pod(uid) => pod(uid),
            _ => format!("netns {}", netns.0),
        },
        binding.protocol.to_string(),
        format!(
            "{}{}",
            binding.address.ip(),
            if binding.address.is_v6only() {
                " (v6 only)"
            } else {
                ""
            }
        ),
        binding.port.to_string(),
        state_name(socket.state).into(),
        socket
            .state
            .peer()
            .map(|peer| peer.to_string())
            .unwrap_or_default(),
        connections
            .map(|count| count.to_string())
            .unwrap_or_default(),
        match socket.holders {
            Holders::Kernel => "(kernel)".into(),
            Holders::Unknown | Holders::Unsought => "(unknown)".into(),
            _ => brief(
                processes
                    .iter()
                    .map(|process| process.name.clone())
                    .collect(),
            ),
        },
        brief(
            processes
                .iter()
                .map(|process| process.pid.to_string())
                .collect(),
        ),
        match processes.first().map(|process| &process.origin) {
            Some(Origin::Pod { uid, .. }) => pod(uid),
            Some(Origin::Host { unit: Some(unit) }) => unit.clone(),
            _ => String::new(),
        },
    ]
}

/// `7,8,9 +13`
fn brief(mut items: Vec<String>) -> String {
    items.dedup();
    let more = items.split_off(MAX_LISTED.min(items.len())).len();
    if more == 0 {
        items.join(",")
    } else {
        format!("{} +{more}", items.join(","))
    }
}
