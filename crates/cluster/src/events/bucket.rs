//! Rate limits.

use std::time::{Duration, Instant};

/// So many at once, and then one for each interval.
pub(super) struct Rate {
    pub(super) burst: u32,
    pub(super) every: Duration,
}

/// A token bucket, kept as the time at which it is full again.
pub(super) struct Bucket(pub(super) Instant);

impl Bucket {
    pub(super) fn allows_at(&self, rate: &Rate, now: Instant) -> Instant {
        now + self
            .0
            .saturating_duration_since(now)
            .saturating_sub(rate.every * (rate.burst - 1))
    }

    pub(super) fn take(&mut self, rate: &Rate, now: Instant) {
        self.0 = self.0.max(now) + rate.every;
    }
}
