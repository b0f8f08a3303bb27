//! The Warnings that have closed.

use std::sync::Arc;
use std::time::Duration;

use crate::{Finding, Time};

/// A finding that held from `since` until `closed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClosedFinding {
    pub finding: Arc<Finding>,
    pub since: Time,
    pub closed: Time,
}

/// The Warnings that have closed on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// When the first agent began it.
    pub began: Time,
    /// In the order in which they closed.
    pub closed: Vec<ClosedFinding>,
    /// When the latest of those closed that there was no room for.
    pub cut_until: Option<Time>,
}

impl History {
    /// How long a closed finding is kept.
    pub const SPAN: Duration = Duration::from_secs(24 * 3600);
    /// The most that are kept.
    pub const MAX_CLOSED: usize = 50;
}
