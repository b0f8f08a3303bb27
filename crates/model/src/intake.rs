//! What a reader of sockets leaves out. The real host and the one in the Tracker's tests both go by this.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

use crate::{Address, Binding, Ephemeral, Protocol, State};

/// Beyond a namespace's room, a cgroup with fewer bindings than this is still read, so that a hoard hides only its own ports.
const FAIR_SHARE: usize = 256;
/// The most bindings or connections in one state that are read of one port.
const MAX_PER_STATE: usize = 256;
/// The most sockets that are read of one binding when one port is asked for.
const MAX_COPIES: usize = 8;

/// Most such sockets are gone within seconds, and finding a holder costs a search of every descriptor.
pub fn looks_like_client(binding: Binding, ephemeral: &Ephemeral) -> bool {
    binding.protocol == Protocol::Udp && ephemeral.hands_out(binding.port)
}

/// How much of each allowance a namespace's listeners take.
#[derive(Clone, Copy, Debug, Default)]
pub struct ListenerUsage {
    bindings: usize,
    /// Further sockets of a binding, as a proxy has for each core.
    copies: usize,
    /// The room that the reading had.
    room: usize,
}

impl ListenerUsage {
    /// Whether its reading will do in place of one with this room, where the sockets are the same.
    pub fn stands_in(&self, room: usize, counts: ListenerCounts) -> bool {
        let is_too_large = self.bindings.max(self.copies) > room && room < self.room;
        !is_too_large && !counts.gain_by(room, self.room)
    }
}

/// How many listening sockets a namespace has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerCounts {
    pub offered: usize,
    /// Those whose bindings there was no room for.
    pub unread: usize,
}

impl ListenerCounts {
    /// Whether a reading with `room` would show all of them or far more, where the one with `last_room` left some out.
    /// Each dump walks the listeners of the whole machine, so a few more are not worth one.
    pub fn gain_by(self, room: usize, last_room: usize) -> bool {
        self.offered > last_room && room >= self.offered.min(last_room.saturating_mul(4))
    }
}

/// The caps on one reading of a namespace's listeners.
pub struct ListenerIntake {
    room: usize,
    /// Whether the last reading's sockets keep their place. They do unless the room has shrunk below their number.
    keeps_known: bool,
    /// Those that keep their place, and those that this one has added.
    reserved: ListenerUsage,
    bindings: HashSet<Binding>,
    copies: usize,
    by_creator: HashMap<u64, usize>,
    /// How many sockets were offered, and how many of those were left out with their binding.
    offered: usize,
    unread: usize,
}

impl ListenerIntake {
    /// `room` is for so many bindings, and as many further sockets of them.
    pub fn new(room: usize, last: ListenerUsage) -> ListenerIntake {
        let keeps_known = room >= last.room || room >= last.bindings.max(last.copies);
        ListenerIntake {
            room,
            keeps_known,
            reserved: if keeps_known {
                last
            } else {
                ListenerUsage::default()
            },
            bindings: HashSet::new(),
            copies: 0,
            by_creator: HashMap::new(),
            offered: 0,
            unread: 0,
        }
    }

    /// `creator` is the cgroup that made the socket. One that `was_read` last time is read again, so that a
    /// newcomer's hoard makes no port seem closed.
    pub fn admits(&mut self, binding: Binding, creator: u64, was_read: bool) -> bool {
        let was_read = was_read && self.keeps_known;
        self.offered += 1;
        if self.bindings.contains(&binding) {
            let has_room = was_read || self.reserved.copies < self.room;
            self.reserved.copies += usize::from(has_room && !was_read);
            self.copies += usize::from(has_room);
            return has_room;
        }
        let own = self.by_creator.entry(creator).or_default();
        let most = if *own < FAIR_SHARE {
            self.room.saturating_mul(2)
        } else {
            self.room
        };
        if !was_read && self.reserved.bindings >= most {
            self.unread += 1;
            return false;
        }
        *own += 1;
        self.reserved.bindings += usize::from(!was_read);
        self.bindings.insert(binding)
    }

    pub fn usage(&self) -> ListenerUsage {
        ListenerUsage {
            bindings: self.bindings.len(),
            copies: self.copies,
            room: self.room,
        }
    }

    pub fn counts(&self) -> ListenerCounts {
        ListenerCounts {
            offered: self.offered,
            unread: self.unread,
        }
    }
}

/// The caps on one reading of a port's sockets.
pub struct PortIntake {
    wanted: Address,
    /// By state, and by whether they overlap the wanted address.
    counts: HashMap<(Discriminant<State>, bool), usize>,
    copies: HashMap<(Binding, State), usize>,
}

impl PortIntake {
    pub fn new(wanted: Address) -> PortIntake {
        PortIntake {
            wanted,
            counts: HashMap::new(),
            copies: HashMap::new(),
        }
    }

    pub fn admits(&mut self, binding: Binding, state: State) -> bool {
        if let Some(copies) = self.copies.get_mut(&(binding, state)) {
            *copies += 1;
            return *copies <= MAX_COPIES;
        }
        let class = (discriminant(&state), binding.address.overlaps(self.wanted));
        let count = self.counts.entry(class).or_default();
        if *count == MAX_PER_STATE {
            return false;
        }
        *count += 1;
        self.copies.insert((binding, state), 1);
        true
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};

    use super::*;
    use crate::Port;

    const ROOM: usize = 4096;

    fn binding(host: u32, port: u16) -> Binding {
        let address = IpAddr::from(Ipv4Addr::from(host)).into();
        Binding {
            port: Port::new(port).unwrap(),
            protocol: Protocol::Tcp,
            address,
        }
    }

    #[test]
    fn a_socket_for_each_core_hides_no_port() {
        let mut intake = ListenerIntake::new(ROOM, ListenerUsage::default());
        for port in 1..=200 {
            assert!(intake.admits(binding(0, port), 1, false));
            (1..64).for_each(|_| _ = intake.admits(binding(0, port), 1, false));
        }
        assert_eq!((intake.counts().unread, intake.usage().copies), (0, ROOM));
    }

    #[test]
    fn a_hoard_hides_only_its_own_new_ports_and_never_grows_past_the_cap() {
        let (mut usage, mut read) = (ListenerUsage::default(), HashSet::new());
        for _ in 0..3 {
            let mut intake = ListenerIntake::new(ROOM, usage);
            let is_read = |&port: &u16| intake.admits(binding(0, port), 1, read.contains(&port));
            read = (1..=10_000).filter(is_read).collect();
            assert!(intake.admits(binding(0, 20_000), 2, false));
            assert_eq!((read.len(), intake.counts().unread), (ROOM, 10_000 - ROOM));
            usage = intake.usage();
        }
    }

    #[test]
    fn a_hoard_gives_up_what_was_read_when_its_room_shrinks() {
        let mut usage = ListenerUsage::default();
        for (room, were_read) in [(ROOM, false), (300, true)] {
            let mut intake = ListenerIntake::new(room, usage);
            let read = (1..=4000).filter(|&port| intake.admits(binding(0, port), 1, were_read));
            assert_eq!(read.count(), room.min(4000));
            usage = intake.usage();
        }
    }

    #[test]
    fn other_addresses_of_a_port_do_not_crowd_out_the_wanted_one() {
        let mut intake = PortIntake::new(binding(600, 80).address);
        let read: Vec<_> = (1..=600)
            .filter(|&host| intake.admits(binding(host, 80), State::Listening))
            .collect();
        assert_eq!((read.len(), read.last()), (MAX_PER_STATE + 1, Some(&600)));
    }
}
