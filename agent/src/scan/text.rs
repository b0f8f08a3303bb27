//! `scan` as a table.

use std::io::{self, Write};

use portwatch_model::{Holders, Network, Origin, PodUid};

use super::{Args, Report, Row};

const MAX_PIDS: usize = 3;

pub(super) fn print(report: &Report, args: &Args, out: &mut impl Write) -> io::Result<()> {
    if report.rows.is_empty() {
        return match args.port {
            Some(port) => writeln!(out, "No socket is on port {port}."),
            None => writeln!(out, "Nothing listens."),
        };
    }
    let mut table = tabwriter::TabWriter::new(&mut *out).padding(3);
    let states = if args.port.is_some() { "\tSTATE\tPEER" } else { "" };
    let counts = if args.connections { "\tCONNECTIONS" } else { "" };
    writeln!(table, "NETWORK\tPROTO\tADDRESS\tPORT{states}{counts}\tPROCESS\tPID\tOWNER")?;
    for row in &report.rows {
        writeln!(table, "{}", cells(report, row, args).join("\t"))?;
    }
    table.flush()?;
    for finding in &report.findings {
        let (severity, object) = (finding.reason.severity().as_str(), crate::log::object(&finding.on));
        writeln!(out, "\n{} ({severity}) on {object}\n  {}", finding.reason, finding.message)?;
    }
    Ok(())
}

fn cells(report: &Report, Row { netns, network, socket, connections }: &Row, args: &Args) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let pod = |uid: &PodUid| match report.pods.get(uid) {
        Some(pod) => format!("pod {pod}"),
        None => format!("pod {}", uid.0.get(..8).unwrap_or(&uid.0)),
    };
    let (binding, processes) = (socket.binding, socket.holders.processes());
    let mut cells = vec![
        match network {
            Network::Host => "host".into(),
            Network::Pod(uid) => pod(uid),
            _ => format!("netns {}", netns.0),
        },
        binding.protocol.to_string(),
        format!("{}{}", binding.address.ip(), if binding.address.is_v6only() { " (v6 only)" } else { "" }),
        binding.port.to_string(),
    ];
    if args.port.is_some() {
        cells.extend([
            super::state_name(socket.state).into(),
            or_dash(socket.state.peer().map(|peer| peer.to_string())),
        ]);
    }
    cells.extend(args.connections.then(|| or_dash(connections.map(|count| count.to_string()))));
    let Some(first) = processes.first() else {
        let name = match socket.holders {
            Holders::Kernel => "(kernel)",
            Holders::Nobody => "-",
            _ => "(unknown)",
        };
        cells.extend([name, "-", "-"].map(String::from));
        return cells;
    };
    let mut names: Vec<_> = processes.iter().map(|process| process.name.as_str()).collect();
    names.dedup();
    let brief = |items: Vec<String>| match items.len().checked_sub(MAX_PIDS).filter(|&more| more > 0) {
        Some(more) => format!("{} +{more}", items[..MAX_PIDS].join(",")),
        None => items.join(","),
    };
    cells.push(brief(names.into_iter().map(String::from).collect()));
    cells.push(brief(processes.iter().map(|process| process.pid.to_string()).collect()));
    cells.push(match &first.origin {
        Origin::Pod { uid, .. } => pod(uid),
        Origin::Host { unit } => or_dash(unit.clone()),
    });
    cells
}
