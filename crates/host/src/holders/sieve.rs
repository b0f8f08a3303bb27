//! Which of the descriptors that a search meets are kept. Workers inherit their parent's sockets, so there can be millions.

use std::collections::HashMap;

use portwatch_model::Origin;

use crate::bpf::record::FoundSocket;
use crate::census::Census;
use crate::purpose::Purpose;

/// The pairs of a socket and a process that the sockets of one search share. Each gets at least one.
const PAIRS: usize = 16_384;
/// Beyond its share, a socket keeps one holder from each of so many containers or units, its first holder's among them.
const ORIGINS: usize = 4;

/// Takes descriptors process by process, the lowest PID first.
pub(super) struct Sieve<'a> {
    /// How many holders each socket may have, whatever they are.
    share: usize,
    pub(super) kept: Vec<FoundSocket>,
    sockets: HashMap<u32, Tally>,
    origins: Origins<'a>,
}

#[derive(Default)]
struct Tally {
    holders: u32,
    last_pid: u32,
    /// Threads of different origins. The rest are 0.
    samples: [u32; ORIGINS],
}

/// A number for each thread, equal for those of one container or unit.
struct Origins<'a> {
    census: &'a Census,
    numbers: HashMap<Option<Origin>, usize>,
    of_threads: HashMap<u32, usize>,
}

impl Origins<'_> {
    fn of(&mut self, tid: u32) -> usize {
        *self.of_threads.entry(tid).or_insert_with(|| {
            let next = self.numbers.len();
            *self.numbers.entry(self.census.origin(tid)).or_insert(next)
        })
    }
}

impl<'a> Sieve<'a> {
    /// For a search of so many sockets. A scan lists every holder.
    pub(super) fn new(census: &'a Census, sockets: usize, purpose: Purpose) -> Sieve<'a> {
        Sieve {
            share: match purpose {
                Purpose::Scan => usize::MAX,
                Purpose::Watch => (PAIRS / sockets.max(1)).max(1),
            },
            kept: Vec::new(),
            sockets: HashMap::new(),
            origins: Origins {
                census,
                numbers: HashMap::new(),
                of_threads: HashMap::new(),
            },
        }
    }

    pub(super) fn has(&self, inode: u64) -> bool {
        self.sockets.contains_key(&(inode as u32))
    }

    pub(super) fn take(&mut self, found: FoundSocket) {
        let tally = self.sockets.entry(found.key as u32).or_default();
        if std::mem::replace(&mut tally.last_pid, found.pid) == found.pid && tally.holders > 0 {
            return;
        }
        let is_a_stranger = |origins: &mut Origins, samples: &[u32]| {
            let own = origins.of(found.tid);
            samples.iter().all(|&tid| origins.of(tid) != own)
        };
        let known = tally.samples.iter().take_while(|&&tid| tid != 0).count();
        let has_room = (tally.holders as usize) < self.share;
        let is_a_sample = tally.holders == 0
            || !has_room
                && known < ORIGINS
                && is_a_stranger(&mut self.origins, &tally.samples[..known]);
        if is_a_sample {
            tally.samples[known] = found.tid;
        }
        if has_room || is_a_sample {
            tally.holders += 1;
            self.kept.push(found);
        }
    }
}
