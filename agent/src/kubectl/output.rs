//! What the commands share in printing. Answers go to standard output, and notes to standard error.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use portwatch_diagnose::Voice;
use portwatch_diagnose::cluster::{Blindness, Unseen, name_nodes, unseen};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{Finding, ObjectRef, Port, Protocol, Time};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
}

#[derive(Debug, clap::Args)]
pub(super) struct Output {
    /// More columns, or a format for programs
    #[arg(short = 'o', long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Document<'a, T> {
    #[serde(flatten)]
    answer: T,
    unseen: Vec<Value>,
    notes: &'a [String],
}

impl Output {
    pub(super) fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }

    /// Prints `data` for a program or `text` for a person, and then the notes.
    pub(super) fn print<T: Serialize>(
        &self,
        notes: &Notes,
        data: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let unseen = notes
            .unseen
            .iter()
            .map(|it| json!({"node": it.node, "reason": it.why.as_str()}))
            .collect();
        let document = || Document {
            answer: data(),
            unseen,
            notes: &notes.lines,
        };
        let printed = match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(&document())? + "\n",
            Some(Format::Yaml) => serde_saphyr::to_string(&serde_json::to_value(document())?)?,
            Some(Format::Wide) | None => text(),
        };
        // A reader that stops early must not turn a failed check into a success.
        match std::io::stdout().write_all(printed.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                return Err(error.into());
            }
            _ => notes
                .lines
                .iter()
                .for_each(|note| remark(&format!("Note: {note}"))),
        }
        Ok(())
    }
}

pub(super) fn remark(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// The text of an answer that has no rows. As with kubectl, standard output stays empty.
pub(super) fn nothing(line: &str) -> String {
    remark(line);
    String::new()
}

/// What an answer does not cover.
#[derive(Default)]
pub(super) struct Notes {
    lines: Vec<String>,
    unseen: Vec<Unseen>,
    /// Those of the lines that tell of ports that may be in use unseen.
    gaps: Vec<String>,
}

impl Notes {
    pub(super) fn add(&mut self, line: String) {
        self.lines.push(line);
    }

    pub(super) fn add_gap(&mut self, line: String) {
        self.gaps.push(line.clone());
        self.lines.push(line);
    }

    /// An error that says what `claim` would overlook.
    pub(super) fn refuse_gaps(&self, claim: &str) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.gaps.is_empty(),
            "cannot {claim}. {} Give --allow-unseen to go by the rest.",
            self.gaps.join(" ")
        );
        Ok(())
    }

    pub(super) fn add_nodes(&mut self, view: &ClusterView) {
        self.unseen = unseen(view);
        let mut groups: BTreeMap<&Blindness, Vec<&str>> = BTreeMap::new();
        for Unseen { node, why } in &self.unseen {
            groups.entry(why).or_default().push(node);
        }
        let line = |(why, nodes): (&Blindness, Vec<&str>)| match (why, name_nodes(&nodes)) {
            (Blindness::Missing, nodes) => {
                format!("There is no port map for {nodes}: is the agent running there?")
            }
            (Blindness::Stale, nodes) => {
                format!("The port map of {nodes} is stale: no agent has written it for 15 minutes.")
            }
            (Blindness::Unreadable(why), nodes) => {
                format!("The port map of {nodes} cannot be read: {why}.")
            }
            (Blindness::Cut, nodes) => {
                format!("The port map of {nodes} is cut short: an owner has too many ports.")
            }
        };
        for line in groups.into_iter().map(line).collect::<Vec<_>>() {
            self.add_gap(line);
        }
        let mut limits: BTreeMap<&str, (&str, BTreeSet<&str>)> = BTreeMap::new();
        for (node, map) in view.live_maps() {
            for limit in &map.agent.limits {
                limits
                    .entry(&limit.kind)
                    .or_insert((&limit.detail, BTreeSet::new()))
                    .1
                    .insert(&node.name);
            }
        }
        for (detail, nodes) in limits.into_values() {
            self.add(format!(
                "The agent on {} is limited. {detail}",
                name_nodes(&Vec::from_iter(nodes))
            ));
        }
    }
}

/// `pod/web`, as kubectl writes it.
pub(super) fn object_name(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind.to_lowercase(), object.name)
}

pub(super) fn port_name(port: Port, protocol: Protocol) -> String {
    format!("{port}/{protocol}")
}

pub(super) fn timestamp(time: Time) -> Option<String> {
    jiff::Timestamp::from_second((time.0 / 1000).try_into().ok()?)
        .ok()
        .map(|time| time.to_string())
}

pub(super) fn finding_json(finding: &Finding) -> Value {
    json!({
        "severity": finding.reason.severity().as_str(),
        "reason": finding.reason.as_str(),
        "object": {"kind": finding.on.kind, "namespace": finding.on.namespace, "name": finding.on.name},
        "protocol": finding.protocol.map(Protocol::as_str),
        "port": finding.port.map(Port::get),
        "cause": finding.cause,
        "holder": finding.holder.as_ref().map(|holder| Voice::OPEN.owner(holder)),
        "message": finding.message,
    })
}
