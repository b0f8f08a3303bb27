//! PortConflict and BindFailed: each failed bind gets a trial, and each that is not excused stays open as a conflict.

mod excuses;
mod inference;
mod open;
mod trial;
mod wording;

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    Answer, BindError, FailedBind, Finding, OpenFinding, Query, Reason, Time, Trace,
};

use self::inference::Inference;
use self::open::{Conflict, Fate};
use self::trial::{Loser, Step, Trial};
use crate::MAX_PER_SUBJECT;
use crate::view::NodeView;

/// A conflict can close once its loser has not tried for this long.
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// A repeat asks the kernel again at most this often.
const ASK_AGAIN: Duration = Duration::from_secs(5);
const MAX_TRIALS: usize = 512;
const MAX_CONFLICTS: usize = 512;
/// One loser's queries take at most this share of a core, after a burst of a quarter of a second.
const CORE_SHARE: u32 = 200;
const BURST: Duration = Duration::from_secs(50);

pub(crate) struct Conflicts {
    has_cluster: bool,
    /// None where there is no tracer.
    traced_since: Option<Time>,
    trials: Vec<Trial>,
    open: Vec<Conflict>,
    inference: Inference,
    /// When each loser's budget for queries is whole again.
    budgets: BTreeMap<String, Time>,
    notices: Vec<Finding>,
    /// Whether `findings` would give something new.
    pub(crate) has_changed: bool,
    /// Failures that got no trial, since their source was over a limit.
    pub(crate) dropped: u64,
}

impl Conflicts {
    pub(crate) fn new(has_cluster: bool, traced_since: Option<Time>) -> Conflicts {
        Conflicts {
            has_cluster,
            traced_since,
            trials: Vec::new(),
            open: Vec::new(),
            inference: Inference::default(),
            budgets: BTreeMap::new(),
            notices: Vec::new(),
            has_changed: false,
            dropped: 0,
        }
    }

    pub(crate) fn inherit(&mut self, findings: &[OpenFinding], now: Time) {
        let ours = findings.iter().filter(|open| {
            matches!(
                open.finding.reason,
                Reason::PortConflict | Reason::BindFailed
            )
        });
        for conflict in ours
            .filter_map(|open| Conflict::inherited(open, now))
            .take(MAX_CONFLICTS)
        {
            if !self
                .open
                .iter()
                .any(|open| open.is_for(&conflict.subject, conflict.protocol, conflict.port))
            {
                self.open.push(conflict);
                self.has_changed = true;
            }
        }
    }

    pub(crate) fn trace(&mut self, trace: Trace, node: &NodeView) {
        match trace {
            Trace::Failed(failure) if excuses::is_harmless(&failure) => {}
            Trace::Failed(failure) => self.fail(failure, node.now),
            Trace::Bound {
                pid,
                binding,
                listening,
            } => {
                self.trials
                    .iter_mut()
                    .filter(|it| it.pid() == Some(pid))
                    .for_each(|it| it.note_bind(binding, listening));
                if let Some(index) = self
                    .open
                    .iter()
                    .position(|open| open.is_won_by(pid, binding, listening))
                {
                    self.close(index, Fate::Won(binding), node);
                }
            }
            Trace::Exited { pid, success } => {
                for trial in self
                    .trials
                    .iter_mut()
                    .filter(|trial| trial.pid() == Some(pid))
                {
                    trial.exit.get_or_insert(success);
                }
                self.open
                    .iter_mut()
                    .filter(|open| open.pid == Some(pid))
                    .for_each(|open| open.has_exited = true);
            }
        }
    }

    fn fail(&mut self, failure: FailedBind, now: Time) {
        let FailedBind {
            at,
            attempt,
            error,
            netns,
            ..
        } = failure;
        let loser = Loser::Traced {
            process: failure.process.clone(),
            is_main: failure.main_process,
        };
        let subject = loser.subject();
        let conflict = self
            .open
            .iter_mut()
            .find(|open| open.is_for(&subject, attempt.protocol, attempt.port));
        let is_known = conflict.is_some();
        if let Some(conflict) = conflict {
            conflict.recur(at, Some(failure.process.pid), false);
            self.has_changed = true;
            if now.since(conflict.judged) < ASK_AGAIN {
                return;
            }
        }
        if let Some(trial) = self
            .trials
            .iter_mut()
            .find(|trial| trial.is_repeated_by(&failure))
        {
            return trial.repeat(at);
        }
        if !self.admit(Trial::new(loser, netns, attempt, error, at), is_known, now) && !is_known {
            self.dropped += 1;
        }
    }

    fn admit(&mut self, trial: Trial, is_known: bool, now: Time) -> bool {
        let trials = self
            .trials
            .iter()
            .filter(|other| other.subject == trial.subject)
            .count();
        let open = if is_known {
            0
        } else {
            self.open
                .iter()
                .filter(|open| open.subject == trial.subject)
                .count()
        };
        let has_room = trials + open < MAX_PER_SUBJECT && self.trials.len() < MAX_TRIALS;
        let admitted = has_room
            && self
                .budgets
                .get(&trial.subject)
                .is_none_or(|whole| whole.since(now) < BURST);
        self.trials.extend(admitted.then_some(trial));
        admitted
    }

    /// One at a time, for the loser that has cost least: a flood then delays others by one query at most.
    pub(crate) fn query(&self, node: &NodeView) -> Option<Query> {
        let asking = self
            .trials
            .iter()
            .filter_map(|trial| Some((self.budgets.get(&trial.subject), trial.query()?)));
        let first = asking
            .min_by_key(|(whole, _)| *whole)
            .map(|(_, query)| query);
        first.or_else(|| self.open.iter().find_map(|open| open.query(node)))
    }

    pub(crate) fn hear(&mut self, answer: &Answer, node: &NodeView) {
        for trial in self
            .trials
            .iter_mut()
            .filter(|trial| trial.query() == Some(answer.query))
        {
            trial.network = trial.network.take().or_else(|| {
                // A namespace that has just gone is still in the view.
                let has_gone = matches!(answer.reply, portwatch_model::Reply::Nothing);
                node.namespaces
                    .get(&trial.netns)
                    .filter(|_| has_gone)
                    .map(|namespace| namespace.network.clone())
            });
            trial.hear(answer);
            let whole = self.budgets.entry(trial.subject.clone()).or_default();
            *whole = node.now.max(*whole) + answer.cost * CORE_SHARE;
        }
        for conflict in self
            .open
            .iter_mut()
            .filter(|open| open.query(node) == Some(answer.query))
        {
            conflict.hear(answer, node.now);
            self.has_changed = true;
        }
    }

    pub(crate) fn infer(&mut self, node: &NodeView) {
        for trial in self.inference.trials(node, self.traced_since) {
            let is_known = self
                .open
                .iter()
                .any(|it| it.is_for(&trial.subject, trial.attempt.protocol, trial.attempt.port));
            self.admit(trial, is_known, node.now);
        }
    }

    /// Judges the trials that are ready, and closes the conflicts that are over.
    pub(crate) fn advance(&mut self, node: &NodeView) {
        self.budgets
            .retain(|_, whole| *whole > node.now && whole.since(node.now) < FORGET_AFTER);
        self.trials
            .iter_mut()
            .for_each(|trial| trial.advance(node.now));
        let ready: Vec<_> = self
            .trials
            .extract_if(.., |trial| trial.step == Step::Ready)
            .collect();
        for trial in ready.into_iter().filter(|trial| !trial.is_excused(node)) {
            self.convict(trial, node);
        }
        let mut index = 0;
        while let Some(conflict) = self.open.get_mut(index) {
            self.has_changed |= conflict.word(node, self.has_cluster);
            match conflict.fate(node) {
                Fate::Open => index += 1,
                fate => self.close(index, fate, node),
            }
        }
    }

    fn convict(&mut self, trial: Trial, node: &NodeView) {
        let known = self
            .open
            .iter()
            .position(|it| it.is_for(&trial.subject, trial.attempt.protocol, trial.attempt.port));
        let is_inferred = matches!(trial.loser, Loser::Inferred { .. });
        if is_inferred {
            // One guess is enough to explain a pod's crash.
            let is_explained =
                known.is_none() && self.open.iter().any(|open| open.subject == trial.subject);
            if is_explained
                || !trial
                    .blocker()
                    .is_some_and(|blocker| inference::is_convincing(node, &trial, blocker))
            {
                return;
            }
        }
        let is_full = self.open.len() >= MAX_CONFLICTS;
        match known.and_then(|index| self.open.get_mut(index)) {
            // A holder that slipped away between the failure and the look is no news, and a guess is no better.
            Some(conflict)
                if trial.error == BindError::InUse && trial.blocker().is_none()
                    || is_inferred && self.traced_since.is_some() =>
            {
                conflict.judged = node.now;
            }
            Some(conflict) => conflict.supersede(trial, node.now),
            None if is_full => self.dropped += 1,
            None => self.open.push(Conflict::judged(trial, node.now)),
        }
    }

    fn close(&mut self, index: usize, fate: Fate, node: &NodeView) {
        let conflict = self.open.remove(index);
        self.has_changed = true;
        if let (Fate::Won(binding), Some(finding)) = (fate, conflict.finding)
            && finding.reason == Reason::PortConflict
        {
            self.notices
                .push(wording::resolved(&finding, binding, &node.name));
        }
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.open
            .iter()
            .filter(|conflict| conflict.is_checked())
            .filter_map(|conflict| conflict.finding.clone())
    }

    pub(crate) fn take_notices(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.notices)
    }

    pub(crate) fn wake(&self, now: Time) -> Option<Time> {
        let trials = self.trials.iter().filter_map(|trial| trial.deadline(now));
        trials
            .chain(
                self.open
                    .iter()
                    .filter_map(|conflict| conflict.naming_deadline(now)),
            )
            .min()
    }
}
