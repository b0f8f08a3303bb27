//! A line on the terminal while a command takes long. A thread keeps it moving while a list is parsed.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

/// A command that is quicker than this shows nothing.
const DELAY: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

static LINE: Mutex<Line> = Mutex::new(Line {
    work: None,
    shown: String::new(),
});

struct Line {
    /// What is being done, and when the command began to wait.
    work: Option<(&'static str, Instant)>,
    shown: String,
}

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Line {
    /// Spaces erase it, since not every console takes escape codes.
    fn show(&mut self, text: String) {
        if text != self.shown {
            let blank = " ".repeat(self.shown.len());
            let _ = write!(std::io::stderr(), "\r{blank}\r{text}");
            self.shown = text;
        }
    }
}

/// Lasts until [`end`], which must come before anything is printed.
pub(crate) fn begin(work: &'static str) {
    static THREAD: Once = Once::new();
    if !std::io::stderr().is_terminal() {
        return;
    }
    let mut line = line();
    line.work = Some((
        work,
        line.work.map_or_else(Instant::now, |(_, began)| began),
    ));
    // Without its thread the command only lacks the line.
    THREAD.call_once(|| drop(std::thread::Builder::new().spawn(refresh)));
}

fn refresh() {
    loop {
        std::thread::sleep(REFRESH);
        let mut line = line();
        if let Some((work, began)) = line.work.filter(|(_, began)| began.elapsed() >= DELAY) {
            line.show(format!("{work}... {} s", began.elapsed().as_secs()));
        }
    }
}

pub(crate) fn end() {
    let mut line = line();
    line.work = None;
    line.show(String::new());
}

/// Standard error, with the line out of the way until its next refresh.
pub(crate) fn stderr() -> std::io::Stderr {
    line().show(String::new());
    std::io::stderr()
}
