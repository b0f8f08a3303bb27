//! Keeps the closed Warnings within their day and their cap.

use std::collections::BTreeMap;

use portwatch_model::{Change, ChangeKind, ClosedFinding, History, OpenFinding, Severity, Time};

use crate::facts::ownership::Family;

/// Risks are left out: each rollout closes some, and it takes the controller to tell which of them count.
pub(crate) fn record(
    history: &mut History,
    closed: impl IntoIterator<Item = ClosedFinding>,
    now: Time,
    room: usize,
) {
    let warnings = closed
        .into_iter()
        .filter(|it| it.finding.reason.severity() == Severity::Warning);
    history.closed.extend(warnings);
    history.closed.sort_by_key(|it| it.closed);
    history
        .closed
        .retain(|it| now.since(it.closed) < History::SPAN);
    while history.closed.len() > room {
        let cut = history.closed.remove(most_expendable(&history.closed));
        history.cut_until = history.cut_until.max(Some(cut.closed));
    }
}

/// The oldest of the workload or program that has most, so that one which flaps erases no other's.
fn most_expendable(closed: &[ClosedFinding]) -> usize {
    let mut families = BTreeMap::<Family, (usize, usize)>::new();
    for (index, it) in closed.iter().enumerate() {
        let (count, _oldest) = families
            .entry((&it.finding.owner).into())
            .or_insert((0, index));
        *count += 1;
    }
    let most = families
        .into_values()
        .min_by_key(|&(count, oldest)| (std::cmp::Reverse(count), oldest));
    most.map_or(0, |(_, oldest)| oldest)
}

/// Continues the last agent's or controller's.
pub(crate) fn inherit(history: &mut History, earlier: History, now: Time, room: usize) {
    history.began = history.began.min(earlier.began);
    history.cut_until = history.cut_until.max(earlier.cut_until);
    record(history, earlier.closed, now, room);
}

/// The findings that these changes close, but for those that were silenced.
pub(crate) fn closed_by(changes: &[Change]) -> impl Iterator<Item = ClosedFinding> {
    let closed = changes
        .iter()
        .filter(|it| it.kind == ChangeKind::Closed && !it.silenced);
    closed.map(|it| ClosedFinding {
        finding: it.finding.clone(),
        since: it.since,
        closed: it.at,
    })
}

/// Findings that ended while nobody watched count as closed when the next watcher `started`.
pub(crate) fn closed_before(
    started: Time,
    ended: impl Iterator<Item = OpenFinding>,
) -> impl Iterator<Item = ClosedFinding> {
    ended.map(move |it| ClosedFinding {
        finding: it.finding,
        since: it.since,
        closed: started.max(it.since),
    })
}
