//! The ports at which an owner fails beyond those that can have findings. Its last finding says how many there are.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::{BindError, OwnerKey, Port, Protocol, Reason};

use super::conflict::Conflict;
use super::inquiry::Inquiry;

use crate::runners::cap::MAX_PER_OWNER;
use crate::views::binds::failure::Failure;
use crate::views::node::NodeView;
use crate::{Draft, Topic};

/// For one owner and reason. The finding says "at least".
const MAX_COUNTED: usize = 1000;

type Ports = BTreeSet<(Protocol, Option<Port>)>;

/// By owner and reason.
#[derive(Default)]
pub(super) struct UnjudgedPorts(BTreeMap<(OwnerKey, Reason), Ports>);

impl UnjudgedPorts {
    /// True if the port is new. A missing address is one fault on however many ports.
    pub(super) fn note(
        &mut self,
        failure: &Failure,
        node: &NodeView,
        is_silenced: &dyn Fn(Topic) -> bool,
    ) -> bool {
        let topic = Topic {
            reason: failure.reason(),
            owner: &failure.loser.owner(node),
            protocol: Some(failure.attempt.protocol),
            port: failure.attempt.port,
        };
        if failure.error == BindError::NoSuchAddress || is_silenced(topic) {
            return false;
        }
        let ports = self
            .0
            .entry((failure.owner.clone(), failure.reason()))
            .or_default();
        ports.len() < MAX_COUNTED && ports.insert((failure.attempt.protocol, failure.attempt.port))
    }

    /// Forgets the owners that have room for findings again.
    pub(super) fn forget_recovered(&mut self, inquiries: &[Inquiry], open: &[Conflict]) {
        self.0.retain(|(owner, _), _| {
            let pending = inquiries.iter().filter(|it| it.excused_at().is_none());
            let owners = pending
                .map(|it| &it.failure.owner)
                .chain(open.iter().map(|it| &it.want.owner));
            owners.filter(|it| *it == owner).count() >= MAX_PER_OWNER
        });
    }

    /// Has the last of each owner's drafts stand for them.
    pub(super) fn count_in(&self, drafts: &mut [Draft]) {
        for ((owner, reason), ports) in &self.0 {
            let own = drafts
                .iter_mut()
                .filter(|it| it.reason == *reason && it.owner.key() == *owner);
            if let Some(last) = own.skip(MAX_PER_OWNER - 1).last() {
                last.stand_for(ports.len() as u32);
            }
        }
    }
}
