//! Compares the calls that pods accept with what policies deny.

use std::time::Duration;

use portwatch_model::Time;
use portwatch_model::cluster::{Aspect, ClusterView, Touched};

use crate::ClusterDraft;
use crate::facts::policy::Breaches;
use crate::findings::policy_not_enforced::of_breaches;

/// It rests this long for each call that was judged, and for each node. That is about 300 times the work.
const REST_PER_CALL: Duration = Duration::from_micros(300);
const REST_PER_NODE: Duration = Duration::from_millis(2);
/// The calls of the maps that are written meanwhile stay in memory.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// When the accepted calls were judged, and what came of it.
#[derive(Default)]
pub(super) struct EnforcementPass {
    breaches: Breaches,
    /// Some maps have calls that are yet to be judged.
    pub(super) has_new_calls: bool,
    /// All calls are to be judged again.
    has_new_policies: bool,
    judged: Time,
    rested: Time,
    /// When time alone next changes a verdict.
    next_due: Option<Time>,
}

impl EnforcementPass {
    /// None if nothing has changed, or it is resting.
    pub(super) fn judge(
        &mut self,
        view: &ClusterView,
        touched: &Touched,
    ) -> Option<Vec<ClusterDraft>> {
        self.has_new_calls = self.has_new_calls || self.breaches.lacks_a_map(view);
        self.has_new_policies |= touched.has(Aspect::Policies);
        let has_waited = self.next_due.is_some_and(|it| it <= view.now);
        // A clock that is set back must not keep it resting.
        let has_rested = view.now >= self.rested || view.now < self.judged;
        if !has_rested || !(self.has_new_calls || self.has_new_policies || has_waited) {
            return None;
        }
        let calls = self.breaches.update(view, self.has_new_policies);
        let rest = match calls {
            0 => Duration::ZERO,
            _ => REST_PER_CALL * calls as u32 + REST_PER_NODE * view.nodes.len() as u32,
        };
        (self.has_new_calls, self.has_new_policies) = (false, false);
        (self.judged, self.rested) = (view.now, view.now + rest.min(LONGEST_REST));
        let dues = self
            .breaches
            .by_policy
            .values()
            .flatten()
            .filter_map(|it| it.due());
        self.next_due = dues.filter(|it| *it > view.now).min();
        Some(of_breaches(view, &self.breaches))
    }
}
