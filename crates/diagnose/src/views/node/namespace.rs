//! One network namespace: what listens there and since when, and what is out of sight.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use portwatch_model::{
    Binding, Clocks, Connections, Ephemeral, Holders, ListenerCounts, Listeners, Moment, Network,
    OwnerKey, PodUid, Port, Protocol, Socket,
};

use super::closed::{ClosedPort, ClosedPorts};
use super::cut::{Surplus, cut};
use super::listening::{Listening, on_binding, serves_from};
use super::overflows::Overflows;
use super::pods::Pods;
use super::pools::Pools;
use super::receive_queues::ReceiveQueues;
use super::record::Failed;
use crate::facts::declared;
use crate::facts::serving::takes;

/// What is known of one network namespace.
pub(crate) struct Namespace {
    pub(crate) network: Network,
    /// None if it is older than the agent.
    pub(crate) appeared: Option<Moment>,
    /// When its listeners were last asked for, and what that took.
    pub(crate) polled: Option<Moment>,
    pub(crate) cost: Duration,
    pub(crate) visibility: Visibility,
    /// The room that the last poll had, and what it found.
    pub(crate) room: usize,
    pub(crate) counts: ListenerCounts,
    /// The tracer has seen a port open or close since.
    pub(crate) has_changed: bool,
    /// In the order of their bindings. Sockets whose holders nobody has looked for are not among them.
    pub(crate) listeners: Vec<Listening>,
    pub(crate) pools: Pools,
    pub(crate) cuts: BTreeMap<OwnerKey, Surplus>,
    pub(crate) closed: ClosedPorts,
    pub(crate) walk: Walked,
    pub(crate) overflows: Overflows,
    pub(crate) receive_queues: ReceiveQueues,
    /// When each UDP socket was first seen, whether or not it is among the listeners.
    udp_since: HashMap<u64, Moment>,
    /// When a socket that was set aside matters, if it is still there.
    review_at: Option<Moment>,
    pub(crate) ephemeral: Ephemeral,
    pub(crate) sockets_in_use: u32,
    pub(crate) has_nat: bool,
    pub(crate) connections: Option<Connections>,
    pub(crate) counted: Option<Count>,
}

/// How much the last poll showed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// It failed, or there has been none. The listeners are those of the last that worked.
    Lost,
    Partial,
    Whole,
}

/// When a namespace's connections were last asked for, what that took, and how many sockets it had.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) at: Moment,
    pub(crate) cost: Duration,
    pub(crate) sockets_in_use: u32,
}

/// The walks for a namespace's open calls.
#[derive(Default)]
pub(crate) struct Walked {
    pub(crate) asked: Option<Count>,
    /// When one last succeeded.
    pub(crate) done: Option<Moment>,
    /// The counts of open connections may be wrong since.
    pub(crate) is_in_doubt: bool,
}

impl Namespace {
    pub(super) fn new(network: Network, appeared: Option<Moment>) -> Namespace {
        Namespace {
            network,
            appeared,
            polled: None,
            cost: Duration::ZERO,
            visibility: Visibility::Lost,
            room: 0,
            counts: ListenerCounts::default(),
            has_changed: false,
            listeners: Vec::new(),
            pools: Pools::default(),
            cuts: BTreeMap::new(),
            closed: ClosedPorts::default(),
            walk: Walked::default(),
            overflows: Overflows::default(),
            receive_queues: ReceiveQueues::default(),
            udp_since: HashMap::new(),
            review_at: None,
            ephemeral: Ephemeral::default(),
            sockets_in_use: 0,
            has_nat: false,
            connections: None,
            counted: None,
        }
    }

    pub(crate) fn pod(&self) -> Option<&PodUid> {
        if let Network::Pod(uid) = &self.network {
            Some(uid)
        } else {
            None
        }
    }

    /// Whether it has enough sockets to be using most of its ephemeral range.
    pub(crate) fn is_crowded(&self) -> bool {
        self.ephemeral.is_mostly_used_by(self.sockets_in_use)
    }

    /// Of both protocols.
    pub(crate) fn on_port(&self, port: Port) -> impl Iterator<Item = &Listening> {
        let from = &self.listeners[self
            .listeners
            .partition_point(|it| it.socket.binding.port < port)..];
        from.iter()
            .take_while(move |it| it.socket.binding.port == port)
    }

    /// Datagrams for `called` found no room in their socket.
    pub(super) fn hear_overflow(&mut self, called: Binding, failed: &Failed) {
        let sockets = self.on_port(called.port).map(|it| it.socket.binding);
        let nearest = sockets
            .filter(|it| takes(*it, called))
            .min_by_key(|it| it.address.ip().is_unspecified());
        if let Some(socket) = nearest {
            self.receive_queues.hear_drops(socket, failed);
            self.has_changed = true;
        }
    }

    /// Whether the owner may have listeners here that are not known.
    pub(crate) fn may_hide(&self, owner: &OwnerKey) -> bool {
        self.visibility != Visibility::Whole || self.cuts.contains_key(owner)
    }

    /// How many of its listeners were not read, or not kept.
    pub(super) fn unkept(&self) -> u32 {
        self.counts.unread as u32 + self.cuts.values().map(|it| it.bindings).sum::<u32>()
    }

    /// Whether the last poll showed that every socket's holder is needed.
    pub(crate) fn wants_review(&self) -> bool {
        self.review_at.is_some_and(|at| Some(at) <= self.polled)
    }

    /// Whether the program chose the port. Without eBPF, one in the ephemeral range is chosen only if declared.
    pub(crate) fn is_fixed(&self, listener: &Listening, pods: &Pods) -> bool {
        let socket = &listener.socket;
        // A program may let the kernel choose, and then bind that number for the other protocol or family.
        let is_source = |twin: &Listening| {
            twin.socket.options.is_some_and(|options| !options.fixed)
                && twin.socket.process() == socket.process()
        };
        match socket.options {
            Some(options) if !options.fixed => false,
            Some(_) => {
                !self.on_port(socket.binding.port).any(is_source) || pods.holder_names(socket)
            }
            None => !self.ephemeral.hands_out(socket.binding.port) || pods.holder_names(socket),
        }
    }

    pub(super) fn lose_sight(&mut self, now: Moment) {
        (
            self.polled,
            self.visibility,
            self.has_changed,
            self.review_at,
        ) = (Some(now), Visibility::Lost, false, None);
        self.closed.doubt(now);
    }

    /// A count that failed leaves the last one standing.
    pub(super) fn set_connections(
        &mut self,
        counts: Option<Connections>,
        at: Moment,
        cost: Duration,
    ) {
        self.counted = Some(Count {
            at,
            cost,
            sockets_in_use: self.sockets_in_use,
        });
        if counts.is_some() {
            self.connections = counts;
        }
    }

    pub(super) fn recall_closed(&mut self, closed: ClosedPort, pods: &Pods, now: Moment) {
        self.closed.add(closed);
        self.closed
            .compare(&self.listeners, self.network == Network::Host, pods, now);
    }

    pub(super) fn set_listeners(
        &mut self,
        reply: Listeners,
        room: usize,
        pods: &Pods,
        now: Clocks,
        keep_all: bool,
    ) {
        let last_poll = self.polled.filter(|_| self.visibility == Visibility::Whole);
        let is_older_than_agent = self.polled.is_none() && self.appeared.is_none();
        self.overflows
            .hear(reply.queues, self.polled.or(self.appeared), now.moment);
        if let Some(unread) = &reply.unread {
            self.receive_queues.hear_poll(unread, now.moment);
        }
        self.receive_queues.forget_stopped(now.moment);
        (self.polled, self.has_changed) = (Some(now.moment), false);
        let is_partial = reply.counts.unread > 0;
        let may_have_lost_some = is_partial && room < self.room;
        (self.room, self.counts) = (room, reply.counts);
        self.visibility = if is_partial {
            Visibility::Partial
        } else {
            Visibility::Whole
        };
        (self.ephemeral, self.sockets_in_use) = (reply.ephemeral, reply.sockets_in_use);
        self.has_nat = reply.has_nat;
        if self.network != Network::Host && !self.is_crowded() {
            self.connections = None;
        }
        if let Some(sockets) = reply.sockets {
            let (unsought, known): (Vec<_>, Vec<_>) = sockets
                .into_iter()
                .partition(|it| it.holders == Holders::Unsought);
            let udp = unsought
                .iter()
                .chain(&known)
                .filter(|socket| socket.binding.protocol == Protocol::Udp);
            self.udp_since = udp
                .map(|it| {
                    (
                        it.id,
                        self.udp_since.get(&it.id).copied().unwrap_or(now.moment),
                    )
                })
                .collect();
            let mut listeners = self.dated(known, last_poll, now.moment);
            if !may_have_lost_some {
                self.closed.suspect(&self.listeners, pods, now);
            }
            self.closed
                .compare(&listeners, self.network == Network::Host, pods, now.moment);
            self.pools.absorb(&mut listeners, pods, now.moment);
            let cuts = if keep_all {
                Default::default()
            } else {
                cut(&mut listeners, pods, now.moment)
            };
            listeners.shrink_to_fit();
            (self.listeners, self.cuts) = (listeners, cuts.by_owner);
            let wanted = unsought.iter().map(|socket| match self.network {
                // The last agent's map may have it as a server's, and a Service may target it.
                Network::Pod(_) if is_older_than_agent => now.moment,
                _ => self.holder_matters_from(socket, pods, now.moment),
            });
            self.review_at = wanted
                .chain(cuts.counts_from)
                .chain(self.pools.first_end())
                .min();
        }
        self.closed.keep_running(pods);
        if is_partial {
            self.closed.doubt(now.moment);
        }
    }

    /// One listener for each binding and container, with the age of the one that it continues.
    fn dated(
        &self,
        mut sockets: Vec<Socket>,
        last_poll: Option<Moment>,
        now: Moment,
    ) -> Vec<Listening> {
        sockets.sort_unstable_by_key(|socket| (socket.binding, socket.id));
        let mut listeners = Vec::<Listening>::new();
        for socket in sockets {
            let mut on_same = listeners
                .iter()
                .rev()
                .take_while(|it| it.socket.binding == socket.binding);
            if on_same.any(|it| it.stands_for(&socket)) {
                continue;
            }
            let earlier = on_binding(&self.listeners, socket.binding)
                .find(|it| it.socket.id == socket.id || it.stands_for(&socket));
            let (since, opened_after) = match (earlier, self.udp_since.get(&socket.id)) {
                (Some(earlier), _) => (earlier.since, earlier.opened_after),
                (None, Some(&since)) if since < now => (since, None),
                (None, _) => (now, last_poll),
            };
            let by_age = serves_from(socket.binding, since, &self.ephemeral);
            let serves_from = earlier.map_or(by_age, |it| it.serves_from.min(by_age));
            listeners.push(Listening {
                socket,
                since,
                opened_after,
                serves_from,
            });
        }
        listeners
    }

    /// At once if it is on a declared port or has a listener's number. Else only once it is no client's.
    fn holder_matters_from(&self, socket: &Socket, pods: &Pods, now: Moment) -> Moment {
        let binding = socket.binding;
        let mut here = pods.all().filter(|pod| {
            self.pod()
                .map_or(pod.host_network, |uid| pod.id.uid == *uid)
        });
        if self.on_port(binding.port).next().is_some()
            || here.any(|pod| declared::lists(pod, binding.protocol, binding.port))
        {
            return now;
        }
        serves_from(
            binding,
            self.udp_since.get(&socket.id).copied().unwrap_or(now),
            &self.ephemeral,
        )
    }
}
