//! The calls that keep failing, as steps of an answer.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::{DropCause, ObjectKey, ObjectKind, Pod, PortSocket};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::target::Target;
use super::walk::{Health, Walk};
use crate::Audience;
use crate::facts::routes::pod_ports;
use crate::facts::way::{Callee, Excuse, Origin, PodAt, Verdict, Way};
use crate::findings::common::denial::unread_kinds;
use crate::findings::common::failing::{Callers, Dialled, fared, nodes_of};
use crate::runners::cluster::calls::drafts;
use crate::views::failures::Failures;
use crate::wording::phrases::{counted, listed};

/// An answer lists so many calls that have no finding, and counts the rest.
const MAX_LISTED: usize = 20;

pub(super) fn is_among(pod: PodAt, pods: &[&Pod]) -> bool {
    pods.iter()
        .any(|it| it.id.name == pod.name && it.id.namespace == pod.namespace)
}

/// Whether the call is meant for the target, which has these pods.
pub(super) fn is_for(evidence: &Evidence, way: &Way, target: &Target, pods: &[&Pod]) -> bool {
    let (focus, flow, object) = (&target.focus, way.call.flow, target.object.key());
    let is_to_port = |port| focus.ports.takes(port, flow.protocol);
    if matches!(object.kind, ObjectKind::Node | ObjectKind::Address) {
        return focus.address == Some(flow.called) && is_to_port(flow.port);
    }
    let view = evidence.view;
    let is_direct = pods
        .iter()
        .any(|it| !it.host_network && it.ips.contains(&flow.called));
    let is_in_focus = match (way.callee, view.services.get(&object)) {
        _ if !focus.has_port() => true,
        (Callee::Service(_, Some(port)), Some(service)) => focus.takes(view, service, port),
        (Callee::Pod(_), Some(service)) => {
            let mut ports = service
                .ports
                .iter()
                .filter(|it| focus.takes(view, service, it));
            ports.any(|it| {
                it.protocol == flow.protocol
                    && pod_ports(view, service, it).any(|it| it == flow.port)
            })
        }
        // Whoever dials a pod's own address does not depend on its Services.
        (Callee::Service(service, port), None) if !is_direct => {
            focus.address.is_none()
                && port.is_some_and(|it| pod_ports(view, service, it).any(is_to_port))
        }
        _ => is_to_port(flow.port) || focus.dialled() == Some(flow.destination()),
    };
    is_in_focus && focus.has_family_of(flow.called) && is_for_object(evidence, way, &object, pods)
}

fn is_for_object(evidence: &Evidence, way: &Way, object: &ObjectKey, pods: &[&Pod]) -> bool {
    let asked = evidence.view.services.get(object);
    match (way.callee, asked) {
        (Callee::Service(service, _), Some(asked)) => service.object == asked.object,
        (Callee::Service(service, _), None) => {
            // Where only the calls to one replica are dropped, the others are well.
            let replica = way
                .dropped
                .and_then(|it| it.heading())
                .filter(|_| way.is_partial() && way.callee_node.is_some());
            let is_called = |pod: &&Pod| {
                service.selects(&pod.id.namespace, &pod.id.labels)
                    && replica.is_none_or(|it| pod.ips.contains(&it.ip()))
            };
            pods.iter().any(is_called)
        }
        // The callers of a headless Service dial its pods, and so do all under a socket balancer.
        (Callee::Pod(pod), Some(asked)) => {
            let mut targets = evidence.view.slices_of(asked).flat_map(|it| &it.ports);
            is_among(pod, pods)
                && targets.any(|it| {
                    (it.protocol, it.port) == (way.call.flow.protocol, way.call.flow.port)
                })
        }
        (Callee::Pod(pod), None) => is_among(pod, pods),
        _ => false,
    }
}

/// One step for each finding that these calls give or will give, and one for each other call.
pub(super) fn walks(evidence: &Evidence, object: &ObjectKey, ways: &[Way]) -> Vec<Walk> {
    let of_faults = drafts(&Failures {
        view: evidence.view,
        ways,
    });
    let mut walks = Vec::from_iter(of_faults.iter().map(|it| evidence.of_finding(&it.draft)));
    let mut others = BTreeMap::<_, Vec<&Way>>::new();
    for way in ways.iter().filter(|it| it.verdict.fault().is_none()) {
        let (health, cause) = weigh(way);
        let policies = way.blamed_denial().map(|it| (&it.namespace, &it.policies));
        let order = (std::cmp::Reverse(health), cause.as_str(), policies);
        others
            .entry((order, Dialled::of(way).name(&Audience::EVERYTHING)))
            .or_default()
            .push(way);
    }
    let more = others.len().saturating_sub(MAX_LISTED);
    walks.extend(
        others
            .into_iter()
            .take(MAX_LISTED)
            .map(|((_, dialled), ways)| without_fault(evidence, object, &dialled, &ways)),
    );
    if let Some(last) = walks.last_mut().filter(|_| more > 0) {
        last.facts.push(format!(
            "Calls to {} keep failing too.",
            counted(more, "more port")
        ));
    }
    walks
}

/// Whoever asks about one caller's way, or about a bare address, does not take its calls for optional.
pub(super) fn breaks(evidence: &Evidence, object: &ObjectKey, ways: &[Way]) -> Vec<Walk> {
    let mut walks = walks(evidence, object, ways);
    for walk in &mut walks {
        if walk.health == Health::Well {
            walk.conclude(Health::Broken, WalkCause::FailingCall, None);
        }
    }
    walks
}

fn weigh(way: &Way) -> (Health, WalkCause) {
    let is_filtered = matches!(
        way.drop_cause(),
        Some(DropCause::Filter | DropCause::Unspecified)
    );
    match way.verdict {
        Verdict::Explained(reason) => (Health::Broken, WalkCause::Finding(reason)),
        Verdict::Optional(Excuse::Outsider)
            if is_filtered && matches!(way.caller, Origin::Outside) && !way.call.has_other_way =>
        {
            (Health::Broken, WalkCause::OutsidersDropped)
        }
        Verdict::Optional(_) => (Health::Well, WalkCause::OptionalCall),
        Verdict::Outdated => (Health::Unknown, WalkCause::Unseen),
        Verdict::Fault(..) | Verdict::Unexplained => (Health::Broken, WalkCause::FailingCall),
    }
}

fn without_fault(evidence: &Evidence, object: &ObjectKey, dialled: &str, ways: &[&Way]) -> Walk {
    let (way, callers) = (ways[0], Callers::of(ways));
    let (flow, (health, cause)) = (way.call.flow, weigh(way));
    let mut walk = Walk::of(
        object,
        format!("calls to {dialled}"),
        Some((flow.protocol, flow.port)),
    );
    (walk.health, walk.cause) = (health, Some(cause));
    walk.facts.push(format!(
        "Calls from {} have {} since {}.",
        callers.names(&Audience::EVERYTHING),
        fared(way.call.outcome),
        callers.since().of_day()
    ));
    let nodes = nodes_of(ways, |it| Some(it.dropped?.node));
    let denial = way.blamed_denial();
    walk.facts.extend(denial.map(|it| {
        let (advice, kinds) = (
            it.advice(&Audience::EVERYTHING),
            unread_kinds(evidence.view),
        );
        format!("{} them. {advice}{kinds}", it.subject())
    }));
    walk.facts.extend(
        way.drop_cause()
            .filter(|_| denial.is_none())
            .map(|cause| match cause {
                DropCause::Filter => {
                    format!(
                        "A filter on {nodes} drops them: a firewall's rule or a network policy."
                    )
                }
                _ => format!(
                    "They are dropped on {nodes}, with the cause {}.",
                    cause.as_str()
                ),
            }),
    );
    walk.facts.push(match way.verdict {
        Verdict::Explained(reason) => format!("An open {reason} finding explains the failures."),
        Verdict::Optional(Excuse::Loopback) => open_on_loopback(evidence, way),
        Verdict::Optional(Excuse::Outsider) if health == Health::Broken => "No caller from outside the cluster is seen to get through there. That gives no Event, since a firewall may be doing its job.".into(),
        Verdict::Optional(Excuse::Outsider) => "They may come from outside the cluster, where a firewall may be doing its job.".into(),
        Verdict::Optional(Excuse::Stranger) => "They come from another namespace and never got through, so a policy may be doing its job.".into(),
        Verdict::Optional(Excuse::Standby) => "Another replica serves that port, so this one may be a standby.".into(),
        Verdict::Optional(Excuse::NotReady) => "The pod or its node is not Ready, as during a rollout.".into(),
        Verdict::Optional(Excuse::NoHarm) => "The caller shows no harm, so these calls may be optional, like telemetry or a fallback address.".into(),
        Verdict::Outdated => "The Service has changed since they were last seen to fail.".into(),
        _ if way.call.has_own_nat => "The caller has a mesh's proxy or NAT rules of its own, which may lead them elsewhere.".into(),
        _ => "portwatch does not see why.".into(),
    });
    walk
}

fn open_on_loopback(evidence: &Evidence, way: &Way) -> String {
    let (flow, pod) = (way.call.flow, way.caller.pod());
    let mapped = pod.and_then(|it| evidence.view.live_map(it.node)?.pod(it.namespace, it.name));
    let Some(mapped) = mapped else {
        return "These calls may be optional, like calls to a sidecar that is not installed."
            .into();
    };
    let open = mapped
        .ports
        .ports
        .iter()
        .filter(|it| it.protocol == flow.protocol)
        .filter_map(|it| match it.socket {
            PortSocket::Open(address)
                if address.ip().is_loopback() || address.ip().is_unspecified() =>
            {
                it.binding()
            }
            _ => None,
        });
    match BTreeSet::from_iter(open.map(|it| it.socket_address().to_string())) {
        open if open.is_empty() => {
            "The pod has no port open on loopback. They may be optional.".into()
        }
        open => format!(
            "On loopback the pod has {} open. If the calls should go there, correct their port. \
             Otherwise they may be optional.",
            listed(open.into_iter())
        ),
    }
}
