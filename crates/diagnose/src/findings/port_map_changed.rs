//! The host ports that have opened and closed.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    Binding, CauseName, Listener, Moment, ObjectRef, Owner, OwnerKey, Protocol, Reason,
};

use super::Rule;
use crate::views::node::NodeView;
use crate::views::node::map;
use crate::wording::phrases::some_of;
use crate::{Audience, Draft, Problem};

/// The Tracker drafts it from [`MapChanges`].
pub(super) const RULE: Rule = Rule::new("Host ports have opened or closed.", "");

const AT_MOST_EVERY: Duration = Duration::from_secs(60);
/// UDP ports enter the map late, so those of the agent's first moments are no news.
const UDP_WARM_UP: Duration = Duration::from_secs(40);
/// So many of the ports are named.
const NAMED: usize = 4;

type Ports = BTreeMap<(Binding, OwnerKey), Listener>;

/// What has been told of the node's ports.
#[derive(Default)]
pub(crate) struct MapChanges {
    /// When the first map was made, and the last that was told of.
    told: Option<(Moment, Ports)>,
    last: Option<Moment>,
}

struct Changed {
    opened: Vec<Listener>,
    closed: Vec<Listener>,
    /// Each is an Event of its own, so the time is part of its key.
    time: String,
}

impl MapChanges {
    pub(crate) fn notice(&mut self, node: &NodeView) -> Option<Draft> {
        let now = node.now.moment;
        if self
            .last
            .is_some_and(|last| now.since(last) < AT_MOST_EVERY)
        {
            return None;
        }
        let fixed = map::listeners(node, node.host())
            .listeners
            .into_iter()
            .filter(|listener| listener.fixed);
        let ports: Ports = fixed
            .map(|listener| ((listener.binding, listener.owner.key()), listener))
            .collect();
        let (first, told) = self.told.get_or_insert_with(|| (now, ports.clone()));
        let (mut opened, mut closed) = (only_in(&ports, told), only_in(told, &ports));
        *told = ports;
        opened.retain(|it| it.binding.protocol == Protocol::Tcp || now.since(*first) > UDP_WARM_UP);
        closed.retain(|it| {
            node.host()
                .is_some_and(|host| !host.may_hide(&it.owner.key()))
        });
        if opened.is_empty() && closed.is_empty() {
            return None;
        }
        self.last = Some(now);
        let problem = Changed {
            opened,
            closed,
            time: node.now.time.0.to_string(),
        };
        Some(Draft::on_node(
            &node.name,
            Owner::Object(ObjectRef::node(&node.name)),
            problem,
        ))
    }
}

fn only_in(these: &Ports, those: &Ports) -> Vec<Listener> {
    these
        .iter()
        .filter(|(key, _)| !those.contains_key(key))
        .map(|(_, listener)| listener.clone())
        .collect()
}

impl Problem for Changed {
    fn reason(&self) -> Reason {
        Reason::PortMapChanged
    }

    fn is_among_rivals(&self) -> bool {
        true
    }

    fn cause(&self) -> CauseName {
        self.time.clone().into()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let sentence = |(verb, listeners): (&str, &Vec<Listener>)| {
            let ports: Vec<_> = listeners
                .iter()
                .map(|it| format!("{} of {}", it.binding, to.owner(&it.owner)))
                .collect();
            (!ports.is_empty()).then(|| format!("{verb} {}.", some_of(&ports, NAMED)))
        };
        let both = [("Opened", &self.opened), ("Closed", &self.closed)];
        both.into_iter()
            .filter_map(sentence)
            .collect::<Vec<_>>()
            .join(" ")
    }
}
