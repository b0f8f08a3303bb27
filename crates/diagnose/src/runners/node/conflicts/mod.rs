//! PortConflict and BindFailed: each failed bind gets an inquiry, and each that is a fault stays open as a conflict.

mod conflict;
mod inference;
mod inquiry;
mod recovery;
mod room;
mod unix;
mod unjudged;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::{
    Answer, BindError, Clocks, Moment, OpenFinding, Query, Time, Trace, VerdictName,
};

use self::conflict::{Conflict, Grounds, Want};
use self::inference::Inference;
use self::inquiry::{Inquiry, Phase};
use self::recovery::Recovery;
use self::room::{has_room_for, make_room, to_give_up};
use self::unix::UnixBinds;
use self::unjudged::UnjudgedPorts;
use super::budget::{Account, Budget};
use crate::findings::port_conflict_resolved;
use crate::views::binds::deaths::Deaths;
use crate::views::binds::excuse::Excuse;
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::binds::tries::Ending;
use crate::views::binds::verdict::Ruling;
use crate::views::binds::verdict::{Verdict, verdict};
use crate::views::node::NodeView;
use crate::{Draft, Topic};

/// A repeat asks the kernel again at most this often.
const ASK_AGAIN: Duration = Duration::from_secs(5);
const MAX_CONFLICTS: usize = 512;
/// One owner's conflicts on one port, which differ in their address or container.
const MAX_PER_PORT: usize = 4;

/// A node's failed binds.
pub(super) struct FailedBinds {
    has_cluster: bool,
    /// None where there is no tracer.
    traced_since: Option<Time>,
    inquiries: Vec<Inquiry>,
    open: Vec<Conflict>,
    deaths: Deaths,
    unix: UnixBinds,
    inference: Inference,
    unjudged: UnjudgedPorts,
    notices: Vec<Draft>,
    rulings: Vec<Ruling>,
    /// Whether `drafts` would give something new.
    has_changed: bool,
    pub(super) verdicts: BTreeMap<VerdictName, u64>,
    /// Failures that got no verdict, since their source was over a limit.
    pub(super) dropped: u64,
}

impl FailedBinds {
    pub(super) fn new(has_cluster: bool, traced_since: Option<Time>) -> FailedBinds {
        FailedBinds {
            has_cluster,
            traced_since,
            inquiries: Vec::new(),
            open: Vec::new(),
            deaths: Deaths::default(),
            unix: UnixBinds::default(),
            inference: Inference::default(),
            unjudged: UnjudgedPorts::default(),
            notices: Vec::new(),
            rulings: Vec::new(),
            has_changed: false,
            verdicts: BTreeMap::new(),
            dropped: 0,
        }
    }

    pub(super) fn inherit(&mut self, findings: &[OpenFinding], started: Clocks, node: &NodeView) {
        for open in findings {
            let Some(conflict) = Conflict::inherited(open, started) else {
                continue;
            };
            if !self
                .open
                .iter()
                .any(|known| known.is_for(&conflict.want, open.finding.owner.container()))
            {
                self.open.push(conflict);
            }
        }
        self.unix.inherit(findings, started);
        self.advance(node);
    }

    /// Whether an inherited conflict waits for a look at its port.
    pub(super) fn is_checking(&self, node: &NodeView) -> bool {
        self.open.iter().any(|conflict| conflict.is_unchecked(node))
    }

    pub(super) fn trace(
        &mut self,
        trace: Trace,
        node: &NodeView,
        budget: &Budget,
        is_silenced: &dyn Fn(Topic) -> bool,
    ) {
        match trace {
            Trace::Failed(report) => {
                self.fail(Failure::traced(report, node.now), node, budget, is_silenced)
            }
            Trace::Bound { pid, success } => {
                let failures = self
                    .inquiries
                    .iter_mut()
                    .map(|inquiry| &mut inquiry.failure);
                failures
                    .filter(|failure| failure.is_living(pid))
                    .for_each(|failure| failure.note(success));
                self.close_recovered(|conflict| recovery::by_success(conflict, pid, success));
            }
            Trace::UnixFailed(report) => self.unix.fail(report, node),
            Trace::UnixBound { pid, name } => self.unix.succeed(pid, name),
            Trace::Exited { pid, at, exit } => {
                self.unix.exit(pid, exit, at);
                for Inquiry { failure, .. } in self
                    .inquiries
                    .iter_mut()
                    .filter(|it| it.failure.is_living(pid))
                {
                    failure.ending = Some(Ending { exit, at });
                    self.deaths.record(failure, (&*failure).into());
                }
                for latest in self.open.iter_mut().map(|conflict| &mut conflict.latest) {
                    latest.has_exited |= latest
                        .process
                        .as_ref()
                        .is_some_and(|process| process.pid == pid);
                }
            }
        }
    }

    fn conflict_of(&mut self, failure: &Failure, node: &NodeView) -> Option<&mut Conflict> {
        let (want, loser) = (Want::of(failure), failure.loser.owner(node));
        self.open
            .iter_mut()
            .find(|conflict| conflict.is_for(&want, loser.container()))
    }

    fn fail(
        &mut self,
        failure: Failure,
        node: &NodeView,
        budget: &Budget,
        is_silenced: &dyn Fn(Topic) -> bool,
    ) {
        let now = node.now.moment;
        if Excuse::TestsForIpv6.covers(&failure, node) {
            return self.rule(Verdict::Excused(Excuse::TestsForIpv6), &failure, node);
        }
        let may_ask = budget.may_ask_for(&failure.owner);
        let mut is_known = false;
        if let Some(conflict) = self.conflict_of(&failure, node) {
            (conflict.tried, is_known) = (failure.last.moment, true);
            let needs_no_look = now.since(conflict.judged) < ASK_AGAIN || !may_ask;
            let is_same_process = conflict.latest.process.as_ref() == failure.loser.process();
            if matches!(conflict.grounds, Grounds::NoExcuse(_))
                && (needs_no_look || is_same_process)
            {
                conflict.recur(&failure);
                self.has_changed = true;
                if needs_no_look {
                    return;
                }
            }
        }
        if let Some(inquiry) = self
            .inquiries
            .iter_mut()
            .find(|inquiry| inquiry.failure.is_repeated_by(&failure))
        {
            match inquiry.excused_at() {
                Some(at) if may_ask && now.since(at) >= ASK_AGAIN => {
                    *inquiry = Inquiry::new(failure)
                }
                excused => {
                    inquiry.failure.has_retried |= excused.is_none();
                    inquiry.failure.repeat(failure.last);
                }
            }
        } else if !is_known
            && !has_room_for(&self.inquiries, &self.open, &failure, node, is_silenced)
        {
            self.dropped += 1;
            self.has_changed |= self.unjudged.note(&failure, node, is_silenced);
        } else if may_ask && make_room(&mut self.inquiries, &failure, node) {
            self.inquiries.push(Inquiry::new(failure));
        } else if !is_known {
            self.dropped += 1;
        }
    }

    /// One at a time, for the loser that has cost least: a flood then delays others by one query at most.
    pub(super) fn query(&self, node: &NodeView, budget: &Budget) -> Option<Query> {
        let debt = |it: &Inquiry| budget.debt(&Account::Loser(it.failure.owner.clone()));
        let asking = self
            .inquiries
            .iter()
            .filter_map(|it| Some((it.query()?, debt(it))));
        let first = asking.min_by_key(|(_, debt)| *debt).map(|(query, _)| query);
        first
            .or_else(|| self.open.iter().find_map(|conflict| conflict.query(node)))
            .or_else(|| self.unix.query(node.now.moment))
    }

    pub(super) fn hear(&mut self, answer: &Answer, node: &NodeView, budget: &mut Budget) {
        self.unix.hear(answer, node.now.moment);
        let mut askers = BTreeSet::new();
        for inquiry in self
            .inquiries
            .iter_mut()
            .filter(|inquiry| inquiry.query() == Some(answer.query()))
        {
            inquiry.hear(answer, node);
            askers.insert(inquiry.failure.owner.clone());
        }
        for owner in askers {
            budget.charge(Account::Loser(owner), answer.cost);
        }
        for conflict in self
            .open
            .iter_mut()
            .filter(|conflict| conflict.query(node) == Some(answer.query()))
        {
            conflict.hear(answer, node.now.moment);
            self.has_changed = true;
        }
    }

    pub(super) fn infer(&mut self, node: &NodeView, budget: &Budget) {
        for failure in self.inference.failures(node, self.traced_since) {
            if budget.may_ask_for(&failure.owner) && make_room(&mut self.inquiries, &failure, node)
            {
                self.inquiries.push(Inquiry::new(failure));
            }
        }
    }

    /// Judges the failures that are due, judges again those that are excused, and closes the conflicts that are over.
    pub(super) fn advance(&mut self, node: &NodeView) {
        let now = node.now.moment;

        self.deaths.forget_old(now);
        self.has_changed |= self.unix.advance(node);
        for mut inquiry in std::mem::take(&mut self.inquiries) {
            inquiry.advance(now);
            let kept = self.judge(inquiry, node);
            self.inquiries.extend(kept);
        }
        for conflict in &mut self.open {
            self.has_changed |= conflict.name(node, self.has_cluster);
        }
        self.unjudged.forget_recovered(&self.inquiries, &self.open);
        let unjudged: Vec<_> = self
            .inquiries
            .iter()
            .filter(|it| it.excused_at().is_none())
            .map(|it| Want::of(&it.failure))
            .collect();
        self.close_recovered(|conflict| match recovery::by_view(conflict, node)? {
            // The try that is being looked into may show that a socket is the holder's.
            Recovery::Won(_)
                if unjudged
                    .iter()
                    .any(|want| want.is_on_port_of(&conflict.want)) =>
            {
                None
            }
            recovery => Some(recovery),
        });
    }

    /// Gives the inquiry back unless it is over.
    fn judge(&mut self, mut inquiry: Inquiry, node: &NodeView) -> Option<Inquiry> {
        if inquiry.phase != Phase::Due && inquiry.excused_at().is_none() {
            return Some(inquiry);
        }
        let verdict = verdict(&inquiry.failure, node, &self.deaths);
        if inquiry.phase == Phase::Due || matches!(verdict, Verdict::Fault(_)) {
            self.rule(verdict, &inquiry.failure, node);
        }
        match verdict {
            Verdict::Fault(harm) => {
                self.convict(inquiry.failure, harm, node);
                None
            }
            Verdict::Excused(excuse) => {
                if inquiry.phase == Phase::Due {
                    inquiry.phase = Phase::Excused {
                        at: node.now.moment,
                    };
                    // The socket that this try went on to win is what ends the conflict.
                    let conflict = self.conflict_of(&inquiry.failure, node);
                    if let Some(conflict) = conflict.filter(|_| excuse != Excuse::HasThePort) {
                        conflict.note(&inquiry.failure);
                    }
                }
                inquiry.may_overturn(excuse, node).then_some(inquiry)
            }
        }
    }

    fn rule(&mut self, verdict: Verdict, failure: &Failure, node: &NodeView) {
        if failure.loser.process().is_some() {
            let ruling = Ruling::new(verdict, failure, node);
            *self.verdicts.entry(ruling.verdict).or_default() += 1;
            self.rulings.push(ruling);
        }
    }

    fn convict(&mut self, failure: Failure, harm: Harm, node: &NodeView) {
        let (now, want, has_tracer) = (
            node.now.moment,
            Want::of(&failure),
            self.traced_since.is_some(),
        );
        let is_guess = failure.loser.process().is_none();
        if is_guess && !inference::is_convincing(node, &failure) {
            return;
        }
        let grounds = match Excuse::first_of(&Excuse::UNLESS_HARMED, &failure, node) {
            Some(_) => Grounds::DespiteExcuse(harm),
            None => Grounds::NoExcuse(harm),
        };
        // One guess is enough to explain a pod's crash.
        let is_explained = is_guess
            && self
                .open
                .iter()
                .any(|conflict| conflict.want.owner == want.owner);
        let on_port = self
            .open
            .iter()
            .filter(|conflict| conflict.want.is_on_port_of(&want))
            .count();

        // A holder that slipped away between the failure and the look is no news.
        let has_no_holder = failure.error == BindError::InUse && failure.scene.blocker.is_none();
        match self.conflict_of(&failure, node) {
            Some(_) if is_guess && has_tracer => {}
            Some(conflict) if has_no_holder => {
                conflict.recur(&failure);
                conflict.judged = now;
                self.has_changed = true;
            }
            Some(conflict) => conflict.supersede(Conflict::new(failure, harm, grounds, now)),
            None if is_explained => {}
            None if on_port >= MAX_PER_PORT => self.dropped += 1,
            None => self.add(Conflict::new(failure, harm, grounds, now), node),
        }
    }

    fn add(&mut self, conflict: Conflict, node: &NodeView) {
        if self.open.len() >= MAX_CONFLICTS {
            self.dropped += 1;
            let owners = self.open.iter().map(|it| &it.want.owner);
            let Some(index) = to_give_up(owners, &conflict.want.owner, node) else {
                return;
            };
            self.open.remove(index);
            self.has_changed = true;
        }
        self.open.push(conflict);
    }

    fn close_recovered(&mut self, recovery: impl Fn(&Conflict) -> Option<Recovery>) {
        self.open.retain(|conflict| {
            let Some(recovery) = recovery(conflict) else {
                return true;
            };
            self.has_changed = true;
            // Its earlier tries are over too, whatever shows of them later.
            self.inquiries.retain(|it| {
                it.excused_at().is_none() || !Want::of(&it.failure).is_on_port_of(&conflict.want)
            });
            if let (Recovery::Won(binding), Some(draft), BindError::InUse) =
                (recovery, &conflict.draft, conflict.want.error)
            {
                self.notices
                    .push(port_conflict_resolved::draft(draft, binding));
            }
            false
        });
    }

    pub(super) fn drafts(&self, node: &NodeView) -> Vec<Draft> {
        let checked = self
            .open
            .iter()
            .filter(|conflict| !conflict.is_unchecked(node));
        let mut drafts = Vec::from_iter(checked.filter_map(|conflict| conflict.draft.clone()));
        self.unjudged.count_in(&mut drafts);
        drafts.extend(self.unix.drafts());
        drafts
    }

    /// Has the conflicts' findings taken again, as when what silences them has changed.
    pub(super) fn touch(&mut self) {
        self.has_changed = true;
    }

    pub(super) fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub(super) fn take_notices(&mut self) -> Vec<Draft> {
        std::mem::take(&mut self.notices)
    }

    pub(super) fn take_rulings(&mut self) -> Vec<Ruling> {
        std::mem::take(&mut self.rulings)
    }

    pub(super) fn wake(&self, now: Moment) -> Option<Moment> {
        let verdicts = self.inquiries.iter().filter_map(Inquiry::deadline);
        verdicts
            .chain(
                self.open
                    .iter()
                    .filter_map(|conflict| conflict.naming_deadline(now)),
            )
            .min()
    }
}
