//! The tries of one call that have failed in a row.

use std::mem::discriminant;
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Binding, Clocks, Direction, DropCause, FailingCall, Moment, NetnsId, Outcome, PacketDrop, Port,
    Protocol, Remote, Time, Translation,
};

use super::log::Who;
use super::runs::{Runs, Tries};

/// A call keeps failing after so many tries, over this long.
pub(super) const LASTING_TRIES: u32 = 3;
pub(super) const LASTING: Duration = Duration::from_secs(30);
/// Tries this far apart are of one streak, as those of a scraper that comes once a minute.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(70);
/// What has lasted is over after three of its longest pauses, and no sooner than this.
const SHORTEST_END: Duration = Duration::from_secs(20);
/// An outcome that has not recurred for this long is over, as the refusals of a pod that has since gone.
const PASSING: Duration = Duration::from_secs(15);
/// A refusal or an ICMP error reaches its socket this soon after the drop that caused it.
const ECHO: Duration = Duration::from_secs(5);

/// One call. Those to one port of an owner sort together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreakKey {
    pub(crate) who: Who,
    pub(crate) direction: Direction,
    pub(crate) port: Port,
    pub(crate) protocol: Protocol,
    pub(crate) called: IpAddr,
    /// None for an outgoing call.
    pub(crate) caller: Option<IpAddr>,
    /// Set where the streak has only the drops on the way to this address. A try that works does not end those.
    pub(crate) drops_to: Option<IpAddr>,
}

impl StreakKey {
    pub(crate) fn binding(&self) -> Binding {
        Binding {
            port: self.port,
            protocol: self.protocol,
            address: self.called.into(),
        }
    }
}

/// Some tries that failed alike.
#[derive(Clone, Copy)]
pub(crate) struct Failed {
    pub(crate) netns: Option<NetnsId>,
    pub(crate) outcome: Outcome,
    pub(crate) source: IpAddr,
    pub(crate) drop: Option<PacketDrop>,
    pub(crate) translation: Translation,
    pub(crate) tries: u32,
    pub(crate) first: Clocks,
    pub(crate) last: Moment,
}

/// How often something is tried.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(super) last: Moment,
    pub(super) longest_pause: Duration,
}

impl Pace {
    pub(crate) fn new(first: Moment) -> Pace {
        Pace {
            last: first,
            longest_pause: Duration::ZERO,
        }
    }

    /// Of what the last agent saw, whose pace is not stored.
    pub(crate) fn recalled(now: Moment) -> Pace {
        Pace {
            last: now,
            longest_pause: LONGEST_PAUSE / 3,
        }
    }

    pub(crate) fn add(&mut self, failed: &Failed) {
        let pause = failed.first.moment.since(self.last);
        self.longest_pause = self.longest_pause.max(pause).min(LONGEST_PAUSE);
        self.last = self.last.max(failed.last);
    }

    pub(crate) fn last(self) -> Moment {
        self.last
    }

    pub(crate) fn is_over(self, has_lasted: bool, now: Moment) -> bool {
        if has_lasted {
            self.has_stopped(now)
        } else {
            now.since(self.last) > LONGEST_PAUSE
        }
    }

    /// Whether the callers of something that has lasted have given up.
    pub(super) fn has_stopped(self, now: Moment) -> bool {
        now.since(self.last) > SHORTEST_END.max(3 * self.longest_pause)
    }
}

/// Tries with no success and no long pause between them.
pub(super) struct Streak {
    /// The other end, as its row has it.
    pub(super) remote: Remote,
    pub(super) source: IpAddr,
    /// Where the latest drop was. None until there is one.
    pub(super) netns: Option<NetnsId>,
    pub(super) outcome: Outcome,
    outcome_seen: Moment,
    pub(super) drop: Option<PacketDrop>,
    pub(super) translation: Translation,
    /// When the drop or the translation was last seen, or conntrack had nothing to tell.
    pub(super) traced: Option<Moment>,
    /// Since when it has had this drop and translation.
    pub(super) alike_since: Moment,
    pub(super) first: Moment,
    pub(super) since: Time,
    pub(super) tries: u32,
    pub(super) pace: Pace,
    pub(super) is_lasting: bool,
    /// The longest that a try has waited for an answer. The next shows only when it ends, so that time is no pause.
    wait: Duration,
    pub(super) runs: Runs,
}

/// How much an outcome tells. ICMP errors are rate-limited, so the calls against one rule are refused and time out in turn.
fn weight(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Connected | Outcome::Dropped => 0,
        Outcome::Unanswered => 1,
        Outcome::Refused | Outcome::Unreachable | Outcome::NoSourcePort => 2,
    }
}

impl Streak {
    pub(super) fn new(remote: Remote, failed: &Failed) -> Streak {
        let first = failed.first.moment;
        Streak {
            remote,
            source: failed.source,
            netns: None,
            outcome: failed.outcome,
            outcome_seen: first,
            drop: None,
            translation: Translation::Unknown,
            traced: None,
            alike_since: first,
            first,
            since: failed.first.time,
            tries: 0,
            pace: Pace::new(first),
            is_lasting: false,
            wait: Duration::ZERO,
            runs: Runs::default(),
        }
    }

    /// Of a call that the last agent found failing. Its pace is not stored.
    pub(super) fn recalled(remote: Remote, call: &FailingCall, now: Clocks) -> Streak {
        let moment = |time| now.moment_of(time);
        let is_traced = call.drop.is_some() || call.translation != Translation::Unknown;
        Streak {
            remote,
            source: call.flow.caller,
            netns: None,
            outcome: call.outcome,
            outcome_seen: now.moment,
            drop: call.drop,
            translation: call.translation,
            traced: is_traced.then(|| moment(call.last)),
            alike_since: moment(call.since),
            first: moment(call.since),
            since: call.since,
            tries: LASTING_TRIES,
            pace: Pace {
                last: moment(call.last),
                ..Pace::recalled(now.moment)
            },
            is_lasting: true,
            wait: Duration::ZERO,
            runs: Runs::recalled(call.fate, now.moment),
        }
    }

    pub(super) fn add(&mut self, failed: &Failed) {
        self.pace.last = self
            .pace_without_back_off()
            .last
            .min(failed.last)
            .max(self.pace.last);
        self.pace.add(failed);
        self.add_outcome(failed);
        self.tries = self.tries.saturating_add(failed.tries);
        self.is_lasting |=
            self.tries >= LASTING_TRIES && self.pace.last.since(self.first) >= LASTING;
        self.runs.hear(Tries {
            first: failed.first.time,
            last: failed.first.at(failed.last).time,
        });
        if failed.outcome == Outcome::Unanswered {
            self.wait = self.wait.max(failed.last.since(failed.first.moment));
        }
        // A socket that waits reports only after its last SYN, which may have been a minute ago.
        let life = match failed.outcome {
            Outcome::Unanswered => LONGEST_PAUSE,
            _ => ECHO,
        };
        if failed.drop.is_some() {
            self.netns = failed.netns;
            self.trace(failed.drop, failed.translation, failed.last);
        } else if self.drop.is_some() && self.traced.is_some_and(|at| failed.last.since(at) > life)
        {
            self.trace(None, Translation::Unknown, failed.last);
            self.traced = None;
        }
    }

    /// An outcome stands for as long as it recurs, so that the map does not flap. Until the streak has lasted, one
    /// that tells more takes its place at once.
    fn add_outcome(&mut self, failed: &Failed) {
        let unseen = failed.last.since(self.outcome_seen);
        let is_news = match (weight(failed.outcome), weight(self.outcome)) {
            (0, _) => self.drop.is_some_and(|it| it.cause.is_on_arrival()),
            (_, 0) => true,
            (new, old) if new > old && !self.is_lasting => true,
            (new, old) if new < old && self.is_lasting => unseen > LONGEST_PAUSE,
            _ => unseen > PASSING,
        };
        if failed.outcome == self.outcome || is_news {
            (self.outcome, self.outcome_seen) = (failed.outcome, failed.last);
        }
    }

    /// A Service's calls lead to each of its pods in turn, and the first of them stands for all.
    pub(super) fn trace(&mut self, drop: Option<PacketDrop>, translation: Translation, at: Moment) {
        if drop != self.drop || discriminant(&translation) != discriminant(&self.translation) {
            (self.drop, self.translation, self.alike_since) = (drop, translation, at);
        }
        self.traced = Some(at);
    }

    /// When it was last seen to fail in the way that it tells.
    pub(super) fn last_alike(&self) -> Moment {
        let is_traced = self.drop.is_some() || self.translation != Translation::Unknown;
        let traced = self.traced.filter(|_| is_traced);
        traced.map_or(self.pace.last, |at| at.min(self.pace.last))
    }

    fn pace_without_back_off(&self) -> Pace {
        Pace {
            last: self.pace.last.max(self.runs.excused_until),
            ..self.pace
        }
    }

    pub(super) fn is_over(&self, now: Moment) -> bool {
        let mut pace = self.pace_without_back_off();
        // The drops of a call that waits show at once.
        if self.drop.is_none() {
            pace.last = pace.last + self.wait;
        }
        pace.is_over(self.is_lasting, now)
    }

    /// The namespace in which its packets find no socket, if that is how they end.
    pub(super) fn refused_in(&self) -> Option<NetnsId> {
        let cause = self.drop?.cause;
        self.netns.filter(|_| cause == DropCause::NoSocket)
    }
}
