//! A filter drops or rejects calls. The kernel says on which node, and not by which rule.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{CauseName, ObjectRef, Reason, Translation};

use super::cause::Cause;
use crate::facts::way::{ByPolicy, Fault, Way};
use crate::findings::common::denial::{policy_name, reason_for, unread_kinds};
use crate::findings::common::failing::{
    Callers, Dialled, finding_port, found, nodes_of, subject, subject_for_events,
};
use crate::views::failures::{Failures, Group};
use crate::wording::phrases::listed;
use crate::{Audience, ClusterDraft, Draft, Problem};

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
    suspects: Suspects,
}

/// What the filter may be.
struct Suspects {
    by_policy: ByPolicy,
    unread_kinds: String,
    /// A policy has changed since the latest try, so this gets no Event yet.
    may_be_mended: bool,
}

impl Suspects {
    fn of(view: &ClusterView, group: &Group) -> Suspects {
        let mut all = group.ways.iter().map(|it| &it.by_policy);
        let least_sure = all.find(|it| !matches!(it, ByPolicy::Admitted));
        Suspects {
            by_policy: least_sure.cloned().unwrap_or(ByPolicy::Admitted),
            unread_kinds: unread_kinds(view),
            may_be_mended: group.first.verdict.due().is_none(),
        }
    }

    fn sentences(&self, to: &Audience) -> String {
        const OTHERS: &str = "a rule of the node's firewall, or the network plugin's own policy";
        let suspects = match &self.by_policy {
            _ if self.may_be_mended => {
                return "A NetworkPolicy has changed since they were last seen to fail, so they may work now.".into();
            }
            ByPolicy::Admitted => format!(
                "No NetworkPolicy denies them, so the filter is \
                {OTHERS}."
            ),
            ByPolicy::Unknown(policy, doubt) => format!(
                "The filter may be {}, since {}. Otherwise it is {OTHERS}.",
                policy_name(policy, to),
                reason_for(*doubt)
            ),
            ByPolicy::Unread | ByPolicy::Denied(_) => format!(
                "The filter is a NetworkPolicy, \
                {OTHERS}."
            ),
        };
        format!("{suspects}{} {LOOK}", self.unread_kinds)
    }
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
    suspects: Suspects,
}

/// The node that drops a call between two nodes, and the callee's namespace.
fn crossing<'a>(way: &Way<'a>) -> Option<(&'a str, &'a str)> {
    let dropped = way
        .dropped
        .filter(|it| it.call.drop.is_some_and(|it| !it.is_in_pod))?;
    (way.caller.node()? != way.callee_node?).then_some((dropped.node, way.callee.namespace()?))
}

pub(super) fn in_calls(failures: &Failures) -> Vec<ClusterDraft> {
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
            suspects: Suspects::of(failures.view, &group),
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
        let (on, owner) = subject_for_events(failures.view, group.first)?;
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
        suspects: Suspects::of(view, group),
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
                "A filter on {nodes} drops calls to {dialled}, before they are led to a pod. {callers} The filter is a rule of the node's firewall, or one that its service proxy has failed to update. {LOOK}"
            ),
            Place::OnNode => {
                format!(
                    "A filter on {nodes} drops calls to {dialled}. {callers} {}",
                    self.suspects.sentences(to)
                )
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
            "A filter on {} drops the calls between it and other nodes, to {} Services or workloads. {} {}",
            self.node,
            self.callees,
            self.callers.sentence(to),
            self.suspects.sentences(to),
        )
    }
}
