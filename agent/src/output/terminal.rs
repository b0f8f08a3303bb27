//! What output gains on a terminal: styles, and lines that fit. Piped output gets neither.

use std::io::IsTerminal;

use portwatch_model::Severity;
use textwrap::{Options, WordSeparator, WordSplitter};

/// How much further a line's continuation is indented.
const HANG: usize = 2;
/// Stands in for a space at which no line may break. `printable` lets no control character into a message.
const GLUE: &str = "\u{1f}";

/// How some words stand out.
#[derive(Clone, Copy)]
pub(crate) enum Style {
    Strong,
    Good,
    Doubtful,
    Bad,
}

impl From<Severity> for Style {
    fn from(severity: Severity) -> Style {
        match severity {
            Severity::Warning => Style::Bad,
            Severity::Risk | Severity::Notice => Style::Doubtful,
        }
    }
}

/// Where output goes. The default is a pipe or a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terminal {
    pub(crate) width: Option<usize>,
    pub(crate) has_styles: bool,
}

/// A terminal may have a width and no height, for which `terminal_size` gives neither.
#[cfg(unix)]
fn width_of(stream: impl std::os::fd::AsFd) -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(stream).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

#[cfg(windows)]
fn width_of(stream: impl std::os::windows::io::AsHandle) -> Option<usize> {
    terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into())
}

impl Terminal {
    pub(crate) fn stdout() -> Terminal {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let is_wanted = variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
        Terminal {
            width: width_of(std::io::stdout()),
            // A Windows console takes escape codes only once it is asked to.
            has_styles: std::io::stdout().is_terminal()
                && is_wanted
                && anstyle_query::windows::enable_ansi_colors() != Some(false),
        }
    }

    pub(crate) fn stderr() -> Terminal {
        Terminal {
            width: width_of(std::io::stderr()),
            has_styles: false,
        }
    }

    pub(crate) fn paint(self, text: &str, style: impl Into<Style>) -> String {
        let colour = match style.into() {
            _ if !self.has_styles => return text.into(),
            Style::Strong => "",
            Style::Good => "\x1b[32m",
            Style::Doubtful => "\x1b[33m",
            Style::Bad => "\x1b[31m",
        };
        format!("\x1b[1m{colour}{text}\x1b[0m")
    }

    /// Wraps each line, with a hanging indent.
    pub(crate) fn wrap(self, text: &str) -> String {
        let each = text.split('\n').map(|line| {
            let words = line.trim_start_matches(' ');
            let indent = line.len() - words.len();
            self.fill(words, indent, indent + HANG)
        });
        Vec::from_iter(each).join("\n")
    }

    /// One line, with the indents of its first part and of the others. It breaks only at spaces, and not inside a command in
    /// backticks that fits a line, so that names and commands can be copied.
    pub(super) fn fill(self, line: &str, first: usize, others: usize) -> String {
        let (first, others) = (" ".repeat(first), " ".repeat(others));
        let Some(width) = self.width else {
            return first + line;
        };
        let parts = line.split('`').enumerate().map(|(index, part)| {
            // Its backticks and a full stop go with it.
            match index % 2 == 1 && others.len() + part.len() + 3 <= width {
                true => part.replace(' ', GLUE),
                false => part.into(),
            }
        });
        let options = Options::new(width)
            .initial_indent(&first)
            .subsequent_indent(&others)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(&Vec::from_iter(parts).join("`"), options).replace(GLUE, " ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Service shop/db\n  Pod shop/db-5d8-x7k2p listens only on loopback.\nSee why with `kubectl get pod db`.\n";

    #[test]
    fn a_terminal_gets_hanging_lines_with_whole_names_and_commands() {
        let terminal = Terminal {
            width: Some(24),
            has_styles: true,
        };
        assert_eq!(
            terminal.wrap(TEXT),
            "Service shop/db\n  Pod shop/db-5d8-x7k2p\n    listens only on\n    loopback.\nSee why with\n  `kubectl get pod db`.\n"
        );
        let full = terminal.paint("just twenty-four letters", Style::Bad);
        assert!(full.starts_with('\x1b'));
        assert_eq!(terminal.wrap(&full), full);
    }

    #[test]
    fn a_pipe_gets_the_text_as_it_is() {
        let pipe = Terminal::default();
        assert_eq!(pipe.wrap(&pipe.paint(TEXT, Style::Bad)), TEXT);
    }
}
