//! How a pod's runs go while one of its calls fails.

use std::time::Duration;

use portwatch_model::{CallerFate, Clocks, Container, Exit, Moment, Pod, Run, Time};

/// A run ends right after a try if it does so within this time.
const RIGHT_AFTER: Duration = Duration::from_secs(10);
/// A status has whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);
const CRASHES: u8 = 2;
const UNREADY: Duration = Duration::from_secs(300);
/// A pod that is Ready for so long while the call fails can do without it.
const CARRYING_ON: Duration = Duration::from_secs(30);

/// The tries of one reading.
#[derive(Clone, Copy, Default)]
pub(super) struct Tries {
    pub(super) first: Time,
    pub(super) last: Time,
}

/// What is known of one call's caller.
#[derive(Default)]
pub(super) struct Runs {
    /// The latest first. A status tells of a run's end a few readings late.
    recent: [Tries; 4],
    crashes: u8,
    last_crash: Time,
    /// The first try since the pod last became Ready.
    first_while_ready: Time,
    has_carried_on: bool,
    /// Until then it could not try: its container was waiting for a restart, or no agent was watching.
    pub(super) excused_until: Moment,
}

/// The container's latest run, if that ended with an error and another is to follow.
fn crash(container: &Container) -> Option<&Run> {
    let is_crash = |it: &&Run| Exit::of_code(it.exit_code) == Exit::Failed && !it.out_of_memory;
    container
        .last_run
        .as_ref()
        .filter(is_crash)
        .filter(|_| !container.runs_once)
}

impl Runs {
    pub(super) fn recalled(fate: Option<CallerFate>, now: Moment) -> Runs {
        Runs {
            crashes: if fate == Some(CallerFate::Crashes) {
                CRASHES
            } else {
                0
            },
            has_carried_on: fate == Some(CallerFate::CarriesOn),
            excused_until: now,
            ..Runs::default()
        }
    }

    pub(super) fn hear(&mut self, tries: Tries) {
        self.recent.rotate_right(1);
        self.recent[0] = tries;
    }

    /// The call has been failing from `since` on.
    pub(super) fn follow(&mut self, pod: &Pod, since: Time, now: Clocks) {
        for (container, run) in pod
            .containers
            .iter()
            .filter_map(|it| Some((it, crash(it)?)))
        {
            let precedes = |it: &Tries| {
                it.first <= run.finished + ROUNDING
                    && run.finished <= it.last + RIGHT_AFTER
                    && run.started <= it.last
            };
            if run.finished > self.last_crash && self.recent.iter().any(precedes) {
                (self.crashes, self.last_crash) = (self.crashes.saturating_add(1), run.finished);
            }
            // The next run needs as long as the last to come to the call.
            let needed = run.finished.since(run.started) + RIGHT_AFTER;
            let is_coming = container
                .running_since
                .is_none_or(|it| now.time.since(it) <= needed);
            let is_recalled = self.crashes > 0 && self.last_crash == Time(0);
            if is_recalled {
                self.last_crash = run.finished;
            }
            if run.finished == self.last_crash && is_coming {
                self.excused_until = now.moment;
            }
        }
        let starts = pod.containers.iter().filter_map(|it| it.running_since);
        let (ready_since, latest) = (
            starts.fold(pod.readiness_changed.max(since), Time::max),
            self.recent[0],
        );
        if pod.is_ready() && latest.last >= ready_since {
            if self.first_while_ready < ready_since {
                self.first_while_ready = latest.first.max(ready_since);
            }
            self.has_carried_on |= latest.last.since(self.first_while_ready) >= CARRYING_ON;
        }
    }

    pub(super) fn fate(&self, pod: &Pod, since: Time, now: Time) -> Option<CallerFate> {
        let unready_since = pod.readiness_changed.max(pod.created).max(since);
        if self.has_carried_on {
            Some(CallerFate::CarriesOn)
        } else if self.crashes >= CRASHES {
            Some(CallerFate::Crashes)
        } else if !pod.is_ready() && now.since(unready_since) >= UNREADY {
            Some(CallerFate::StaysUnready)
        } else {
            None
        }
    }
}
