//! The accept queues of one namespace that have lately overflowed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::{
    AcceptQueue, AcceptQueues, AskConnected, Binding, Moment, NetnsId, Port, Protocol, Query,
    Socket, State,
};

/// Drops this close together are one burst: its callers send their SYNs again for some seconds.
const BURST: Duration = Duration::from_secs(10);
/// An overflow is forgotten this long after its last drop.
const MEMORY: Duration = Duration::from_secs(120);
/// A queue that stayed full is well again once it has had room, and dropped nothing, for this long.
const DRAINED: Duration = Duration::from_secs(15);

/// Whether a server takes connections from its full queue.
#[derive(PartialEq, Eq)]
pub(crate) enum Acceptance {
    Unknown,
    /// These sockets were waiting then.
    Sampled {
        waiting: BTreeSet<u64>,
        at: Moment,
    },
    Slow,
    Stalled,
}

/// One queue's drops.
pub(crate) struct Overflow {
    pub(crate) queue: AcceptQueue,
    pub(crate) has_lasted: bool,
    pub(crate) acceptance: Acceptance,
    /// The polls that saw its drops rise first and last.
    first: Moment,
    last: Moment,
    /// Every poll since has found it full.
    full_since: Option<Moment>,
    has_stayed_full: bool,
}

/// The overflows of one namespace.
#[derive(Default)]
pub(crate) struct Overflows {
    read: Option<AcceptQueues>,
    recent: BTreeMap<Binding, Overflow>,
}

impl Overflow {
    fn new(queue: AcceptQueue, now: Moment) -> Overflow {
        Overflow {
            queue,
            has_lasted: false,
            acceptance: Acceptance::Unknown,
            first: now,
            last: now,
            full_since: None,
            has_stayed_full: false,
        }
    }

    fn wants_sample(&self, now: Moment) -> bool {
        match self.acceptance {
            Acceptance::Unknown => self.queue.is_full() && !self.has_lasted,
            Acceptance::Sampled { at, .. } => now.since(at) >= BURST / 3,
            Acceptance::Slow | Acceptance::Stalled => false,
        }
    }
}

impl Overflows {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Binding, &Overflow)> {
        self.recent.iter()
    }

    /// Every queue that has ever dropped a connection.
    pub(crate) fn queues(&self) -> impl Iterator<Item = (&Binding, &AcceptQueue)> {
        self.read.iter().flat_map(|it| &it.queues)
    }

    pub(crate) fn somaxconn(&self) -> Option<u32> {
        self.read.as_ref()?.somaxconn
    }

    /// `last_poll` is None if the counts may be of any age.
    pub(super) fn hear(
        &mut self,
        reading: Option<AcceptQueues>,
        last_poll: Option<Moment>,
        now: Moment,
    ) {
        let before = std::mem::replace(&mut self.read, reading).unwrap_or_default();
        let Some(reading) = &self.read else {
            return self.recent.clear();
        };
        for (&binding, &queue) in &reading.queues {
            let dropped = before.queues.get(&binding).map_or(0, |it| it.drops);
            let has_risen = queue.drops > dropped
                && reading.overflows > before.overflows
                && (last_poll.is_some() || queue.is_full());
            if has_risen {
                let overflow = self
                    .recent
                    .entry(binding)
                    .or_insert_with(|| Overflow::new(queue, now));
                overflow.last = now;
                overflow.has_lasted |=
                    last_poll.is_some_and(|poll| poll.since(overflow.first) >= BURST);
            }
        }
        self.recent.retain(|binding, overflow| {
            let Some(&queue) = reading.queues.get(binding) else {
                return false;
            };
            overflow.queue = queue;
            overflow.full_since = queue.is_full().then(|| overflow.full_since.unwrap_or(now));
            overflow.has_stayed_full |= overflow
                .full_since
                .is_some_and(|since| now.since(since) >= BURST);
            // Callers who wait try ever more rarely, so a queue that stays full need only have dropped twice.
            overflow.has_lasted |= overflow.has_stayed_full && overflow.last > overflow.first;
            queue.is_full()
                || now.since(overflow.last)
                    < if overflow.has_stayed_full {
                        DRAINED
                    } else {
                        MEMORY
                    }
        });
    }

    /// Takes the queue for one that has just overflowed again.
    pub(crate) fn recall(&mut self, is_it: impl Fn(Binding) -> bool, now: Moment) {
        for (&binding, &queue) in self
            .read
            .iter()
            .flat_map(|it| &it.queues)
            .filter(|(it, _)| is_it(**it))
        {
            self.recent
                .entry(binding)
                .or_insert_with(|| Overflow::new(queue, now))
                .has_lasted = true;
        }
    }

    /// Whether a finding may open or close at the next poll.
    pub(crate) fn are_pending(&self, now: Moment) -> bool {
        self.recent
            .values()
            .any(|it| it.has_lasted || it.queue.is_full() || now.since(it.first) <= 2 * BURST)
    }

    pub(crate) fn queries(&self, netns: NetnsId, now: Moment) -> impl Iterator<Item = Query> {
        let due = self
            .recent
            .iter()
            .filter(move |(_, it)| it.wants_sample(now));
        // Each walks every connection on the machine.
        due.take(1)
            .map(move |(&Binding { protocol, port, .. }, _)| {
                Query::Connected(AskConnected {
                    netns,
                    protocol,
                    port,
                })
            })
    }

    /// A connection has no inode until it is accepted.
    pub(super) fn hear_connected(
        &mut self,
        protocol: Protocol,
        port: Port,
        sockets: &[Socket],
        now: Moment,
    ) {
        let on_port = self
            .recent
            .iter_mut()
            .filter(|(it, _)| (it.protocol, it.port) == (protocol, port));
        for (_, overflow) in on_port.filter(|(_, it)| it.wants_sample(now)) {
            let unaccepted = sockets
                .iter()
                .filter(|it| it.inode == 0 && matches!(it.state, State::Connected(_)));
            let waiting: BTreeSet<_> = unaccepted.map(|it| it.id).collect();
            overflow.acceptance = match &overflow.acceptance {
                Acceptance::Sampled {
                    waiting: before, ..
                } if !before.is_empty() && before.is_subset(&waiting) => Acceptance::Stalled,
                Acceptance::Sampled { .. } => Acceptance::Slow,
                _ => Acceptance::Sampled { waiting, at: now },
            };
        }
    }
}
