//! A hostPort, a NodePort, an external IP and a LoadBalancer's address are NAT rules, which take a host listener's traffic with no error.

mod cause;
mod wording;

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, Node, Service};
use portwatch_model::{
    Binding, Claim, ClaimKind, Families, HostPort, Listener, Mapping, MappingKind, NodeMap, Owner,
};

use self::cause::Cause;
use self::wording::Shadow;
use super::{Rule, fix};
use crate::facts::shadowing::{ServiceMapping, ServicePorts, shadows, takes};
use crate::views::node::NodeView;
use crate::views::plan::{Plan, Subject};
use crate::views::survey::Survey;
use crate::{ClusterDraft, Draft};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    in_cluster,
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
    let mut found = Vec::new();
    for (node, map) in survey.view.live_maps() {
        for &Listener {
            binding, ref owner, ..
        } in &map.listeners
        {
            for taken in survey
                .service_ports
                .on(binding.port)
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
        among_services(survey.view, &survey.service_ports)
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
    let mut by_address = BTreeMap::<_, Vec<&ServiceMapping>>::new();
    for taken in all.on_nodes(view) {
        let Mapping {
            kind,
            protocol,
            port,
            families,
        } = taken.mapping;
        if let MappingKind::ExternalIp(ip) | MappingKind::BalancerIp(ip) = kind
            && families.include(ip)
        {
            by_address
                .entry((ip, protocol, port))
                .or_default()
                .push(taken);
        }
    }
    let mut drafts = Vec::new();
    for rivals in by_address.values() {
        for ours in rivals {
            let rival = rivals
                .iter()
                .find(|it| it.service.object != ours.service.object && !it.leads_alike(ours));
            drafts.extend(rival.map(|rival| {
                let draft = Draft::on_object(&ours.service.object, Shadow::Twice(ours.mapping));
                draft
                    .port(ours.mapping.protocol, ours.mapping.port)
                    .holder(service_of(rival))
            }));
        }
    }
    drafts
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
    drafts.extend(
        plan.services()
            .flat_map(|(service, _)| of_service(plan, service)),
    );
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

fn loses<'a>(plan: &Plan<'a>, subject: &Subject<'a>, port: HostPort, to: &ServiceMapping) -> bool {
    let (pod, nodes) = (subject.pod(), plan.places(subject));
    nodes
        .iter()
        .any(|node| to.shadows(port.binding(), &pod, &node.addresses))
}

fn by_services<'a>(plan: &Plan<'a>, subject: &Subject<'a>, port: HostPort) -> Vec<Draft> {
    let drafts = plan
        .service_ports
        .on(port.port)
        .filter(|taken| loses(plan, subject, port, taken))
        .map(|taken| {
            Draft::planned(
                subject,
                port,
                Shadow::WouldLose {
                    port,
                    mapping: taken.mapping,
                    node: None,
                },
            )
            .holder(service_of(taken))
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

fn of_service<'a>(plan: &Plan<'a>, service: &Service) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for taken in ServicePorts::of([service]).all() {
        let is_hit =
            |it: &Listener, node: &Node| taken.shadows(it.binding, &it.owner, &node.addresses);
        for incumbent in plan.incumbents(plan.view.nodes.values(), is_hit) {
            let Listener { binding, owner, .. } = incumbent.listener.clone();
            let problem = Shadow::WouldTake {
                binding,
                mapping: taken.mapping,
                nodes: incumbent.nodes,
            };
            drafts.push(
                Draft::on_object(&service.object, problem)
                    .binding(binding)
                    .holder(owner),
            );
        }
        for idle in plan.idle_subjects() {
            let lost = idle.ports().find(|port| loses(plan, idle, *port, taken));
            drafts.extend(lost.map(|port| {
                let problem = Shadow::WouldTake {
                    binding: port.binding(),
                    mapping: taken.mapping,
                    nodes: "its node whenever it runs".into(),
                };
                let draft = Draft::on_object(&service.object, problem);
                draft.binding(port.binding()).holder(idle.owner())
            }));
        }
    }
    drafts
}
