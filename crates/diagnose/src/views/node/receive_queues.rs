//! The UDP sockets of one namespace that drop datagrams, and whether anything reads them.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Binding, Moment};

use super::record::{Failed, Pace};

/// A socket is stuck once so many polls, over this long, have found the same bytes waiting in it.
const STUCK_POLLS: u32 = 3;
const STUCK: Duration = Duration::from_secs(14);
const MAX_SOCKETS: usize = 32;

struct Queue {
    drops: Pace,
    unread: u32,
    /// The first poll that found so many, and how many have.
    unchanged_since: Moment,
    polls: u32,
    is_stuck: bool,
}

impl Queue {
    fn new(drops: Pace) -> Queue {
        Queue {
            drops,
            unread: 0,
            unchanged_since: Moment(0),
            polls: 0,
            is_stuck: false,
        }
    }
}

/// By their bindings.
#[derive(Default)]
pub(crate) struct ReceiveQueues(BTreeMap<Binding, Queue>);

impl ReceiveQueues {
    pub(crate) fn stuck(&self) -> impl Iterator<Item = Binding> {
        self.0
            .iter()
            .filter(|(_, it)| it.is_stuck)
            .map(|(binding, _)| *binding)
    }

    pub(super) fn hear_drops(&mut self, socket: Binding, failed: &Failed) {
        if self.0.len() < MAX_SOCKETS || self.0.contains_key(&socket) {
            let new = || Queue::new(Pace::new(failed.first.moment));
            self.0.entry(socket).or_insert_with(new).drops.add(failed);
        }
    }

    /// A drop causes a poll, so each poll that counts here follows some.
    pub(super) fn hear_poll(&mut self, unread: &BTreeMap<Binding, u32>, now: Moment) {
        self.0.retain(|binding, queue| {
            let Some(&bytes) = unread.get(binding) else {
                return false;
            };
            if bytes != queue.unread {
                (queue.unread, queue.unchanged_since, queue.polls) = (bytes, now, 0);
            }
            queue.polls += 1;
            queue.is_stuck |= queue.polls >= STUCK_POLLS
                && queue.drops.last().since(queue.unchanged_since) >= STUCK;
            true
        });
    }

    /// A socket that nobody sends to any more keeps nobody waiting.
    pub(super) fn forget_stopped(&mut self, now: Moment) {
        self.0.retain(|_, it| !it.drops.is_over(it.is_stuck, now));
    }

    /// Takes the socket for one that has just dropped a datagram again.
    pub(crate) fn recall(&mut self, socket: Binding, now: Moment) {
        self.0
            .entry(socket)
            .or_insert_with(|| Queue::new(Pace::recalled(now)))
            .is_stuck = true;
    }
}
