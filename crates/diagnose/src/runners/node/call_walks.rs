//! When a namespace's sockets are walked for its open calls.
//!
//! With eBPF that is once for the connections that are older than the agent, and then only to correct the counts.
//! Without it, walks are all that the record has.

use std::time::Duration;

use portwatch_model::NetnsId;

use super::budget::{Account, Budget};
use super::walks::count_interval;
use crate::views::node::{Namespace, NodeView};

/// Without eBPF a namespace is walked again this soon if its number of sockets has moved, and else after the longer time.
const IF_MOVED: Duration = Duration::from_secs(20);
const IF_STILL: Duration = Duration::from_secs(300);
/// With eBPF it is walked again this soon if its counts are in doubt, and else in case the kernel has skipped an event.
const IF_IN_DOUBT: Duration = Duration::from_secs(30);
const IF_COUNTED: Duration = Duration::from_secs(6 * 3600);
/// How much of their share the walks may spend ahead. Half of it is for first walks.
const SAVINGS: Duration = Duration::from_secs(1);
/// The same for corrections.
const SAVINGS_FOR_CORRECTIONS: Duration = Duration::from_millis(20);
/// First walks have this much besides, once.
const HEAD_START: Duration = Duration::from_secs(6);
/// The rules wait for the walks, so those of one tick end after this long.
const PER_TICK: Duration = Duration::from_millis(600);

/// Why a namespace is walked.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    #[default]
    First,
    Sample,
    Correction,
}

/// What the walks have spent.
#[derive(Default)]
pub(super) struct CallWalks {
    head_start_used: Duration,
    in_this_tick: Duration,
    latest: Purpose,
}

fn purpose(node: &NodeView, namespace: &Namespace, budget: &Budget) -> Option<Purpose> {
    let walk = &namespace.walk;
    let last = walk.asked.map(|it| it.at).or(namespace.appeared);
    let age = last.map_or(Duration::MAX, |at| node.now.moment.since(at));
    if node.lacks_walk(namespace) {
        return (walk.asked.is_none() || age >= IF_STILL).then_some(Purpose::First);
    }
    let (purpose, interval) = match walk.asked {
        Some(asked) if node.watch.is_sample => {
            let has_moved = asked.sockets_in_use != namespace.sockets_in_use;
            let usual = if has_moved { IF_MOVED } else { IF_STILL };
            (
                Purpose::Sample,
                usual.max(count_interval(asked, namespace, budget)),
            )
        }
        _ if walk.is_in_doubt => (Purpose::Correction, IF_IN_DOUBT),
        _ => (Purpose::Correction, IF_COUNTED),
    };
    (age >= interval).then_some(purpose)
}

impl CallWalks {
    pub(super) fn begin_tick(&mut self) {
        self.in_this_tick = Duration::ZERO;
    }

    fn can_afford(&self, purpose: Purpose, budget: &Budget) -> bool {
        match purpose {
            Purpose::First => {
                self.head_start_used < HEAD_START || budget.debt(&Account::CallWalks) < SAVINGS
            }
            Purpose::Sample => budget.debt(&Account::CallWalks) < SAVINGS / 2,
            Purpose::Correction => budget.debt(&Account::Corrections) < SAVINGS_FOR_CORRECTIONS,
        }
    }

    /// The namespace that is to be walked now: of those that are due, the one that has waited longest.
    pub(super) fn next(&mut self, node: &NodeView, budget: &Budget) -> Option<NetnsId> {
        let is_waiting = node
            .watch
            .waits_for_pods(node.pods.was_listed, node.now.moment);
        if !node.record.keeps_rows || is_waiting || self.in_this_tick >= PER_TICK {
            return None;
        }
        let polled = node.namespaces.iter().filter(|(_, it)| it.polled.is_some());
        let due = polled.filter_map(|(id, it)| {
            let purpose = purpose(node, it, budget).filter(|it| self.can_afford(*it, budget))?;
            Some((purpose, it.walk.asked.map(|it| it.at), *id))
        });
        let (purpose, _, netns) = due.min()?;
        self.latest = purpose;
        Some(netns)
    }

    /// For the walk that [`CallWalks::next`] last gave.
    pub(super) fn charge(&mut self, cost: Duration, budget: &mut Budget) {
        self.in_this_tick += cost;
        match self.latest {
            Purpose::First if self.head_start_used < HEAD_START => self.head_start_used += cost,
            Purpose::First | Purpose::Sample => budget.charge(Account::CallWalks, cost),
            Purpose::Correction => budget.charge(Account::Corrections, cost),
        }
    }
}
