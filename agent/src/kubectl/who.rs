//! `portwatch who PORT`

use std::collections::BTreeSet;

use portwatch_cluster::MapPart;
use portwatch_diagnose::answers::{
    Asked, Sight, Use, Way, Weight, narrow, uses, uses_of_cluster_ips, uses_with_pods,
};
use portwatch_diagnose::name_nodes;
use portwatch_model::cluster::ClusterView;
use serde_json::{Value, json};

use super::flags::Listing;
use super::port_query::PortQuery;
use super::source::read_ports;
use super::uses::{spreadsheet, table};
use crate::output::json::party_json;
use crate::output::{Format, as_far_as_seen, nothing};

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
    let part = if args.pod_network {
        MapPart::WithoutCalls
    } else {
        MapPart::HostPorts
    };
    let nodes = source.filter(part);
    let mut view = read_ports(&source.cluster().await?, nodes).await?;
    narrow(&mut view, scope.namespace.as_deref(), false);
    let (uses, mut sight) = if args.pod_network {
        (
            uses_with_pods(&view, query.into()),
            Sight::of(&view, Asked::PodPorts),
        )
    } else {
        (
            uses(&view, query.into()),
            Sight::of(&view, Asked::HostPorts),
        )
    };
    let seen = as_far_as_seen(&sight);
    if uses.is_empty() && !args.pod_network {
        sight.add(Weight::Remark, on_pod_network(&view, query));
    }
    let text = || match uses[..] {
        _ if output.format == Some(Format::Csv) => spreadsheet(&uses),
        [] => Ok(nothing(&format!(
            "No port map or Service shows port {query}{}{}{seen}.",
            if args.pod_network { "" } else { " on a node" },
            scope.phrase()
        ))),
        _ => Ok(table(&uses, output.is_wide(), true)),
    };
    output.print(
        &sight,
        || json!({"port": query.port.get(), "uses": uses.iter().map(to_json).collect::<Value>()}),
        text,
    )
}

/// Says how to ask about the ports that take none of a node's.
fn on_pod_network(view: &ClusterView, query: PortQuery) -> String {
    let services = uses_of_cluster_ips(view, query.into());
    let services = Vec::from_iter(BTreeSet::from_iter(
        services.iter().map(|it| it.party.to_string()),
    ));
    if services.is_empty() {
        return "For what pods listen on in their own networks, add --pod-network.".into();
    }
    format!(
        "On the pod network it is a port of {}. To list Services and pods, add --pod-network.",
        name_nodes(&services)
    )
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
