//! The processor time that the Tracker's queries may take, and how it is shared out.
//!
//! Each kind of work has a share of a core, and is done less often where it is expensive. All of it together has a total.
//! While that is overdrawn, the largest shares shrink first.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Moment, OwnerKey};

/// One part in so many of a core.
type Share = u32;

const TOTAL: Share = 40;
/// What all queries may take at once, on top of the total. An agent's start on a crowded node fits in it.
const TOTAL_BURST: Duration = Duration::from_secs(10);
/// At an overdraft of n steps, no share is more than an nth of the total.
const OVERDRAFT_STEP: Duration = Duration::from_millis(50);
/// More overdraft is forgiven, so that nobody can make the agent stop looking.
const MAX_STEPS: u32 = 100;
/// What one loser's queries may take at once.
const LOSER_BURST: Duration = Duration::from_millis(250);

/// What the time is spent on. A walk reads a table of all the node's connections.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// The connections of all containers that have just restarted. That lasts half a minute.
    Samples,
    /// The sweep of all namespaces, and each namespace's polls between sweeps.
    Listeners,
    /// The queries about one loser's failed binds.
    FailedBinds,
    /// A walk that a finding may be waiting for.
    UrgentWalk,
    RoutineWalk,
    /// The walks for the open calls of all namespaces.
    CallWalks,
    /// An expensive walk, where the number of sockets has hardly moved since the last. Also all that correct the counts of calls.
    UnchangedWalk,
}

impl Work {
    fn share(self) -> Share {
        match self {
            Work::Samples => 20,
            Work::Listeners => 150,
            Work::FailedBinds => 200,
            Work::UrgentWalk => 300,
            Work::RoutineWalk => 3000,
            Work::CallWalks => 4000,
            Work::UnchangedWalk => 20_000,
        }
    }
}

/// Work that comes in bursts, and so may spend its share ahead.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Account {
    Loser(OwnerKey),
    CallWalks,
    Corrections,
}

impl Account {
    fn work(&self) -> Work {
        match self {
            Account::Loser(_) => Work::FailedBinds,
            Account::CallWalks => Work::CallWalks,
            Account::Corrections => Work::UnchangedWalk,
        }
    }
}

/// What has been spent, each as the moment by which its share will have earned it.
#[derive(Default)]
pub(super) struct Budget {
    now: Moment,
    total: Moment,
    accounts: BTreeMap<Account, Moment>,
}

impl Budget {
    pub(super) fn advance(&mut self, now: Moment) {
        self.now = now;
        self.accounts.retain(|_, earned| *earned > now);
    }

    /// Counts a query against the total, whoever has asked it.
    pub(super) fn spend(&mut self, cost: Duration) {
        let latest = self.now + (TOTAL_BURST + OVERDRAFT_STEP * MAX_STEPS) * TOTAL;
        self.total = latest.min(self.now.max(self.total) + cost * TOTAL);
    }

    /// How long the work must rest after it has taken `cost`.
    pub(super) fn pause(&self, work: Work, cost: Duration) -> Duration {
        let overdraft = (self.total.since(self.now) / TOTAL).saturating_sub(TOTAL_BURST);
        let steps = overdraft.div_duration_f32(OVERDRAFT_STEP) as u32;
        cost * work.share().max(TOTAL * steps)
    }

    pub(super) fn charge(&mut self, account: Account, cost: Duration) {
        let pause = self.pause(account.work(), cost);
        let earned = self.accounts.entry(account).or_default();
        *earned = self.now.max(*earned) + pause;
    }

    /// What the account has spent, and not yet earned.
    pub(super) fn debt(&self, account: &Account) -> Duration {
        let earned = self.accounts.get(account).unwrap_or(&self.now);
        earned.since(self.now) / account.work().share()
    }

    pub(super) fn may_ask_for(&self, loser: &OwnerKey) -> bool {
        self.debt(&Account::Loser(loser.clone())) < LOSER_BURST
    }
}
