//! A hostPort, a NodePort, an external IP and a LoadBalancer's address are NAT rules, which take a host listener's traffic with no error.

mod cause;
mod wording;

use std::collections::BTreeMap;
use std::net::IpAddr;

use portwatch_model::cluster::{Aspect, ClusterView, Node};
use portwatch_model::{
    Binding, Claim, ClaimKind, Families, HostPort, Listener, MappingKind, NodeMap, ObjectRef,
    Owner, Port, Protocol,
};

use self::cause::Cause;
use self::wording::Shadow;
use super::{Rule, fix};
use crate::facts::service_ports::ServicePorts;
use crate::facts::shadowing::{ServiceMapping, shadows, takes};
use crate::views::node::NodeView;
use crate::views::plan::{Placed, Plan, Subject};
use crate::views::survey::Survey;
use crate::{ClusterDraft, Draft};

/// Far more than can be reported, so that some are left where an annotation silences others.
const MAX_DRAFTS_PER_SERVICE: usize = 256;

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    in_cluster,
    reads: &[Aspect::Nodes, Aspect::HostPorts, Aspect::Exposure],
    needs_maps: Some("PortShadowed by a NodePort or an external IP"),
    in_plan,
    ..Rule::new("A NAT rule takes a listener's traffic.", fix::MOVE)
};

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (claim, pod) in node
        .pods
        .mapped_claims()
        .filter(|(claim, _)| !claim.terminating)
    {
        let mapping = claim.wanted.mapping(Families::of(&pod.ips));
        for listener in node
            .host()
            .into_iter()
            .flat_map(|host| host.on_port(mapping.port))
        {
            let (owner, binding) = (node.owner(listener), listener.socket.binding);
            if shadows(mapping, binding, &owner, &[]) && owner.pod_uid() != Some(&pod.id.uid) {
                let draft = Draft::on_node(&node.name, owner, Shadow::Now { binding, mapping });
                drafts.push(
                    draft
                        .binding(binding)
                        .holder(claim.owner())
                        .once(node.is_serving(listener)),
                );
            }
        }
    }
    drafts
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    let (mut found, service_ports) = (Vec::new(), survey.service_ports());
    if service_ports.is_empty() {
        return found;
    }
    for (node, map) in survey.view.live_maps() {
        for &Listener {
            binding, ref owner, ..
        } in &map.listeners
        {
            for ref taken in service_ports
                .near(binding, &node.addresses)
                .filter(|it| it.covers(binding, owner, &node.addresses))
            {
                if is_backend(survey.view, taken, owner) || is_told_by_agent(map, taken, binding) {
                    continue;
                }
                let draft = Draft::on_node(
                    &node.name,
                    owner.clone(),
                    Shadow::Now {
                        binding,
                        mapping: taken.mapping,
                    },
                );
                found.push(draft.binding(binding).holder(service_of(taken)).into());
            }
        }
    }
    found.extend(
        among_services(survey.view, service_ports)
            .into_iter()
            .map(ClusterDraft::from),
    );
    found
}

/// Where the pod's labels were cut, the Service's endpoints tell.
fn is_backend(view: &ClusterView, taken: &ServiceMapping, owner: &Owner) -> bool {
    match owner.pod() {
        Some(pod) if view.slices.is_some() && taken.leads_by_cut_labels(owner) => {
            let mut endpoints = view.slices_of(taken.service).flat_map(|it| &it.endpoints);
            endpoints.any(|it| *it.pod == pod.name)
        }
        _ => taken.leads_to(owner),
    }
}

/// k3s's balancer claims a hostPort for each port of its Service, and one fault is one Event.
fn is_told_by_agent(map: &NodeMap, taken: &ServiceMapping, listener: Binding) -> bool {
    let is_on_port =
        |it: &Claim| it.kind == ClaimKind::Mapped && it.wanted.binding().same_port(listener);
    matches!(taken.mapping.kind, MappingKind::BalancerIp(_)) && map.claims.iter().any(is_on_port)
}

/// The API server accepts two Services on one external IP and port. Which of them loses is up to each node's proxy.
fn among_services(view: &ClusterView, all: &ServicePorts) -> Vec<Draft> {
    let mut by_service = BTreeMap::<_, Vec<Draft>>::new();
    for [ours, rival] in all.contested(view) {
        let own = by_service.entry(&ours.service.object).or_default();
        if let Some(last) = own.get_mut(MAX_DRAFTS_PER_SERVICE - 1) {
            last.stand_for(last.others + 1);
            continue;
        }
        let draft = Draft::on_object(&ours.service.object, Shadow::Twice(ours.mapping));
        own.push(
            draft
                .port(ours.mapping.protocol, ours.mapping.port)
                .holder(service_of(&rival)),
        );
    }
    by_service.into_values().flatten().collect()
}

fn service_of(taken: &ServiceMapping) -> Owner {
    Owner::Object(taken.service.object.clone())
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for subject in plan.subjects().filter(|subject| subject.has_pods()) {
        drafts.extend(
            subject
                .template
                .mapped
                .iter()
                .flat_map(|&port| of_listeners(plan, subject, port)),
        );
        drafts.extend(
            subject
                .bound_ports()
                .filter_map(|port| by_host_port(plan, subject, port)),
        );
        drafts.extend(
            subject
                .ports()
                .flat_map(|port| by_services(plan, subject, port)),
        );
        drafts.extend(
            plan.neighbours(subject)
                .into_iter()
                .flat_map(|other| with_planned(subject, other)),
        );
    }
    drafts.extend(of_planned_services(plan));
    drafts.extend(among_services(plan.view, &plan.service_ports));
    drafts
}

fn of_listeners<'a>(plan: &Plan<'a>, subject: &Subject<'a>, port: HostPort) -> Vec<Draft> {
    let is_hit = |listener: &Listener, node: &Node| {
        shadows(
            port.mapping(node.families()),
            listener.binding,
            &listener.owner,
            &node.addresses,
        )
    };
    let incumbents = plan.strangers(subject, port, is_hit).into_iter();
    let drafts = incumbents.map(|it| {
        let problem = Shadow::WouldTake {
            binding: it.listener.binding,
            mapping: port.mapping(Families::BOTH),
            nodes: it.nodes,
        };
        Draft::planned(subject, port, problem).holder(it.listener.owner.clone())
    });
    drafts.collect()
}

/// The scheduler does not keep a port that is only probed away from others' claims.
fn by_host_port(plan: &Plan, subject: &Subject, port: HostPort) -> Option<Draft> {
    subject.open.iter().find_map(|node| {
        let claims = &plan.view.last_map(&node.name)?.claims;
        let mapped = claims
            .iter()
            .filter(|claim| claim.kind == ClaimKind::Mapped && plan.keeps(claim));
        let mut mappings = mapped.map(|claim| (claim, claim.wanted.mapping(node.families())));
        let (claim, mapping) =
            mappings.find(|(_, mapping)| takes(*mapping, port.binding(), &node.addresses))?;
        let problem = Shadow::WouldLose {
            port,
            mapping,
            node: Some(node.name.clone()),
        };
        Some(Draft::planned(subject, port, problem).holder(claim.owner()))
    })
}

/// The Services' ports that would take this port of the subject on a node where it may land.
fn taking<'a, 's>(
    plan: &Plan<'a>,
    subject: &Subject<'a>,
    port: HostPort,
    services: &ServicePorts<'s>,
) -> Vec<ServiceMapping<'s>> {
    let (pod, binding, mut all) = (subject.pod(), port.binding(), BTreeMap::new());
    for node in plan.places(subject) {
        let near = services.near(binding, &node.addresses);
        let taking = near.filter(|it| it.shadows(binding, &pod, &node.addresses));
        all.extend(taking.map(|it| (identity(&it), it)));
    }
    all.into_values().collect()
}

fn identity<'a>(taken: &ServiceMapping<'a>) -> (&'a ObjectRef, Port, Protocol, Option<IpAddr>) {
    let ip = match taken.mapping.kind {
        MappingKind::ExternalIp(ip) | MappingKind::BalancerIp(ip) => Some(ip),
        MappingKind::NodePort | MappingKind::HostPort(_) => None,
    };
    (
        &taken.service.object,
        taken.mapping.port,
        taken.mapping.protocol,
        ip,
    )
}

fn by_services<'a>(plan: &Plan<'a>, subject: &Subject<'a>, port: HostPort) -> Vec<Draft> {
    let drafts = taking(plan, subject, port, &plan.service_ports)
        .into_iter()
        .map(|taken| {
            let problem = Shadow::WouldLose {
                port,
                mapping: taken.mapping,
                node: None,
            };
            Draft::planned(subject, port, problem).holder(service_of(&taken))
        });
    drafts.collect()
}

fn with_planned(subject: &Subject, other: &Subject) -> Vec<Draft> {
    let would_take = |mapped: HostPort, bound: HostPort| {
        takes(mapped.mapping(Families::BOTH), bound.binding(), &[])
    };
    let clash = |ours: HostPort| {
        let theirs = if subject.template.host_network {
            other
                .template
                .mapped
                .iter()
                .copied()
                .find(|&theirs| would_take(theirs, ours))
        } else {
            other.bound_ports().find(|&theirs| would_take(ours, theirs))
        };
        Some(
            Draft::planned(
                subject,
                ours,
                Shadow::Planned {
                    ours,
                    theirs: theirs?,
                },
            )
            .holder(other.owner()),
        )
    };
    subject.ports().filter_map(clash).collect()
}

/// Whose traffic the planned Services would take.
fn of_planned_services(plan: &Plan) -> Vec<Draft> {
    let planned = ServicePorts::of(plan.services());
    if planned.is_empty() {
        return Vec::new();
    }
    let mut hits = BTreeMap::<_, (ServiceMapping, Vec<Placed>)>::new();
    for placed @ (listener, node) in plan.listeners(plan.view.nodes.values()) {
        let near = planned.near(listener.binding, &node.addresses);
        for taken in
            near.filter(|it| it.shadows(listener.binding, &listener.owner, &node.addresses))
        {
            hits.entry(identity(&taken))
                .or_insert((taken, Vec::new()))
                .1
                .push(placed);
        }
    }
    let would_take = |taken: &ServiceMapping, binding, owner: Owner, nodes| {
        let problem = Shadow::WouldTake {
            binding,
            mapping: taken.mapping,
            nodes,
        };
        Draft::on_object(&taken.service.object, problem)
            .binding(binding)
            .holder(owner)
    };
    let mut drafts = Vec::new();
    for (taken, listeners) in hits.into_values() {
        let incumbents = plan.incumbents(listeners).into_iter();
        drafts.extend(incumbents.map(|it| {
            would_take(
                &taken,
                it.listener.binding,
                it.listener.owner.clone(),
                it.nodes,
            )
        }));
    }
    for idle in plan.idle_subjects() {
        for port in idle.ports() {
            let nodes = || "its node whenever it runs".into();
            let taking = taking(plan, idle, port, &planned);
            drafts.extend(
                taking
                    .iter()
                    .map(|taken| would_take(taken, port.binding(), idle.owner(), nodes())),
            );
        }
    }
    drafts
}
