//! The log's way to standard output, on a thread of its own, so that a reader who stops holds up nothing else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

use crate::status::FAILED;

/// How long an exit waits for the last lines.
const LAST_LINES: Duration = Duration::from_millis(300);

/// Dropping it writes the lines that wait, if they are read in time.
pub(crate) struct LogQueue {
    guard: Option<WorkerGuard>,
    losses: Arc<Losses>,
}

#[derive(Default)]
struct Losses {
    without_room: OnceLock<ErrorCounter>,
    refused: AtomicU64,
}

impl Losses {
    fn without_room(&self) -> u64 {
        let counter = self.without_room.get();
        counter.map_or(0, |it| it.dropped_lines() as u64)
    }
}

impl LogQueue {
    /// With room for so many lines.
    pub(crate) fn start(lines: usize) -> (NonBlocking, LogQueue) {
        let losses = Arc::<Losses>::default();
        let output = Output {
            losses: losses.clone(),
            told: 0,
        };
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(lines)
            .thread_name("log")
            .finish(output);
        let _ = losses.without_room.set(writer.error_counter());
        let guard = Some(guard);
        (writer, LogQueue { guard, losses })
    }

    /// The lines that found no room, or that standard output refused.
    pub(crate) fn dropped(&self) -> u64 {
        self.losses.without_room() + self.losses.refused.load(Ordering::Relaxed)
    }
}

impl Drop for LogQueue {
    /// With a full queue the guard prints a complaint, and so waits for the very reader who has stopped.
    fn drop(&mut self) {
        let (guard, (sender, ended)) = (self.guard.take(), mpsc::channel::<()>());
        let _ = std::thread::Builder::new().spawn(move || drop((guard, sender)));
        let _ = ended.recv_timeout(LAST_LINES);
    }
}

/// Ends the process in a second, even if a last line to standard error is not read by then.
pub(crate) fn fail_soon() {
    let _ = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(Duration::from_secs(1));
        std::process::exit(FAILED.into());
    });
}

struct Output {
    losses: Arc<Losses>,
    told: u64,
}

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if io::stdout().write_all(line).is_err() {
            self.losses.refused.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    /// It is called whenever the queue has run empty, so there is room for this line.
    fn flush(&mut self) -> io::Result<()> {
        let all = self.losses.without_room();
        let lines = all - std::mem::replace(&mut self.told, all);
        if lines > 0 {
            tracing::warn!(
                lines,
                "Lines of this log were dropped, since nobody read it."
            );
        }
        Ok(())
    }
}
