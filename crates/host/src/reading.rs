//! The half of an answer that is read inside a namespace. Holders are found afterwards, for many at once.

use std::io;
use std::time::{Duration, Instant};

use portwatch_model::{
    AcceptQueues, Address, AskConnected, AskConnections, AskListeners, AskPort, AskWalk,
    Connections, Detail, Ephemeral, Exchange, Holders, LimitKind, ListenerCounts, ListenerIntake,
    ListenerUsage, Listeners, Network, PortIntake, PortSockets, Protocol, Query, Socket, State,
    Walk, looks_like_client,
};

use crate::bpf::Inspector;
use crate::census::Census;
use crate::holders::{self, Cache};
use crate::limits::Limits;
use crate::own_nat::OwnNat;
use crate::purpose::Purpose;
use crate::sockets::{Entry, Kind, Selection, Sockets};
use crate::stillness::StillListeners;
use crate::visit::Visit;
use crate::{accept_queues, connections, walk};

/// A pod's sysctls are set as it starts. After that they are read only this often, or once it has opened a port.
const STARTING: Duration = Duration::from_secs(120);
const SYSCTL_LIFE: Duration = Duration::from_secs(10 * 60);
/// An operator may change the host's at any time, as a finding's advice says to.
const HOST_SYSCTL_LIFE: Duration = Duration::from_secs(14);

/// What is kept of one namespace between queries.
pub(crate) struct Memory {
    pub(crate) network: Network,
    pub(crate) cache: Cache,
    /// The cookies in the last reply about its listeners, sorted.
    listed: Vec<u64>,
    /// That reply's holders are out of date, or there has been none.
    pub(crate) has_news: bool,
    pub(crate) still: StillListeners,
    first_seen: Instant,
    usage: ListenerUsage,
    counts: ListenerCounts,
    ephemeral: Option<(Ephemeral, Instant)>,
    nat: OwnNat,
}

/// An answer that may still lack its holders.
pub(crate) enum Reading {
    Done(Exchange),
    /// Sorted by cookie.
    Listeners {
        query: AskListeners,
        entries: Vec<Entry>,
        usage: ListenerUsage,
        counts: ListenerCounts,
        ephemeral: Ephemeral,
        sockets_in_use: u32,
        queues: Option<AcceptQueues>,
    },
    /// `leftovers` need no holder.
    Port {
        query: AskPort,
        entries: Vec<Entry>,
        leftovers: Vec<Socket>,
    },
    Connections {
        query: AskConnections,
        counts: Connections,
        sample: Vec<Entry>,
    },
    Walk {
        query: AskWalk,
        walk: Walk,
        samples: Vec<walk::Sample>,
    },
}

/// Reads one namespace from inside.
pub(crate) struct Reader<'a> {
    pub(crate) visit: &'a Visit,
    pub(crate) memory: &'a mut Memory,
    pub(crate) limits: &'a mut Limits,
    pub(crate) inspector: Option<&'a mut Inspector>,
    pub(crate) purpose: Purpose,
}

impl Reader<'_> {
    pub(crate) fn read(&mut self, query: Query) -> io::Result<Reading> {
        match query {
            Query::Listeners(query) => self.listeners(query),
            Query::Port(
                query @ AskPort {
                    protocol,
                    port,
                    address,
                    listeners_only,
                    ..
                },
            ) => {
                let kinds = if listeners_only {
                    &[Kind::Listeners][..]
                } else {
                    &[Kind::Listeners, Kind::Others]
                };
                let entries = self.capped(
                    address,
                    kinds.iter().map(|&kind| Selection {
                        protocol,
                        kind,
                        port: Some(port),
                    }),
                )?;
                let (entries, leftovers): (Vec<_>, Vec<_>) =
                    entries.into_iter().partition(|entry| entry.inode != 0);
                Ok(Reading::Port {
                    query,
                    entries,
                    leftovers: self.with_options(&leftovers),
                })
            }
            Query::Connected(query @ AskConnected { protocol, port, .. }) => {
                let entries = self.capped(
                    Address::ANY,
                    [Selection {
                        protocol,
                        kind: Kind::Others,
                        port: Some(port),
                    }],
                )?;
                let sockets = entries
                    .iter()
                    .map(|entry| holders::socket(entry, Holders::Unsought))
                    .collect();
                Ok(Reading::Done(Exchange::Connected(query, Some(sockets))))
            }
            Query::Connections(query) => {
                self.memory.ephemeral = None;
                let (ephemeral, reuse) = (self.ephemeral(), self.visit.sysctl("ipv4/tcp_tw_reuse"));
                let mut sockets = Sockets::of(self.visit, self.limits);
                let (counts, sample) =
                    connections::count(&mut sockets, &ephemeral, reuse.as_deref().map(str::trim))?;
                Ok(Reading::Connections {
                    query,
                    counts,
                    sample,
                })
            }
            Query::Walk(query) => {
                let ephemeral = self.ephemeral();
                let mut sockets = Sockets::of(self.visit, self.limits);
                let (walk, mut samples) = walk::read(&mut sockets, &ephemeral, query.port)?;
                if self.memory.network != Network::Host {
                    samples.clear();
                }
                Ok(Reading::Walk {
                    query,
                    walk,
                    samples,
                })
            }
            Query::Addresses(query) => Ok(Reading::Done(Exchange::Addresses(
                query,
                self.visit.addresses(),
            ))),
            // These are not about the sockets of one namespace.
            Query::Namespaces(_)
            | Query::Containers(_)
            | Query::PodNames(_)
            | Query::Provenance(_)
            | Query::Calls(_)
            | Query::Flows(_)
            | Query::Lead(_)
            | Query::UnixHolder(_) => Ok(Reading::Done(query.unanswered())),
        }
    }

    fn ephemeral(&mut self) -> Ephemeral {
        let memory = &mut *self.memory;
        let is_settled =
            matches!(memory.network, Network::Pod(_)) && memory.first_seen.elapsed() > STARTING;
        match &memory.ephemeral {
            Some((known, read)) if is_settled && read.elapsed() < SYSCTL_LIFE => known.clone(),
            _ => memory
                .ephemeral
                .insert((self.visit.ephemeral().unwrap_or_default(), Instant::now()))
                .0
                .clone(),
        }
    }

    fn listeners(&mut self, query: AskListeners) -> io::Result<Reading> {
        let (ephemeral, mut entries) = (self.ephemeral(), Vec::new());
        let listed = &self.memory.listed;
        let mut intake = ListenerIntake::new(query.room, self.memory.usage);
        let mut sockets = Sockets::of(self.visit, self.limits);
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            sockets.for_each(
                Selection {
                    protocol,
                    kind: Kind::Listeners,
                    port: None,
                },
                |entry| {
                    let was_read = listed.binary_search(&entry.cookie).is_ok();
                    if intake.admits(entry.binding, entry.creator, was_read) {
                        entries.push(entry);
                    }
                },
            )?;
        }
        let sockets_in_use = sockets.tally.in_use();
        // A dump can repeat a socket when the table changes under it.
        entries.sort_unstable_by_key(|entry| entry.cookie);
        entries.dedup_by_key(|entry| entry.cookie);
        let queues = accept_queues::read(self.visit, &entries);
        let (usage, counts) = (intake.usage(), intake.counts());
        self.memory.still.dumped(&entries, sockets.tally);
        // A pod that is over its share is only that pod's matter.
        if counts.unread > 0 && self.memory.network == Network::Host {
            let detail = format!(
                "The host network has over {} listeners, and the rest are not read.",
                query.room
            );
            self.limits.note(LimitKind::SockDiag, detail);
        }
        if matches!(self.memory.network, Network::Pod(_)) {
            self.memory.nat.watch(self.visit);
        }

        Ok(Reading::Listeners {
            entries,
            usage,
            counts,
            ephemeral,
            sockets_in_use,
            queues,
            query,
        })
    }

    fn capped(
        &mut self,
        wanted: Address,
        selections: impl IntoIterator<Item = Selection>,
    ) -> io::Result<Vec<Entry>> {
        let (mut entries, mut intake) = (Vec::new(), PortIntake::new(wanted));
        let mut sockets = Sockets::of(self.visit, self.limits);
        for selection in selections {
            sockets.for_each(selection, |entry| {
                if self.purpose == Purpose::Scan || intake.admits(entry.binding, entry.state) {
                    entries.push(entry);
                }
            })?;
        }
        Ok(entries)
    }

    fn with_options(&mut self, leftovers: &[Entry]) -> Vec<Socket> {
        let is_tcp = |entry: &&Entry| {
            entry.binding.protocol == Protocol::Tcp && entry.state != State::Listening
        };
        let cookies: Vec<u64> = leftovers
            .iter()
            .filter(is_tcp)
            .map(|entry| entry.cookie)
            .collect();
        let inspector = self.inspector.as_mut().filter(|_| self.visit.is_inside);
        let found = inspector
            .and_then(|inspector| inspector.leftovers(&cookies).ok())
            .unwrap_or_default();
        let options = |entry: &Entry| {
            found
                .iter()
                .find(|found| found.key == entry.cookie)?
                .options
        };
        leftovers
            .iter()
            .map(|entry| Socket {
                options: options(entry),
                ..holders::socket(entry, Holders::Nobody)
            })
            .collect()
    }
}

impl Memory {
    pub(crate) fn new(network: Network) -> Memory {
        Memory {
            network,
            cache: Cache::default(),
            listed: Vec::new(),
            has_news: true,
            still: StillListeners::default(),
            first_seen: Instant::now(),
            usage: ListenerUsage::default(),
            counts: ListenerCounts::default(),
            ephemeral: None,
            nat: OwnNat::Unknown,
        }
    }

    /// The tracer has seen a port open or close.
    pub(crate) fn note_change(&mut self) {
        self.still.note_change();
        self.ephemeral = None;
    }

    /// The reply for a namespace whose counters and holders are what they were. `pid` is in it.
    pub(crate) fn if_still(&mut self, census: &Census, pid: u32, room: usize) -> Option<Listeners> {
        if self.has_news || !self.usage.stands_in(room, self.counts) || !self.cache.all_live(census)
        {
            return None;
        }
        let (ephemeral, read) = self.ephemeral.as_ref()?;
        let (network, is_host) = (self.network.clone(), self.network == Network::Host);
        if is_host && read.elapsed() >= HOST_SYSCTL_LIFE {
            return None;
        }
        let is_starting = is_host || self.first_seen.elapsed() < STARTING;
        let (ephemeral, tally) = (
            ephemeral.clone(),
            self.still.skip(&census.proc, pid, is_starting)?,
        );
        Some(Listeners {
            network,
            sockets: None,
            counts: self.counts,
            ephemeral,
            sockets_in_use: tally.in_use(),
            has_nat: self.nat.is_seen(),
            queues: None,
            unread: None,
        })
    }
}

impl Reading {
    /// The sockets whose holders the reply names.
    pub(crate) fn entries(&self) -> &[Entry] {
        match self {
            Reading::Listeners { entries, .. } | Reading::Port { entries, .. } => entries,
            _ => &[],
        }
    }

    /// Whether the socket is reported without a search for its holders.
    pub(crate) fn spares(&self, entry: &Entry) -> bool {
        let Reading::Listeners {
            query, ephemeral, ..
        } = self
        else {
            return false;
        };
        query.detail == Detail::Changes && looks_like_client(entry.binding, ephemeral)
    }

    pub(crate) fn finish(self, memory: &mut Memory) -> Exchange {
        let network = memory.network.clone();
        match self {
            Reading::Done(exchange) => exchange,
            Reading::Walk { query, walk, .. } => Exchange::Walk(query, Some(walk)),
            Reading::Connections { query, counts, .. } => {
                Exchange::Connections(query, Some(counts))
            }
            Reading::Port {
                query,
                entries,
                leftovers,
            } => {
                let held = entries
                    .iter()
                    .filter_map(|entry| memory.cache.socket(entry));
                let sockets = held.chain(leftovers).collect();
                Exchange::Port(query, Some(PortSockets { network, sockets }))
            }
            Reading::Listeners {
                ref entries,
                usage,
                counts,
                ref ephemeral,
                sockets_in_use,
                ref queues,
                query,
            } => {
                let is_same = query.detail == Detail::Changes
                    && !memory.has_news
                    && entries.iter().map(|entry| &entry.cookie).eq(&memory.listed);
                let socket = |entry: &Entry| {
                    let unsought = || {
                        self.spares(entry)
                            .then(|| holders::socket(entry, Holders::Unsought))
                    };
                    memory.cache.socket(entry).or_else(unsought)
                };
                let sockets: Option<Vec<_>> =
                    (!is_same).then(|| entries.iter().filter_map(socket).collect());
                if let Some(sockets) = &sockets {
                    memory.listed = sockets.iter().map(|socket| socket.id).collect();
                }
                (memory.has_news, memory.usage, memory.counts) = (false, usage, counts);
                memory.cache.keep(entries);
                let listeners = Listeners {
                    network,
                    sockets,
                    counts,
                    ephemeral: ephemeral.clone(),
                    sockets_in_use,
                    queues: queues.clone(),
                    unread: Some(accept_queues::unread(entries)),
                    has_nat: memory.nat.is_seen(),
                };
                Exchange::Listeners(query, Some(listeners))
            }
        }
    }
}
