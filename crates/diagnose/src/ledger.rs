//! The one place where findings open and close.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::{Change, ChangeKind, Finding, FindingKey, OpenFinding, Reason, Time};

use crate::Draft;

/// Turns what holds now into what opened, recurred and closed.
#[derive(Debug, Default)]
pub struct Ledger {
    open: BTreeMap<FindingKey, Entry>,
    /// What the previous agent left open, and no rule has found again yet.
    inherited: BTreeMap<FindingKey, OpenFinding>,
}

#[derive(Debug)]
struct Entry {
    /// As it was first worded, since an Event's note cannot change.
    open: OpenFinding,
    occurred: Option<Time>,
    silenced: bool,
}

impl Entry {
    fn change(&self, kind: ChangeKind, at: Time) -> Change {
        Change {
            kind,
            at,
            since: self.open.since,
            finding: self.open.finding.clone(),
            silenced: self.silenced,
        }
    }
}

impl Ledger {
    /// Each of these keeps its words and its age, if it is found again before [`Ledger::forget_inherited`].
    pub(crate) fn inherit(&mut self, findings: Vec<OpenFinding>) {
        for open in findings {
            let key = open.finding.key();
            match self.open.get_mut(&key) {
                Some(entry) => entry.open = open,
                None => _ = self.inherited.insert(key, open),
            }
        }
    }

    /// Gives those that have not been found again.
    pub(crate) fn forget_inherited(&mut self) -> impl Iterator<Item = OpenFinding> + use<> {
        std::mem::take(&mut self.inherited).into_values()
    }

    /// Whether it is open, or was under the previous agent.
    pub(crate) fn has(&self, key: &FindingKey) -> bool {
        self.open.contains_key(key) || self.inherited.contains_key(key)
    }

    /// `drafts` is all that holds now. Of several with one key, the first is worded.
    pub fn reconcile<'a>(
        &mut self,
        now: Time,
        drafts: impl IntoIterator<Item = &'a Draft>,
        is_silenced: impl Fn(&Draft) -> bool,
    ) -> Vec<Change> {
        let mut before = std::mem::take(&mut self.open);
        let mut changes = Vec::new();
        for draft in drafts {
            let (key, silenced) = (draft.key(), is_silenced(draft));
            let entry = match self.open.remove(&key).or_else(|| before.remove(&key)) {
                Some(mut entry) if entry.silenced == silenced => {
                    if let Some(at) = draft.occurred.filter(|&at| Some(at) > entry.occurred) {
                        entry.occurred = Some(at);
                        changes.push(entry.change(ChangeKind::Recurred, at));
                    }
                    entry
                }
                earlier => {
                    changes.extend(earlier.map(|entry| entry.change(ChangeKind::Closed, now)));
                    let open = self.begin(&key, draft, now);
                    let at = draft.occurred.unwrap_or(open.since);
                    let entry = Entry {
                        open,
                        occurred: draft.occurred,
                        silenced,
                    };
                    changes.push(entry.change(ChangeKind::Opened, at));
                    entry
                }
            };
            self.open.insert(key, entry);
        }
        changes.extend(
            before
                .values()
                .map(|entry| entry.change(ChangeKind::Closed, now)),
        );
        changes
    }

    fn begin(&mut self, key: &FindingKey, draft: &Draft, now: Time) -> OpenFinding {
        let Some(OpenFinding {
            finding: old,
            since,
        }) = self.inherited.remove(key)
        else {
            return OpenFinding {
                finding: Arc::new(draft.worded()),
                since: draft.occurred.unwrap_or(now),
            };
        };
        let finding = Finding {
            occurred: old.occurred,
            ..draft.with(old.problem.clone())
        };
        OpenFinding {
            finding: Arc::new(finding),
            since,
        }
    }

    /// The open findings that are not silenced.
    pub fn open(&self) -> impl Iterator<Item = &OpenFinding> {
        self.open
            .values()
            .filter(|entry| !entry.silenced)
            .map(|entry| &entry.open)
    }

    /// How many open findings are silenced.
    pub fn silenced(&self) -> BTreeMap<Reason, u32> {
        let mut counts = BTreeMap::new();
        for entry in self.open.values().filter(|entry| entry.silenced) {
            *counts.entry(entry.open.finding.reason).or_default() += 1;
        }
        counts
    }
}
