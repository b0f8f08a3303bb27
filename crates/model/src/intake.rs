//! What a reader of sockets leaves out. The real host and the one in the Tracker's tests both go by this.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

use crate::{Address, Binding, Ephemeral, Network, Protocol, State};

/// The most bindings that are read of the host's namespace.
const MAX_OF_HOST: usize = 100_000;
/// The most of another namespace, of which there are many.
const MAX_OF_POD: usize = 4096;
/// Beyond those, a cgroup with fewer bindings than this is still read, so that a hoard hides only its own ports.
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
}

/// The caps on one reading of a namespace's listeners.
pub struct ListenerIntake {
    most: usize,
    /// The last reading's, whose sockets keep their place, and those that this one has added.
    reserved: ListenerUsage,
    bindings: HashSet<Binding>,
    copies: usize,
    by_creator: HashMap<u64, usize>,
    is_partial: bool,
}

impl ListenerIntake {
    pub fn new(network: &Network, last: ListenerUsage) -> ListenerIntake {
        ListenerIntake {
            most: if *network == Network::Host {
                MAX_OF_HOST
            } else {
                MAX_OF_POD
            },
            reserved: last,
            bindings: HashSet::new(),
            copies: 0,
            by_creator: HashMap::new(),
            is_partial: false,
        }
    }

    /// `creator` is the cgroup that made the socket. One that `was_read` last time is always read, so that a
    /// newcomer's hoard makes no port seem closed.
    pub fn admits(&mut self, binding: Binding, creator: u64, was_read: bool) -> bool {
        if self.bindings.contains(&binding) {
            let has_room = was_read || self.reserved.copies < self.most;
            self.reserved.copies += usize::from(has_room && !was_read);
            self.copies += usize::from(has_room);
            return has_room;
        }
        let own = self.by_creator.entry(creator).or_default();
        let most = if *own < FAIR_SHARE {
            2 * self.most
        } else {
            self.most
        };
        if !was_read && self.reserved.bindings >= most {
            self.is_partial = true;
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
        }
    }

    /// The cap, if it has left out a binding.
    pub fn exceeded(&self) -> Option<usize> {
        self.is_partial.then_some(self.most)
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
    use crate::{PodUid, Port};

    fn binding(host: u32, port: u16) -> Binding {
        let address = IpAddr::from(Ipv4Addr::from(host)).into();
        Binding {
            port: Port::new(port).unwrap(),
            protocol: Protocol::Tcp,
            address,
        }
    }

    fn of_pod(last: ListenerUsage) -> ListenerIntake {
        ListenerIntake::new(&Network::Pod(PodUid("a".into())), last)
    }

    #[test]
    fn a_socket_for_each_core_hides_no_port() {
        let mut intake = of_pod(ListenerUsage::default());
        for port in 1..=200 {
            assert!(intake.admits(binding(0, port), 1, false));
            (1..64).for_each(|_| _ = intake.admits(binding(0, port), 1, false));
        }
        assert_eq!(
            (intake.exceeded(), intake.usage().copies),
            (None, MAX_OF_POD)
        );
    }

    #[test]
    fn a_hoard_hides_only_its_own_new_ports_and_never_grows_past_the_cap() {
        let (mut usage, mut read) = (ListenerUsage::default(), HashSet::new());
        for _ in 0..3 {
            let mut intake = of_pod(usage);
            let is_read = |&port: &u16| intake.admits(binding(0, port), 1, read.contains(&port));
            read = (1..=10_000).filter(is_read).collect();
            assert!(intake.admits(binding(0, 20_000), 2, false));
            assert_eq!(
                (read.len(), intake.exceeded()),
                (MAX_OF_POD, Some(MAX_OF_POD))
            );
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
