//! What the commands share in printing. Answers go to standard output, and notes to standard error.

pub(crate) mod json;
mod notes;
pub(crate) mod table;

use std::io::Write;

use portwatch_model::{ObjectRef, Port, Protocol};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::notes::Notes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
}

/// The flag `-o`.
#[derive(Debug, clap::Args)]
pub(crate) struct Output {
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
    pub(crate) fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }

    /// Prints `data` for a program or `text` for a person, and then the notes.
    pub(crate) fn print<T: Serialize>(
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

pub(crate) fn remark(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// The text of an answer that has no rows. As with kubectl, standard output stays empty.
pub(crate) fn nothing(line: &str) -> String {
    remark(line);
    String::new()
}

/// `pod/web`, as kubectl writes it.
pub(crate) fn object_name(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind.as_str().to_lowercase(), object.name)
}

pub(crate) fn port_name(port: Port, protocol: Protocol) -> String {
    format!("{port}/{protocol}")
}
