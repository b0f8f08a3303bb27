//! The Warnings that have closed.

use std::sync::Arc;
use std::time::Duration;

use crate::{Finding, OpenFinding, Time};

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
    /// When the latest of those closed that there was no room for.
    pub cut_until: Option<Time>,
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
            self.cut_until = self.cut_until.max(Some(cut.closed));
        }
        self.closed.reverse();
    }
}
