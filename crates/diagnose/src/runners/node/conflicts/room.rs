//! Which failed binds get an inquiry, so that no loser takes the room of the others.

use std::collections::BTreeSet;

use portwatch_model::{BindError, Demand, OwnerKey, Reason, keeping_order};

use super::conflict::{Conflict, Want};
use super::inquiry::Inquiry;
use crate::Topic;
use crate::runners::cap::MAX_PER_OWNER;
use crate::views::binds::failure::Failure;
use crate::views::node::NodeView;

const MAX_INQUIRIES: usize = 512;
/// Enough for a worker on each core.
const MAX_INQUIRIES_PER_OWNER: usize = 64;

/// Whether a finding could come of it. Silenced ones have a cap of their own.
pub(super) fn has_room_for(
    inquiries: &[Inquiry],
    open: &[Conflict],
    failure: &Failure,
    node: &NodeView,
    is_silenced: &dyn Fn(Topic) -> bool,
) -> bool {
    let (owner, reason, ours) = (
        failure.loser.owner(node),
        failure.reason(),
        Want::of(failure),
    );
    let is_want_silenced = |want: &Want| {
        is_silenced(Topic {
            reason,
            owner: &owner,
            protocol: Some(want.protocol),
            port: want.port,
        })
    };
    let unjudged = inquiries
        .iter()
        .filter(|it| it.failure.owner == ours.owner && it.excused_at().is_none());
    let open = open.iter().filter(|it| it.want.owner == ours.owner);
    let wants = unjudged
        .map(|it| Want::of(&it.failure))
        .chain(open.map(|it| it.want.clone()));
    let (is_conflict, is_silent) = (reason == Reason::PortConflict, is_want_silenced(&ours));
    let alike = wants.filter(|want| {
        (want.error == BindError::InUse) == is_conflict && is_want_silenced(want) == is_silent
    });
    let (same_address, others): (Vec<_>, Vec<_>) =
        alike.partition(|want| want.lacks_address_of(&ours));
    // A missing address is one fault on however many ports, so it leaves room for the owner's others.
    let (wants, room) = if same_address.is_empty() {
        (others, MAX_PER_OWNER)
    } else {
        (same_address, 1)
    };
    let ports: BTreeSet<_> = wants
        .iter()
        .map(|want| (want.protocol, want.port))
        .collect();
    ports.len() < room || ports.contains(&(ours.protocol, ours.port))
}

/// A new failure takes the place of its owner's oldest that has been excused, or of one of the namespace that has most.
/// False if there is no place.
pub(super) fn make_room(inquiries: &mut Vec<Inquiry>, failure: &Failure, node: &NodeView) -> bool {
    let is_own = |inquiry: &Inquiry| inquiry.failure.owner == failure.owner;
    let is_full = inquiries.iter().filter(|it| is_own(it)).count() >= MAX_INQUIRIES_PER_OWNER;
    let loser = match is_full {
        true => Some(&failure.owner),
        false if inquiries.len() < MAX_INQUIRIES => return true,
        false => {
            let owners = inquiries.iter().map(|it| &it.failure.owner);
            let richest = to_give_up(owners, &failure.owner, node);
            richest.map(|index| &inquiries[index].failure.owner)
        }
    };
    let loser = loser.unwrap_or(&failure.owner);
    let is_losers = |it: &Inquiry| it.failure.owner == *loser;
    let excused = inquiries
        .iter()
        .position(|it| is_losers(it) && it.excused_at().is_some());
    let latest = || {
        inquiries
            .iter()
            .rposition(is_losers)
            .filter(|_| *loser != failure.owner)
    };
    excused
        .or_else(latest)
        .map(|index| inquiries.remove(index))
        .is_some()
}

/// Of a full list with these owners, the index of the item that gives way to the newcomer. None if the newcomer has most.
pub(super) fn to_give_up<'a>(
    owners: impl Iterator<Item = &'a OwnerKey>,
    newcomer: &'a OwnerKey,
    node: &NodeView,
) -> Option<usize> {
    let all = owners
        .chain([newcomer])
        .map(|it| Demand::one(node.pods.tenant(it), it));
    let all = Vec::from_iter(all);
    let last = keeping_order(&all, all.len()).pop()?;
    (all[last].owner != all.last()?.owner).then_some(last)
}
