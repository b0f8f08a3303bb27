//! The controller's findings from one pass to the next, and from one controller to the next.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Touched};
use portwatch_model::{
    Change, FailingSeries, FindingLog, History, ObjectKey, OpenFinding, Part, Pod, Silencer, Time,
    share_out,
};

use super::index::Index;
use crate::runners::{cap, history};
use crate::views::survey::Survey;
use crate::{Draft, Ledger, Silence, Silencing, Topic};

/// So long may the last controller's findings take to be found again. A Pending pod waits for its namespace's Events.
const RESUMING: Duration = Duration::from_secs(30);
/// The most that are open at once, silenced or not.
const MAX_FINDINGS: usize = 10_000;

/// Opens and closes the controller's findings.
#[derive(Default)]
pub struct Judge {
    silence: Silence,
    index: Index,
    ledger: Ledger,
    history: History,
    /// Its first pass.
    started: Option<Time>,
    has_inherited: bool,
    /// What the ledger keeps open has changed, so every rule is to run again.
    needs_all: bool,
    /// The index has drafts that the ledger has not seen.
    has_new_drafts: bool,
    findings_cut: u32,
}

/// What came of one pass.
#[derive(Debug, Default)]
pub struct Pass {
    pub changes: Vec<Change>,
    /// The log may have changed.
    pub has_news: bool,
}

/// The controller's own setting, and then those in the view.
fn silencer<'a>(own: &'a Silence, view: &'a ClusterView) -> impl Fn(&Draft) -> Option<Silencer> {
    let silencing = LazyCell::new(move || Silencing::of(view));
    move |draft| {
        own.rule(Topic::of(draft))
            .or_else(|| silencing.rule(Topic::of(draft)))
    }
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
            needs_all: true,
            ..Judge::default()
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// How many findings there is no room for.
    pub fn findings_cut(&self) -> u32 {
        self.findings_cut
    }

    /// Whether some change is yet to be judged.
    pub fn is_behind(&self) -> bool {
        self.index.is_behind()
    }

    /// Whether it needs no more of the calls that the view's pods have accepted.
    pub fn has_judged_accepted_calls(&self) -> bool {
        !self.index.enforcement.has_new_calls
    }

    /// The Services whose pods the rules go by, each with when those are next to be listed.
    pub fn wanted_selections(&self) -> &BTreeMap<ObjectKey, Time> {
        &self.index.calls.wanted
    }

    /// How many calls keep failing.
    pub fn failing_calls(&self) -> &BTreeMap<FailingSeries, u32> {
        &self.index.calls.series
    }

    /// Takes over from the last controller, if there was one.
    pub fn inherit(&mut self, log: Option<FindingLog>, now: Time) {
        if let Some(log) = log {
            self.needs_all |= !log.open.is_empty() || !log.silenced.is_empty();
            self.ledger.inherit_ages(&log);
            history::inherit(
                &mut self.history,
                log.history,
                now,
                FindingLog::MAX_FINDINGS,
            );
        }
        (self.has_inherited, self.has_new_drafts) = (true, true);
    }

    /// Runs the rules that the changes concern. Gives the addresses that are worth asking the API server about: those in
    /// the findings that are still to be worded.
    pub fn find(&mut self, view: &ClusterView, mut touched: Touched) -> BTreeSet<IpAddr> {
        touched.is_everything |= std::mem::take(&mut self.needs_all);
        let silencer = silencer(&self.silence, view);
        let admit = |drafts| {
            cap::apply(
                drafts,
                |key| self.ledger.has(key),
                |it| silencer(it).is_some(),
            )
        };
        self.has_new_drafts |= self.index.update(&Survey::of(view, &[]), touched, &admit);
        self.unworded()
            .flat_map(|it| it.problem.unnamed_callers())
            .collect()
    }

    fn unworded(&self) -> impl Iterator<Item = &Draft> {
        let drafts = self
            .index
            .drafts()
            .take_while(|_| self.has_new_drafts)
            .map(|it| &it.draft);
        drafts.filter(|it| !it.problem.unnamed_callers().is_empty() && !self.ledger.has(&it.key()))
    }

    /// Takes the pods that have those addresses.
    pub fn name_callers(&mut self, view: &ClusterView, callers: &[Pod]) {
        let namespaces =
            BTreeSet::from_iter(self.unworded().filter_map(|it| it.on.namespace.clone()));
        let silencer = silencer(&self.silence, view);
        let admit = |drafts| {
            cap::apply(
                drafts,
                |key| self.ledger.has(key),
                |it| silencer(it).is_some(),
            )
        };
        self.index
            .name_callers(&Survey::of(view, callers), &namespaces, &admit);
    }

    /// Opens and closes findings by what has been found.
    pub fn pass(&mut self, view: &ClusterView) -> Pass {
        let started = *self.started.get_or_insert(view.now);
        self.history.began = self.history.began.min(started);
        let has_new_drafts = std::mem::take(&mut self.has_new_drafts);
        let changes = if has_new_drafts {
            self.reconcile(view)
        } else {
            Vec::new()
        };
        let mut closed = Vec::from_iter(history::closed_by(&changes));
        let has_resumed =
            view.now.since(started) >= RESUMING && self.ledger.awaited().next().is_some();
        if has_resumed {
            closed.extend(history::closed_before(
                started,
                self.ledger.forget_inherited(),
            ));
        }
        // One that an agent found is in that agent's history.
        closed.retain(|it| !it.finding.is_gathered());
        let kept = self.history.closed.len();
        history::record(
            &mut self.history,
            closed,
            view.now,
            FindingLog::MAX_FINDINGS,
        );
        Pass {
            changes,
            has_news: has_new_drafts || has_resumed || self.history.closed.len() != kept,
        }
    }

    fn reconcile(&mut self, view: &ClusterView) -> Vec<Change> {
        let (silencer, drafts) = (
            silencer(&self.silence, view),
            self.index.drafts().map(|it| &it.draft),
        );
        let (kept, left_out) = cap::within_total(
            drafts,
            MAX_FINDINGS,
            |key| self.ledger.has(key),
            |it| silencer(it).is_some(),
        );
        self.findings_cut = left_out.count(None, &[Part::Warnings, Part::Risks]);
        self.ledger.reconcile(view.now, kept, silencer)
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
