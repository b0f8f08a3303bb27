//! A machine made of plain data. It answers as `portwatch_host::Host` does, with the same filters and caps.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use portwatch_model::*;

#[derive(Default)]
pub(crate) struct Kernel {
    pub(crate) networks: BTreeMap<NetnsId, Network>,
    pub(crate) sockets: Vec<(NetnsId, Socket)>,
    pub(crate) ephemeral: Ephemeral,
    pub(crate) connections: BTreeMap<NetnsId, Connections>,
    /// Namespaces whose sockets cannot be read.
    pub(crate) unreadable: BTreeSet<NetnsId>,
    pub(crate) with_nat: BTreeSet<NetnsId>,
    /// The pods that the kubelet keeps logs of.
    pub(crate) logged: Vec<Arc<PodRef>>,
    pub(crate) queues: BTreeMap<NetnsId, AcceptQueues>,
    /// The bytes that wait in UDP sockets.
    pub(crate) unread: BTreeMap<NetnsId, BTreeMap<Binding, u32>>,
    /// Where conntrack says that unanswered calls lead.
    pub(crate) leads: BTreeMap<Flow, std::net::SocketAddr>,
    /// By the host's port.
    pub(crate) flows: BTreeMap<Port, Vec<Flows>>,
    pub(crate) unix_names: BTreeMap<UnixName, UnixHolder>,
    /// Since the last query.
    pub(crate) calls: CallCounts,
    /// Namespaces in which the tracer has seen a port open.
    pub(super) changed: BTreeSet<NetnsId>,
    pub(super) has_ebpf: bool,
    pub(super) memories: BTreeMap<NetnsId, Memory>,
}

/// What the reader keeps between polls.
#[derive(Default)]
pub(super) struct Memory {
    last: Option<Vec<Socket>>,
    sought: BTreeSet<u64>,
    usage: ListenerUsage,
}

impl Kernel {
    pub(super) fn reply(&mut self, query: Query, containers: Vec<String>) -> Exchange {
        let netns = query
            .netns()
            .filter(|netns| !self.unreadable.contains(netns));
        match (
            query,
            netns.and_then(|netns| self.networks.get(&netns)).cloned(),
        ) {
            (Query::Namespaces(query), _) => {
                let changed = std::mem::take(&mut self.changed).into_iter();
                let list = NamespaceList {
                    all: self.networks.clone(),
                    changed: changed.filter(|_| self.has_ebpf).collect(),
                };
                Exchange::Namespaces(query, Some(list))
            }
            (Query::PodNames(query), _) => Exchange::PodNames(query, Some(self.logged.clone())),
            (Query::Calls(query), _) if self.has_ebpf => {
                Exchange::Calls(query, Some(std::mem::take(&mut self.calls)))
            }
            (_, None) | (Query::Calls(_) | Query::Provenance(_), _) => query.unanswered(),
            (Query::Flows(query), _) => {
                let flows = self.flows.get(&query.port).cloned();
                Exchange::Flows(query, Some(flows.unwrap_or_default()))
            }
            (Query::Lead(query), _) => {
                Exchange::Lead(query, Some(self.leads.get(&query.flow).copied()))
            }
            (Query::UnixHolder(query), _) => {
                let holder = self.unix_names.get(&query.name).cloned();
                Exchange::UnixHolder(query, Some(holder.unwrap_or(UnixHolder::Nobody)))
            }
            (Query::Listeners(query), Some(network)) => {
                Exchange::Listeners(query, Some(self.listeners(query, network)))
            }
            (Query::Port(it), Some(network)) => {
                let is_wanted = |state| !it.listeners_only || state == State::Listening;
                let sockets = self.on_port(it.netns, it.protocol, it.port, it.address, is_wanted);
                Exchange::Port(it, Some(PortSockets { network, sockets }))
            }
            (Query::Connected(it), _) => {
                let is_wanted = |state| state != State::Listening;
                let sockets = self.on_port(it.netns, it.protocol, it.port, Address::ANY, is_wanted);
                Exchange::Connected(it, Some(sockets.into_iter().map(unsought).collect()))
            }
            (Query::Connections(query), _) => {
                let counts = self.connections.get(&query.netns).cloned();
                Exchange::Connections(query, Some(counts.unwrap_or_default()))
            }
            (Query::Walk(query), _) => Exchange::Walk(query, Some(self.walk(query))),
            (Query::Addresses(query), _) => {
                let own = ["127.0.0.1", "192.0.2.10"].map(|ip| ip.parse().unwrap());
                Exchange::Addresses(query, Some(own.into()))
            }
            (Query::Containers(query), _) => Exchange::Containers(query, Some(containers)),
        }
    }

    /// How many listeners the reader has in memory.
    pub(crate) fn sockets_read(&self) -> usize {
        self.memories
            .values()
            .flat_map(|it| &it.last)
            .map(Vec::len)
            .sum()
    }

    fn walk(&self, query: AskWalk) -> Walk {
        let of = |socket: Socket| {
            let (own, peer) = (socket.binding, socket.state.peer()?);
            let is_wanted = query
                .port
                .map_or(socket.is_established, |it| it == own.port);
            let accepts = |it: Socket| it.state == State::Listening && it.binding.overlaps(own);
            let (direction, caller, called, port) =
                match query.port.is_some() || self.sockets_in(query.netns).any(accepts) {
                    true => (Direction::Incoming, peer.ip(), own.address.ip(), own.port),
                    false => (
                        Direction::Outgoing,
                        own.address.ip(),
                        peer.ip(),
                        Port::new(peer.port())?,
                    ),
                };
            let pod = socket.process().and_then(|it| it.origin.pod());
            is_wanted.then(|| OpenCalls {
                pod: pod.cloned().map(Into::into),
                direction,
                flow: Flow {
                    caller,
                    called,
                    port,
                    protocol: Protocol::Tcp,
                },
                open: socket.is_established.into(),
                ended: (!socket.is_established).into(),
            })
        };
        Walk {
            flows: self.sockets_in(query.netns).filter_map(of).collect(),
            cut: Vec::new(),
        }
    }

    fn sockets_in(&self, netns: NetnsId) -> impl Iterator<Item = Socket> {
        let here = self.sockets.iter().filter(move |(id, _)| *id == netns);
        here.map(|(_, socket)| Socket {
            options: socket.options.filter(|_| self.has_ebpf),
            ..socket.clone()
        })
    }

    fn on_port(
        &self,
        netns: NetnsId,
        protocol: Protocol,
        port: Port,
        address: Address,
        is_wanted: impl Fn(State) -> bool,
    ) -> Vec<Socket> {
        let mut intake = PortIntake::new(address);
        let wanted = self.sockets_in(netns).filter(|it| {
            (it.binding.protocol, it.binding.port) == (protocol, port) && is_wanted(it.state)
        });
        wanted
            .filter(|socket| intake.admits(socket.binding, socket.state))
            .collect()
    }

    fn listeners(&mut self, query: AskListeners, network: Network) -> Listeners {
        let AskListeners {
            netns,
            detail,
            room,
        } = query;
        let mut memory = self.memories.remove(&netns).unwrap_or_default();
        let listed: BTreeSet<u64> = memory
            .last
            .iter()
            .flatten()
            .map(|socket| socket.id)
            .collect();
        let mut intake = ListenerIntake::new(room, memory.usage);
        let mut sockets = Vec::new();
        for socket in self
            .sockets_in(netns)
            .filter(|socket| socket.state == State::Listening)
        {
            if intake.admits(
                socket.binding,
                cgroup_of(&socket),
                listed.contains(&socket.id),
            ) {
                if detail == Detail::Full || !looks_like_client(socket.binding, &self.ephemeral) {
                    memory.sought.insert(socket.id);
                }
                sockets.push(if memory.sought.contains(&socket.id) {
                    socket
                } else {
                    unsought(socket)
                });
            }
        }
        let is_same = detail == Detail::Changes && memory.last.as_ref() == Some(&sockets);
        (memory.last, memory.usage) = (Some(sockets.clone()), intake.usage());
        self.memories.insert(netns, memory);
        Listeners {
            network,
            sockets: (!is_same).then_some(sockets),
            counts: intake.counts(),
            ephemeral: self.ephemeral.clone(),
            queues: self.queues.get(&netns).cloned(),
            unread: Some(self.unread.get(&netns).cloned().unwrap_or_default()),
            has_nat: self.with_nat.contains(&netns),
            sockets_in_use: if self.connections.contains_key(&netns) {
                30_000
            } else {
                self.sockets_in(netns).count().min(100) as u32
            },
        }
    }
}

fn unsought(socket: Socket) -> Socket {
    Socket {
        holders: Holders::Unsought,
        options: None,
        ..socket
    }
}

fn cgroup_of(socket: &Socket) -> u64 {
    let mut hasher = DefaultHasher::new();
    socket
        .process()
        .map(|process| &process.origin)
        .hash(&mut hasher);
    hasher.finish()
}
