//! The processor time that each loser's queries may take.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Moment, OwnerKey};

/// One loser's queries take at most this share of a core, after a burst of a quarter of a second.
const CORE_SHARE: u32 = 200;
const BURST: Duration = Duration::from_secs(50);

/// When each loser's budget is whole again.
#[derive(Default)]
pub(super) struct Budgets(BTreeMap<OwnerKey, Moment>);

impl Budgets {
    /// The later, the more it has spent.
    pub(super) fn whole_at(&self, owner: &OwnerKey) -> Option<Moment> {
        self.0.get(owner).copied()
    }

    pub(super) fn allow(&self, owner: &OwnerKey, now: Moment) -> bool {
        self.whole_at(owner)
            .is_none_or(|whole| whole.since(now) < BURST)
    }

    pub(super) fn charge(&mut self, owner: &OwnerKey, cost: Duration, now: Moment) {
        let whole = self.0.entry(owner.clone()).or_default();
        *whole = now.max(*whole) + cost * CORE_SHARE;
    }

    pub(super) fn forget_whole(&mut self, now: Moment) {
        self.0.retain(|_, whole| *whole > now);
    }
}
