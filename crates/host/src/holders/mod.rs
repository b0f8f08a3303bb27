//! Who holds each socket. A search can read every descriptor on the node, so what it finds is kept.

mod sieve;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use portwatch_model::{Holders, LimitKind, NetnsId, Options, Process, Socket};

use self::sieve::Sieve;
use crate::bpf::record::FoundSocket;
use crate::bpf::{Inspector, Unavailable};
use crate::census::{Census, Member, ProcessId};
use crate::limits::Limits;
use crate::process::ProcessDir;
use crate::purpose::Purpose;
use crate::sockets::Entry;

/// An ending process drops its descriptors before its sockets close. A container's last process unmounts in between.
const ENDING: Duration = Duration::from_secs(1);

/// Where the first holder has the socket.
#[derive(Clone, Copy)]
struct Descriptor {
    process_id: ProcessId,
    tid: u32,
    fd: u32,
}

impl Descriptor {
    /// Makes the next look search again.
    const DOUBTED: Descriptor = Descriptor {
        process_id: ProcessId::NOBODY,
        tid: 0,
        fd: 0,
    };
}

#[derive(Clone)]
struct Known {
    inode: u32,
    holders: Holders,
    options: Option<Options>,
    descriptor: Option<Descriptor>,
}

/// The holders of one namespace's sockets, by cookie.
#[derive(Default)]
pub(crate) struct Cache {
    known: HashMap<u64, Known>,
    /// Sockets whose holders have let go, and since when each has been seen open without one.
    dropped: HashMap<u64, (Known, Option<Instant>)>,
}

impl Cache {
    fn get(&self, entry: &Entry) -> Option<&Known> {
        self.known
            .get(&entry.cookie)
            .filter(|known| known.inode == entry.inode)
    }

    /// Whether the holders are known, and the first lived at the latest count.
    pub(crate) fn knows(&mut self, entry: &Entry, census: &Census) -> bool {
        let has_lived = |known: &Known| {
            known
                .descriptor
                .is_none_or(|descriptor| census.has(descriptor.process_id))
        };
        self.get(entry).is_some_and(has_lived) || self.confirms(entry, census)
    }

    /// Whether each socket's first holder lived at the latest count.
    pub(crate) fn all_live(&self, census: &Census) -> bool {
        let mut descriptors = self.known.values().filter_map(|known| known.descriptor);
        descriptors.all(|descriptor| census.has(descriptor.process_id))
    }

    /// Whether the first holder has the socket this moment, under the name that is known.
    pub(crate) fn confirms(&mut self, entry: &Entry, census: &Census) -> bool {
        let known = self
            .known
            .get_mut(&entry.cookie)
            .filter(|known| known.inode == entry.inode);
        let Some(known) = known else {
            return entry.inode == 0;
        };
        let Some(descriptor) = &mut known.descriptor else {
            return true;
        };
        // A process also gets a new incarnation when the kernel reclaims its entry in /proc.
        let Some(process_id) = census
            .member(descriptor.process_id.pid)
            .map(|member| member.process_id)
        else {
            return false;
        };
        let now = census
            .dir(process_id)
            .and_then(|dir| dir.describe(process_id.pid, &census.init_cgroups).ok());
        let is_confirmed = now.is_some_and(|now| known.holders.processes().first() == Some(&now))
            && ProcessDir::open(&census.proc, descriptor.tid)
                .is_ok_and(|dir| dir.holds(descriptor.fd, entry.inode));
        if is_confirmed {
            descriptor.process_id = process_id;
        }
        is_confirmed
    }

    /// Forgets all sockets but these, which are sorted by cookie.
    pub(crate) fn keep(&mut self, entries: &[Entry]) {
        let is_open = |cookie: &u64| {
            entries
                .binary_search_by_key(cookie, |entry| entry.cookie)
                .is_ok()
        };
        self.known.retain(|cookie, _| is_open(cookie));
        self.known.shrink_to(self.known.len() * 2);
        self.dropped.retain(|cookie, _| is_open(cookie));
        self.dropped.shrink_to_fit();
    }

    /// Whether its holders have ever been looked for.
    pub(crate) fn has(&self, entry: &Entry) -> bool {
        self.get(entry).is_some()
    }

    /// Has each socket searched for again. A daemon can hand a socket on, or change its name.
    pub(crate) fn doubt_processes(&mut self) {
        for known in self
            .known
            .values_mut()
            .filter(|known| known.holders != Holders::Kernel)
        {
            known.descriptor = Some(Descriptor::DOUBTED);
        }
    }

    /// Keeps what `search` found for `entry`, and says whether that is a process.
    pub(crate) fn learn(&mut self, entry: &Entry, search: &Search) -> bool {
        let known = search.0.get(&entry.inode);
        if let Some(known) = known {
            self.known.insert(entry.cookie, known.clone());
            self.dropped.remove(&entry.cookie);
        } else if let Some(last) = self.known.remove(&entry.cookie)
            && last.inode == entry.inode
            && !last.holders.processes().is_empty()
        {
            self.dropped.entry(entry.cookie).or_insert((last, None));
        }
        known.is_some_and(|known| known.holders != Holders::Unknown)
    }

    /// For a socket to which the last search found no descriptor at all. Its last holders stand while they may be ending.
    pub(crate) fn learn_unheld(&mut self, entry: &Entry, holders: Holders) {
        if let Some((last, since)) = self.dropped.get_mut(&entry.cookie)
            && since.get_or_insert_with(Instant::now).elapsed() < ENDING
        {
            last.descriptor = Some(Descriptor::DOUBTED);
            self.known.insert(entry.cookie, last.clone());
            return;
        }
        self.known.entry(entry.cookie).or_insert(Known {
            inode: entry.inode,
            holders,
            options: None,
            descriptor: None,
        });
    }

    /// None for a socket that closed while its holders were looked for.
    pub(crate) fn socket(&self, entry: &Entry) -> Option<Socket> {
        if entry.inode == 0 {
            return Some(socket(entry, Holders::Nobody));
        }
        self.get(entry).map(|known| Socket {
            options: known.options,
            ..socket(entry, known.holders.clone())
        })
    }
}

pub(crate) fn socket(entry: &Entry, holders: Holders) -> Socket {
    let Entry {
        cookie: id,
        inode,
        binding,
        state,
        is_established,
        device,
        uid,
        ..
    } = *entry;
    Socket {
        id,
        inode,
        binding,
        state,
        is_established,
        device,
        uid,
        options: None,
        holders,
    }
}

/// What one search found, by inode.
#[derive(Default)]
pub(crate) struct Search(HashMap<u32, Known>);

/// Which processes a search reads.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    All,
    /// Those in `namespaces`, and the rest only if a socket is still missing. eBPF puts off only the `other_pods`.
    Nearby {
        namespaces: &'a BTreeSet<NetnsId>,
        other_pods: &'a [NetnsId],
    },
    /// Those that have started lately. eBPF reads all.
    Fresh,
}

impl Search {
    /// The census must be fresh: a holder counts only if it is the process that had that PID before the search.
    pub(crate) fn run(
        inodes: &[u64],
        scope: Scope,
        purpose: Purpose,
        census: &Census,
        inspector: Option<&mut Inspector>,
        limits: &mut Limits,
    ) -> Search {
        let sieve = || Sieve::new(census, inodes.len(), purpose);
        let by_ebpf = inspector.and_then(|inspector| {
            let mut note = |why| {
                limits.note(
                    LimitKind::SocketOptions,
                    format!("The eBPF search for holders failed: {why}."),
                )
            };
            let result = iterate_in(scope, inspector, inodes, sieve());
            result.map_err(|why| note(why.0)).ok()
        });
        Search::attribute(
            by_ebpf.unwrap_or_else(|| walk_in(scope, census, inodes, &sieve)),
            census,
        )
    }

    fn attribute(mut found: Vec<FoundSocket>, census: &Census) -> Search {
        // systemd keeps a copy of each socket that it hands to a service, so it comes last.
        found.sort_unstable_by_key(|it| (it.key, it.pid == 1, it.pid, it.tid));
        found.dedup_by_key(|it| (it.key, it.pid));
        let mut processes = BTreeMap::<u32, Option<(ProcessId, Process)>>::new();
        let mut shared = BTreeMap::<Vec<u32>, Arc<[Process]>>::new();
        let mut search = Search::default();
        for descriptors in found.chunk_by(|a, b| a.key == b.key) {
            let (mut pids, mut first) = (Vec::new(), None);
            for it in descriptors {
                if let Some((process_id, _)) = processes
                    .entry(it.pid)
                    .or_insert_with(|| describe(it, census))
                {
                    pids.push(it.pid);
                    first = first.or(Some((it, *process_id)));
                }
            }
            // If every holder has gone or is too new, a process that never lived makes the next poll search again.
            let Some((it, process_id)) =
                first.or(descriptors.first().map(|it| (it, ProcessId::NOBODY)))
            else {
                continue;
            };
            let holders = shared.entry(pids).or_insert_with_key(|pids| {
                pids.iter()
                    .filter_map(|pid| Some(processes.get(pid)?.as_ref()?.1.clone()))
                    .collect()
            });
            let (inode, descriptor) = (
                it.key as u32,
                Some(Descriptor {
                    process_id,
                    tid: it.tid,
                    fd: it.fd,
                }),
            );
            let holders = if holders.is_empty() {
                Holders::Unknown
            } else {
                Holders::Processes(holders.clone())
            };
            search.0.insert(
                inode,
                Known {
                    inode,
                    holders,
                    options: it.options,
                    descriptor,
                },
            );
        }
        search
    }

    /// The first holder of the socket with this inode.
    pub(crate) fn holder(&self, inode: u32) -> Option<&Process> {
        self.0.get(&inode)?.holders.processes().first()
    }

    /// The holders of most of the sockets that were found.
    pub(crate) fn commonest(&self) -> Holders {
        let mut counts = BTreeMap::new();
        for known in self.0.values() {
            let pid = known.holders.processes().first().map(|process| process.pid);
            counts.entry(pid).or_insert((0, &known.holders)).0 += 1;
        }
        counts
            .into_values()
            .max_by_key(|(count, _)| *count)
            .map_or(Holders::Unknown, |(_, holders)| holders.clone())
    }
}

/// None unless the process had its PID before the search, and has it still.
fn describe(found: &FoundSocket, census: &Census) -> Option<(ProcessId, Process)> {
    let process_id = census.member(found.pid)?.process_id;
    let mut process = census
        .dir(process_id)?
        .describe(found.pid, &census.init_cgroups)
        .ok()?;
    if found.tid != found.pid {
        // A first thread that has ended is in no v1 cgroup.
        process.origin = census.origin(found.tid)?;
    }
    Some((process_id, process))
}

fn iterate_in(
    scope: Scope,
    inspector: &mut Inspector,
    inodes: &[u64],
    mut sieve: Sieve,
) -> Result<Vec<FoundSocket>, Unavailable> {
    let spared = match scope {
        Scope::Nearby { other_pods, .. } => other_pods,
        Scope::All | Scope::Fresh => &[],
    };
    inspector.holders(inodes, spared, &mut |found| sieve.take(found))?;
    let missing = Vec::from_iter(inodes.iter().copied().filter(|&it| !sieve.has(it)));
    if !spared.is_empty() {
        inspector.holders(&missing, &[], &mut |found| sieve.take(found))?;
    }
    Ok(sieve.kept)
}

fn walk_in<'a>(
    scope: Scope,
    census: &Census,
    inodes: &[u64],
    sieve: &(impl Fn() -> Sieve<'a> + Sync),
) -> Vec<FoundSocket> {
    let (first, rest): (Vec<_>, Vec<_>) = census.members().partition(|member| match scope {
        Scope::All => true,
        Scope::Nearby { namespaces, .. } => member
            .netns
            .is_some_and(|netns| namespaces.contains(&netns)),
        Scope::Fresh => member.fresh,
    });
    let pids = |members: Vec<&Member>| {
        members
            .iter()
            .map(|it| it.process_id.pid)
            .collect::<Vec<_>>()
    };
    let mut found = walk::search(&census.proc, &pids(first), inodes, sieve);
    if matches!(scope, Scope::Nearby { .. })
        && found.iter().map(|it| it.key).collect::<BTreeSet<_>>().len() < inodes.len()
    {
        found.extend(walk::search(&census.proc, &pids(rest), inodes, sieve));
    }
    found
}
