//! `portwatch map [NODE]`

mod diff;

use std::path::PathBuf;
use std::process::ExitCode;

use portwatch_cluster::{Cluster, MapPart, NodeFilter, save_snapshot};
use portwatch_diagnose::answers::{Asked, PortFilter, Sight, narrow, uses, uses_with_pods};
use portwatch_diagnose::span;
use portwatch_model::ObjectKind;
use portwatch_model::cluster::{ClusterView, Coverage, StoredMap};

use self::diff::Comparison;
use super::flags::Listing;
use super::object_name::spells;
use super::saved;
use super::source::{explain, read_idle, read_ports};
use super::uses::{spreadsheet, table};
use crate::output::terminal::Terminal;
use crate::output::{Format, as_far_as_seen, nothing};

/// The flags of `map`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A node's name
    node: Option<String>,
    /// Only what can be reached from outside the node
    #[arg(long)]
    exposed: bool,
    /// Also what pods listen on in their own network namespaces, and the Services' own ports
    #[arg(long, conflicts_with_all = ["exposed", "diff"])]
    pod_network: bool,
    /// What has opened, closed or changed owner since this saved `map -o json`; exit 1 if anything has
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
    /// With --diff, exit 0 although some nodes cannot be compared
    #[arg(long, requires = "diff")]
    allow_unseen: bool,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Listing {
        scope,
        source,
        output,
    } = &args.listing;
    let node = args
        .node
        .as_deref()
        .map(|given| match given.split_once('/') {
            Some((kind, name)) if spells(kind, &ObjectKind::Node) => name,
            _ => given,
        });
    let saved = args.diff.as_deref().map(saved::load).transpose()?;
    let is_saving = output.is_data() && saved.is_none();
    let filter = NodeFilter {
        name: node,
        ..source.filter(if is_saving {
            MapPart::Whole
        } else if args.pod_network {
            MapPart::WithoutCalls
        } else {
            MapPart::HostPorts
        })
    };
    let cluster = source.cluster().await?;
    let mut view = read_ports(&cluster, filter).await?;
    if is_saving {
        complete(&cluster, filter, &mut view).await?;
    }
    let (asked, list): (_, fn(&_, _) -> _) = match args.pod_network {
        true => (Asked::PodPorts, uses_with_pods),
        false => (Asked::HostPorts, uses),
    };
    let mut sight = Sight::of(&view, asked);
    narrow(&mut view, scope.namespace.as_deref(), args.exposed);
    if let Some(then) = saved {
        let is_of_some_nodes = filter.name.or(filter.labels).is_some();
        let comparison = Comparison::of(then, view, is_of_some_nodes, &mut sight)?;
        return comparison.report(args.allow_unseen, &sight, output);
    }
    let text = || {
        let uses = list(&view, PortFilter::default());
        if output.format == Some(Format::Csv) {
            return spreadsheet(&uses);
        }
        let stored = node.and_then(|node| view.maps.get(node)?.as_ref().ok());
        let which = if args.exposed {
            "an exposed port"
        } else {
            "a port"
        };
        let ports = match &uses[..] {
            [] => nothing(&format!(
                "No port map or Service shows {which}{}{}.",
                scope.phrase(),
                as_far_as_seen(&sight)
            )),
            uses => table(uses, output.is_wide(), node.is_none()),
        };
        Ok(stored
            .map(|stored| Terminal::stdout().wrap(&heading(stored, &view)))
            .unwrap_or_default()
            + &ports)
    };
    output.print(&sight, || save_snapshot(&view), text)?;
    Ok(ExitCode::SUCCESS)
}

/// Adds what `check` needs of a saved map: which nodes it leaves out, and the idle workloads.
async fn complete(
    cluster: &Cluster,
    filter: NodeFilter<'_>,
    view: &mut ClusterView,
) -> anyhow::Result<()> {
    if filter.name.or(filter.labels).is_some() {
        let all = cluster
            .list_nodes(NodeFilter::default())
            .await
            .map_err(|error| explain(error, "nodes"))?;
        let others = all
            .iter()
            .filter(|it| it.can_run_agent() && !view.nodes.contains_key(&it.name));
        view.coverage.other_nodes = others.count();
        view.coverage.selector = filter
            .labels
            .filter(|_| filter.name.is_none())
            .map(String::from);
    }
    // Without the other nodes' maps, whatever runs only there would look idle.
    if filter.name.is_some() && view.coverage.other_nodes > 0 {
        view.coverage.unlisted.push(Coverage::WORKLOADS.into());
        return Ok(());
    }
    read_idle(cluster, view).await
}

fn heading(StoredMap { map, heartbeat, .. }: &StoredMap, view: &ClusterView) -> String {
    let reserved: Vec<String> = map
        .ephemeral
        .reserved
        .iter()
        .map(ToString::to_string)
        .collect();
    let reserved = if reserved.is_empty() {
        String::new()
    } else {
        format!(" (reserved: {})", reserved.join(","))
    };
    format!(
        "{}: ephemeral range {}{reserved}, NodePort range {}, eBPF {}, written {} ago\n\n",
        map.node,
        map.ephemeral.range,
        map.node_ports,
        map.agent.ebpf.as_str(),
        span(view.now.since(*heartbeat))
    )
}
