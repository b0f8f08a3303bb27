//! A filter drops or rejects calls. The kernel says on which node, and not by which rule.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{CauseName, ObjectKey, ObjectRef, Owner, Reason, Translation};

use super::common::failing::{Callers, Dialled, finding_port, found, nodes_of};
use super::{Rule, causes};
use crate::facts::way::{Callee, Fault, Way};
use crate::views::failures::{Failures, Group};
use crate::wording::phrases::listed;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_calls,
    needs_maps: Some("CallsBlocked"),
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new(
        "A filter drops calls.",
        "Look at the node's firewall, and at NetworkPolicies.",
    )
};

causes! {
    CallsBlocked:
    Filter = "filter",
}

/// A node that drops the calls between nodes to so many Services or workloads of one namespace is itself at fault.
const MANY_CALLEES: usize = 3;

const NAMED_REPLICAS: usize = 3;

struct Blocked {
    callers: Callers,
    dialled: Dialled,
    nodes: String,
    place: Place,
    /// The Service's pods whose calls are dropped, where its others get theirs.
    replicas: BTreeSet<String>,
}

/// What the drop tells of the rule.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    OnNode,
    InPod,
    /// A Service's address was still on the packet.
    BeforeTranslation,
}

struct CutOff {
    node: String,
    callees: usize,
    callers: Callers,
}

/// The object whose Event tells of the call: what was called, or else the caller.
fn subject(way: &Way) -> Option<ObjectKey> {
    match way.callee {
        Callee::Service(service, _) => Some(service.object.key()),
        Callee::Pod(pod) => Some(pod.family()),
        _ => Some(way.caller.pod()?.family()),
    }
}

/// The node that drops a call between two nodes, and the callee's namespace.
fn crossing<'a>(way: &Way<'a>) -> Option<(&'a str, &'a str)> {
    let dropped = way
        .dropped
        .filter(|it| it.call.drop.is_some_and(|it| !it.is_in_pod))?;
    (way.caller.node()? != way.callee_node?).then_some((dropped.node, way.callee.namespace()?))
}

fn in_calls(failures: &Failures) -> Vec<ClusterDraft> {
    let mut callees = BTreeMap::<_, BTreeSet<_>>::new();
    for way in failures
        .ways
        .iter()
        .filter(|it| it.verdict.fault() == Some(Fault::Filter))
    {
        if let Some(crossing) = crossing(way) {
            callees.entry(crossing).or_default().insert(subject(way));
        }
    }
    let cut_off = |way: &Way| {
        let (node, namespace) = crossing(way)?;
        (callees.get(&(node, namespace))?.len() >= MANY_CALLEES).then(|| node.to_owned())
    };
    let of_nodes = failures.grouped(|way, fault| cut_off(way).filter(|_| fault == Fault::Filter));
    let of_nodes = of_nodes.map(|(node, group)| {
        let on = ObjectRef::node(&node);
        let own = callees
            .iter()
            .filter(|((own, _), it)| *own == node && it.len() >= MANY_CALLEES);
        let problem = CutOff {
            callees: own.map(|(_, it)| it.len()).sum(),
            callers: Callers::of(&group.ways),
            node,
        };
        found(Draft::on_object(&on, problem).node(&on.name), &group)
    });
    let of_callees = failures.grouped(|way, fault| {
        let is_its_own = fault == Fault::Filter && cut_off(way).is_none();
        Some((
            subject(way).filter(|_| is_its_own)?,
            way.call.flow.protocol,
            finding_port(way),
        ))
    });
    let of_callees = of_callees.filter_map(|((_, protocol, port), group)| {
        let (on, owner) = match group.first.callee {
            Callee::Service(it, _) => (it.object.clone(), Owner::Object(it.object.clone())),
            Callee::Pod(pod) => pod.for_events(failures.view)?,
            _ => group.first.caller.pod()?.for_events(failures.view)?,
        };
        Some(found(
            Draft::new(on, owner, blocked(failures.view, &group)).port(protocol, port),
            &group,
        ))
    });
    of_nodes.chain(of_callees).collect()
}

/// None unless the Service has other pods.
fn replica(view: &ClusterView, way: &Way) -> Option<String> {
    let (service, ip) = (way.callee.service()?, way.dropped?.heading()?.ip());
    let endpoints = || view.slices_of(service).flat_map(|it| &it.endpoints);
    let blocked = endpoints().find(|it| it.ip == ip && !it.pod.is_empty())?;
    (way.is_partial() && endpoints().any(|it| it.pod != blocked.pod))
        .then(|| blocked.pod.to_string())
}

fn blocked(view: &ClusterView, group: &Group) -> Blocked {
    let (way, dropped) = (group.first, group.first.dropped.map(|it| it.call));
    let is_to_cluster_ip = way
        .callee
        .service()
        .is_some_and(|it| it.cluster_ips.contains(&way.call.flow.called));
    Blocked {
        callers: Callers::of(&group.ways),
        dialled: Dialled::of(way),
        replicas: group
            .ways
            .iter()
            .take(NAMED_REPLICAS)
            .filter_map(|it| replica(view, it))
            .collect(),
        nodes: nodes_of(&group.ways, |it| Some(it.dropped?.node)),
        place: if dropped
            .and_then(|it| it.drop)
            .is_some_and(|it| it.is_in_pod)
        {
            Place::InPod
        } else if is_to_cluster_ip
            && way.call.translation == Translation::Untranslated
            && !way.call.has_own_nat
        {
            Place::BeforeTranslation
        } else {
            Place::OnNode
        },
    }
}

const SUSPECTS: &str =
    "That is a rule of the node's firewall, a NetworkPolicy, or the network plugin's own policy.";
const LOOK: &str = "On the node, `iptables-save -c` or `nft list ruleset` shows the rules.";

impl Problem for Blocked {
    fn reason(&self) -> Reason {
        Reason::CallsBlocked
    }

    fn cause(&self) -> CauseName {
        Cause::Filter.into()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let (nodes, dialled, callers) = (
            &self.nodes,
            self.dialled.name(to),
            self.callers.sentence(to),
        );
        let dialled = match self.replicas.len() {
            0 => dialled,
            _ => format!(
                "{dialled} on their way to its pod {}",
                listed(self.replicas.iter().cloned())
            ),
        };
        match self.place {
            Place::InPod => format!(
                "A filter inside the calling or the called pod, on {nodes}, drops calls to {dialled}. {callers} Look at the firewall rules that its init containers or its mesh set."
            ),
            Place::BeforeTranslation => format!(
                "A filter on {nodes} drops calls to {dialled}, before they are led to a pod. {callers} That is a rule of the node's firewall, or one that its service proxy has failed to update. {LOOK}"
            ),
            Place::OnNode => {
                format!("A filter on {nodes} drops calls to {dialled}. {callers} {SUSPECTS} {LOOK}")
            }
        }
    }
}

impl Problem for CutOff {
    fn reason(&self) -> Reason {
        Reason::CallsBlocked
    }

    fn cause(&self) -> CauseName {
        Cause::Filter.into()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        format!(
            "A filter on {} drops the calls between it and other nodes, to {} Services or workloads. {} {SUSPECTS} {LOOK}",
            self.node,
            self.callees,
            self.callers.sentence(to),
        )
    }
}

#[cfg(test)]
mod tests {
    use portwatch_model::{DropCause, Outcome};

    use crate::tests::incidents::Scene;

    pub(super) fn incident(
        Scene {
            stage,
            victim,
            app,
            other,
            ..
        }: Scene,
    ) {
        let called = format!("tcp {}:5432", other.ip);
        stage.dial(app, victim.ip, &called, Outcome::Connected);
        for _ in 0..3 {
            stage.pass(60.0);
            stage.drop_call(victim.ip, &called, None, DropCause::Filter);
        }
    }
}
