//! What the commands share in printing. Answers go to standard output, and notes to standard error.

pub(crate) mod annotations;
pub(crate) mod csv;
mod format;
pub(crate) mod json;
pub(crate) mod mermaid;
mod names;
mod notes;
pub(crate) mod progress;
pub(crate) mod table;
pub(crate) mod terminal;

use std::io::Write;

use portwatch_diagnose::answers::{Sight, Weight};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::format::{Annotations, Format, Formats, Graph, Output, Plain, Rows};
pub(crate) use self::names::{joined, object_name, port_name};
pub(crate) use self::notes::{as_far_as_seen, refuse_gaps};
use self::terminal::Terminal;

#[derive(Serialize)]
struct Document<'a, T> {
    #[serde(flatten)]
    answer: T,
    unseen: Vec<Value>,
    notes: Vec<&'a String>,
}

impl<F: Formats> Output<F> {
    pub(crate) fn is_wide(&self) -> bool {
        self.format == Some(Format::Wide)
    }

    pub(crate) fn is_data(&self) -> bool {
        matches!(self.format, Some(Format::Json | Format::Yaml))
    }

    /// Prints `data` as JSON or YAML, or else `text`, and then the notes.
    pub(crate) fn print<T: Serialize>(
        &self,
        sight: &Sight,
        data: impl FnOnce() -> T,
        text: impl FnOnce() -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        let unseen = sight
            .unseen
            .iter()
            .map(|it| json!({"node": it.node, "reason": it.why.as_str()}))
            .collect();
        let document = || Document {
            answer: data(),
            unseen,
            notes: sight.notes(Weight::Remark).collect(),
        };
        let printed = match self.format {
            Some(Format::Json) => serde_json::to_string_pretty(&document())? + "\n",
            Some(Format::Yaml) => serde_saphyr::to_string(&serde_json::to_value(document())?)?,
            _ => text()?,
        };
        print_with_notes(&printed, sight)
    }
}

pub(crate) fn print_with_notes(text: &str, sight: &Sight) -> anyhow::Result<()> {
    progress::end();
    // A reader that stops early must not turn a failed check into a success.
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => sight.notes(Weight::Remark).for_each(|it| note(it)),
    }
    Ok(())
}

pub(crate) fn remark(line: &str) {
    progress::end();
    let _ = writeln!(std::io::stderr(), "{}", Terminal::stderr().wrap(line));
}

pub(crate) fn note(line: &str) {
    remark(&format!("Note: {line}"));
}

/// The text of an answer that has no rows. As with kubectl, standard output stays empty.
pub(crate) fn nothing(line: &str) -> String {
    remark(line);
    String::new()
}
