//! Phrases that messages share.

use std::time::Duration;

use portwatch_model::cluster::Labels;
use portwatch_model::{DeclaredPort, Port, Program, Protocol, printable};

/// `1 node`, `3 nodes`
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b, c and 4 more`
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(3);
    let mut shown: Vec<String> = items.take(3).collect();
    let last = if more > 0 {
        format!("{more} more")
    } else {
        shown.pop().unwrap_or_default()
    };
    if shown.is_empty() {
        last
    } else {
        format!("{} and {last}", shown.join(", "))
    }
}

/// `node-a, node-b, node-c and 497 more`
pub fn name_nodes(names: &[impl AsRef<str>]) -> String {
    listed(names.iter().map(|name| name.as_ref().to_owned()))
}

/// As kubectl shows an age: `45s`, `12m`, `3h`, `2d`.
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `process otelsvc, pid 2222`
pub(crate) fn process(program: &Program) -> String {
    match program.pid {
        Some(pid) => format!("process {}, pid {pid}", program.whole_name()),
        None => format!("process {}", program.whole_name()),
    }
}

/// `http (8080/tcp)`, or `8080/tcp` where it has no name.
pub(crate) fn declared_port(name: &str, port: Port, protocol: Protocol) -> String {
    match name {
        "" => format!("{port}/{protocol}"),
        _ => format!("{name} ({port}/{protocol})"),
    }
}

/// The same of a manifest's port.
pub(crate) fn describe_declared(port: &DeclaredPort) -> String {
    let name = printable(port.name.as_bytes());
    declared_port(&name, port.container_port, port.protocol)
}

pub(crate) fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(characters)
        .collect()
}

/// `a, b, c and 4 more`
pub(crate) fn some_of(items: &[impl std::fmt::Display], most: usize) -> String {
    let named = items
        .iter()
        .take(most)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ");
    if items.len() > most {
        format!("{named} and {} more", items.len() - most)
    } else {
        named
    }
}

/// `app=web,tier=front`
pub(crate) fn selector(labels: &Labels) -> String {
    let terms = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}")));
    printable(terms.join(",").as_bytes())
}
