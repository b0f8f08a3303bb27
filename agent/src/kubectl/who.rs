//! `portwatch who PORT`, and the table of ports that `map` shares.

use std::collections::BTreeSet;

use portwatch_cluster::Fields;
use portwatch_diagnose::answers::{Use, Way, uses};
use portwatch_diagnose::name_nodes;
use serde_json::{Value, json};

use super::flags::Listing;
use super::port_query::PortQuery;

use crate::output::table::Table;
use crate::output::{Notes, nothing, port_name};

/// The flags of `who`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A port, such as 8888 or 53/udp
    port: PortQuery,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(
    Args {
        port: query,
        listing: Listing {
            scope,
            source,
            output,
        },
    }: Args,
) -> anyhow::Result<()> {
    let mut notes = Notes::default();
    let view = source.read(None, Fields::Metadata, &mut notes).await?;
    notes.add_nodes(&view);
    let mut uses = uses(&view, query.into());
    uses.retain(|used| scope.includes(used.party.namespace.as_deref()));
    let text = || match uses[..] {
        [] => nothing(&format!(
            "No port map or Service shows port {query}{}.",
            scope.phrase()
        )),
        _ => table(&uses, output.is_wide(), true),
    };
    output.print(
        &notes,
        || json!({"port": query.port.get(), "uses": uses.iter().map(to_json).collect::<Value>()}),
        text,
    )
}

fn to_json(used: &Use) -> Value {
    let party = &used.party;
    let mut json = json!({
        "protocol": used.protocol.as_str(),
        "use": used.way.as_str(),
        "unbound": used.way == Way::UnboundHostPort,
        "addresses": used.addresses,
        "owner": {
            "kind": party.kind,
            "namespace": party.namespace,
            "name": party.name,
            "container": party.container,
            "process": party.process,
        },
        "pods": used.pods,
        "nodes": used.nodes,
    });
    if let Way::Pool(ports) = used.way {
        json["pool"] = json!(ports.to_string());
    }
    json
}

pub(super) fn table(uses: &[Use], is_wide: bool, shows_nodes: bool) -> String {
    let some = |names: &BTreeSet<String>| name_nodes(&Vec::from_iter(names));
    let table = Table::new([
        "PORT",
        "ADDRESS",
        "USE",
        "OWNER",
        "PROCESS",
        "CONTAINER",
        "PODS",
        "NODES",
    ]);
    let mut table = table
        .hide_unless(is_wide, &["CONTAINER", "PODS"])
        .hide_unless(shows_nodes, &["NODES"]);
    for used in uses {
        let party = &used.party;
        let address = match (used.addresses.first(), used.addresses.len()) {
            (None, _) => "*".into(),
            (Some(only), 1) => only.to_string(),
            (Some(first), count) => format!("{first} and {} more", count - 1),
        };
        let way = if used.way == Way::UnboundHostPort {
            "hostPort (not bound)"
        } else {
            used.way.as_str()
        };
        let owner = match (used.pods.first(), &party.namespace) {
            (Some(pod), Some(namespace)) if used.pods.len() == 1 && !is_wide => {
                format!("pod {namespace}/{pod}")
            }
            _ => party.to_string(),
        };
        let nodes = match used.nodes.len() {
            0 => "all".into(),
            _ if is_wide => Vec::from_iter(used.nodes.iter().map(String::as_str)).join(","),
            _ => some(&used.nodes),
        };
        let (process, container) = (
            party.process.clone().unwrap_or_default(),
            party.container.clone().unwrap_or_default(),
        );
        let ports = match used.way {
            Way::Pool(ports) => format!("{ports}/{}", used.protocol),
            _ => port_name(used.port, used.protocol),
        };
        table.add(
            [
                ports,
                address,
                way.into(),
                owner,
                process,
                container,
                some(&used.pods),
                nodes,
            ],
            None,
        );
    }
    table.render()
}
