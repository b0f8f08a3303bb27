//! Which failed binds get an inquiry, so that no loser takes the room of the others.

use std::collections::BTreeSet;

use portwatch_model::{BindError, Reason};

use super::conflict::{Conflict, Want};
use super::inquiry::Inquiry;
use crate::Topic;
use crate::runners::node::cap::MAX_PER_OWNER;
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

/// A new failure takes the place of the oldest that has been excused. False if there is no place.
pub(super) fn make_room(inquiries: &mut Vec<Inquiry>, failure: &Failure) -> bool {
    let is_own = |inquiry: &Inquiry| inquiry.failure.owner == failure.owner;
    let is_owner_full = inquiries.iter().filter(|it| is_own(it)).count() >= MAX_INQUIRIES_PER_OWNER;
    if !is_owner_full && inquiries.len() < MAX_INQUIRIES {
        return true;
    }
    let oldest = inquiries
        .iter()
        .position(|it| it.excused_at().is_some() && (!is_owner_full || is_own(it)));
    oldest.map(|index| inquiries.remove(index)).is_some()
}
