//! A fixed port in the ephemeral range can be given to any socket that asks for none.

use portwatch_model::cluster::Aspect;
use portwatch_model::{Binding, HostPort, PortRange, Protocol, Reason};

use super::common::risks;
use super::{Rule, fix};
use crate::views::node::NodeView;
use crate::views::plan::{Plan, Subject};
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    in_cluster,
    reads: &[Aspect::AgentFindings, Aspect::Workloads],
    in_plan,
    ..Rule::new("An outgoing connection can take this port.", fix::RESERVE)
};

const TAKES_SOCKET: &str = "an outgoing connection can take it first";
const TAKES_MAPPED: &str = "the kernel can give it to a listener, which would lose its traffic";

enum AtRisk {
    Listener {
        binding: Binding,
        range: PortRange,
    },
    Mapped {
        port: HostPort,
        range: PortRange,
    },
    Pool {
        ports: PortRange,
        range: PortRange,
    },
    Planned {
        port: HostPort,
        is_mapped: bool,
        range: String,
        command: String,
    },
    /// Another program hands out ports as the kernel does.
    PlannedInPool {
        port: HostPort,
        pool: PortRange,
        node: String,
    },
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let ephemeral = node.ephemeral_of(node.host_id);
    let range = ephemeral.range;
    let listeners = node
        .fixed_host_listeners()
        .filter(|it| ephemeral.hands_out(it.socket.binding.port));
    let listeners = listeners.map(|listener| {
        let binding = listener.socket.binding;
        let draft = Draft::on_node(
            &node.name,
            node.owner(listener),
            AtRisk::Listener { binding, range },
        );
        draft.binding(binding).once(node.is_settled(listener))
    });
    let mapped = node
        .pods
        .mapped_claims()
        .filter(|(claim, _)| ephemeral.hands_out(claim.wanted.port));
    let mapped = mapped.map(|(claim, _)| {
        let port = claim.wanted;
        Draft::on_node(&node.name, claim.owner(), AtRisk::Mapped { port, range })
            .port(port.protocol, port.port)
    });
    let pools = node.fixed_host_pools().filter_map(|pool| {
        let port = pool.seen.ports().find(|&port| ephemeral.hands_out(port))?;
        let problem = AtRisk::Pool {
            ports: pool.range(),
            range,
        };
        Some(Draft::on_node(&node.name, node.holder(&pool.holders), problem).pool(port))
    });
    listeners.chain(mapped).chain(pools).collect()
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    risks::gather(survey, Reason::PortInEphemeralRange, |_| false)
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for subject in plan.subjects() {
        let (ranges, is_mapped) = (plan.ranges(subject), !subject.template.host_network);
        for port in subject.ports() {
            match ranges.ephemeral_with(port.port) {
                Some(range) => {
                    let command = ranges.reserving(PortRange::only(port.port));
                    drafts.push(Draft::planned(
                        subject,
                        port,
                        AtRisk::Planned {
                            port,
                            is_mapped,
                            range,
                            command,
                        },
                    ));
                }
                None => drafts.extend(in_a_pool(plan, subject, port)),
            }
        }
    }
    drafts
}

fn in_a_pool(plan: &Plan, subject: &Subject, port: HostPort) -> Option<Draft> {
    if port.protocol != Protocol::Udp {
        return None;
    }
    let maps = subject
        .open
        .iter()
        .filter_map(|node| plan.view.last_map(&node.name));
    let mut pools = maps.flat_map(|map| map.pools.iter().map(move |pool| (map, pool)));
    let (map, pool) =
        pools.find(|(_, pool)| pool.ports.contains(port.port) && !subject.owns(&pool.owner))?;
    let problem = AtRisk::PlannedInPool {
        port,
        pool: pool.ports,
        node: map.node.clone(),
    };
    Some(Draft::planned(subject, port, problem).holder(pool.owner.clone()))
}

impl Problem for AtRisk {
    fn reason(&self) -> Reason {
        Reason::PortInEphemeralRange
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let subject = to.subject(&about.owner);
        match self {
            AtRisk::Listener { binding, range } => format!(
                "{subject} listens on {binding}, inside the ephemeral range {range}, so an outgoing connection can \
                 take the port before its next start. Add {} to net.ipv4.ip_local_reserved_ports, or use a port \
                 outside the range.",
                binding.port,
            ),
            AtRisk::Mapped {
                port: HostPort { protocol, port, .. },
                range,
            } => format!(
                "{subject} has the {protocol} hostPort {port}, inside the ephemeral range {range}, so \
                 {TAKES_MAPPED}. Add {port} to net.ipv4.ip_local_reserved_ports, or use a port outside the range."
            ),
            AtRisk::Pool { ports, range } => format!(
                "{subject} keeps opening and closing udp ports from about {ports}. That overlaps the ephemeral range \
                 {range}, so outgoing sockets can take ports that it wants. Give it ports outside the range, or \
                 narrow net.ipv4.ip_local_port_range."
            ),
            AtRisk::Planned {
                port,
                is_mapped,
                range,
                command,
            } => format!(
                "Host port {} {} is in {range}, so {}. Pick a port with `portwatch free`, or reserve this one: \
                 {command}",
                port.protocol,
                port.port,
                if *is_mapped {
                    TAKES_MAPPED
                } else {
                    TAKES_SOCKET
                },
            ),
            AtRisk::PlannedInPool { port, pool, node } => format!(
                "Host port udp {} is among the ports {pool} that {} keeps opening and closing on {node}, so that program can \
                 take it first. Pick a port with `portwatch free`.",
                port.port,
                about.holder_name(to),
            ),
        }
    }
}
