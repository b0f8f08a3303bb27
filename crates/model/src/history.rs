//! The Warnings that have closed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{Finding, OpenFinding, Time, Whose};

/// A finding that held from `since` until `closed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClosedFinding {
    pub finding: Arc<Finding>,
    pub since: Time,
    pub closed: Time,
}

/// The Warnings that have closed on one node, or in the controller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// When the first agent or controller began it.
    pub began: Time,
    /// In the order in which they closed.
    pub closed: Vec<ClosedFinding>,
    pub cuts: HistoryCuts,
}

/// For each namespace that a history had no room for, the time of its latest lost entry: when a Warning closed, or a call was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HistoryCuts(BTreeMap<Whose, Time>);

impl HistoryCuts {
    /// The names need room themselves. Beyond so many, the earliest cut counts as anyone's.
    const MAX_NAMED: usize = 32;

    pub fn add(&mut self, whose: Whose, closed: Time) {
        let until = self.0.entry(whose).or_insert(closed);
        *until = closed.max(*until);
        let named = || self.iter().filter(|(it, _)| **it != Whose::Anyone);
        if named().count() > Self::MAX_NAMED
            && let Some((earliest, until)) = named().min_by_key(|(_, until)| *until)
        {
            self.0.remove(&earliest.clone());
            self.add(Whose::Anyone, until);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Whose, Time)> {
        self.0.iter().map(|(whose, until)| (whose, *until))
    }

    /// The time of the latest lost entry that may be the namespace's. With no namespace, the latest of all.
    pub fn until(&self, namespace: Option<&str>) -> Option<Time> {
        let own = self.iter().filter(|(whose, _)| whose.may_be(namespace));
        own.map(|(_, until)| until).max()
    }
}

impl FromIterator<(Whose, Time)> for HistoryCuts {
    fn from_iter<All: IntoIterator<Item = (Whose, Time)>>(all: All) -> HistoryCuts {
        let mut cuts = HistoryCuts::default();
        for (whose, closed) in all {
            cuts.add(whose, closed);
        }
        cuts
    }
}

/// What the controller keeps of its own findings, which no node's map has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FindingLog {
    /// When it was written, by the API server's clock.
    pub written: Time,
    /// Those that are not silenced.
    pub open: Vec<OpenFinding>,
    pub silenced: Vec<OpenFinding>,
    pub history: History,
}

impl FindingLog {
    /// The most findings in each of its lists.
    pub const MAX_FINDINGS: usize = 200;
}

impl History {
    /// How long a closed finding is kept.
    pub const SPAN: Duration = Duration::from_secs(24 * 3600);
    /// The most that a node keeps.
    pub const MAX_CLOSED: usize = 50;

    /// Takes out those that `keep` declines, and notes that there was no room for them. It asks of the latest first.
    pub fn retain_latest(&mut self, mut keep: impl FnMut(&ClosedFinding) -> bool) {
        self.closed.reverse();
        for cut in self.closed.extract_if(.., |it| !keep(it)) {
            let whose = cut.finding.on.namespace.as_deref();
            self.cuts.add(whose.into(), cut.closed);
        }
        self.closed.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_cuts_count_as_anyones_when_too_many_namespaces_have_some() {
        let cut = |number| (Whose::Namespace(format!("team-{number}")), Time(number));
        let cuts = HistoryCuts::from_iter((1..=40).map(cut));
        assert_eq!(cuts.iter().count(), HistoryCuts::MAX_NAMED + 1);
        let until = |namespace| cuts.until(namespace).map(|it| it.0);
        assert_eq!(
            [Some("team-3"), Some("other"), Some("team-20"), None].map(until),
            [8, 8, 20, 40].map(Some)
        );
    }
}
