//! The entries of the kernel's counts of calls. Keep in step with `bpf/tally.h`.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use portwatch_model::{
    CallCounts, CallSource, Counted, Direction, DropCause, Flow, NetnsId, Outcome, PodUid, Port,
    Sighting, Uncounted,
};

use super::record::{Fields, protocol};

/// An entry's key, or its value.
pub(super) type Half = [u8; 48];

const UDP: u8 = 1;
const LINGERS: u8 = 2;

/// One emptying of a map.
#[derive(Default)]
pub(crate) struct Tallies {
    pub(crate) counts: CallCounts,
    /// The places in `counted` of what netfilter dropped with no conntrack entry. A full table looks like that too.
    pub(crate) untracked: Vec<usize>,
}

fn address(fields: &mut Fields) -> Option<IpAddr> {
    Some(IpAddr::from(fields.take::<16>()?).to_canonical())
}

impl Tallies {
    /// `pod_of` gives the pod of a cgroup's id. None for an entry that cannot be read.
    pub(super) fn add(
        &mut self,
        (key, value): (&Half, &Half),
        pod_of: impl Fn(u64) -> Option<Arc<PodUid>>,
    ) -> Option<()> {
        let (mut key, mut value) = (Fields(key), Fields(value));
        let (cgroup, netns) = (u64::from_ne_bytes(key.take()?), NetnsId(key.u32()?));
        let (port, [kind, flags]) = (u16::from_ne_bytes(key.take()?), key.take()?);
        let (caller, called) = (address(&mut key)?, address(&mut key)?);
        let (first, last) = (value.moment()?, value.moment()?);
        let (calls, closed_or_lost) = (value.u32()?, value.u32()?);
        let dialled = SocketAddr::new(address(&mut value)?, u16::from_ne_bytes(value.take()?));

        let source = |has_cgroup: bool| CallSource {
            netns,
            pod: has_cgroup.then(|| pod_of(cgroup)).flatten(),
        };
        let made = |outcome| Sighting::Made {
            outcome,
            lingers: flags & LINGERS != 0,
        };
        let dropped = |cause| Sighting::Dropped {
            cause,
            dialled: Some(dialled).filter(|it| it.port() != 0),
        };
        let sighting = match kind {
            0 => Sighting::Accepted,
            1 => made(Outcome::Connected),
            2 => made(Outcome::Refused),
            3 => made(Outcome::Unanswered),
            4 => made(Outcome::Unreachable),
            5 => made(Outcome::NoSourcePort),
            16 => dropped(DropCause::NoSocket),
            17 | 18 => dropped(DropCause::Filter),
            19 => dropped(DropCause::NoRoute),
            20 => dropped(DropCause::NoNeighbour),
            21 => dropped(DropCause::NatFull),
            22 => dropped(DropCause::BufferFull),
            23 => dropped(DropCause::Unspecified),
            32..=34 if closed_or_lost > 0 => {
                let direction = Direction::BOTH.get(usize::from(kind - 32)).copied();
                self.counts.uncounted.push(Uncounted {
                    source: source(direction.is_some()),
                    direction,
                    count: closed_or_lost,
                });
                return Some(());
            }
            35 => {
                self.counts.of_anyone = closed_or_lost;
                return Some(());
            }
            _ => return None,
        };
        // The map was emptied just as this entry was made.
        if calls == 0 && closed_or_lost == 0 {
            return None;
        }
        let flow = Flow {
            caller,
            called,
            port: Port::new(port)?,
            protocol: protocol(flags & UDP),
        };
        self.untracked
            .extend((kind == 18).then_some(self.counts.counted.len()));
        self.counts.counted.push(Counted {
            source: source(!matches!(sighting, Sighting::Dropped { .. })),
            flow,
            sighting,
            calls,
            closed: closed_or_lost,
            first,
            last,
        });
        Some(())
    }
}
