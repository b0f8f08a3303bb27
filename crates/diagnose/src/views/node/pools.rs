//! The UDP ports that an owner keeps opening and closing, as a media relay does. They are kept as a range.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::{Holders, Moment, OwnerKey, Port, PortRange, Protocol};

use super::listening::{Listening, UDP_CLIENT_LIFE, UDP_GLIMPSE};
use super::pods::Pods;

/// A port that opened or closed longer ago is no sign of a pool.
const MEMORY: Duration = Duration::from_secs(600);
/// A server opens its ports as it starts. A pool has this many that came later, at two or more polls.
const MANY_OPENED: Sign = Sign {
    ports: 16,
    polls: 2,
};
/// Or its ports, once too old to be a client's, go and do not come back.
const SOME_CLOSED: Sign = Sign { ports: 4, polls: 3 };
const MAX_CLOSED: usize = 64;
/// A pool's ends are rounded outwards to this, so that its range soon stops growing.
const GRAIN: u16 = 256;

struct Sign {
    ports: usize,
    polls: usize,
}

impl Sign {
    fn shows_in(&self, changes: &BTreeMap<Port, Moment>) -> bool {
        changes.len() >= self.ports && changes.values().collect::<BTreeSet<_>>().len() >= self.polls
    }
}

/// One owner's pool.
pub(crate) struct PortPool {
    pub(crate) holders: Holders,
    /// From the lowest of its ports to the highest.
    pub(crate) seen: PortRange,
    /// The program chooses the ports.
    pub(crate) is_fixed: bool,
    until: Moment,
}

impl PortPool {
    pub(crate) fn range(&self) -> PortRange {
        PortRange {
            first: (self.seen.first / GRAIN * GRAIN).max(1),
            last: self.seen.last | (GRAIN - 1),
        }
    }
}

/// One owner's undeclared UDP ports.
#[derive(Default)]
struct Turnover {
    /// With when each opened.
    held: BTreeMap<Port, Moment>,
    oldest: Option<Moment>,
    closed: BTreeMap<Port, Moment>,
    pool: Option<PortPool>,
}

/// The pools of one namespace, and the signs of new ones.
#[derive(Default)]
pub(crate) struct Pools(BTreeMap<OwnerKey, Turnover>);

fn may_be_pooled(listener: &Listening, pods: &Pods) -> bool {
    let socket = &listener.socket;
    socket.binding.protocol == Protocol::Udp
        && socket.process().is_some()
        && !pods.holder_names(socket)
}

impl Pools {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &PortPool> {
        self.0
            .values()
            .filter_map(|turnover| turnover.pool.as_ref())
    }

    pub(crate) fn has_one_of(&self, owner: &OwnerKey) -> bool {
        self.0
            .get(owner)
            .is_some_and(|turnover| turnover.pool.is_some())
    }

    /// Whether it opened lately, and after its owner's first UDP ports, as each of a quiet relay's does.
    pub(super) fn may_be_forming(&self, listener: &Listening, now: Moment) -> bool {
        let oldest = self
            .0
            .get(&listener.owner_key())
            .and_then(|turnover| turnover.oldest);
        oldest.is_some_and(|oldest| listener.since > oldest) && now.since(listener.since) < MEMORY
    }

    /// When the first pool will have been still for so long that its ports are ordinary listeners.
    pub(super) fn first_end(&self) -> Option<Moment> {
        self.iter().map(|pool| pool.until).min()
    }

    /// Follows a namespace's listeners, and takes those that belong to a pool out of them.
    pub(super) fn absorb(&mut self, listeners: &mut Vec<Listening>, pods: &Pods, now: Moment) {
        let mut owners = BTreeMap::<OwnerKey, Vec<&Listening>>::new();
        for listener in listeners
            .iter()
            .filter(|listener| may_be_pooled(listener, pods))
        {
            owners
                .entry(listener.owner_key())
                .or_default()
                .push(listener);
        }
        for owner in owners.keys() {
            self.0.entry(owner.clone()).or_default();
        }
        self.0.retain(|owner, turnover| {
            let own = owners.get(owner).map_or(&[][..], Vec::as_slice);
            let has_gone = own.is_empty() && matches!(owner, OwnerKey::Pod(uid) if pods.was_listed && pods.get(uid).is_none());
            turnover.follow(own, now);
            !has_gone && (!own.is_empty() || !turnover.closed.is_empty() || turnover.pool.is_some())
        });
        if self.iter().next().is_some() {
            listeners.retain(|listener| {
                let pool = self
                    .0
                    .get(&listener.owner_key())
                    .and_then(|turnover| turnover.pool.as_ref());
                !(pool.is_some_and(|pool| pool.range().contains(listener.socket.binding.port))
                    && may_be_pooled(listener, pods))
            });
        }
    }
}

impl Turnover {
    fn follow(&mut self, own: &[&Listening], now: Moment) {
        let mut held = BTreeMap::<Port, Moment>::new();
        for listener in own {
            let since = held
                .entry(listener.socket.binding.port)
                .or_insert(listener.since);
            *since = listener.since.min(*since);
        }
        let gone = self.held.iter().filter(|(port, since)| {
            !held.contains_key(port) && now.since(**since) >= UDP_CLIENT_LIFE
        });
        self.closed
            .extend(gone.take(MAX_CLOSED).map(|(&port, _)| (port, now)));
        self.closed
            .retain(|port, at| !held.contains_key(port) && now.since(*at) < MEMORY);
        if self.closed.len() > MAX_CLOSED {
            self.closed.retain(|_, at| *at == now);
        }
        (self.oldest, self.held) = (held.values().copied().min(), held);
        self.pool = self.pool.take().filter(|pool| now < pool.until);

        let is_later = |since: Moment| {
            Some(since) > self.oldest && (UDP_GLIMPSE..MEMORY).contains(&now.since(since))
        };
        let opened: BTreeMap<_, _> = self
            .held
            .iter()
            .map(|(&port, &at)| (port, at))
            .filter(|&(_, at)| is_later(at))
            .collect();
        if self.pool.is_some()
            || MANY_OPENED.shows_in(&opened)
            || SOME_CLOSED.shows_in(&self.closed)
        {
            let changes = opened.iter().chain(&self.closed);
            let seen = changes
                .clone()
                .map(|(&port, _)| PortRange::only(port))
                .reduce(PortRange::joined);
            if let Some((seen, &latest)) = seen.zip(changes.map(|(_, at)| at).max()) {
                self.extend(seen, latest + MEMORY, own);
            }
        }
    }

    fn extend(&mut self, seen: PortRange, until: Moment, own: &[&Listening]) {
        if let Some(pool) = &mut self.pool {
            (pool.seen, pool.until) = (pool.seen.joined(seen), pool.until.max(until));
        } else if let Some(newest) = own.iter().max_by_key(|listener| listener.since) {
            let is_fixed = newest.socket.options.is_some_and(|options| options.fixed);
            self.pool = Some(PortPool {
                holders: newest.socket.holders.clone(),
                seen,
                is_fixed,
                until,
            });
        }
    }
}
