//! The one place where findings open and close.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::{
    Change, ChangeKind, Finding, FindingKey, FindingLog, OpenFinding, Reason, Severity,
    SilencedFinding, Silencer, Time,
};

use crate::Draft;

/// Turns what holds now into what opened, recurred and closed.
#[derive(Debug, Default)]
pub struct Ledger {
    open: BTreeMap<FindingKey, Entry>,
    /// What the previous agent left open, and no rule has found again yet.
    inherited: BTreeMap<FindingKey, LeftOpen>,
    /// What is inherited keeps its age, and not its words.
    rewords: bool,
}

#[derive(Debug)]
struct LeftOpen {
    open: OpenFinding,
    was_silenced: bool,
}

#[derive(Debug)]
struct Entry {
    /// As it was first worded, since an Event's note cannot change. Only a new count of `others` gives it new words.
    open: OpenFinding,
    occurred: Option<Time>,
    silenced: Option<Silencer>,
}

impl Entry {
    fn change(&self, kind: ChangeKind, at: Time) -> Change {
        Change {
            kind,
            at,
            since: self.open.since,
            finding: self.open.finding.clone(),
            silenced: self.silenced.is_some(),
        }
    }
}

impl Ledger {
    /// Each of these keeps its age, and a Warning its words, if it is found again before [`Ledger::forget_inherited`].
    pub(crate) fn inherit(&mut self, findings: Vec<OpenFinding>, was_silenced: bool) {
        for open in findings {
            let key = open.finding.key();
            match self.open.get_mut(&key) {
                Some(entry) if self.rewords => entry.open.since = open.since,
                Some(entry) => entry.open = open,
                None => _ = self.inherited.insert(key, LeftOpen { open, was_silenced }),
            }
        }
    }

    /// For the controller, which keeps only the ages. Its log lacks the words for an Event.
    pub(crate) fn inherit_ages(&mut self, log: &FindingLog) {
        self.rewords = true;
        self.inherit(log.open.clone(), false);
        self.inherit(log.silenced.clone(), true);
    }

    /// Gives those that have not been found again, unless they were silenced.
    pub(crate) fn forget_inherited(&mut self) -> impl Iterator<Item = OpenFinding> + use<> {
        let all = std::mem::take(&mut self.inherited).into_values();
        all.filter(|it| !it.was_silenced).map(|it| it.open)
    }

    pub(crate) fn is_open(&self, key: &FindingKey) -> bool {
        self.open.contains_key(key)
    }

    /// Whether it is open, or was under the previous agent.
    pub(crate) fn has(&self, key: &FindingKey) -> bool {
        self.is_open(key) || self.inherited.contains_key(key)
    }

    /// `drafts` is all that holds now. Of several with one key, the first is worded.
    pub fn reconcile<'a>(
        &mut self,
        now: Time,
        drafts: impl IntoIterator<Item = &'a Draft>,
        silencer: impl Fn(&Draft) -> Option<Silencer>,
    ) -> Vec<Change> {
        let mut before = std::mem::take(&mut self.open);
        let mut changes = Vec::new();
        for draft in drafts {
            let (key, silenced) = (draft.key(), silencer(draft));
            let entry = match self.open.remove(&key).or_else(|| before.remove(&key)) {
                Some(mut entry) if entry.silenced.is_some() == silenced.is_some() => {
                    entry.silenced = silenced;
                    if entry.open.finding.others != draft.others {
                        entry.open.finding = Arc::new(draft.worded());
                    }
                    if let Some(at) = draft.occurred.filter(|&at| Some(at) > entry.occurred) {
                        entry.occurred = Some(at);
                        changes.push(entry.change(ChangeKind::Recurred, at));
                    }
                    entry
                }
                earlier => {
                    changes.extend(earlier.map(|entry| entry.change(ChangeKind::Closed, now)));
                    let is_inherited = self.inherited.contains_key(&key);
                    let open = self.begin(&key, draft, now);
                    let at = draft
                        .occurred
                        .unwrap_or(if is_inherited { open.since } else { now });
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
        }) = self.inherited.remove(key).map(|it| it.open)
        else {
            return OpenFinding {
                finding: Arc::new(draft.worded()),
                since: draft.occurred.or(draft.since).unwrap_or(now),
            };
        };
        // A risk quotes settings, which may have changed, and an agent gives it no Event to agree with.
        let finding = Finding {
            occurred: old.occurred,
            ..match draft.reason.severity() {
                Severity::Risk => draft.worded(),
                _ if self.rewords || old.others != draft.others => draft.worded(),
                _ => draft.with(old.problem.clone()),
            }
        };
        OpenFinding {
            finding: Arc::new(finding),
            since,
        }
    }

    /// A notice is only an Event, even while it lasts.
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        let all = self.open.values();
        all.filter(|it| it.open.finding.reason.severity() != Severity::Notice)
    }

    /// What was inherited and has not been found again, each with whether it was silenced.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = (&OpenFinding, bool)> {
        self.inherited
            .values()
            .map(|it| (&it.open, it.was_silenced))
    }

    /// The open findings, silenced or not.
    pub(crate) fn all(&self) -> impl Iterator<Item = &OpenFinding> {
        self.entries().map(|entry| &entry.open)
    }

    /// The open findings that are not silenced.
    pub fn open(&self) -> impl Iterator<Item = &OpenFinding> {
        self.entries()
            .filter(|entry| entry.silenced.is_none())
            .map(|entry| &entry.open)
    }

    pub(crate) fn silenced_findings(&self) -> impl Iterator<Item = SilencedFinding> {
        self.entries().filter_map(|entry| {
            Some(SilencedFinding {
                by: entry.silenced.clone()?,
                open: entry.open.clone(),
            })
        })
    }

    /// How many open findings are silenced.
    pub fn silenced(&self) -> BTreeMap<Reason, u32> {
        let mut counts = BTreeMap::new();
        for silenced in self.silenced_findings() {
            *counts.entry(silenced.open.finding.reason).or_default() += 1;
        }
        counts
    }
}
