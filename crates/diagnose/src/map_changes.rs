//! PortMapChanged: the host ports that have opened and closed.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Binding, Finding, ObjectRef, Owner, Protocol, Reason, Time};

use crate::view::NodeView;
use crate::wording::some_of;
use crate::{Draft, Voice};

const AT_MOST_EVERY: Duration = Duration::from_secs(60);
/// UDP ports enter the map late, so those of the agent's first moments are no news.
const UDP_WARM_UP: Duration = Duration::from_secs(40);

type Ports = BTreeMap<(Binding, String), Owner>;

#[derive(Default)]
pub(crate) struct MapChanges {
    /// When the first map was made, and the last that was told of.
    told: Option<(Time, Ports)>,
    last: Option<Time>,
}

impl MapChanges {
    pub(crate) fn notice(&mut self, node: &NodeView) -> Option<Finding> {
        if self
            .last
            .is_some_and(|last| last <= node.now && node.now.since(last) < AT_MOST_EVERY)
        {
            return None;
        }
        let fixed = crate::map::listeners(node, node.host().into_iter())
            .0
            .into_iter()
            .filter(|listener| listener.fixed);
        let ports: Ports = fixed
            .map(|listener| {
                (
                    (listener.binding, listener.owner.identity()),
                    listener.owner,
                )
            })
            .collect();
        let (first, told) = self.told.get_or_insert_with(|| (node.now, ports.clone()));
        let before = std::mem::replace(told, ports.clone());
        let only_in = |these: &Ports, those: &Ports| -> Vec<_> {
            these
                .iter()
                .filter(|(key, _)| !those.contains_key(key))
                .map(|(key, owner)| (key.0, owner.clone()))
                .collect()
        };
        let (mut opened, closed) = (only_in(&ports, &before), only_in(&before, &ports));
        opened.retain(|(binding, _)| {
            binding.protocol == Protocol::Tcp || node.now.since(*first) > UDP_WARM_UP
        });
        if opened.is_empty() && closed.is_empty() {
            return None;
        }
        self.last = Some(node.now);
        let sentence = |verb: &str, ports: &[(Binding, Owner)], voice: &Voice| {
            let ports: Vec<_> = ports
                .iter()
                .map(|(binding, owner)| format!("{binding} of {}", voice.owner(owner)))
                .collect();
            (!ports.is_empty()).then(|| format!("{verb} {}.", some_of(&ports, 4)))
        };
        // Each is an Event of its own, so the time is part of its key.
        let draft = Draft::on_node(
            Reason::PortMapChanged,
            &node.name,
            Owner::Object(ObjectRef::node(&node.name)),
        );
        Some(draft.cause(&node.now.0.to_string()).says(|voice| {
            let sentences = [
                sentence("Opened", &opened, voice),
                sentence("Closed", &closed, voice),
            ];
            sentences
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ")
        }))
    }
}
