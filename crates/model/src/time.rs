//! The two clocks.

use std::ops::Add;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Wall-clock time, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Whichever is the earlier.
    pub fn apart_from(self, other: Time) -> Duration {
        Duration::from_millis(self.0.abs_diff(other.0))
    }

    pub fn before(self, span: Duration) -> Time {
        Time(self.0.saturating_sub((Time(0) + span).0))
    }

    pub fn whole_seconds(self) -> Time {
        Time(self.0 - self.0 % 1000)
    }

    /// The time of day, as `14:03:59 UTC`.
    pub fn of_day(self) -> String {
        let seconds = self.0 / 1000;
        format!(
            "{:02}:{:02}:{:02} UTC",
            seconds / 3600 % 24,
            seconds / 60 % 60,
            seconds % 60
        )
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(
            self.0
                .saturating_add(u64::try_from(span.as_millis()).unwrap_or(u64::MAX)),
        )
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Time {
        Time(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// Monotonic time, in milliseconds since the machine started. Ages go by this, so setting the clock changes none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub u64);

impl Moment {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Moment) -> Duration {
        Time(self.0).since(Time(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, span: Duration) -> Moment {
        Moment((Time(self.0) + span).0)
    }
}

/// One instant by both clocks. People, and the statuses of pods, go by the wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    pub moment: Moment,
    pub time: Time,
}

impl Clocks {
    /// The moment of an earlier time.
    pub fn moment_of(self, time: Time) -> Moment {
        Moment(Time(self.moment.0).before(self.time.since(time)).0)
    }

    /// The clocks at another moment, if neither was set in between.
    pub fn at(self, moment: Moment) -> Clocks {
        let time = self
            .time
            .0
            .saturating_add(moment.0)
            .saturating_sub(self.moment.0);
        Clocks {
            moment,
            time: Time(time),
        }
    }
}
