//! `portwatch scan`

mod json;
mod report;
mod text;

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use portwatch_diagnose::Snapshot;
use portwatch_host::{Host, Purpose};
use portwatch_model::{
    Address, Answer, AskConnections, AskListeners, AskNamespaces, AskPort, Depth, Detail, Exchange,
    NetnsId, Network, Port, Protocol, Query, Socket, State,
};

use self::report::{Report, Row};
use crate::linux::settings::{Node, Rules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

/// The flags of `scan`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Show every socket on this port, in any state
    port: Option<Port>,
    /// Count each TCP listener's connections
    #[arg(long)]
    connections: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    node: Node,
    #[command(flatten)]
    rules: Rules,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let report = scan(args)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    match args.output {
        Format::Json => json::print(&report, &mut out)?,
        Format::Table => text::print(&report, &mut out)?,
    }
    out.flush()?;
    for limit in report
        .limits
        .iter()
        .filter(|_| args.output == Format::Table)
    {
        let _ = writeln!(std::io::stderr(), "portwatch: {}", limit.detail);
    }
    Ok(())
}

fn scan(args: &Args) -> anyhow::Result<Report> {
    let node = args.node.name()?;
    let mut host = Host::open(Purpose::Scan, args.node.ebpf(), None)?;
    let mut answers = host.answer(&[AskNamespaces { depth: Depth::All }.into()]);
    let namespaces: Vec<NetnsId> = match answers.first().map(|answer| &answer.exchange) {
        Some(Exchange::Namespaces(_, Some(list))) => list.all.keys().copied().collect(),
        _ => Vec::new(),
    };
    let mut queries: Vec<_> = namespaces
        .iter()
        .map(|&netns| {
            Query::Listeners(AskListeners {
                netns,
                detail: Detail::Full,
                room: usize::MAX,
            })
        })
        .collect();
    for (port, protocol) in args
        .port
        .into_iter()
        .flat_map(|port| [(port, Protocol::Tcp), (port, Protocol::Udp)])
    {
        queries.extend(namespaces.iter().map(|&netns| {
            Query::Port(AskPort {
                netns,
                protocol,
                port,
                address: Address::ANY,
                listeners_only: false,
            })
        }));
    }
    answers.extend(host.answer(&queries));
    let count = |answer: &Answer| {
        let Exchange::Listeners(AskListeners { netns, .. }, Some(ref listeners)) = answer.exchange
        else {
            return None;
        };
        let is_shown = |socket: &Socket| args.port.is_none_or(|port| port == socket.binding.port);
        let is_asked_for = args.connections && listeners.sockets.iter().flatten().any(is_shown);
        let is_crowded = listeners
            .ephemeral
            .is_mostly_used_by(listeners.sockets_in_use);
        (is_asked_for || is_crowded).then_some(AskConnections { netns }.into())
    };
    answers.extend(host.answer(&answers.iter().filter_map(count).collect::<Vec<_>>()));

    let pods = portwatch_host::pod_names();
    let mut rows = rows(&answers, args);
    let snapshot = Snapshot::new(&node, args.rules.node_port_range, &pods, answers);
    let findings = snapshot.findings(args.port, &args.rules.silence());
    let pods: BTreeMap<_, _> = pods.into_iter().map(|pod| (pod.uid.clone(), pod)).collect();
    rows.sort_by_cached_key(|row| {
        let (rank, name) = match &row.network {
            Network::Host => (0, None),
            Network::Pod(uid) => (
                1,
                Some(
                    pods.get(uid)
                        .map_or_else(|| uid.to_string(), ToString::to_string),
                ),
            ),
            _ => (2, None),
        };
        let pid = row
            .socket
            .holders
            .processes()
            .first()
            .map(|process| process.pid);
        (
            rank,
            name,
            row.netns,
            row.socket.binding,
            row.socket.state,
            pid,
        )
    });
    Ok(Report {
        node,
        port: args.port,
        has_connections: args.connections,
        rows,
        pods,
        findings,
        limits: host.limits(),
    })
}

fn rows(answers: &[Answer], args: &Args) -> Vec<Row> {
    let counts: BTreeMap<_, _> = answers
        .iter()
        .filter_map(|it| match &it.exchange {
            Exchange::Connections(query, Some(counts)) => Some((query.netns, counts)),
            _ => None,
        })
        .collect();
    let mut rows = Vec::new();
    for answer in answers {
        let (netns, network, sockets) = match &answer.exchange {
            Exchange::Listeners(query, Some(it)) if args.port.is_none() => {
                (query.netns, &it.network, it.sockets.as_ref())
            }
            Exchange::Port(query, Some(it)) => (query.netns, &it.network, Some(&it.sockets)),
            _ => continue,
        };
        rows.extend(sockets.into_iter().flatten().map(|socket| {
            let is_counted = args.connections
                && socket.state == State::Listening
                && socket.binding.protocol == Protocol::Tcp;
            let accepted = counts
                .get(&netns)
                .filter(|_| is_counted)
                .map(|counts| &counts.accepted);
            let connections =
                accepted.map(|accepted| accepted.get(&socket.binding).copied().unwrap_or(0));
            Row {
                netns,
                network: network.clone(),
                socket: socket.clone(),
                connections,
            }
        }));
    }
    rows
}
