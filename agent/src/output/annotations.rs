//! Findings on lines of files, as CI systems take them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use portwatch_model::{Finding, Severity, printable};
use serde_json::{Value, json};

use super::names::object_name;

/// All but the characters that a URI never escapes.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

/// A finding at the line where its object starts.
pub(crate) struct Annotation<'a> {
    pub(crate) finding: &'a Finding,
    /// None for standard input.
    pub(crate) file: Option<&'a Path>,
    pub(crate) line: usize,
    pub(crate) is_note: bool,
}

impl Annotation<'_> {
    /// `note` is the word for a note, which differs.
    fn level(&self, note: &'static str) -> &'static str {
        match self.finding.reason.severity() {
            _ if self.is_note => note,
            Severity::Warning => "error",
            _ => "warning",
        }
    }

    fn text(&self) -> String {
        format!(
            "{}: {}",
            object_name(&self.finding.on),
            self.finding.problem.message
        )
    }
}

/// From the working folder, where it is inside that, and with forward slashes: so a CI system finds it in its checkout.
fn portable(path: &Path) -> Vec<u8> {
    let here = std::env::current_dir().unwrap_or_default();
    let inside = path
        .strip_prefix(here)
        .or_else(|_| path.strip_prefix("."))
        .unwrap_or(path);
    let tidy = PathBuf::from_iter(inside.components())
        .into_os_string()
        .into_encoded_bytes();
    let slash = |byte: u8| {
        if std::path::is_separator(byte.into()) {
            b'/'
        } else {
            byte
        }
    };
    tidy.into_iter().map(slash).collect()
}

/// SARIF 2.1.0.
pub(crate) fn sarif(annotations: &[Annotation], notes: &[String]) -> anyhow::Result<String> {
    let reasons = Vec::from_iter(BTreeSet::from_iter(
        annotations.iter().map(|it| it.finding.reason),
    ));
    let rules = reasons.iter().map(|reason| {
        let help = format!("See {reason} in portwatch's manual, docs/findings.md.");
        json!({"id": reason.as_str(), "shortDescription": {"text": reason.as_str()}, "help": {"text": help}})
    });
    let result = |it: &Annotation| {
        let uri = it.file.map_or("stdin".into(), |file| {
            percent_encode(&portable(file), RESERVED).to_string()
        });
        // A process's name must not become a link.
        let text = it.text().replace("](", "] (");
        json!({
            "ruleId": it.finding.reason.as_str(),
            "ruleIndex": reasons.partition_point(|reason| *reason < it.finding.reason),
            "level": it.level("note"),
            "message": {"text": text},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": it.line}}}],
        })
    };
    let notes = notes
        .iter()
        .map(|note| json!({"level": "note", "message": {"text": note}}));
    let run = json!({
        "tool": {"driver": {"name": "portwatch", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}},
        "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": Value::from_iter(notes)}],
        "results": Value::from_iter(annotations.iter().map(result)),
    });
    let log = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]});
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

/// GitHub Actions' workflow commands. No text here has a line break.
pub(crate) fn github(annotations: &[Annotation]) -> String {
    let command = |it: &Annotation| {
        let place = it.file.map(|file| {
            let name = printable(&portable(file))
                .replace('%', "%25")
                .replace(':', "%3A")
                .replace(',', "%2C");
            format!("file={name},line={},", it.line)
        });
        let (level, place, text) = (
            it.level("notice"),
            place.unwrap_or_default(),
            it.text().replace('%', "%25"),
        );
        format!("::{level} {place}title={}::{text}\n", it.finding.reason)
    };
    annotations.iter().map(command).collect()
}
