//! Tells from a namespace's counters that a dump would show what the last one did.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::OwnedFd;

use portwatch_model::AcceptedByListener;

use crate::process;
use crate::sockets::Tally;

/// The tally alone answers for so many polls in a row. A listener that closes shows in it, unless a connection takes
/// its place in every figure. So the next poll needs the traffic to have stood still too.
const BY_TALLY: u8 = 3;
/// Neither shows one port taking another's place by a call that the tracer misses.
const MAX_SKIPS: u8 = 19;
/// More peers than this are not kept.
const MAX_PEERS: usize = 64;

/// A digest of a namespace's counts of TCP segments, UDP datagrams and forwarded packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Traffic(u64);

impl Traffic {
    pub(crate) fn of(snmp: io::Result<String>) -> Option<Traffic> {
        let (snmp, mut digest) = (snmp.ok()?, DefaultHasher::new());
        // The second line has IP's figures, of which the sixth is ForwDatagrams.
        snmp.lines().nth(1)?.split(' ').nth(6).hash(&mut digest);
        // The lines of TCP and UDP come last.
        snmp.split_once("\nTcp:")?.1.hash(&mut digest);
        Some(Traffic(digest.finish()))
    }
}

/// What a pod's listeners were last dumped at.
#[derive(Default)]
pub(crate) struct StillListeners {
    /// None where the next poll must dump.
    tally: Option<Tally>,
    /// From before the dump.
    traffic: Option<Traffic>,
    skips: u8,
}

impl StillListeners {
    pub(crate) fn dumped(&mut self, tally: Option<Tally>) {
        (self.tally, self.skips) = (tally.map(Tally::of_first_file), 0);
    }

    pub(crate) fn note_new_port(&mut self) {
        self.tally = None;
    }

    /// The tally, if this poll may do without a dump. `pid` is in the namespace.
    pub(crate) fn skip(&mut self, proc: &OwnedFd, pid: u32) -> Option<Tally> {
        let read = |file| process::read_text(proc, &format!("{pid}/net/{file}"));
        let tally = self.tally.filter(|_| self.skips < MAX_SKIPS)?;
        if Tally::parse(&read("sockstat").ok()?, "") != tally {
            return None;
        }
        self.skips += 1;
        if self.skips.is_multiple_of(BY_TALLY + 1) {
            let before = std::mem::replace(&mut self.traffic, Traffic::of(read("snmp")));
            before.filter(|_| before == self.traffic)?;
        }
        Some(tally)
    }
}

/// The last peers of a namespace, with its counters from before they were read.
#[derive(Default)]
pub(crate) struct StillPeers(Option<((Tally, Traffic), AcceptedByListener)>);

impl StillPeers {
    /// No caller comes or goes without a segment, or a socket that closes.
    pub(crate) fn or_read(
        &mut self,
        counters: Option<(Tally, Traffic)>,
        read: impl FnOnce() -> io::Result<AcceptedByListener>,
    ) -> io::Result<AcceptedByListener> {
        if let Some((_, peers)) = self.0.as_ref().filter(|it| Some(it.0) == counters) {
            return Ok(peers.clone());
        }
        let peers = read()?;
        let is_small = peers.values().map(|it| 1 + it.by_peer.len()).sum::<usize>() <= MAX_PEERS;
        self.0 = counters.filter(|_| is_small).map(|it| (it, peers.clone()));
        Ok(peers)
    }
}
