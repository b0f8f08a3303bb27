//! One network namespace: its listeners, and the declared ports that have closed.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use portwatch_model::{
    Binding, Connections, Ephemeral, Holders, Listeners, Network, Origin, PodUid, Process, Socket,
    Time,
};

use super::Pods;

/// The most listeners of one owner that are kept, in one namespace.
pub(crate) const MAX_PER_OWNER: usize = 256;

pub(crate) struct Namespace {
    pub(crate) network: Network,
    /// None if it is older than the agent.
    pub(crate) appeared: Option<Time>,
    /// When its listeners were last asked for, and what that took.
    pub(crate) polled: Option<Time>,
    pub(crate) cost: Duration,
    /// The last poll was answered.
    pub(crate) is_in_sight: bool,
    /// The tracer has seen a port open since.
    pub(crate) has_changed: bool,
    /// In the order of their ports.
    pub(crate) listeners: Vec<Listening>,
    /// Owners with too many listeners, and how many of them are left out.
    pub(crate) cuts: Vec<(Holders, u32)>,
    pub(crate) closed: Vec<Closed>,
    pub(crate) ephemeral: Ephemeral,
    pub(crate) sockets_in_use: u32,
    pub(crate) connections: Option<Connections>,
    /// When its connections were last asked for, and what that took.
    pub(crate) counted: Option<(Time, Duration)>,
}

pub(crate) struct Listening {
    pub(crate) socket: Socket,
    pub(crate) since: Time,
}

/// A declared port that a container had open.
pub(crate) struct Closed {
    pub(crate) binding: Binding,
    pub(crate) process: Process,
    pub(crate) since: Time,
    /// The container still had a process after the port had been closed for [`Closed::PATIENCE`].
    pub(crate) is_confirmed: bool,
}

impl Closed {
    pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
}

impl Listening {
    pub(crate) fn process(&self) -> Option<&Process> {
        self.socket.holders.processes().first()
    }

    pub(crate) fn pod(&self) -> Option<&PodUid> {
        self.process()?.origin.pod()
    }

    pub(crate) fn is_held_by(&self, uid: &PodUid) -> bool {
        self.socket
            .holders
            .processes()
            .iter()
            .any(|process| process.origin.pod() == Some(uid))
    }
}

impl Namespace {
    pub(super) fn new(network: Network, appeared: Option<Time>) -> Namespace {
        Namespace {
            network,
            appeared,
            polled: None,
            cost: Duration::ZERO,
            is_in_sight: false,
            has_changed: false,
            listeners: Vec::new(),
            cuts: Vec::new(),
            closed: Vec::new(),
            ephemeral: Ephemeral::default(),
            sockets_in_use: 0,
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

    pub(super) fn lose_sight(&mut self, now: Time) {
        (self.polled, self.is_in_sight, self.has_changed) = (Some(now), false, false);
        self.closed.clear();
    }

    pub(super) fn set_listeners(
        &mut self,
        reply: Listeners,
        pods: &Pods,
        now: Time,
        keep_all: bool,
    ) {
        (self.polled, self.is_in_sight, self.has_changed) = (Some(now), true, false);
        (self.ephemeral, self.sockets_in_use) = (reply.ephemeral, reply.sockets_in_use);
        if self.network != Network::Host && !self.is_crowded() {
            self.connections = None;
        }
        if let Some(mut sockets) = reply.sockets {
            self.cuts = if keep_all {
                Vec::new()
            } else {
                cut(&mut sockets, pods)
            };
            let before = std::mem::take(&mut self.listeners);
            let since: HashMap<u64, Time> =
                before.iter().map(|it| (it.socket.id, it.since)).collect();
            let date = |socket: Socket| Listening {
                since: since.get(&socket.id).copied().unwrap_or(now),
                socket,
            };
            self.listeners = sockets.into_iter().map(date).collect();
            self.listeners.shrink_to_fit();
            self.listeners
                .sort_unstable_by_key(|it| (it.socket.binding, it.socket.id));
            for old in before
                .iter()
                .filter(|old| pods.holder_declares(&old.socket))
            {
                let binding = old.socket.binding;
                let is_noted = |it: &Closed| {
                    it.binding.same_port(binding) && it.process.origin.pod() == old.pod()
                };
                if let Some(process) = old.process().filter(|_| !self.closed.iter().any(is_noted)) {
                    self.closed.push(Closed {
                        binding,
                        process: process.clone(),
                        since: now,
                        is_confirmed: false,
                    });
                }
            }
        }
        let is_shared = self.network == Network::Host;
        self.closed.retain(|closed| {
            let Some(pod) = closed.process.origin.pod().and_then(|uid| pods.get(uid)) else {
                return false;
            };
            let is_open = |it: &Listening| {
                it.socket.binding.same_port(closed.binding)
                    && (!is_shared || it.is_held_by(&pod.id.uid))
            };
            let id = closed.process.origin.container_id();
            pod.containers
                .iter()
                .any(|it| it.id.as_deref() == id && it.running_since.is_some())
                && !self.listeners.iter().any(is_open)
        });
    }

    /// Closed ports that wait for a look at which containers still live. A status can lag a container's end.
    pub(crate) fn has_unconfirmed(&self) -> bool {
        self.closed
            .iter()
            .any(|closed| !closed.is_confirmed && is_due(closed, self.polled))
    }

    pub(super) fn confirm_closed(&mut self, living: &[String]) {
        self.closed.retain_mut(|closed| {
            closed.is_confirmed |= is_due(closed, self.polled);
            living
                .iter()
                .any(|id| Some(id.as_str()) == closed.process.origin.container_id())
        });
    }
}

fn is_due(closed: &Closed, polled: Option<Time>) -> bool {
    polled.is_some_and(|polled| polled.since(closed.since) >= Closed::PATIENCE)
}

/// Keeps each owner's declared ports, and then its lowest.
fn cut(sockets: &mut Vec<Socket>, pods: &Pods) -> Vec<(Holders, u32)> {
    if sockets.len() <= MAX_PER_OWNER {
        return Vec::new();
    }
    sockets.sort_by_cached_key(|socket| (!pods.holder_declares(socket), socket.binding));
    let mut owners = BTreeMap::<String, (Holders, usize)>::new();
    sockets.retain(|socket| {
        let name = match socket.holders.processes().first() {
            Some(Process {
                origin: Origin::Pod { uid, .. },
                ..
            }) => &uid.0,
            Some(Process {
                origin: Origin::Host { unit },
                name,
                ..
            }) => unit.as_ref().unwrap_or(name),
            None => "",
        };
        if !owners.contains_key(name) {
            owners.insert(name.into(), (socket.holders.clone(), 0));
        }
        owners.get_mut(name).is_some_and(|(_, count)| {
            *count += 1;
            *count <= MAX_PER_OWNER
        })
    });
    let over = owners
        .into_values()
        .filter(|(_, count)| *count > MAX_PER_OWNER);
    over.map(|(holders, count)| (holders, (count - MAX_PER_OWNER) as u32))
        .collect()
}
