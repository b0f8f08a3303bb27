//! A failed bind that is a fault, from its verdict on: its finding, and its latest try.

use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Address, Answer, AskPort, BindError, Clocks, Exchange, Moment, NetnsId, OpenFinding, Owner,
    OwnerKey, Pod, Port, PortSockets, Process, Protocol, Query, Reason,
};

use crate::Draft;
use crate::facts::ownership::{Relation, relation};
use crate::findings::{bind_failed, port_conflict};
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::node::NodeView;

/// A conflict can close once its loser has not tried for this long, which is twice the kubelet's longest back-off.
pub(super) const FORGET_AFTER: Duration = Duration::from_secs(600);
/// A note cannot change later, so it waits this long for a status to name the containers.
pub(super) const NAMING_PATIENCE: Duration = Duration::from_secs(15);
/// How often the port is looked at: for a pod that has failed for good, and for any other loser that has gone quiet.
const LOOK_SOON: Duration = Duration::from_secs(15);
const LOOK_AGAIN: Duration = Duration::from_secs(60);

/// What a loser wanted, and was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Want {
    pub(super) owner: OwnerKey,
    pub(super) error: BindError,
    pub(super) protocol: Protocol,
    pub(super) port: Option<Port>,
    /// None where nobody saw the call.
    pub(super) address: Option<Address>,
}

impl Want {
    pub(super) fn of(failure: &Failure) -> Want {
        let attempt = failure.attempt;
        Want {
            owner: failure.owner.clone(),
            error: failure.error,
            protocol: attempt.protocol,
            port: attempt.port,
            address: failure.loser.process().map(|_| attempt.address),
        }
    }

    pub(super) fn lacks_address_of(&self, other: &Want) -> bool {
        [self.error, other.error] == [BindError::NoSuchAddress; 2] && self.address == other.address
    }

    pub(super) fn is_on_port_of(&self, other: &Want) -> bool {
        (&self.owner, self.error, self.protocol, self.port)
            == (&other.owner, other.error, other.protocol, other.port)
    }

    pub(super) fn overlaps(&self, address: Address) -> bool {
        self.address.is_none_or(|own| own.overlaps(address))
    }

    /// A stored finding does not say whether `::` was for IPv6 alone.
    pub(super) fn is_exactly(&self, ip: IpAddr) -> bool {
        self.address.is_none_or(|own| own.ip() == ip)
    }
}

/// The latest try that did harm.
pub(super) struct Try {
    pub(super) at: Clocks,
    /// None if nobody saw it.
    pub(super) process: Option<Process>,
    pub(super) is_exec: bool,
    pub(super) has_exited: bool,
}

impl Try {
    fn of(failure: &Failure) -> Try {
        Try {
            at: failure.last,
            process: failure.loser.process().cloned(),
            is_exec: failure.loser.exec_starter().is_some(),
            has_exited: failure.ending.is_some(),
        }
    }
}

/// Where a conflict's verdict comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grounds {
    /// The last agent left it open.
    Inherited,
    /// Nothing excuses such a try, so each further one is a fault too.
    NoExcuse(Harm),
    /// Each further try must do harm of its own.
    DespiteExcuse(Harm),
}

/// A look at whether the holder has gone.
#[derive(Clone, Copy)]
pub(super) struct Look {
    at: Moment,
    pub(super) is_free: bool,
}

/// An open PortConflict or BindFailed.
pub(super) struct Conflict {
    pub(super) want: Want,
    pub(super) grounds: Grounds,
    pub(super) latest: Try,
    /// The latest try, whatever came of it.
    pub(super) tried: Moment,
    pub(super) judged: Moment,
    netns: Option<NetnsId>,
    /// Kept until its parties have names.
    unnamed: Option<(Failure, Harm)>,
    pub(super) draft: Option<Draft>,
    /// The owner's sockets that were there while it failed, and so are no sign that it has won.
    pub(super) held_meanwhile: Vec<u64>,
    pub(super) look: Option<Look>,
}

impl Conflict {
    pub(super) fn new(failure: Failure, harm: Harm, grounds: Grounds, now: Moment) -> Conflict {
        let mut conflict = Conflict {
            want: Want::of(&failure),
            grounds,
            latest: Try::of(&failure),
            tried: failure.last.moment,
            judged: now,
            netns: Some(failure.netns),
            unnamed: None,
            draft: None,
            held_meanwhile: Vec::new(),
            look: None,
        };
        conflict.note(&failure);
        conflict.unnamed = Some((failure, harm));
        conflict
    }

    /// Nobody knows when it was last tried, so the agent's start counts as that.
    pub(super) fn inherited(open: &OpenFinding, started: Clocks) -> Option<Conflict> {
        let finding = &open.finding;
        let error = match finding.reason {
            Reason::PortConflict => BindError::InUse,
            _ => bind_failed::error_of(finding)?,
        };
        let (owner, address) = (finding.owner.key(), finding.address.map(Address::from));
        Some(Conflict {
            want: Want {
                owner,
                error,
                protocol: finding.protocol?,
                port: finding.port,
                address,
            },
            grounds: Grounds::Inherited,
            latest: Try {
                at: started,
                process: None,
                is_exec: false,
                has_exited: false,
            },
            tried: started.moment,
            judged: started.moment,
            netns: None,
            unnamed: None,
            draft: Some(Draft::from(&**finding).occurred(open.since)),
            held_meanwhile: Vec::new(),
            look: None,
        })
    }

    /// Whether this is the conflict of a loser that wants that, in this container if it is known.
    pub(super) fn is_for(&self, want: &Want, container: Option<&str>) -> bool {
        let own = self
            .draft
            .as_ref()
            .and_then(|draft| draft.owner.container());
        self.want.is_on_port_of(want)
            && want
                .address
                .is_none_or(|address| self.want.is_exactly(address.ip()))
            && own.zip(container).is_none_or(|(own, other)| own == other)
    }

    /// Takes in a try that has been looked into, and did not get the port.
    pub(super) fn note(&mut self, failure: &Failure) {
        self.tried = self.tried.max(failure.last.moment);
        let own = failure.scene.own.iter().chain(&failure.scene.own_later);
        self.held_meanwhile = own.map(|socket| socket.id).collect();
    }

    /// Counts a try as a fault without looking into it.
    pub(super) fn recur(&mut self, failure: &Failure) {
        (self.latest, self.look) = (Try::of(failure), None);
        self.draft = self
            .draft
            .take()
            .map(|draft| draft.occurred(failure.last.time));
    }

    /// Takes a newer verdict. The old finding stands until the new one has its names.
    pub(super) fn supersede(&mut self, mut newer: Conflict) {
        if let (Some((first, _)), Some((failure, _)), None) =
            (&self.unnamed, &mut newer.unnamed, &self.draft)
        {
            (failure.first, newer.judged) = (first.first, self.judged);
        }
        // Harm can show late, when a later try has been counted already.
        if self.grounds != Grounds::Inherited && self.latest.at.moment > newer.latest.at.moment {
            std::mem::swap(&mut self.latest, &mut newer.latest);
        }
        *self = Conflict {
            draft: self.draft.take(),
            tried: self.tried.max(newer.tried),
            ..newer
        };
    }

    pub(super) fn naming_deadline(&self, now: Moment) -> Option<Moment> {
        let deadline = self.judged + NAMING_PATIENCE;
        (self.unnamed.is_some() && deadline > now).then_some(deadline)
    }

    /// Makes the finding once its parties have names, or have had time enough. True if it is a new one or has recurred.
    pub(super) fn name(&mut self, node: &NodeView, has_cluster: bool) -> bool {
        let Some((failure, harm)) = &self.unnamed else {
            return false;
        };
        let loser = failure.loser.owner(node);
        let holder = failure
            .scene
            .blocker
            .as_ref()
            .map(|socket| node.holder(&socket.holders));
        let parties = || [Some(&loser), holder.as_ref()].into_iter().flatten();
        let has_unlisted =
            has_cluster && parties().any(|owner| matches!(owner, Owner::UnlistedPod { .. }));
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
        if (has_unlisted || parties().any(is_unnamed))
            && self.naming_deadline(node.now.moment).is_some()
        {
            return false;
        }
        let mut draft = match failure.reason() {
            Reason::PortConflict => port_conflict::draft(node, failure, *harm),
            _ => bind_failed::draft(node, failure, *harm),
        };
        // With the API server out of reach the finding goes to the log, and is made again once the pods are known.
        if node.pods.live_since.is_some() || !has_unlisted {
            self.unnamed = None;
        }
        let earlier = self
            .draft
            .take()
            .filter(|old| old.key() == draft.key())
            .and_then(|old| old.occurred);
        if let Some(earlier) = earlier.filter(|&earlier| Some(earlier) > draft.occurred) {
            draft = draft.occurred(earlier);
        }
        let is_news = earlier != draft.occurred;
        self.draft = Some(draft);
        is_news
    }

    /// Whether the holder is in the loser's own container, unit or program.
    pub(super) fn is_within(&self) -> bool {
        self.draft.as_ref().is_some_and(|draft| {
            let is_same = |holder: &Owner| {
                relation(holder, &draft.owner) == Relation::Same
                    && holder.container() == draft.owner.container()
            };
            draft.holder.as_ref().is_some_and(is_same)
        })
    }

    pub(super) fn netns(&self, node: &NodeView) -> Option<NetnsId> {
        match self.draft.as_ref()?.owner.pod() {
            Some(pod) => node.netns_of(node.pods.get(&pod.uid)?),
            None => self.netns.or(node.host_id),
        }
    }

    /// The loser's pod, if it will not run again, as a Job's that has failed.
    pub(super) fn finished_pod<'a>(&self, node: &'a NodeView) -> Option<&'a Pod> {
        let OwnerKey::Pod(uid) = &self.want.owner else {
            return None;
        };
        node.pods.get(uid).filter(|pod| pod.finished)
    }

    /// An inherited conflict may have ended meanwhile, so it opens again only after a look at its port.
    pub(super) fn is_unchecked(&self, node: &NodeView) -> bool {
        self.grounds == Grounds::Inherited && self.look.is_none() && self.query(node).is_some()
    }

    /// A look at whether the holder has gone, once the loser has stopped trying.
    pub(super) fn query(&self, node: &NodeView) -> Option<Query> {
        let now = node.now.moment;
        let is_due = match self.look {
            None if self.grounds == Grounds::Inherited => true,
            look if self.finished_pod(node).is_some() => {
                look.is_none_or(|look| now.since(look.at) >= LOOK_SOON)
            }
            look => {
                now.since(self.latest.at.moment) >= FORGET_AFTER
                    && look.is_none_or(|look| now.since(look.at) >= LOOK_AGAIN)
            }
        };
        if !is_due {
            return None;
        }
        let Want {
            protocol,
            port,
            address,
            ..
        } = self.want;
        Some(Query::Port(AskPort {
            netns: self.netns(node)?,
            protocol,
            port: port?,
            address: address.unwrap_or(Address::ANY),
            listeners_only: false,
        }))
    }

    /// A port that could not be read is not free.
    pub(super) fn hear(&mut self, answer: &Answer, now: Moment) {
        let Exchange::Port(_, Some(PortSockets { sockets, .. })) = &answer.exchange else {
            self.look = Some(Look {
                at: now,
                is_free: false,
            });
            return;
        };
        let is_within = self.is_within();
        let in_the_way = sockets
            .iter()
            .filter(|socket| self.want.overlaps(socket.binding.address));
        let (own, others): (Vec<_>, Vec<_>) = in_the_way.partition(|socket| {
            socket
                .process()
                .is_some_and(|it| OwnerKey::from(it) == self.want.owner)
        });
        let was_own = self.draft.as_ref().is_some_and(|draft| {
            draft
                .holder
                .as_ref()
                .is_some_and(|it| it.key() == self.want.owner)
        });
        if is_within {
            self.held_meanwhile = own.iter().map(|socket| socket.id).collect();
        }
        let is_free = self.want.error == BindError::InUse
            && others.is_empty()
            && (own.is_empty() || !was_own);
        self.look = Some(Look { at: now, is_free });
    }
}
