//! What `check` prints.

use portwatch_diagnose::answers::{Objected, Sight, Weight};
use portwatch_diagnose::counted;
use serde_json::{Value, json};

use crate::kubectl::files::{self, Input};
use crate::output::annotations::{Annotation, github, sarif};
use crate::output::json::finding_json;
use crate::output::terminal::Terminal;
use crate::output::{Annotations, Format, Output, as_far_as_seen, joined, object_name, remark};

/// All that `check` has to say of its input.
pub(super) struct Report<'a> {
    pub(super) said: &'a [Objected],
    pub(super) input: &'a Input,
    pub(super) has_cluster: bool,
}

impl Report<'_> {
    pub(super) fn print(&self, output: &Output<Annotations>, sight: Sight) -> anyhow::Result<()> {
        let list = |are_notes| {
            let chosen = self.said.iter().filter(|it| it.is_note == are_notes);
            Value::from_iter(chosen.map(|it| self.to_json(it)))
        };
        let data = || {
            json!({
                "findings": list(false),
                "remarks": list(true),
                "objects": self.input.objects,
                "passedOver": self.input.passed_over,
                "cluster": self.has_cluster,
            })
        };
        let annotations = || Vec::from_iter(self.said.iter().map(|it| self.annotation(it)));
        let is_clean = self.said.iter().all(|it| it.is_note);
        let text = || match output.format {
            Some(Format::Sarif) => sarif(
                &annotations(),
                &Vec::from_iter(sight.notes(Weight::Remark).cloned()),
            ),
            Some(Format::Github) => Ok(github(&annotations())),
            _ => {
                let terminal = Terminal::stdout();
                let lines = self.said.iter().map(|it| self.line(it, terminal));
                let summary = is_clean.then(|| self.summary(&sight) + "\n");
                Ok(terminal.wrap(&String::from_iter(lines.chain(summary))))
            }
        };
        output.print(&sight, data, text)?;
        // Beside findings, standard output has nothing else.
        if !output.is_data()
            && (!is_clean || matches!(output.format, Some(Format::Sarif | Format::Github)))
        {
            remark(&self.summary(&sight));
        }
        Ok(())
    }

    fn to_json(&self, said: &Objected) -> Value {
        let (mut json, (file, line)) =
            (finding_json(&said.finding), &self.input.places[said.index]);
        (json["file"], json["line"]) = (json!(files::name(file)), json!(line));
        json
    }

    fn annotation<'a>(&'a self, said: &'a Objected) -> Annotation<'a> {
        let (file, line) = &self.input.places[said.index];
        Annotation {
            finding: &said.finding,
            file: (file != "-").then_some(file),
            line: *line,
            is_note: said.is_note,
        }
    }

    /// In the form that compilers use and editors follow.
    fn line(
        &self,
        Objected {
            index,
            finding,
            is_note,
        }: &Objected,
        terminal: Terminal,
    ) -> String {
        let ((file, line), severity) = (&self.input.places[*index], finding.reason.severity());
        let label = if *is_note {
            "note".into()
        } else {
            terminal.paint(severity.as_str(), severity)
        };
        let (file, object) = (files::name(file), object_name(&finding.on));
        format!(
            "{file}:{line}: {label}: {}: {object}: {}\n",
            finding.reason, finding.problem.message
        )
    }

    fn summary(&self, sight: &Sight) -> String {
        let (problems, seen) = match self.said.iter().filter(|it| !it.is_note).count() {
            0 => ("No problems".into(), as_far_as_seen(sight)),
            count => (counted(count, "problem"), ""),
        };
        let summary = format!(
            "{problems} found in {}{seen}.",
            counted(self.input.objects, "object")
        );
        let kinds = self
            .input
            .passed_over
            .iter()
            .map(|(kind, count)| format!("{count} {kind}"));
        match self.input.passed_over.values().sum::<usize>() {
            0 => summary,
            count => format!(
                "{summary} Did not check {count} of them: {}.",
                joined(kinds, ", ")
            ),
        }
    }
}
