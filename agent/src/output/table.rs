//! Columns as kubectl prints them, in colour on a terminal.

use std::io::IsTerminal;

use portwatch_model::Severity;

fn has_colour() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    std::io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
// A Windows console takes escape codes only once it is asked to.
&& anstyle_query::windows::enable_ansi_colors() != Some(false)
}

pub(crate) fn paint(text: &str, severity: Severity) -> String {
    let colour = if severity == Severity::Warning {
        31
    } else {
        33
    };
    if has_colour() {
        format!("\x1b[{colour}m{text}\x1b[0m")
    } else {
        text.into()
    }
}

/// Rows of `N` cells, under their titles.
pub(crate) struct Table<const N: usize> {
    /// A severity colours the row's first cell.
    rows: Vec<([String; N], Option<Severity>)>,
    hidden: Vec<&'static str>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(titles: [&str; N]) -> Table<N> {
        Table {
            rows: vec![(titles.map(String::from), None)],
            hidden: Vec::new(),
        }
    }

    pub(crate) fn hide_unless(mut self, is_shown: bool, titles: &[&'static str]) -> Table<N> {
        self.hidden.extend(titles.iter().filter(|_| !is_shown));
        self
    }

    pub(crate) fn add(&mut self, cells: [String; N], severity: Option<Severity>) {
        self.rows.push((
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }),
            severity,
        ));
    }

    pub(crate) fn render(&self) -> String {
        let shown =
            (0..N).filter(|column| !self.hidden.contains(&self.rows[0].0[*column].as_str()));
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|(cells, _)| cells[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let columns: Vec<_> = shown.map(|column| (column, width(column))).collect();
        let mut text = String::new();
        for (cells, severity) in &self.rows {
            let mut padding = 0;
            for &(column, width) in &columns {
                let cell = &cells[column];
                text.extend(std::iter::repeat_n(' ', padding));
                text += &severity
                    .filter(|_| column == 0)
                    .map_or_else(|| cell.clone(), |severity| paint(cell, severity));
                padding = width - cell.chars().count() + 3;
            }
            text.push('\n');
        }
        text
    }
}
