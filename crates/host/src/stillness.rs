//! Tells when a dump of a namespace's listeners would show what the last one did.
//!
//! The tracer sees each port open, and each TCP listener close. This is for what has no event: a UDP socket that closes or
//! that was never bound, an accept queue that fills, and a range of ports that runs low.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use portwatch_model::{Direction, Protocol};

use crate::process;
use crate::sockets::{Entry, Tally};

/// A dump stands for this long, in case an event was missed.
const SAFETY_NET: Duration = Duration::from_secs(600);
/// The same where there is a UDP socket. Its closing shows in the tally, unless a client's socket has taken its place.
const SAFETY_NET_WITH_UDP: Duration = Duration::from_secs(115);
/// Without those the tally is read this often, or after so many calls out.
const TALLY_LIFE: Duration = Duration::from_secs(115);
const CALLS_PER_TALLY: u32 = 16;

/// The last dump of a namespace. None where the next poll must dump.
#[derive(Default)]
pub(crate) struct StillListeners(Option<Dump>);

struct Dump {
    at: Instant,
    has_udp: bool,
    /// No accept queue can overflow before so many more connections have come.
    queue_room: u32,
    tally: Tally,
    tallied: Instant,
    calls_since_tally: u32,
}

impl StillListeners {
    pub(crate) fn dumped(&mut self, listeners: &[Entry], tally: Tally) {
        let is_udp = |it: &&Entry| it.binding.protocol == Protocol::Udp;
        let queues = listeners.iter().filter(|it| !is_udp(it)).map(|it| it.queue);
        // A queue that has dropped connections is read at each poll, since it drops more with no event.
        let rooms = queues.map(|it| match it.drops {
            0 => it.backlog.saturating_add(1).saturating_sub(it.waiting),
            _ => 0,
        });
        self.0 = Some(Dump {
            at: Instant::now(),
            has_udp: listeners.iter().any(|it| is_udp(&it)),
            queue_room: rooms.min().unwrap_or(u32::MAX),
            tally,
            tallied: Instant::now(),
            calls_since_tally: 0,
        });
    }

    pub(crate) fn note_change(&mut self) {
        self.0 = None;
    }

    pub(crate) fn note_calls(&mut self, direction: Direction, calls: u32) {
        let Some(dump) = &mut self.0 else { return };
        match direction {
            Direction::Incoming => dump.queue_room = dump.queue_room.saturating_sub(calls),
            Direction::Outgoing => {
                dump.calls_since_tally = dump.calls_since_tally.saturating_add(calls)
            }
        }
    }

    /// The tally, if this poll may do without a dump. `pid` is in the namespace. One that `is_starting` is tallied each time.
    pub(crate) fn skip(&mut self, proc: &OwnedFd, pid: u32, is_starting: bool) -> Option<Tally> {
        let dump = self.0.as_mut().filter(|it| it.queue_room > 0)?;
        let life = if dump.has_udp {
            SAFETY_NET_WITH_UDP
        } else {
            SAFETY_NET
        };
        if dump.at.elapsed() >= life {
            return None;
        }
        let is_due =
            dump.tallied.elapsed() >= TALLY_LIFE || dump.calls_since_tally >= CALLS_PER_TALLY;
        if is_due || is_starting || dump.has_udp {
            let read = |file| process::read_text(proc, &format!("{pid}/net/{file}"));
            // The first file has all figures but those of IPv6 alone. Where IPv6 is off, the second is missing.
            let second = dump.has_udp.then(|| read("sockstat6").ok()).flatten();
            let tally = Tally::parse(&read("sockstat").ok()?, &second.unwrap_or_default());
            let mut udp = tally.udp.into_iter().zip(dump.tally.udp);
            if udp.any(|(now, before)| now.is_some() && now != before) {
                return None;
            }
            (dump.tally, dump.tallied, dump.calls_since_tally) = (tally, Instant::now(), 0);
        }
        Some(dump.tally)
    }
}
