//! The machine's clocks.

use std::time::{Duration, SystemTime};

use portwatch_model::{Clocks, Moment};
use rustix::time::{ClockId, clock_gettime};

/// The monotonic clock is the one that the tracer's records go by.
pub fn clocks() -> Clocks {
    Clocks {
        moment: Moment(0) + read(ClockId::Monotonic),
        time: SystemTime::now().into(),
    }
}

/// With the time that the machine was suspended.
pub(crate) fn since_boot() -> Duration {
    read(ClockId::Boottime)
}

/// What the calling thread has used.
pub(crate) fn processor_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}
