//! The rows of ports that `who` and `map` share.

use portwatch_diagnose::answers::{Use, Way};
use portwatch_diagnose::name_nodes;

use crate::output::csv::csv;
use crate::output::joined;
use crate::output::table::Table;

/// The port, or a pool's range.
pub(super) fn number(used: &Use) -> String {
    match used.way {
        Way::Pool(ports) => ports.to_string(),
        _ => used.port.to_string(),
    }
}

pub(super) fn address(used: &Use) -> String {
    match (used.addresses.first(), used.addresses.len()) {
        (None, _) => "*".into(),
        (Some(only), 1) => only.to_string(),
        (Some(first), count) => format!("{first} and {} more", count - 1),
    }
}

pub(super) fn nodes(used: &Use, is_wide: bool) -> String {
    match used.nodes.len() {
        0 => "all".into(),
        _ if is_wide => joined(&used.nodes, ","),
        _ => name_nodes(&Vec::from_iter(&used.nodes)),
    }
}

pub(super) fn spreadsheet(uses: &[Use]) -> anyhow::Result<String> {
    let titles = [
        "port",
        "protocol",
        "addresses",
        "use",
        "unbound",
        "kind",
        "namespace",
        "name",
        "container",
        "process",
        "pods",
        "nodes",
    ];
    let rows = uses.iter().map(|used| {
        let party = used.party.clone();
        [
            number(used),
            used.protocol.to_string(),
            joined(&used.addresses, " "),
            used.way.as_str().into(),
            (used.way == Way::UnboundHostPort).to_string(),
            party.kind,
            party.namespace.unwrap_or_default(),
            party.name.unwrap_or_default(),
            party.container.unwrap_or_default(),
            party.process.unwrap_or_default(),
            joined(&used.pods, " "),
            joined(&used.nodes, " "),
        ]
    });
    csv([titles.map(String::from)].into_iter().chain(rows))
}

pub(super) fn table(uses: &[Use], is_wide: bool, shows_nodes: bool) -> String {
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
        let (process, container) = (
            party.process.clone().unwrap_or_default(),
            party.container.clone().unwrap_or_default(),
        );
        table.add(
            [
                format!("{}/{}", number(used), used.protocol),
                address(used),
                way.into(),
                owner,
                process,
                container,
                name_nodes(&Vec::from_iter(&used.pods)),
                nodes(used, is_wide),
            ],
            None,
        );
    }
    table.render()
}
