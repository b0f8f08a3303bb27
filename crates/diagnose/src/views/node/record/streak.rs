//! The tries of one call that have failed in a row.

use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Binding, Clocks, Direction, DropCause, Moment, NetnsId, Outcome, PacketDrop, Port, Protocol,
    Remote, Time,
};

use super::log::Who;

/// A call keeps failing after so many tries, over this long.
pub(super) const LASTING_TRIES: u32 = 3;
const LASTING: Duration = Duration::from_secs(30);
/// Tries this far apart are of one streak, as those of a scraper that comes once a minute.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(70);
/// What has lasted is over after three of its longest pauses, and no sooner than this.
const SHORTEST_END: Duration = Duration::from_secs(20);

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
    pub(crate) drop: Option<PacketDrop>,
    pub(crate) tries: u32,
    pub(crate) first: Clocks,
    pub(crate) last: Moment,
}

/// How often something is tried.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) last: Moment,
    pub(super) longest_pause: Duration,
}

impl Pace {
    /// Of what the last agent saw, whose pace is not stored.
    pub(super) fn recalled(now: Moment) -> Pace {
        Pace {
            last: now,
            longest_pause: LONGEST_PAUSE / 3,
        }
    }

    pub(super) fn add(&mut self, failed: &Failed) {
        let pause = failed.first.moment.since(self.last);
        self.longest_pause = self.longest_pause.max(pause).min(LONGEST_PAUSE);
        self.last = self.last.max(failed.last);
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
    /// Where the latest drop was. None until there is one.
    pub(super) netns: Option<NetnsId>,
    pub(super) outcome: Outcome,
    pub(super) drop: Option<PacketDrop>,
    pub(super) first: Moment,
    pub(super) since: Time,
    pub(super) tries: u32,
    pub(super) pace: Pace,
    pub(super) is_lasting: bool,
}

impl Streak {
    pub(super) fn new(remote: Remote, failed: &Failed) -> Streak {
        Streak {
            remote,
            netns: None,
            outcome: failed.outcome,
            drop: None,
            first: failed.first.moment,
            since: failed.first.time,
            tries: 0,
            pace: Pace {
                last: failed.first.moment,
                longest_pause: Duration::ZERO,
            },
            is_lasting: false,
        }
    }

    pub(super) fn add(&mut self, failed: &Failed) {
        // A SYN that is dropped is sent again, and its socket tells later what came of it.
        if failed.outcome != Outcome::Dropped
            || self.drop.is_some_and(|it| it.cause.is_on_arrival())
        {
            self.outcome = failed.outcome;
        }
        (self.drop, self.netns) = (failed.drop.or(self.drop), failed.netns.or(self.netns));
        self.tries = self.tries.saturating_add(failed.tries);
        self.pace.add(failed);
        self.is_lasting |=
            self.tries >= LASTING_TRIES && self.pace.last.since(self.first) >= LASTING;
    }

    pub(super) fn is_over(&self, now: Moment) -> bool {
        if self.is_lasting {
            self.pace.has_stopped(now)
        } else {
            now.since(self.pace.last) > LONGEST_PAUSE
        }
    }

    /// The namespace in which its packets find no socket, if that is how they end.
    pub(super) fn refused_in(&self) -> Option<NetnsId> {
        let cause = self.drop?.cause;
        self.netns.filter(|_| cause == DropCause::NoSocket)
    }
}
