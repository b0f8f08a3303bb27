//! `portwatch free [PORT]`

use std::process::ExitCode;

use anyhow::bail;
use portwatch_cluster::MapPart;
use portwatch_diagnose::answers::{Asked, Offer, Safety, Sight, Weight};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{Port, PortRange};
use serde_json::{Value, json};

use super::flags::Judging;
use super::port_query::PortQuery;
use super::source::{read_idle, read_ports};
use crate::output::terminal::{Style, Terminal};
use crate::output::{as_far_as_seen, refuse_gaps};
use crate::status;

/// The flags of `free`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A port to judge, such as 22623 or 5353/udp
    port: Option<PortQuery>,
    /// How many ports to offer
    #[arg(long, default_value_t = 5, conflicts_with = "port", value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Offer ports from this range alone, such as 9000-9999
    #[arg(long, conflicts_with = "port")]
    range: Option<PortRange>,
    #[command(flatten)]
    judging: Judging,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let source = &args.judging.source;
    let (cluster, nodes) = (source.cluster().await?, source.filter(MapPart::HostPorts));
    let mut view = read_ports(&cluster, nodes).await?;
    read_idle(&cluster, &mut view).await?;
    let sight = Sight::of(&view, Asked::HostPorts);
    let safety = Safety::new(
        &view,
        args.port.and_then(|query| query.protocol),
        args.judging.node_port_range,
    );
    match args.port {
        Some(query) => judge(&args, query, &safety, &view, sight),
        None => offer(&args, &safety, sight).map(|()| ExitCode::SUCCESS),
    }
}

fn judge(
    args: &Args,
    query: PortQuery,
    safety: &Safety,
    view: &ClusterView,
    mut sight: Sight,
) -> anyhow::Result<ExitCode> {
    let objections = safety.objections(query.port);
    let is_safe = objections.is_empty();
    if is_safe && !args.judging.allow_unseen {
        refuse_gaps(&sight, &format!("call port {query} safe"))?;
    }
    if is_safe && query.port.get() < 1024 {
        sight.add(
            Weight::Remark,
            "A port below 1024 needs root or NET_BIND_SERVICE to bind.".into(),
        );
    }
    let data = || {
        let problems: Value = objections
            .iter()
            .map(|it| json!({"kind": it.kind, "message": it.message}))
            .collect();
        json!({"port": query.port.get(), "safe": is_safe, "problems": problems})
    };
    let terminal = Terminal::stdout();
    let text = || {
        if is_safe {
            let seen = view.live_maps().count();
            return format!(
                "Port {query} is safe on {seen} node{}{}: nothing binds or claims it, the kernel does not hand it out, \
                 it is outside the NodePort range, and it is no well-known default.\n",
                if seen == 1 { "" } else { "s" },
                as_far_as_seen(&sight)
            );
        }
        let reasons: String = objections
            .iter()
            .map(|it| format!("  {}\n", it.message))
            .collect();
        format!(
            "Port {query} is {}.\n{reasons}",
            terminal.paint("not safe", Style::Bad)
        )
    };
    args.judging
        .output
        .print(&sight, data, || Ok(terminal.wrap(&text())))?;
    Ok(status::of(!is_safe))
}

fn offer(args: &Args, safety: &Safety, mut sight: Sight) -> anyhow::Result<()> {
    if !args.judging.allow_unseen {
        refuse_gaps(&sight, "offer a port")?;
    }
    let (ports, reserve): (Vec<u16>, _) = match safety.offer(args.count.into(), args.range) {
        Offer::Ports(ports) => (ports.into_iter().map(Port::get).collect(), None),
        Offer::Reserve(port, command) => {
            sight.add(Weight::Remark, format!(
                "Every unused port is in an ephemeral range. Run this on every node, and then use {port}."
            ));
            (Vec::new(), Some((port.get(), command)))
        }
        Offer::Nothing => bail!(
            "every port in the range is in use, a NodePort or a well-known default; widen --range"
        ),
    };
    if (1..usize::from(args.count)).contains(&ports.len()) {
        sight.add(Weight::Remark, "No more ports are safe.".into());
    }
    let data = || json!({"ports": ports, "reserve": reserve.as_ref().map(|(port, command)| json!({"port": port, "command": command}))});
    let lines = ports
        .iter()
        .map(ToString::to_string)
        .chain(reserve.iter().map(|(_, command)| command.clone()));
    args.judging
        .output
        .print(&sight, data, || Ok(lines.map(|line| line + "\n").collect()))
}
