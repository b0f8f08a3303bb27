//! Counts a namespace's connections as they stream past.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, SocketAddr};

use portwatch_model::{Binding, Connections, Ephemeral, Port, PortUse, Protocol, State};

use crate::sockets::{Entry, Kind, Selection, Sockets};

/// Beyond this many peers, those with few connections are forgotten.
const MAX_PEERS: usize = 8192;
/// How many sockets are traced to their holders, to find who has most.
const SAMPLE: u32 = 256;

fn select(protocol: Protocol, kind: Kind) -> Selection {
    Selection {
        protocol,
        kind,
        port: None,
    }
}

/// A namespace's TCP listeners.
#[derive(Default)]
pub(crate) struct Servers {
    by_port: BTreeMap<Port, Vec<Binding>>,
    /// They are all its TCP sockets, so that the walk for connections can be spared.
    pub(crate) are_alone: bool,
}

impl Servers {
    pub(crate) fn read(sockets: &mut Sockets) -> io::Result<Servers> {
        let (mut servers, mut listening) = (Servers::default(), 0);
        sockets.for_each(select(Protocol::Tcp, Kind::Listeners), |entry| {
            listening += 1;
            let on_port = servers.by_port.entry(entry.binding.port).or_default();
            on_port.push(entry.binding);
        })?;
        let [v4, v6] = sockets.tally.tcp;
        servers.are_alone = v4.zip(v6).is_some_and(|(v4, v6)| v4 + v6 == listening);
        Ok(servers)
    }

    pub(crate) fn acceptor_of(&self, connection: &Entry) -> Option<Binding> {
        let on_port = self.by_port.get(&connection.binding.port)?.iter();
        let covering = on_port.filter(|it| it.address.covers(connection.binding.address.ip()));
        // The kernel prefers a listener on the very address, and then one of the same family.
        covering
            .min_by_key(|it| (it.address.ip().is_unspecified(), it.address.ip().is_ipv6()))
            .copied()
    }
}

/// The counts, and a sample of the sockets behind the use that is high, if one is.
pub(crate) fn count(
    sockets: &mut Sockets,
    ephemeral: &Ephemeral,
    tw_reuse: Option<&str>,
) -> io::Result<(Connections, Vec<Entry>)> {
    let servers = Servers::read(sockets)?;
    let accepted_by = |entry: &Entry| servers.acceptor_of(entry);
    let takes_a_port = |entry: &Entry| {
        // A new connection may take over a TIME_WAIT's port: with tcp_tw_reuse 1 always, and with 2 on loopback.
        let is_reusable = matches!(entry.state, State::TimeWait(peer)
            if tw_reuse == Some("1") || tw_reuse == Some("2") && peer.ip().is_loopback());
        ephemeral.hands_out(entry.binding.port) && accepted_by(entry).is_none() && !is_reusable
    };

    let mut connections = Connections::default();
    let mut peers = HashMap::<(IpAddr, SocketAddr), u32>::new();
    let mut users = vec![0u8; 1 << 16];
    let tally = sockets.tally;
    if !servers.are_alone || tally.time_wait > 0 || ephemeral.is_mostly_used_by(tally.used) {
        sockets.for_each(select(Protocol::Tcp, Kind::Others), |entry| {
            if let Some(listener) = accepted_by(&entry).filter(|_| entry.is_established) {
                *connections.accepted.entry(listener).or_default() += 1;
            } else if takes_a_port(&entry) {
                let users = &mut users[usize::from(entry.binding.port.get())];
                *users = users.saturating_add(1);
                if let Some(peer) = entry.state.peer() {
                    *peers.entry((entry.binding.address.ip(), peer)).or_default() += 1;
                    forget_the_quiet(&mut peers);
                }
            }
        })?;
    }
    let port_use = |protocol, peer, ports| PortUse {
        protocol,
        peer,
        ports,
    };
    let busiest = peers.into_iter().max_by_key(|&(key, count)| (count, key));
    connections.busiest_peer =
        busiest.map(|((_, peer), ports)| port_use(Protocol::Tcp, Some(peer), ports));

    // sock_diag does not say whether a socket was bound before it connected. But connect() shares ports between
    // peers, which leaves at most 37% of them with exactly one socket, while bind() never shares.
    let mut exclusive = port_use(
        Protocol::Tcp,
        None,
        users.iter().filter(|&&users| users == 1).count() as u32,
    );
    if ephemeral.is_mostly_used_by(tally.udp.into_iter().flatten().sum()) {
        users.fill(0);
        for kind in [Kind::Listeners, Kind::Others] {
            sockets.for_each(select(Protocol::Udp, kind), |entry| {
                users[usize::from(entry.binding.port.get())] =
                    ephemeral.hands_out(entry.binding.port).into();
            })?;
        }
        let ports = users.iter().filter(|&&users| users == 1).count() as u32;
        if ports > exclusive.ports {
            exclusive = port_use(Protocol::Udp, None, ports);
        }
    }
    connections.exclusive = (exclusive.ports > 0).then_some(exclusive);

    let mut sample = Vec::new();
    if let Some(high) = connections.high_use(ephemeral) {
        let (step, mut seen) = (high.ports.div_ceil(SAMPLE), 0);
        for kind in [Kind::Listeners, Kind::Others] {
            sockets.for_each(select(high.protocol, kind), |entry| {
                let counts = high.protocol == Protocol::Udp
                    && ephemeral.hands_out(entry.binding.port)
                    || takes_a_port(&entry)
                        && (high.peer.is_none() || high.peer == entry.state.peer());
                if counts && entry.inode != 0 {
                    seen += 1;
                    sample.extend(
                        (seen % step == 0 && sample.len() < 2 * SAMPLE as usize).then_some(entry),
                    );
                }
            })?;
        }
    }
    Ok((connections, sample))
}

/// Each purge takes 1 from every count, so a count is short by at most the connections divided by `MAX_PEERS`.
fn forget_the_quiet(peers: &mut HashMap<(IpAddr, SocketAddr), u32>) {
    if peers.len() > MAX_PEERS {
        peers.retain(|_, count| {
            *count -= 1;
            *count > 0
        });
    }
}
