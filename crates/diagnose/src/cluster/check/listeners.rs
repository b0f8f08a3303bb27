//! Collisions that the scheduler does not see: with sockets, and with NAT rules.

use std::collections::BTreeMap;

use portwatch_model::cluster::{HostPort, Node, Replicas};
use portwatch_model::{Finding, Listener, NodeMap, Owner, Reason};

use super::{Plan, Subject};
use crate::cluster::blocked::claimant;
use crate::cluster::phrases::nodes;
use crate::cluster::rollout::runs;
use crate::cluster::shadowed::Rule;

const MOVE: &str = "Move one of them to another port.";

/// Holders that are alike, each with the nodes that it is on.
#[derive(Default)]
pub(super) struct Holders<'a>(BTreeMap<String, (&'a Listener, Vec<&'a str>)>);

impl<'a> Holders<'a> {
    pub(super) fn add(&mut self, listener: &'a Listener, node: &'a str) {
        let workload = listener
            .owner
            .pod()
            .and_then(|pod| Some((&pod.namespace, pod.workload.as_ref()?)));
        let identity = workload.map_or_else(
            || listener.owner.identity(),
            |(namespace, it)| format!("{namespace} {} {}", it.kind, it.name),
        );
        let (_, nodes) = self.0.entry(identity).or_insert((listener, Vec::new()));
        if nodes.last() != Some(&node) {
            nodes.push(node);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Listener, String)> {
        self.0
            .values()
            .map(|(listener, names)| (*listener, nodes(names)))
    }
}

impl Plan<'_> {
    /// A listener that a replaced pod declares, or that the runtime holds for it, is judged by the new spec instead.
    pub(super) fn closes(&self, listener: &Listener, map: &NodeMap) -> bool {
        map.claims.iter().any(|claim| {
            let is_its_socket = listener
                .owner
                .pod()
                .map_or(is_runtime(&listener.owner), |pod| pod.uid == claim.pod.uid);
            HostPort::from(claim).binding().same_port(listener.binding)
                && is_its_socket
                && (claim.terminating || self.replaces(&claim.pod))
        })
    }
}

fn is_runtime(owner: &Owner) -> bool {
    owner.program().is_some_and(|it| {
        ["crio", "cri-dockerd", "docker-proxy", "kubelet"].contains(&it.name.as_str())
    })
}

pub(super) fn find(plan: &Plan, subject: &Subject, earlier: &[Subject]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for port in subject
        .ports()
        .filter(|_| subject.workload.replicas != Replicas::Count(0))
    {
        findings.extend(with_sockets(plan, subject, port));
        findings.extend(with_host_ports(plan, subject, port));
        findings.extend(with_services(plan, subject, port));
        findings.extend(
            earlier
                .iter()
                .filter_map(|other| with_planned(plan, subject, port, other)),
        );
    }
    findings
}

fn with_sockets(plan: &Plan, subject: &Subject, port: HostPort) -> Vec<Finding> {
    let mut holders = Holders::default();
    for map in subject.open.iter().filter_map(|node| plan.map(node)) {
        // A port that the kernel chose is in the ephemeral range, which has its own finding.
        for listener in map
            .listeners
            .iter()
            .filter(|it| it.fixed && it.binding.overlaps(port.binding()))
        {
            let is_own = listener
                .owner
                .pod()
                .is_some_and(|pod| runs(&subject.workload.object, pod));
            if !is_own && !plan.closes(listener, map) {
                holders.add(listener, &map.node);
            }
        }
    }
    let finding = |(listener, places): (&Listener, String)| {
        let (held, owner) = (listener.binding.socket_address(), &listener.owner);
        if subject.template.host_network {
            subject
                .draft(Reason::PortConflict, port)
                .holder(owner.clone())
                .cause("listener")
                .says(|voice| {
                    format!(
                        "It would fail to bind {port} on {places}: {held} is held by {}. {MOVE}",
                        voice.owner(owner)
                    )
                })
        } else {
            subject.draft(Reason::PortShadowed, port).holder(owner.clone()).cause("host-port").says(|voice| {
                let owner = voice.owner(owner);
                format!(
                    "Its hostPort {port} would take the traffic of {owner}, which listens on {held} on {places}. {MOVE}"
                )
            })
        }
    };
    holders.iter().map(finding).collect()
}

/// The scheduler does not keep a port that is only probed away from others' claims.
fn with_host_ports(plan: &Plan, subject: &Subject, port: HostPort) -> Option<Finding> {
    let maps = subject.open.iter().filter_map(|node| plan.map(node));
    let (map, claim) = maps
        .flat_map(|map| map.claims.iter().map(move |claim| (map, claim)))
        .find(|(_, claim)| {
            port.conflicts(HostPort::from(*claim))
                && !claim.host_network
                && !claim.terminating
                && !plan.replaces(&claim.pod)
        })?;
    Some(
        subject
            .draft(Reason::PortShadowed, port)
            .holder(claimant(claim))
            .cause("host-port")
            .says(|voice| {
                format!(
                    "The hostPort of {} on {} would take its traffic on {port}. {MOVE}",
                    voice.pod(&claim.pod),
                    map.node
                )
            }),
    )
}

fn with_services(plan: &Plan, subject: &Subject, port: HostPort) -> Vec<Finding> {
    let any_node = Node::default();
    let places: Vec<&Node> = if plan.has_cluster() {
        subject.open.clone()
    } else {
        vec![&any_node]
    };
    let rules = plan
        .rules
        .on(port.port)
        .filter(|rule| !subject.is_selected_by(rule.service));
    let taking = rules.filter(|rule| places.iter().any(|node| rule.takes(port.binding(), node)));
    let finding = |rule: &Rule| {
        let service = Owner::Object(rule.service.object.clone());
        subject
            .draft(Reason::PortShadowed, port)
            .holder(service.clone())
            .cause(rule.cause())
            .says(|voice| {
                format!(
                    "Its traffic on {port} would go to {} of {}. {}",
                    rule.name(),
                    voice.owner(&service),
                    rule.fix()
                )
            })
    };
    taking.map(finding).collect()
}

/// Two claims that conflict for the scheduler never meet, and are a matter of room.
fn with_planned(
    plan: &Plan,
    subject: &Subject,
    port: HostPort,
    other: &Subject,
) -> Option<Finding> {
    let theirs = other
        .ports()
        .find(|theirs| theirs.binding().overlaps(port.binding()))?;
    let are_kept_apart = subject
        .template
        .claims
        .iter()
        .any(|a| other.template.claims.iter().any(|b| a.conflicts(*b)));
    if are_kept_apart || !plan.may_meet(subject, other) {
        return None;
    }
    let both_bind = subject.template.host_network && other.template.host_network;
    let reason = if both_bind {
        Reason::PortConflict
    } else {
        Reason::PortShadowed
    };
    Some(subject.draft(reason, port).holder(other.owner()).cause("planned").says(|voice| {
        let other = voice.owner(&other.owner());
        format!("It uses {port} and {other} uses {theirs}, and the scheduler may put them on one node. {MOVE}")
    }))
}
