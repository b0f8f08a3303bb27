//! The two threads watch each other, and the agent exits if one stalls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(super) const CHECK_EVERY: Duration = Duration::from_secs(20);
/// Checks are counted and not time, so that a pause of the whole machine is no stall.
const MISSES: u32 = 6;

/// One thread's end of the mutual watch.
pub(super) struct Pulse {
    own: Arc<AtomicBool>,
    other: Arc<AtomicBool>,
    checked: Instant,
    misses: u32,
}

impl Pulse {
    pub(super) fn pair(now: Instant) -> (Pulse, Pulse) {
        let (a, b) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        let pulse = |own, other| Pulse {
            own,
            other,
            checked: now,
            misses: 0,
        };
        (pulse(a.clone(), b.clone()), pulse(b, a))
    }

    /// Shows that this thread lives. False if the other has stalled.
    pub(super) fn beat(&mut self, now: Instant) -> bool {
        self.own.store(true, Ordering::Relaxed);
        if now >= self.checked + CHECK_EVERY {
            self.checked = now;
            self.misses = if self.other.swap(false, Ordering::Relaxed) {
                0
            } else {
                self.misses + 1
            };
        }
        self.misses < MISSES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_silent_minutes_are_a_stall_and_a_pause_of_both_is_not() {
        let start = Instant::now();
        let (mut main, mut watcher) = Pulse::pair(start);
        let resumed = start + Duration::from_secs(3600);
        assert!(main.beat(resumed));
        assert!(watcher.beat(resumed));
        let lives: Vec<_> = (1..=7)
            .map(|check| main.beat(resumed + CHECK_EVERY * check))
            .collect();
        assert_eq!(lives, [true, true, true, true, true, true, false]);
    }
}
