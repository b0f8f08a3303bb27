//! `portwatch map --diff FILE`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::bail;
use portwatch_diagnose::answers::{Difference, Party, Sight, Weight, differences, narrow, unseen};
use portwatch_diagnose::{name_nodes, span};
use portwatch_model::Time;
use portwatch_model::cluster::ClusterView;
use serde_json::{Value, json};

use crate::kubectl::uses::{address, nodes, number};
use crate::output::csv::csv;
use crate::output::json::{party_json, timestamp};
use crate::output::table::Table;
use crate::output::{Format, Output, Rows, as_far_as_seen, joined, nothing, refuse_gaps};
use crate::status;

/// What has changed since a saved map.
pub(super) struct Comparison {
    changes: Vec<Difference>,
    saved_at: Time,
    now: Time,
}

impl Comparison {
    /// Each view is cut down to what the other has. `now` may be of only some nodes.
    pub(super) fn of(
        mut then: ClusterView,
        mut now: ClusterView,
        is_of_some_nodes: bool,
        sight: &mut Sight,
    ) -> anyhow::Result<Comparison> {
        let (old, new) = (then.coverage.clone(), now.coverage.clone());
        if let Some((saved, asked)) = old.namespace.as_ref().zip(new.namespace.as_ref())
            && saved != asked
        {
            bail!("the saved map has only namespace {saved}");
        }
        narrow(&mut then, new.namespace.as_deref(), new.is_exposed_only);
        narrow(&mut now, old.namespace.as_deref(), old.is_exposed_only);
        if let (Some(namespace), None) = (&old.namespace, &new.namespace) {
            sight.add(
                Weight::Remark,
                format!("Only namespace {namespace} is compared, as the saved map has no other."),
            );
        }
        if old.is_exposed_only && !new.is_exposed_only {
            sight.add(
                Weight::Remark,
                "Only exposed ports are compared, as the saved map has no others.".into(),
            );
        }
        if old.other_nodes > 0 {
            now.nodes.retain(|name, _| then.nodes.contains_key(name));
            sight.add(
                Weight::Remark,
                "Only the nodes of the saved map are compared.".into(),
            );
        }
        if is_of_some_nodes {
            then.nodes.retain(|name, _| now.nodes.contains_key(name));
        }
        if then.nodes.is_empty() || now.nodes.is_empty() {
            bail!("the saved map has none of these nodes");
        }
        if old.lacks_services() {
            sight.add(
                Weight::Gap,
                "The saved map has no Services, so those are not compared.".into(),
            );
        }
        let unseen_then = Vec::from_iter(unseen(&then).into_iter().map(|it| it.node));
        if !unseen_then.is_empty() {
            sight.add(
                Weight::Gap,
                format!(
                    "The saved map does not show all of {}.",
                    name_nodes(&unseen_then)
                ),
            );
        }
        for (verb, these, those) in [("joined", &now, &then), ("left", &then, &now)] {
            let names = Vec::from_iter(
                these
                    .nodes
                    .keys()
                    .filter(|name| !those.nodes.contains_key(*name)),
            );
            if !names.is_empty() {
                sight.add(
                    Weight::Remark,
                    format!("Since then {} {verb} the cluster.", name_nodes(&names)),
                );
            }
        }
        let unseen = BTreeSet::from_iter(
            unseen(&now)
                .into_iter()
                .map(|it| it.node)
                .chain(unseen_then),
        );
        Ok(Comparison {
            changes: differences(&then, &now, &unseen),
            saved_at: then.now,
            now: now.now,
        })
    }

    pub(super) fn report(
        &self,
        allows_unseen: bool,
        sight: &Sight,
        output: &Output<Rows>,
    ) -> anyhow::Result<ExitCode> {
        if self.changes.is_empty() && !allows_unseen {
            refuse_gaps(sight, "say that nothing has changed")?;
        }
        let data = || json!({"savedAt": timestamp(self.saved_at), "changes": Value::from_iter(self.changes.iter().map(to_json))});
        let text = || match self.changes[..] {
            _ if output.format == Some(Format::Csv) => spreadsheet(&self.changes),
            [] => Ok(nothing(&format!(
                "No changes since the map was saved, {} ago{}.",
                span(self.now.since(self.saved_at)),
                as_far_as_seen(sight)
            ))),
            _ => Ok(table(&self.changes, output.is_wide())),
        };
        output.print(sight, data, text)?;
        Ok(status::of(!self.changes.is_empty()))
    }
}

fn to_json(change: &Difference) -> Value {
    let used = &change.used;
    json!({
        "change": change.as_str(),
        "port": used.port.get(),
        "protocol": used.protocol.as_str(),
        "use": used.way.as_str(),
        "addresses": used.addresses,
        "before": Value::from_iter(change.before.iter().map(party_json)),
        "after": Value::from_iter(change.after.iter().map(party_json)),
        "nodes": used.nodes,
    })
}

fn owners(parties: &[Party]) -> String {
    joined(parties.iter().map(Party::with_process), ", ")
}

fn table(changes: &[Difference], is_wide: bool) -> String {
    let mut table = Table::new(["CHANGE", "PORT", "ADDRESS", "USE", "WAS", "IS", "NODES"]);
    for change in changes {
        let used = &change.used;
        let cells = [
            change.as_str().into(),
            format!("{}/{}", number(used), used.protocol),
            address(used),
            used.way.as_str().into(),
            owners(&change.before),
            owners(&change.after),
            nodes(used, is_wide),
        ];
        table.add(cells, None);
    }
    table.render()
}

fn spreadsheet(changes: &[Difference]) -> anyhow::Result<String> {
    let titles = [
        "change",
        "port",
        "protocol",
        "addresses",
        "use",
        "before",
        "after",
        "nodes",
    ];
    let rows = changes.iter().map(|change| {
        let used = &change.used;
        [
            change.as_str().into(),
            number(used),
            used.protocol.to_string(),
            joined(&used.addresses, " "),
            used.way.as_str().into(),
            owners(&change.before),
            owners(&change.after),
            joined(&used.nodes, " "),
        ]
    });
    csv([titles.map(String::from)].into_iter().chain(rows))
}
