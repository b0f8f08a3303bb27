//! How the node's calls have been watched, beside what was seen.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{Calls, Clocks, Counted, Moment, Pause, Time, Uncounted};

/// After a longer time without an agent, the watch counts as new. An upgrade that pulls an image fits in it.
const LONGEST_PAUSE: Duration = Duration::from_secs(180);
const MAX_PAUSES: usize = 16;
/// Counts wait this long for the first list of pods.
const PODS_PATIENCE: Duration = Duration::from_secs(20);

/// The state of the watch on calls.
#[derive(Default)]
pub(crate) struct CallWatch {
    pub(super) started: Clocks,
    pub(crate) has_cluster: bool,
    /// The kernel counts nothing, so walks stand in.
    pub(crate) is_sample: bool,
    pub(super) since: Time,
    /// When the kernel's counts were last read.
    pub(super) read: Time,
    pub(super) pauses: Vec<Pause>,
    /// The counts whose owners are not known yet, the oldest first.
    pub(super) waiting: Vec<Counted>,
    pub(super) waiting_losses: Vec<(Uncounted, Moment)>,
    /// A pod may have left since the summary was last looked at.
    pub(super) has_pod_news: bool,
    /// The map's part, and when it was made.
    pub(super) summary: Option<(Arc<Calls>, Moment)>,
}

impl CallWatch {
    pub(super) fn new(now: Clocks) -> CallWatch {
        CallWatch {
            started: now,
            since: now.time,
            read: now.time,
            ..CallWatch::default()
        }
    }

    pub(crate) fn waits_for_pods(&self, were_listed: bool, now: Moment) -> bool {
        self.has_cluster && !were_listed && now.since(self.started.moment) < PODS_PATIENCE
    }

    /// Goes on from the last agent's watch, if little was missed.
    pub(super) fn resume(&mut self, stored: &Calls) {
        let pause = Pause {
            from: stored.read,
            until: self.started.time.whole_seconds(),
        };
        if stored.is_sample != self.is_sample || pause.until.apart_from(pause.from) > LONGEST_PAUSE
        {
            return;
        }
        self.since = stored.since;
        self.pauses = stored.pauses.clone();
        self.pauses
            .extend((pause.from < pause.until).then_some(pause));
        // With so many restarts, the watch counts from the earliest that is left out.
        let surplus = self.pauses.len().saturating_sub(MAX_PAUSES);
        if let Some(last) = self.pauses.drain(..surplus).next_back() {
            self.since = last.until;
        }
    }
}
