//! Keeps the closed Warnings within their day and their cap.

use portwatch_model::{
    Change, ChangeKind, ClosedFinding, Demand, History, OpenFinding, Severity, Time, granted,
};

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
    if history.closed.len() <= room {
        return;
    }
    // The latest are kept, and a workload that flaps erases no other's.
    let latest_first = history.closed.iter().rev();
    let demands = latest_first.map(|it| {
        Demand::one(
            it.finding.on.namespace.as_deref(),
            Family::from(&it.finding.owner),
        )
    });
    let mut granted = granted(&Vec::from_iter(demands), room).into_iter();
    history.retain_latest(|_| granted.next() == Some(true));
}

/// Continues the last agent's or controller's.
pub(crate) fn inherit(history: &mut History, earlier: History, now: Time, room: usize) {
    history.began = history.began.min(earlier.began);
    for (whose, closed) in earlier.cuts.iter() {
        history.cuts.add(whose.clone(), closed);
    }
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
