//! Failed binds of Unix sockets. Most programs remove the file and bind again, or use the name as a lock, so only harm
//! makes a conflict of one.

use std::time::Duration;

use portwatch_model::{
    Answer, AskUnixHolder, Clocks, Exchange, Exit, FailedUnixBind, Moment, NetnsId, OpenFinding,
    Owner, OwnerKey, Query, UnixHolder, UnixName,
};

use super::conflict::{FORGET_AFTER, NAMING_PATIENCE};
use super::recovery::OUTLIVED;
use super::room::to_give_up;
use crate::Draft;
use crate::facts::ownership::{Relation, relation};
use crate::findings::port_conflict;
use crate::runners::cap::MAX_PER_OWNER;
use crate::views::binds::deaths::{Deaths, PATTERN, Wanted};
use crate::views::binds::harm::ends_container;
use crate::views::binds::tries::{AFTERMATH, Ending, Loser, Tries};
use crate::views::node::NodeView;

/// A status can tell this late that a container has ended.
const LATE_STATUS: Duration = Duration::from_secs(30);
/// How often a conflict's name is looked up again.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
/// Of inquiries, and of conflicts.
const MAX_ON_NODE: usize = 256;

/// One process's tries at one name.
struct UnixFailure {
    tries: Tries,
    netns: NetnsId,
    name: UnixName,
}

struct UnixConflict {
    owner: OwnerKey,
    /// The latest that did harm. None for one of the last agent.
    failure: Option<UnixFailure>,
    tried: Moment,
    /// It has died of it only once or twice, on the host.
    may_be_a_lock: bool,
    ends_container: bool,
    /// When its name was looked up, and who had it. None if that could not be read.
    look: Option<(Moment, Option<UnixHolder>)>,
    draft: Option<Draft>,
}

/// A node's failed binds of Unix sockets.
#[derive(Default)]
pub(super) struct UnixBinds {
    inquiries: Vec<UnixFailure>,
    open: Vec<UnixConflict>,
    deaths: Deaths,
}

impl UnixBinds {
    pub(super) fn inherit(&mut self, findings: &[OpenFinding], started: Clocks) {
        let ours = findings
            .iter()
            .filter(|it| port_conflict::unix::is_about_a_name(&it.finding));
        self.open.extend(ours.map(|open| UnixConflict {
            owner: open.finding.owner.key(),
            failure: None,
            tried: started.moment,
            may_be_a_lock: false,
            ends_container: true,
            look: None,
            draft: Some(Draft::from(&*open.finding).occurred(open.since)),
        }));
    }

    pub(super) fn fail(&mut self, report: FailedUnixBind, node: &NodeView) {
        let FailedUnixBind {
            at,
            netns,
            process,
            launch,
            name,
        } = report;
        let (pid, at) = (process.pid, node.now.at(at));
        if let Some(known) = self
            .inquiries
            .iter_mut()
            .find(|it| it.name == name && it.tries.is_living(pid))
        {
            known.tries.last = at;
            return;
        }
        let tries = Tries::new(Loser::Traced { process, launch }, at);
        let is_own = |it: &UnixFailure| it.tries.owner == tries.owner;
        if self.inquiries.iter().filter(|it| is_own(it)).count() >= MAX_PER_OWNER {
            self.inquiries.extract_if(.., |it| is_own(it)).next();
        } else if self.inquiries.len() >= MAX_ON_NODE {
            let owners = self.inquiries.iter().map(|it| &it.tries.owner);
            let own = || self.inquiries.iter().position(is_own);
            let Some(index) = to_give_up(owners, &tries.owner, node).or_else(own) else {
                return;
            };
            self.inquiries.remove(index);
        }
        self.inquiries.push(UnixFailure { tries, netns, name });
    }

    pub(super) fn succeed(&mut self, pid: u32, name: UnixName) {
        self.inquiries
            .retain(|it| it.name != name || !it.tries.is_living(pid));
    }

    pub(super) fn exit(&mut self, pid: u32, exit: Exit, at: Moment) {
        for failure in self
            .inquiries
            .iter_mut()
            .filter(|it| it.tries.is_living(pid))
        {
            failure.tries.ending = Some(Ending { exit, at });
            self.deaths
                .record(&failure.tries, Wanted::Name(failure.name));
        }
    }

    /// True if the drafts have changed.
    pub(super) fn advance(&mut self, node: &NodeView) -> bool {
        let now = node.now.moment;
        self.deaths.forget_old(now);
        for failure in std::mem::take(&mut self.inquiries) {
            let tries = &failure.tries;
            let deaths = self.deaths.like(tries, Wanted::Name(failure.name)).len();
            let pod = tries.loser.pod();
            let is_foreign = pod.is_none() && Some(failure.netns) != node.host_id;
            if is_foreign || pod.is_some_and(|uid| node.pods.is_leaving(uid)) {
                continue;
            }
            let ends_container = ends_container(tries, node);
            if ends_container
                || tries.loser.exec_starter().is_none()
                    && deaths >= if pod.is_some() { PATTERN } else { 1 }
            {
                let may_be_a_lock = !ends_container && deaths < PATTERN;
                self.convict(failure, ends_container, may_be_a_lock, node);
            } else if now.since(tries.last.moment) <= AFTERMATH + LATE_STATUS {
                self.inquiries.push(failure);
            }
        }
        let mut has_changed = false;
        self.open.retain_mut(|conflict| {
            let is_over = conflict.is_over(node);
            has_changed |= is_over || conflict.word(node);
            !is_over
        });
        has_changed
    }

    fn convict(
        &mut self,
        failure: UnixFailure,
        ends_container: bool,
        may_be_a_lock: bool,
        node: &NodeView,
    ) {
        let (owner, tried) = (failure.tries.owner.clone(), failure.tries.last.moment);
        let is_it = |it: &&mut UnixConflict| {
            it.owner == owner
                && it
                    .failure
                    .as_ref()
                    .is_none_or(|known| known.name == failure.name)
        };
        if let Some(known) = self.open.iter_mut().find(is_it) {
            (known.tried, known.ends_container, known.failure) =
                (tried, ends_container, Some(failure));
            known.may_be_a_lock &= may_be_a_lock;
        } else if self.open.iter().filter(|it| it.owner == owner).count() < MAX_PER_OWNER {
            if self.open.len() >= MAX_ON_NODE {
                let Some(index) = to_give_up(self.open.iter().map(|it| &it.owner), &owner, node)
                else {
                    return;
                };
                self.open.remove(index);
            }
            let failure = Some(failure);
            self.open.push(UnixConflict {
                owner,
                failure,
                tried,
                may_be_a_lock,
                ends_container,
                look: None,
                draft: None,
            });
        }
    }

    pub(super) fn query(&self, now: Moment) -> Option<Query> {
        self.open.iter().find_map(|conflict| conflict.query(now))
    }

    pub(super) fn hear(&mut self, answer: &Answer, now: Moment) {
        for conflict in self
            .open
            .iter_mut()
            .filter(|it| it.query(now) == Some(answer.query()))
        {
            if let Exchange::UnixHolder(_, holder) = &answer.exchange {
                conflict.look = Some((now, holder.clone()));
            }
        }
    }

    pub(super) fn drafts(&self) -> impl Iterator<Item = Draft> {
        self.open
            .iter()
            .filter_map(|conflict| conflict.draft.clone())
    }
}

impl UnixConflict {
    fn query(&self, now: Moment) -> Option<Query> {
        let UnixFailure { netns, name, .. } = *self.failure.as_ref()?;
        let is_due = self
            .look
            .as_ref()
            .is_none_or(|(at, _)| now.since(*at) >= LOOK_AGAIN);
        is_due.then_some(Query::UnixHolder(AskUnixHolder { netns, name }))
    }

    fn holder(&self, node: &NodeView) -> Option<Owner> {
        match &self.look {
            Some((_, Some(UnixHolder::Here(holders)))) => Some(node.holder(holders)),
            _ => None,
        }
    }

    /// True if it has a new draft, or has happened again.
    fn word(&mut self, node: &NodeView) -> bool {
        let (Some(failure), Some((_, found))) = (&self.failure, &self.look) else {
            return false;
        };
        let (loser, occurred) = (failure.tries.loser.owner(node), failure.tries.last.time);
        if let Some(draft) = self.draft.take_if(|draft| draft.occurred < Some(occurred)) {
            self.draft = Some(draft.occurred(occurred));
            return true;
        }
        let is_unnamed =
            |it: &Owner| node.pods.was_listed && it.pod_uid().is_some() && it.container().is_none();
        let is_early = is_unnamed(&loser) && node.now.moment.since(self.tried) < NAMING_PATIENCE;
        if self.draft.is_some() || is_early {
            return false;
        }
        self.draft = Some(
            port_conflict::unix::draft(node, loser, failure.name, found.as_ref())
                .occurred(occurred),
        );
        true
    }

    fn is_over(&self, node: &NodeView) -> bool {
        let (quiet, holder) = (node.now.moment.since(self.tried), self.holder(node));
        let Some(draft) = &self.draft else {
            // A second copy of a program finds the first by its name, and iptables once took turns by one.
            let is_lock = |failure: &UnixFailure| match &holder {
                Some(holder) => {
                    relation(&failure.tries.loser.owner(node), holder) != Relation::Strangers
                }
                None => failure.name.is_abstract(),
            };
            return self.may_be_a_lock
                && self.look.is_some()
                && self.failure.as_ref().is_some_and(is_lock);
        };
        let pod = draft.owner.pod().map(|pod| node.pods.get(&pod.uid));
        if node.pods.live_since.is_some()
            && pod.is_some_and(|pod| pod.is_none_or(|pod| pod.terminating))
        {
            return true;
        }
        let is_well = node
            .pods
            .container_named(&draft.owner)
            .is_some_and(|(_, container)| {
                let has_outlived = container
                    .running_since
                    .is_some_and(|since| node.now.time.since(since) >= AFTERMATH + OUTLIVED);
                let is_done = !container.restarts_always
                    && container
                        .last_run
                        .as_ref()
                        .is_some_and(|run| run.exit_code == 0);
                is_done || container.ready && has_outlived
            });
        let is_loser = |it: &Owner| {
            it.key() == self.owner
                && it.container() == draft.owner.container()
                && Some(it) != draft.holder.as_ref()
        };
        let has_won = holder.is_some_and(|holder| is_loser(&holder)) && quiet >= AFTERMATH;
        has_won || self.ends_container && is_well && quiet >= AFTERMATH || quiet >= FORGET_AFTER
    }
}
