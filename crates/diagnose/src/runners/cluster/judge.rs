//! The controller's findings from one pass to the next, and from one controller to the next.

use std::time::Duration;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Change, FindingLog, History, OpenFinding, Time, share_out};

use crate::runners::history;
use crate::{ClusterDraft, Silencing};
use crate::{Draft, Ledger, Silence, Topic};

/// So long may the last controller's findings take to be found again. A Pending pod waits for its namespace's Events.
const RESUMING: Duration = Duration::from_secs(30);

/// Opens and closes the controller's findings.
#[derive(Default)]
pub struct Judge {
    silence: Silence,
    ledger: Ledger,
    history: History,
    /// Its first pass.
    started: Option<Time>,
    has_inherited: bool,
}

impl Judge {
    pub fn new(silence: Silence) -> Judge {
        let history = History {
            began: Time(u64::MAX),
            ..History::default()
        };
        Judge {
            silence,
            history,
            ..Judge::default()
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Takes over from the last controller, if there was one.
    pub fn inherit(&mut self, log: Option<FindingLog>, now: Time) {
        if let Some(log) = log {
            self.ledger.inherit_ages(&log);
            history::inherit(
                &mut self.history,
                log.history,
                now,
                FindingLog::MAX_FINDINGS,
            );
        }
        self.has_inherited = true;
    }

    /// `found` is all that holds in the view.
    pub fn pass(&mut self, view: &ClusterView, found: &[ClusterDraft]) -> Vec<Change> {
        let started = *self.started.get_or_insert(view.now);
        self.history.began = self.history.began.min(started);
        let silencing = Silencing::of(view);
        let silencer = |draft: &Draft| {
            let topic = Topic::of(draft);
            self.silence.rule(topic).or_else(|| silencing.rule(topic))
        };
        let changes = self
            .ledger
            .reconcile(view.now, found.iter().map(|it| &it.draft), silencer);
        let mut closed = Vec::from_iter(history::closed_by(&changes));
        if view.now.since(started) >= RESUMING {
            closed.extend(history::closed_before(
                started,
                self.ledger.forget_inherited(),
            ));
        }
        history::record(
            &mut self.history,
            closed,
            view.now,
            FindingLog::MAX_FINDINGS,
        );
        changes
    }

    /// None until it has all that is still true of the stored one. Its time of writing is the writer's to set.
    pub fn log(&self) -> Option<FindingLog> {
        self.started.filter(|_| self.has_inherited)?;
        let awaited = |were_silenced| {
            self.ledger
                .awaited()
                .filter(move |it| it.1 == were_silenced)
                .map(|it| it.0.clone())
        };
        let silenced = self.ledger.silenced_findings().map(|it| it.open);
        Some(FindingLog {
            written: Time(0),
            open: fitted(self.ledger.open().cloned().chain(awaited(false))),
            silenced: fitted(silenced.chain(awaited(true))),
            history: self.history.clone(),
        })
    }
}

/// The namespace that has most loses its risks first. What is left out gets its age from the facts, where they tell it.
fn fitted(findings: impl Iterator<Item = OpenFinding>) -> Vec<OpenFinding> {
    let mut all = Vec::from_iter(findings);
    all.sort_by_cached_key(|it| (it.finding.reason.severity(), it.since, it.finding.key()));
    share_out(&mut all, FindingLog::MAX_FINDINGS, |it| it.finding.demand());
    all
}
