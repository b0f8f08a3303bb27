//! The counts of calls for the metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{CallSeries, Moment, share_out};

/// A series that has not risen for this long ends.
const LIFE: Duration = Duration::from_secs(3600);

/// Each series with its count, and when that last rose.
#[derive(Default)]
pub(crate) struct Counters {
    series: BTreeMap<CallSeries, (u64, Moment)>,
    /// The calls that no series has.
    pub(crate) uncounted: u64,
}

impl Counters {
    pub(super) fn add(&mut self, series: CallSeries, calls: u32, now: Moment) {
        let (count, risen) = self.series.entry(series).or_default();
        (*count, *risen) = (*count + u64::from(calls), now);
    }

    /// Of an owner's series it keeps the largest, so that the same ones stay.
    pub(super) fn trim(&mut self) {
        if self.series.len() <= CallSeries::MAX {
            return;
        }
        let mut all = Vec::from_iter(std::mem::take(&mut self.series));
        all.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
        let cut = share_out(&mut all, CallSeries::MAX, |(it, _)| it.owner.demand());
        self.uncounted += cut.iter().map(|(_, (count, _))| count).sum::<u64>();
        self.series = all.into_iter().collect();
    }

    pub(super) fn forget_old(&mut self, now: Moment) {
        self.series.retain(|_, (_, risen)| now.since(*risen) < LIFE);
    }

    pub(crate) fn all(&self) -> Vec<(CallSeries, u64)> {
        let all = self.series.iter();
        all.map(|(series, (count, _))| (series.clone(), *count))
            .collect()
    }
}
