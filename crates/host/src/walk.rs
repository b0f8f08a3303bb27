//! Finds a namespace's open calls by walking its sockets. That is for those that are older than the agent, or unseen by eBPF.

use std::collections::BTreeMap;
use std::io;

use portwatch_model::{Direction, Ephemeral, Flow, OpenCalls, Port, Protocol, Walk};

use crate::connections::Servers;
use crate::sockets::{Entry, Kind, Selection, Sockets};

/// The most flows of each direction that are read.
const MAX_FLOWS: usize = 4096;

/// A socket whose holder made the calls at this place of a walk's flows.
pub(crate) struct Sample {
    pub(crate) place: usize,
    pub(crate) inode: u32,
}

#[derive(Default)]
struct Found {
    open: u32,
    ended: u32,
    inode: u32,
}

/// With a `port`, those that came to it, also where they have ended.
pub(crate) fn read(
    sockets: &mut Sockets,
    ephemeral: &Ephemeral,
    port: Option<Port>,
) -> io::Result<(Walk, Vec<Sample>)> {
    let (servers, mut walk) = (Servers::read(sockets)?, Walk::default());
    if servers.are_alone && port.is_none() {
        return Ok((walk, Vec::new()));
    }
    let selection = Selection {
        protocol: Protocol::Tcp,
        kind: port.map_or(Kind::Established, |_| Kind::Others),
        port,
    };
    let mut found = Direction::BOTH.map(|_| BTreeMap::<_, Found>::new());
    sockets.for_each(selection, |entry| {
        // A server may have closed its listener, and kept its connections.
        let is_ephemeral =
            |port: u16| Port::new(port).is_some_and(|it| ephemeral.range.contains(it));
        let is_from_client = entry.state.peer().is_some_and(|it| is_ephemeral(it.port()));
        let was_accepted = port.is_some()
            || servers.acceptor_of(&entry).is_some()
            || is_from_client && !is_ephemeral(entry.binding.port.get());
        let Some((direction, flow)) = flow_of(&entry, was_accepted) else {
            return;
        };
        let creator = if was_accepted { 0 } else { entry.creator };
        let flows = &mut found[direction as usize];
        if flows.len() == MAX_FLOWS && !flows.contains_key(&(flow, creator)) {
            walk.cut
                .extend((!walk.cut.contains(&direction)).then_some(direction));
            return;
        }
        let found = flows.entry((flow, creator)).or_default();
        found.open += u32::from(entry.is_established);
        found.ended += u32::from(!entry.is_established);
        found.inode = found.inode.max(entry.inode);
    })?;
    let mut samples = Vec::new();
    for (direction, flows) in Direction::BOTH.into_iter().zip(found) {
        for ((flow, _), Found { open, ended, inode }) in flows {
            if direction == Direction::Outgoing && inode != 0 {
                let place = walk.flows.len();
                samples.push(Sample { place, inode });
            }
            walk.flows.push(OpenCalls {
                pod: None,
                direction,
                flow,
                open,
                ended,
            });
        }
    }
    Ok((walk, samples))
}

fn flow_of(entry: &Entry, was_accepted: bool) -> Option<(Direction, Flow)> {
    let (own, other) = (entry.binding.address.ip(), entry.state.peer()?);
    let (direction, caller, called, port) = if was_accepted {
        (Direction::Incoming, other.ip(), own, entry.binding.port)
    } else {
        (
            Direction::Outgoing,
            own,
            other.ip(),
            Port::new(other.port())?,
        )
    };
    let flow = Flow {
        caller,
        called,
        port,
        protocol: Protocol::Tcp,
    };
    Some((direction, flow))
}
