//! The half of an answer that is read inside a namespace. Holders are found afterwards, for many at once.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use portwatch_model::{
    Connections, Ephemeral, Holders, Listeners, Network, Protocol, Query, Reply, Socket, State,
};

use crate::bpf::Inspector;
use crate::holders::{self, Cache};
use crate::limits::Limits;
use crate::sockets::{Entry, Kind, Selection, Sockets, Tally};
use crate::visit::Visit;
use crate::{Purpose, connections, process};

/// The most listeners that the agent reads of the host's namespace, and of a pod's, of which there are many.
const MAX_LISTENERS: (usize, usize) = (100_000, 4096);
/// The most sockets in one state that the agent reads of one port.
const MAX_PER_STATE: usize = 256;
/// A UDP socket in the ephemeral range is most likely a client's, until it is this old.
const UDP_CLIENT_LIFE: Duration = Duration::from_secs(30);
/// A pod's sysctls are set as it starts, so after that they are read only this often.
const SYSCTL_LIFE: Duration = Duration::from_secs(120);

/// How many polls in a row may skip the dump of a pod whose tally has not moved.
const MAX_SKIPS: u8 = 3;

/// What is kept of one namespace between queries.
pub(crate) struct Memory {
    pub(crate) network: Network,
    pub(crate) cache: Cache,
    /// The cookies in the last reply about its listeners.
    pub(crate) listed: Option<Vec<u64>>,
    /// Its tally at the last dump, and how many more polls may go by that. None once the tracer sees a port open.
    pub(crate) still: Option<(Tally, u8)>,
    first_seen: Instant,
    udp_since: HashMap<u64, Instant>,
    ephemeral: Option<(Ephemeral, Instant)>,
}

pub(crate) enum Reading {
    Done(Reply),
    /// Sorted by cookie.
    Listeners {
        entries: Vec<Entry>,
        ephemeral: Ephemeral,
        sockets_in_use: u32,
        lazy: bool,
    },
    /// `leftovers` need no holder.
    Port {
        entries: Vec<Entry>,
        leftovers: Vec<Socket>,
    },
    Connections {
        counts: Connections,
        sample: Vec<Entry>,
    },
}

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
            Query::Listeners { lazy, .. } => self.listeners(lazy),
            Query::Port {
                protocol,
                port,
                listeners_only,
                ..
            } => {
                let kinds = if listeners_only {
                    &[Kind::Listeners][..]
                } else {
                    &[Kind::Listeners, Kind::Others]
                };
                let entries = self.capped(kinds.iter().map(|&kind| Selection {
                    protocol,
                    kind,
                    port: Some(port),
                }))?;
                let (entries, leftovers): (Vec<_>, Vec<_>) =
                    entries.into_iter().partition(|entry| entry.inode != 0);
                Ok(Reading::Port {
                    entries,
                    leftovers: self.with_options(&leftovers),
                })
            }
            Query::Peers { port, .. } => {
                let entries = self.capped([Selection {
                    protocol: Protocol::Tcp,
                    kind: Kind::Others,
                    port: Some(port),
                }])?;
                let sockets = entries
                    .iter()
                    .map(|entry| holders::socket(entry, Holders::Unknown))
                    .collect();
                Ok(Reading::Done(Reply::Sockets {
                    network: self.memory.network.clone(),
                    sockets,
                }))
            }
            Query::Connections(_) => {
                let (ephemeral, reuse) = (self.ephemeral(), self.visit.sysctl("tcp_tw_reuse"));
                let mut sockets = Sockets::of(self.visit, self.limits);
                let (counts, sample) =
                    connections::count(&mut sockets, &ephemeral, reuse.as_deref().map(str::trim))?;
                Ok(Reading::Connections { counts, sample })
            }
            Query::Addresses(_) => Ok(Reading::Done(
                self.visit
                    .addresses()
                    .map_or(Reply::Nothing, Reply::Addresses),
            )),
            Query::Namespaces(_) | Query::Containers(_) => Ok(Reading::Done(Reply::Nothing)),
        }
    }

    fn ephemeral(&mut self) -> Ephemeral {
        let memory = &mut *self.memory;
        let is_settled =
            matches!(memory.network, Network::Pod(_)) && memory.first_seen.elapsed() > SYSCTL_LIFE;
        match &memory.ephemeral {
            Some((known, read)) if is_settled && read.elapsed() < SYSCTL_LIFE => known.clone(),
            _ => memory
                .ephemeral
                .insert((self.visit.ephemeral().unwrap_or_default(), Instant::now()))
                .0
                .clone(),
        }
    }

    fn listeners(&mut self, lazy: bool) -> io::Result<Reading> {
        let (ephemeral, now, is_watching) = (
            self.ephemeral(),
            Instant::now(),
            self.purpose == Purpose::Watch,
        );
        let before = std::mem::take(&mut self.memory.udp_since);
        let (mut entries, mut is_cut) = (Vec::new(), false);
        let most = if self.memory.network == Network::Host {
            MAX_LISTENERS.0
        } else {
            MAX_LISTENERS.1
        };
        // Those that are known keep their place, so that a newcomer's hoard makes none of them seem closed.
        let known = self.memory.listed.as_deref().unwrap_or_default();
        let mut room = most.saturating_sub(known.len());
        let mut sockets = Sockets::of(self.visit, self.limits);
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            sockets.for_each(
                Selection {
                    protocol,
                    kind: Kind::Listeners,
                    port: None,
                },
                |entry| {
                    if is_watching && known.binary_search(&entry.cookie).is_err() {
                        if room == 0 {
                            is_cut = true;
                            return;
                        }
                        room -= 1;
                    }
                    if is_watching
                        && protocol == Protocol::Udp
                        && ephemeral.hands_out(entry.binding.port)
                    {
                        let since = before.get(&entry.cookie).copied().unwrap_or(now);
                        self.memory.udp_since.insert(entry.cookie, since);
                        if now - since < UDP_CLIENT_LIFE {
                            return;
                        }
                    }
                    entries.push(entry);
                },
            )?;
        }
        let sockets_in_use = sockets.tally.in_use();
        self.memory.still = self
            .memory
            .udp_since
            .is_empty()
            .then_some((sockets.tally.of_first_file(), MAX_SKIPS));
        if is_cut {
            let detail = format!(
                "A network namespace has over {most} listeners, and the rest are not read."
            );
            self.limits.note("sock-diag", detail);
        }
        // A dump can repeat a socket when the table changes under it.
        entries.sort_unstable_by_key(|entry| entry.cookie);
        entries.dedup_by_key(|entry| entry.cookie);
        Ok(Reading::Listeners {
            entries,
            ephemeral,
            sockets_in_use,
            lazy,
        })
    }

    fn capped(
        &mut self,
        selections: impl IntoIterator<Item = Selection>,
    ) -> io::Result<Vec<Entry>> {
        let (mut entries, mut counts) = (Vec::new(), HashMap::<_, usize>::new());
        let mut sockets = Sockets::of(self.visit, self.limits);
        for selection in selections {
            sockets.for_each(selection, |entry| {
                let count = counts
                    .entry(std::mem::discriminant(&entry.state))
                    .or_default();
                *count += 1;
                if *count <= MAX_PER_STATE || self.purpose == Purpose::Scan {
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
        let (cache, udp_since) = (Cache::default(), HashMap::new());
        Memory {
            network,
            cache,
            listed: None,
            still: None,
            first_seen: Instant::now(),
            udp_since,
            ephemeral: None,
        }
    }

    /// The reply for a namespace whose sockets number exactly what they did. A listener that closes shows in that,
    /// unless a connection takes its place in every figure, which is why only a few dumps in a row are skipped.
    pub(crate) fn if_still(&mut self, proc: &OwnedFd, pid: u32) -> Option<Reply> {
        let (tally, skips) = self
            .still
            .as_mut()
            .filter(|(_, skips)| *skips > 0 && self.listed.is_some())?;
        if Tally::parse(
            &process::read_text(proc, &format!("{pid}/net/sockstat")).ok()?,
            "",
        ) != *tally
        {
            return None;
        }
        *skips -= 1;
        let (network, ephemeral) = (self.network.clone(), self.ephemeral.as_ref()?.0.clone());
        Some(Reply::Listeners(Listeners {
            network,
            sockets: None,
            ephemeral,
            sockets_in_use: tally.in_use(),
        }))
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

    pub(crate) fn finish(self, memory: &mut Memory) -> Reply {
        let network = memory.network.clone();
        match self {
            Reading::Done(reply) => reply,
            Reading::Connections { counts, .. } => Reply::Connections(counts),
            Reading::Port { entries, leftovers } => {
                let held = entries
                    .iter()
                    .filter_map(|entry| memory.cache.socket(entry));
                Reply::Sockets {
                    network,
                    sockets: held.chain(leftovers).collect(),
                }
            }
            Reading::Listeners {
                entries,
                ephemeral,
                sockets_in_use,
                lazy,
            } => {
                let cookies = || entries.iter().map(|entry| entry.cookie);
                let is_same = lazy
                    && memory
                        .listed
                        .as_ref()
                        .is_some_and(|listed| cookies().eq(listed.iter().copied()));
                let sockets = (!is_same).then(|| {
                    let sockets: Vec<_> = entries
                        .iter()
                        .filter_map(|entry| memory.cache.socket(entry))
                        .collect();
                    memory.listed = Some(sockets.iter().map(|socket| socket.id).collect());
                    sockets
                });
                memory.cache.keep(&entries);
                Reply::Listeners(Listeners {
                    network,
                    sockets,
                    ephemeral,
                    sockets_in_use,
                })
            }
        }
    }
}
