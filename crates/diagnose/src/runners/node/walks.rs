//! How often the tables of all the node's connections are walked. A walk is the most expensive query.

use std::time::Duration;

use super::budget::{Budget, Work};
use crate::views::node::{Count, Namespace, NodeView};

/// A count that took this long is repeated seldom, unless the number of sockets moves by a tenth.
const EXPENSIVE_COUNT: Duration = Duration::from_millis(10);
/// However expensive it is, a count is repeated after so long.
const OLDEST_COUNT: Duration = Duration::from_secs(120);
const OLDEST_UNCHANGED_COUNT: Duration = Duration::from_secs(900);
/// Conntrack is read at most this often. Each is a second short of a tick.
const CONNTRACK_IN_DOUBT: Duration = Duration::from_secs(4);
const CONNTRACK_USUALLY: Duration = Duration::from_secs(29);

/// How long a count of connections stands, if no finding waits for the next.
pub(super) fn count_interval(last: Count, namespace: &Namespace, budget: &Budget) -> Duration {
    let moved = namespace.sockets_in_use.abs_diff(last.sockets_in_use);
    if last.cost < EXPENSIVE_COUNT || moved > last.sockets_in_use / 10 + 10 {
        budget.pause(Work::RoutineWalk, last.cost).min(OLDEST_COUNT)
    } else {
        budget
            .pause(Work::UnchangedWalk, last.cost)
            .min(OLDEST_UNCHANGED_COUNT)
    }
}

pub(super) fn is_conntrack_due(node: &NodeView, last_cost: Duration, budget: &Budget) -> bool {
    let interval = if node.detours.are_in_doubt() {
        budget
            .pause(Work::UrgentWalk, last_cost)
            .max(CONNTRACK_IN_DOUBT)
    } else {
        budget
            .pause(Work::RoutineWalk, last_cost)
            .max(CONNTRACK_USUALLY)
    };
    node.detours
        .read
        .is_none_or(|at| node.now.moment.since(at) >= interval)
}
