//! How long a process has run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use crate::clock::since_boot;
use crate::process::read_text;

/// Only `stat` tells, and it waits for a process that is stuck in `exec`. So a thread reads it, which is left behind after this long.
const PATIENCE: Duration = Duration::from_millis(200);
/// No second thread is left behind.
static IS_READING: AtomicBool = AtomicBool::new(false);

pub(crate) fn age(pid: u32) -> Option<Duration> {
    if IS_READING.swap(true, Ordering::Relaxed) {
        return None;
    }
    let (sender, stat) = mpsc::channel();
    let reader = std::thread::Builder::new().spawn(move || {
        let text = read_text(rustix::fs::CWD, &format!("/proc/{pid}/stat"));
        IS_READING.store(false, Ordering::Relaxed);
        let _ = sender.send(text);
    });
    if reader.is_err() {
        IS_READING.store(false, Ordering::Relaxed);
    }
    let started = start_time(&stat.recv_timeout(PATIENCE).ok()?.ok()?)?;
    Some(since_boot().saturating_sub(started))
}

/// The 22nd field. The second is the name, in brackets, and may hold anything.
fn start_time(stat: &str) -> Option<Duration> {
    let (_, after_name) = stat.rsplit_once(") ")?;
    let ticks: u64 = after_name.split(' ').nth(19)?.parse().ok()?;
    let millis = ticks
        .checked_mul(1000)?
        .checked_div(rustix::param::clock_ticks_per_second())?;
    Some(Duration::from_millis(millis))
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_process_is_no_older_than_the_call_that_started_it() {
        let before = Instant::now();
        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(100));
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
        let hostile = stat.replace("(sleep)", "(a) 1 2) 3)");
        let age = since_boot() - start_time(&hostile).unwrap();
        let longest = before.elapsed() + Duration::from_millis(20);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(
            (Duration::from_millis(100)..=longest).contains(&age),
            "{age:?}"
        );
    }
}
