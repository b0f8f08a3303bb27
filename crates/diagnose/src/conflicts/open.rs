//! A conflict from its verdict until it closes.

use std::time::Duration;

use portwatch_model::{
    Address, Answer, Binding, Finding, NetnsId, OpenFinding, Owner, Port, Process, Protocol, Query,
    Reply, Time,
};

use super::trial::Trial;
use super::{FORGET_AFTER, wording};
use crate::view::NodeView;

/// A note cannot change later, so it waits this long for a status to name the containers.
const NAMING_PATIENCE: Duration = Duration::from_secs(15);
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub(super) struct Conflict {
    pub(super) subject: String,
    pub(super) protocol: Protocol,
    pub(super) port: Option<Port>,
    address: Address,
    netns: Option<NetnsId>,
    /// Kept until it can be worded for good.
    trial: Option<Trial>,
    pub(super) finding: Option<Finding>,
    /// The sockets that were on the port, which therefore are not the loser's.
    held_before: Vec<u64>,
    pub(super) pid: Option<u32>,
    pub(super) has_exited: bool,
    pub(super) last: Time,
    pub(super) judged: Time,
    /// When the port was last looked at, and whether it was free.
    looked: Option<(Time, bool)>,
    is_inherited: bool,
}

pub(super) enum Fate {
    Open,
    Over,
    Won(Binding),
}

impl Conflict {
    pub(super) fn judged(trial: Trial, now: Time) -> Conflict {
        Conflict {
            subject: trial.subject.clone(),
            protocol: trial.attempt.protocol,
            port: trial.attempt.port,
            address: trial.attempt.address,
            netns: Some(trial.netns),
            finding: None,
            held_before: trial
                .sockets
                .iter()
                .filter(|it| it.inode != trial.attempt.inode)
                .map(|it| it.id)
                .collect(),
            pid: trial.pid(),
            has_exited: trial.exit.is_some(),
            last: trial.last,
            judged: now,
            looked: None,
            is_inherited: false,
            trial: Some(trial),
        }
    }

    /// What the node's previous agent left open.
    pub(super) fn inherited(open: &OpenFinding, now: Time) -> Option<Conflict> {
        let finding = Finding {
            occurred: Some(open.since),
            ..(*open.finding).clone()
        };
        Some(Conflict {
            subject: finding.owner.identity(),
            protocol: finding.protocol?,
            port: finding.port,
            address: finding.address.map_or(Address::ANY, Address::from),
            netns: None,
            trial: None,
            held_before: Vec::new(),
            pid: None,
            has_exited: finding.owner.pod().is_none(),
            last: now,
            judged: Time(0),
            looked: None,
            is_inherited: true,
            finding: Some(finding),
        })
    }

    /// An inherited conflict may have ended meanwhile, so it opens again only after a look at its port.
    pub(super) fn is_checked(&self) -> bool {
        !self.is_inherited || self.looked.is_some()
    }

    pub(super) fn is_for(&self, subject: &str, protocol: Protocol, port: Option<Port>) -> bool {
        (self.protocol, self.port) == (protocol, port) && self.subject == subject
    }

    pub(super) fn recur(&mut self, at: Time, pid: Option<u32>, has_exited: bool) {
        (self.last, self.pid, self.has_exited) = (self.last.max(at), pid, has_exited);
        (self.looked, self.is_inherited) = (None, false);
        if let Some(finding) = &mut self.finding {
            finding.occurred = finding.occurred.max(Some(at));
        }
    }

    /// Takes a newer verdict. The old words stand until the new ones are ready.
    pub(super) fn supersede(&mut self, trial: Trial, now: Time) {
        let earlier = self
            .trial
            .as_ref()
            .filter(|_| self.finding.is_none())
            .map(|it| (it.first, self.judged));
        let (first, judged) = earlier.unwrap_or((trial.first, now));
        *self = Conflict {
            finding: self.finding.take(),
            ..Conflict::judged(Trial { first, ..trial }, judged)
        };
    }

    pub(super) fn naming_deadline(&self, now: Time) -> Option<Time> {
        self.trial
            .as_ref()
            .map(|_| self.judged + NAMING_PATIENCE)
            .filter(|&deadline| deadline > now)
    }

    /// Words the verdict once its parties have names, or have had time enough. True if the words changed.
    pub(super) fn word(&mut self, node: &NodeView, has_cluster: bool) -> bool {
        let Some(trial) = &self.trial else {
            return false;
        };
        let (loser, holder) = (
            trial.loser.owner(node),
            trial.blocker().map(|socket| node.holder(&socket.holders)),
        );
        let is_unlisted = |owner: &Owner| has_cluster && matches!(owner, Owner::UnlistedPod { .. });
        let is_unnamed = |owner: &Owner| {
            owner.pod() == loser.pod()
                && matches!(
                    owner,
                    Owner::Pod {
                        container: None,
                        ..
                    }
                )
        };
        let parties = || [Some(&loser), holder.as_ref()].into_iter().flatten();
        if parties().any(|owner| is_unlisted(owner) || is_unnamed(owner))
            && self.naming_deadline(node.now).is_some()
        {
            return false;
        }
        let mut finding = wording::finding(node, trial);
        // With the API server out of reach the words go to the log, and are made again once the pods are known.
        if node.pods.live_since.is_some() || !parties().any(is_unlisted) {
            self.trial = None;
        }
        if let Some(old) = self
            .finding
            .as_ref()
            .filter(|old| old.key() == finding.key())
        {
            finding.occurred = finding.occurred.max(old.occurred);
        }
        self.finding.replace(finding.clone()) != Some(finding)
    }

    fn netns(&self, node: &NodeView) -> Option<NetnsId> {
        match self
            .finding
            .as_ref()?
            .owner
            .pod()
            .map(|pod| node.pods.get(&pod.uid))
        {
            Some(pod) => node.netns_of(pod?),
            None => self.netns.or(node.host_id),
        }
    }

    /// A look at whether the holder has gone, once the loser has stopped trying.
    pub(super) fn query(&self, node: &NodeView) -> Option<Query> {
        let is_quiet =
            self.is_inherited && self.looked.is_none() || node.now.since(self.last) >= FORGET_AFTER;
        let is_due = is_quiet
            && self
                .looked
                .is_none_or(|(at, _)| node.now.since(at) >= LOOK_AGAIN);
        let netns = is_due
            .then(|| self.netns(node))
            .flatten()
            .filter(|id| node.namespaces.get(id).is_none_or(|it| it.polled.is_some()))?;
        Some(Query::Port {
            netns,
            protocol: self.protocol,
            port: self.port?,
            listeners_only: false,
        })
    }

    pub(super) fn hear(&mut self, answer: &Answer, now: Time) {
        let sockets = if let Reply::Sockets { sockets, .. } = &answer.reply {
            &sockets[..]
        } else {
            &[]
        };
        self.looked = Some((
            now,
            !sockets
                .iter()
                .any(|socket| socket.binding.address.overlaps(self.address)),
        ));
    }

    pub(super) fn is_won_by(&self, pid: u32, binding: Binding, listening: bool) -> bool {
        self.pid == Some(pid)
            && (binding.protocol, Some(binding.port), binding.address)
                == (self.protocol, self.port, self.address)
            && (listening || self.protocol == Protocol::Udp)
    }

    pub(super) fn fate(&self, node: &NodeView) -> Fate {
        let Some(finding) = &self.finding else {
            return Fate::Open;
        };
        let pod = finding.owner.pod().map(|pod| node.pods.get(&pod.uid));
        if pod == Some(None) && node.pods.live_since.is_some() {
            return Fate::Over;
        }
        if let Some(binding) = self.won(node, finding) {
            return Fate::Won(binding);
        }
        let container = pod.flatten().and_then(|pod| {
            pod.containers
                .iter()
                .find(|it| Some(&*it.name) == finding.owner.container())
        });
        let has_exited = self.has_exited
            || container.is_some_and(|it| it.running_since.is_none_or(|since| since > self.last));
        let is_free = finding.reason == portwatch_model::Reason::PortConflict
            && self.looked.is_some_and(|(_, is_free)| is_free);
        let is_quiet = node.now.since(self.last) >= FORGET_AFTER;
        // Of an inherited conflict nobody knows when it was last tried, but a crash loop will try again.
        let has_ended = self.is_inherited
            && is_free
            && container.is_none_or(|container| container.ready)
            && pod != Some(None);
        if has_ended || is_quiet && (is_free || has_exited || self.port.is_none()) {
            Fate::Over
        } else {
            Fate::Open
        }
    }

    /// Where the loser listens now.
    fn won(&self, node: &NodeView, finding: &Finding) -> Option<Binding> {
        let namespace = node
            .namespaces
            .get(&self.netns(node)?)
            .filter(|it| it.polled >= Some(self.last))?;
        let is_within = finding
            .holder
            .as_ref()
            .is_some_and(|holder| holder.identity() == self.subject);
        let is_loser = |process: &Process| {
            let owner = node.pods.owner(process);
            // Where the holder is the same pod or unit, only the container or the very process tells the two apart.
            let is_apart = owner.container().is_some_and(|name| {
                Some(name) == finding.owner.container()
                    && Some(name) != finding.holder.as_ref().and_then(Owner::container)
            });
            owner.identity() == self.subject
                && (!is_within
                    || is_apart
                    || !self.is_inherited && owner.container() == finding.owner.container())
        };
        let mut sockets = namespace.listeners.iter().map(|listener| &listener.socket);
        let won = sockets.find(|socket| {
            (socket.binding.protocol, Some(socket.binding.port)) == (self.protocol, self.port)
                && socket.binding.address.overlaps(self.address)
                && !self.held_before.contains(&socket.id)
                && socket.holders.processes().iter().any(is_loser)
        });
        won.map(|socket| socket.binding)
    }
}
