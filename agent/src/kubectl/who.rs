//! `portwatch who PORT`

use portwatch_cluster::MapPart;
use portwatch_diagnose::answers::{Use, Way, uses, uses_with_pods};
use portwatch_diagnose::name_nodes;
use portwatch_model::cluster::ClusterView;
use serde_json::{Value, json};

use super::flags::{Listing, Scope};
use super::port_query::PortQuery;
use super::source::read_ports;
use super::uses::{spreadsheet, table};
use crate::output::json::party_json;
use crate::output::{Format, Notes, nothing};

/// The flags of `who`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A port, such as 8888 or 53/udp
    port: PortQuery,
    /// Also what pods listen on in their own network namespaces
    #[arg(long)]
    pod_network: bool,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (
        query,
        Listing {
            scope,
            source,
            output,
        },
    ) = (args.port, args.listing);
    let mut notes = Notes::default();
    let part = if args.pod_network {
        MapPart::Whole
    } else {
        MapPart::HostPorts
    };
    let nodes = source.filter(part);
    let view = read_ports(&source.cluster().await?, nodes, &mut notes).await?;
    notes.add_nodes(&view);
    let mut uses = if args.pod_network {
        note_pods(&view, &scope, &mut notes);
        uses_with_pods(&view, query.into())
    } else {
        uses(&view, query.into())
    };
    uses.retain(|used| scope.includes(used.party.namespace.as_deref()));
    let text = || match uses[..] {
        _ if output.format == Some(Format::Csv) => spreadsheet(&uses),
        [] => Ok(nothing(&format!(
            "No port map or Service shows port {query}{}.",
            scope.phrase()
        ))),
        _ => Ok(table(&uses, output.is_wide(), true)),
    };
    output.print(
        &notes,
        || json!({"port": query.port.get(), "uses": uses.iter().map(to_json).collect::<Value>()}),
        text,
    )
}

fn note_pods(view: &ClusterView, scope: &Scope, notes: &mut Notes) {
    // A node that has an agent has at least that pod.
    let without = view.last_maps().filter(|(_, map)| map.pods.is_empty());
    let without = Vec::from_iter(without.map(|(node, _)| &node.name));
    if !without.is_empty() {
        notes.add(format!(
            "The port map of {} tells of no pod's listeners: is its agent older?",
            name_nodes(&without)
        ));
    }
    let pods = view.last_maps().flat_map(|(_, map)| &map.pods);
    let partial = pods.filter(|it| {
        it.ports.is_partial && !it.ports.host_network && scope.includes(Some(&it.ports.namespace))
    });
    let partial = Vec::from_iter(partial.map(|it| format!("{}/{}", it.ports.namespace, it.name)));
    if !partial.is_empty() {
        notes.add(format!(
            "Some listeners of {} are left out.",
            name_nodes(&partial)
        ));
    }
}

fn to_json(used: &Use) -> Value {
    let mut json = json!({
        "protocol": used.protocol.as_str(),
        "use": used.way.as_str(),
        "unbound": used.way == Way::UnboundHostPort,
        "addresses": used.addresses,
        "owner": party_json(&used.party),
        "pods": used.pods,
        "nodes": used.nodes,
    });
    if let Way::Pool(ports) = used.way {
        json["pool"] = json!(ports.to_string());
    }
    json
}
