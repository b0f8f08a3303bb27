//! What the findings about failing calls share: who fails, what they dial, and where the calls end.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{ObjectKey, ObjectRef, Outcome, Owner, Port, Protocol, Time};

use crate::facts::callers::{NAMED_CALLERS, TurnedAway};
use crate::facts::way::{Callee, Way};
use crate::views::failures::Group;
use crate::wording::phrases::{counted, listed, name_nodes};
use crate::{Audience, ClusterDraft, Draft};

/// The callers of some failing calls.
pub(crate) struct Callers {
    named: TurnedAway,
    workloads: usize,
    is_partial: bool,
}

impl Callers {
    /// Those of the callee's namespace are named first, since its Event may name no others.
    pub(crate) fn of(ways: &[&Way]) -> Callers {
        let mut ways = ways.to_vec();
        ways.sort_by_key(|way| way.caller.pod().map(|it| it.namespace) != way.callee.namespace());
        let (mut callers, mut workloads) = (BTreeSet::new(), BTreeSet::new());
        for way in &ways {
            let is_new = way
                .caller
                .pod()
                .is_none_or(|it| workloads.insert((it.namespace, it.workload.ok_or(it.name))));
            if is_new && callers.len() < NAMED_CALLERS {
                callers.insert(way.caller.name(way.call));
            }
        }
        let since = ways
            .iter()
            .map(|it| it.call.since)
            .min()
            .unwrap_or_default();
        Callers {
            named: TurnedAway { since, callers },
            workloads: workloads.len(),
            is_partial: ways.iter().all(|it| it.is_partial()),
        }
    }

    pub(crate) fn since(&self) -> Time {
        self.named.since
    }

    /// `pod shop/web-5d8 and node node-a`, or `200 workloads, among them ...`
    pub(crate) fn names(&self, to: &Audience) -> String {
        let names = listed(self.named.names(to).into_iter());
        match self.workloads {
            ..=NAMED_CALLERS => names,
            count => format!("{}, among them {names},", counted(count, "workload")),
        }
    }

    /// `Calls from pod shop/web-5d8 have failed since 14:02:11 UTC.`
    pub(crate) fn sentence(&self, to: &Audience) -> String {
        let calls = if self.is_partial {
            "Some calls"
        } else {
            "Calls"
        };
        format!(
            "{calls} from {} have failed since {}.",
            self.names(to),
            self.since().of_day()
        )
    }
}

/// What a call was meant for, as a message names it.
pub(crate) struct Dialled {
    pub(crate) address: SocketAddr,
    pub(crate) protocol: Protocol,
    holder: Holder,
}

enum Holder {
    Service(ObjectRef, Port),
    Pod { namespace: String, name: String },
    Node(String),
    Nobody,
}

impl Dialled {
    pub(crate) fn of(way: &Way) -> Dialled {
        let flow = way.call.flow;
        Dialled {
            address: flow.destination(),
            protocol: flow.protocol,
            holder: match way.callee {
                Callee::Service(it, port) => {
                    Holder::Service(it.object.clone(), port.map_or(flow.port, |it| it.port))
                }
                Callee::Pod(pod) => Holder::Pod {
                    namespace: pod.namespace.into(),
                    name: pod.name.into(),
                },
                Callee::Node(node) => Holder::Node(node.into()),
                Callee::Loopback | Callee::Address => Holder::Nobody,
            },
        }
    }

    pub(crate) fn is_nobodys(&self) -> bool {
        matches!(self.holder, Holder::Nobody)
    }

    /// `port 80/tcp of Service shop/db`, or `tcp 10.244.0.5:5432 (pod shop/db-0)`
    pub(crate) fn name(&self, to: &Audience) -> String {
        let protocol = self.protocol;
        let address = match to.is_redacting() {
            true => format!("{protocol} port {} of a peer", self.address.port()),
            false => format!("{protocol} {}", self.address),
        };
        match &self.holder {
            Holder::Service(service, port) => format!(
                "port {port}/{protocol} of {}",
                to.owner(&Owner::Object(service.clone()))
            ),
            Holder::Pod { namespace, name } => {
                format!("{address} ({})", to.pod_named(namespace, name))
            }
            Holder::Node(node) => format!("{address} (node {node})"),
            Holder::Nobody => address,
        }
    }
}

/// To follow "Its calls have".
pub(crate) fn fared(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Refused => "been refused",
        Outcome::Unreachable => "found no way there",
        Outcome::NoSourcePort => "found no free source port",
        Outcome::Dropped => "been dropped",
        Outcome::Unanswered | Outcome::Connected => "gone unanswered",
    }
}

/// `node-a and node-b`
pub(crate) fn nodes_of<'a>(
    ways: &[&Way<'a>],
    node: impl Fn(&Way<'a>) -> Option<&'a str>,
) -> String {
    name_nodes(&Vec::from_iter(BTreeSet::from_iter(
        ways.iter().filter_map(|it| node(it)),
    )))
}

/// The port that a finding on the call's Service has: the target's, where that is a number.
pub(crate) fn finding_port(way: &Way) -> Port {
    match way.callee {
        Callee::Service(_, Some(port)) => port.target.number().unwrap_or(port.port),
        _ => way.call.flow.port,
    }
}

/// The object whose Event tells of a blocked call: what was called, or else the caller.
pub(crate) fn subject(way: &Way) -> Option<ObjectKey> {
    match way.callee {
        Callee::Service(service, _) => Some(service.object.key()),
        Callee::Pod(pod) => Some(pod.family()),
        _ => Some(way.caller.pod()?.family()),
    }
}

/// The same for a draft, with who is affected.
pub(crate) fn subject_for_events(view: &ClusterView, way: &Way) -> Option<(ObjectRef, Owner)> {
    match way.callee {
        Callee::Service(it, _) => Some((it.object.clone(), Owner::Object(it.object.clone()))),
        Callee::Pod(pod) => pod.for_events(view),
        _ => way.caller.pod()?.for_events(view),
    }
}

/// Completes the draft of a group's finding. It holds on its callers' nodes, and on those that drop their calls.
pub(crate) fn found(draft: Draft, group: &Group) -> ClusterDraft {
    let since = group
        .ways
        .iter()
        .map(|it| it.call.since)
        .min()
        .unwrap_or_default();
    let nodes = group
        .ways
        .iter()
        .flat_map(|it| [it.caller.node(), it.dropped.map(|it| it.node)]);
    let mut draft = draft.since(since).once(group.is_due);
    draft.is_of_calls = true;
    ClusterDraft {
        draft,
        nodes: BTreeSet::from_iter(nodes.flatten())
            .into_iter()
            .map(String::from)
            .collect(),
    }
}
