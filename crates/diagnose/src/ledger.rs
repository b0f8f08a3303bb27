//! Turns what holds now into what opened, recurred and closed.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::{Change, ChangeKind, Finding, Key, OpenFinding, Reason, Time};

#[derive(Debug, Default)]
pub struct Ledger {
    open: BTreeMap<Key, Entry>,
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
            finding: self.open.finding.clone(),
            silenced: self.silenced,
        }
    }
}

impl Ledger {
    /// `findings` is all that holds now. Of several with one key, the first counts.
    pub fn reconcile(
        &mut self,
        now: Time,
        findings: impl IntoIterator<Item = Finding>,
        is_silenced: impl Fn(&Finding) -> bool,
    ) -> Vec<Change> {
        let mut before = std::mem::take(&mut self.open);
        let mut changes = Vec::new();
        for finding in findings {
            let key = finding.key();
            if self.open.contains_key(&key) {
                continue;
            }
            let (silenced, occurred) = (is_silenced(&finding), finding.occurred);
            let at = occurred.unwrap_or(now);
            let entry = match before.remove(&key) {
                Some(mut entry) if entry.silenced == silenced => {
                    if occurred > entry.occurred {
                        entry.occurred = occurred;
                        changes.push(entry.change(ChangeKind::Recurred, at));
                    }
                    entry
                }
                earlier => {
                    changes.extend(earlier.map(|entry| entry.change(ChangeKind::Closed, now)));
                    let entry = Entry {
                        open: OpenFinding {
                            finding: Arc::new(finding),
                            since: at,
                        },
                        occurred,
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
