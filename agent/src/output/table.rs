//! Columns as kubectl prints them, in colour on a terminal.

use portwatch_model::Severity;

use super::terminal::Terminal;

const GAP: usize = 3;
/// A last column of sentences that would be narrower goes under its row, with this indent.
const NARROWEST: usize = 50;
const INDENT: usize = 4;

/// Rows of `N` cells, under their titles.
pub(crate) struct Table<const N: usize> {
    /// A severity colours the row's first cell.
    rows: Vec<([String; N], Option<Severity>)>,
    hidden: Vec<&'static str>,
    ends_in_sentences: bool,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(titles: [&str; N]) -> Table<N> {
        Table {
            rows: vec![(titles.map(String::from), None)],
            hidden: Vec::new(),
            ends_in_sentences: false,
        }
    }

    pub(crate) fn hide_unless(mut self, is_shown: bool, titles: &[&'static str]) -> Table<N> {
        self.hidden.extend(titles.iter().filter(|_| !is_shown));
        self
    }

    /// On a terminal, its last column wraps.
    pub(crate) fn ending_in_sentences(mut self) -> Table<N> {
        self.ends_in_sentences = true;
        self
    }

    pub(crate) fn add(&mut self, cells: [String; N], severity: Option<Severity>) {
        self.rows.push((
            cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }),
            severity,
        ));
    }

    pub(crate) fn render(&self) -> String {
        self.render_for(Terminal::stdout())
    }

    fn render_for(&self, terminal: Terminal) -> String {
        let shown =
            (0..N).filter(|column| !self.hidden.contains(&self.rows[0].0[*column].as_str()));
        let width = |column: usize| {
            self.rows
                .iter()
                .map(|(cells, _)| cells[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let mut columns: Vec<_> = shown.map(|column| (column, width(column))).collect();
        let wraps = self.ends_in_sentences && terminal.width.is_some();
        let sentences = columns.pop_if(|_| wraps).map(|(column, _)| column);
        let start: usize = columns.iter().map(|(_, width)| width + GAP).sum();
        let is_beside = terminal.width >= Some(start + NARROWEST);
        let mut text = String::new();
        for (index, (cells, severity)) in self.rows.iter().enumerate() {
            let mut padding = 0;
            for &(column, width) in &columns {
                let cell = &cells[column];
                text.extend(std::iter::repeat_n(' ', padding));
                text += &severity
                    .filter(|_| column == 0)
                    .map_or_else(|| cell.clone(), |severity| terminal.paint(cell, severity));
                padding = width - cell.chars().count() + GAP;
            }
            match sentences.map(|column| &cells[column]) {
                Some(cell) if is_beside => {
                    text.extend(std::iter::repeat_n(' ', padding));
                    text += terminal.fill(cell, start, start).trim_start();
                }
                Some(cell) if index > 0 => {
                    text += &format!("\n{}", terminal.fill(cell, INDENT, INDENT))
                }
                _ => {}
            }
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentences_wrap_in_their_column_or_under_their_row_and_never_in_a_pipe() {
        let mut table = Table::new(["NAME", "MESSAGE"]).ending_in_sentences();
        let sentence = "The selector matches no pod, so that calls to it are refused.";
        table.add(["db".into(), sentence.into()], None);
        let render = |width| {
            table.render_for(Terminal {
                width,
                has_styles: false,
            })
        };
        assert_eq!(render(None), format!("NAME   MESSAGE\ndb     {sentence}\n"));
        assert_eq!(
            render(Some(60)),
            "NAME   MESSAGE\ndb     The selector matches no pod, so that calls to it are\n       refused.\n"
        );
        assert_eq!(
            render(Some(40)),
            "NAME\ndb\n    The selector matches no pod, so that\n    calls to it are refused.\n"
        );
    }
}
