//! Which of the Tracker's changes become Events, and when.

use std::collections::BTreeMap;

use portwatch_model::{Change, ChangeKind, FindingKey, Owner, Severity};

/// The Events that wait until the watch can say which pods they are about.
#[derive(Default)]
pub(super) struct Outbox {
    withheld: BTreeMap<FindingKey, Change>,
}

impl Outbox {
    /// Those to publish now, without those that the controller publishes.
    pub(super) fn pass(&mut self, changes: &[Change], is_blind: bool) -> Vec<Change> {
        let mut events = Vec::new();
        for change in changes
            .iter()
            .filter(|it| !it.silenced && !it.finding.is_gathered())
        {
            let (finding, key) = (&change.finding, change.finding.key());
            let is_vague = finding
                .holder
                .iter()
                .chain([&finding.owner])
                .any(|it| matches!(it, Owner::UnlistedPod { .. }));
            match change.kind {
                ChangeKind::Opened
                    if is_blind && is_vague && finding.reason.severity() == Severity::Warning =>
                {
                    self.withheld.insert(key, change.clone());
                }
                ChangeKind::Closed if self.withheld.remove(&key).is_some() => {}
                ChangeKind::Recurred if self.withheld.contains_key(&key) => {}
                _ => events.push(change.clone()),
            }
        }
        events
    }

    pub(super) fn release(&mut self) -> impl Iterator<Item = Change> + use<> {
        std::mem::take(&mut self.withheld).into_values()
    }
}
