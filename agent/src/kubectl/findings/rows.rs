//! Findings as rows of a table, of a spreadsheet and of JSON.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_diagnose::answers::ListedFinding;
use portwatch_diagnose::{Audience, name_nodes, span};
use portwatch_model::{ObjectKind, Severity, Time};
use serde_json::{Value, json};

use crate::output::csv::csv;
use crate::output::json::{finding_json, object_json, timestamp};
use crate::output::table::Table;
use crate::output::{joined, object_name, port_name};

/// Where a finding stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Open,
    Closed,
    /// It was open when its node was last seen.
    Unseen,
}

impl State {
    fn as_str(self) -> &'static str {
        match self {
            State::Open => "open",
            State::Closed => "closed",
            State::Unseen => "unseen",
        }
    }
}

/// One finding.
#[derive(Clone)]
pub(super) struct Row {
    pub(super) fault: ListedFinding,
    pub(super) state: State,
}

impl From<ListedFinding> for Row {
    fn from(fault: ListedFinding) -> Row {
        let state = fault.closed.map_or(State::Open, |_| State::Closed);
        Row { fault, state }
    }
}

/// Which columns are shown.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) is_wide: bool,
    pub(super) has_history: bool,
    pub(super) has_states: bool,
    pub(super) has_rules: bool,
}

fn stamp(time: Option<Time>) -> String {
    time.and_then(timestamp).unwrap_or_default()
}

impl Layout {
    pub(super) fn json(self, Row { fault, state }: &Row) -> Value {
        let mut json = finding_json(&fault.found.draft.worded());
        json["nodes"] = json!(*fault.found.nodes);
        json["since"] = json!(fault.found.draft.since.and_then(timestamp));
        if let Some(rule) = &fault.silenced {
            let object = rule.source.object().map(object_json);
            json["silencedBy"] =
                json!({"source": rule.source.as_str(), "object": object, "entry": rule.entry});
        }
        if self.has_history || self.has_states {
            json["closed"] = json!(fault.closed.and_then(timestamp));
            json["state"] = json!(state.as_str());
        }
        json
    }

    pub(super) fn spreadsheet(self, rows: &[Row], has_titles: bool) -> anyhow::Result<String> {
        let titles = [
            "severity",
            "reason",
            "kind",
            "namespace",
            "name",
            "protocol",
            "port",
            "cause",
            "holder",
            "nodes",
            "state",
            "since",
            "closed",
            "message",
            "rule",
        ];
        let rows = rows.iter().map(|Row { fault, state }| {
            let finding = fault.found.draft.worded();
            [
                finding.reason.severity().as_str().into(),
                finding.reason.to_string(),
                finding.on.kind.to_string(),
                finding.on.namespace.unwrap_or_default(),
                finding.on.name,
                joined(finding.protocol, ""),
                joined(finding.port, ""),
                finding.cause.to_string(),
                joined(finding.holder.map(|it| Audience::EVERYTHING.owner(&it)), ""),
                joined(&*fault.found.nodes, " "),
                state.as_str().into(),
                stamp(fault.found.draft.since),
                stamp(fault.closed),
                finding.problem.message,
                joined(&fault.silenced, ""),
            ]
        });
        let columns = titles.len() - usize::from(!self.has_rules);
        let titles = has_titles.then(|| titles.map(String::from));
        csv(titles
            .into_iter()
            .chain(rows)
            .map(|row| row.into_iter().take(columns)))
    }

    /// One row for each fault, in the order of their first findings. A wide one has each finding.
    pub(super) fn table(self, rows: &[Row], now: Time, has_titles: bool) -> String {
        let (mut groups, mut indexes) = (Vec::<Vec<&Row>>::new(), BTreeMap::new());
        for (index, row) in rows.iter().enumerate() {
            let key = (row.fault.key(), row.state, self.is_wide.then_some(index));
            match indexes.get(&key) {
                Some(&group) => Vec::push(&mut groups[group], row),
                None => {
                    indexes.insert(key, groups.len());
                    groups.push(vec![row]);
                }
            }
        }
        let titles = [
            "SEVERITY",
            "STATE",
            "REASON",
            "NAMESPACE",
            "OBJECT",
            "COUNT",
            "AGE",
            "OPENED",
            "CLOSED",
            "PORT",
            "CAUSE",
            "NODES",
            "RULE",
            "MESSAGE",
        ];
        let mut table = Table::new(titles)
            .ending_in_sentences()
            .hide_unless(self.is_wide, &["PORT", "CAUSE", "NODES"])
            .hide_unless(!self.is_wide, &["COUNT"])
            .hide_unless(self.has_rules, &["RULE"])
            .hide_unless(self.has_states, &["STATE"])
            .hide_unless(!self.has_history, &["AGE"])
            .hide_unless(self.has_history, &["OPENED", "CLOSED"]);
        for group in &groups {
            table.add(
                cells(group, now),
                Some(group[0].fault.found.draft.reason.severity()),
            );
        }
        let text = table.render();
        match text.split_once('\n') {
            Some((_, body)) if !has_titles => body.into(),
            _ => text,
        }
    }
}

fn cells(group: &[&Row], now: Time) -> [String; 14] {
    let (first, all) = (group[0], || group.iter().map(|it| &it.fault.found));
    let finding = first.fault.found.draft.worded();
    let nodes = BTreeSet::from_iter(all().flat_map(|it| &*it.nodes));
    let since = all().filter_map(|it| it.draft.since).min();
    let victim = first.fault.key().victim;
    let object = match (&finding.on.kind, victim.name) {
        _ if all().all(|it| it.draft.on.key() == finding.on.key()) => object_name(&finding.on),
        (ObjectKind::Pod, Some(name)) if victim.kind == "StaticPod" => format!("pod/{name}-*"),
        (ObjectKind::Pod, Some(name)) => format!("{}/{name}", victim.kind.to_lowercase()),
        (kind, _) => format!("{}/*", kind.as_str().to_lowercase()),
    };
    // A risk of a workload is one finding already, which names its nodes.
    let count = if finding.reason.severity() == Severity::Risk {
        nodes.len().max(group.len())
    } else {
        group.len()
    };
    let others = nodes
        .iter()
        .filter(|node| !first.fault.found.nodes.contains(node));
    let message = match &Vec::from_iter(others)[..] {
        [] => finding.problem.message,
        others => format!(
            "{} The same on {}.",
            finding.problem.message,
            name_nodes(others)
        ),
    };
    [
        finding.reason.severity().as_str().into(),
        first.state.as_str().into(),
        finding.reason.to_string(),
        finding.on.namespace.unwrap_or_default(),
        object,
        count.to_string(),
        since
            .map(|since| span(now.since(since)))
            .unwrap_or_default(),
        stamp(since),
        stamp(group.iter().filter_map(|it| it.fault.closed).max()),
        joined(
            finding
                .port
                .zip(finding.protocol)
                .map(|(port, protocol)| port_name(port, protocol)),
            "",
        ),
        finding.cause.to_string(),
        joined(nodes, ","),
        joined(&first.fault.silenced, ""),
        message,
    ]
}
