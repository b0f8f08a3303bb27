//! A fixed host port in the NodePort range can be given to any new Service.

use portwatch_model::cluster::Aspect;
use portwatch_model::{Binding, HostPort, PortRange, Reason};

use super::Rule;
use super::common::risks;
use crate::facts::programs::is_any_placeholder;
use crate::views::node::NodeView;
use crate::views::plan::Plan;
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    in_cluster,
    reads: &[Aspect::AgentFindings, Aspect::Workloads, Aspect::Exposure],
    in_plan,
    ..Rule::new(
        "A new Service can take this port.",
        "Leave the NodePort range.",
    )
};

struct AtRisk {
    exposed: Exposed,
    range: PortRange,
}

enum Exposed {
    Listener(Binding),
    Mapped(HostPort),
    Pool(PortRange),
    Planned(HostPort),
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let range = node.node_ports;
    let draft = |owner, exposed| Draft::on_node(&node.name, owner, AtRisk { exposed, range });
    let listeners = node
        .fixed_host_listeners()
        .filter(|listener| range.contains(listener.socket.binding.port));
    let listeners = listeners.filter_map(|listener| {
        let (owner, binding) = (node.owner(listener), listener.socket.binding);
        if is_any_placeholder(&owner, binding.port) {
            return None;
        }
        Some(
            draft(owner, Exposed::Listener(binding))
                .binding(binding)
                .once(node.is_settled(listener)),
        )
    });
    let mapped = node
        .pods
        .mapped_claims()
        .filter(|(claim, _)| range.contains(claim.wanted.port));
    let mapped = mapped.map(|(claim, _)| {
        draft(claim.owner(), Exposed::Mapped(claim.wanted))
            .port(claim.wanted.protocol, claim.wanted.port)
    });
    let pools = node.fixed_host_pools().filter_map(|pool| {
        let (owner, port) = (
            node.holder(&pool.holders),
            range.ports().find(|&port| pool.seen.contains(port))?,
        );
        (!is_any_placeholder(&owner, port))
            .then(|| draft(owner, Exposed::Pool(pool.range())).pool(port))
    });
    listeners.chain(mapped).chain(pools).collect()
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    risks::gather(survey, Reason::PortInNodePortRange, |risk| {
        risks::is_for_a_service(survey, risk)
    })
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for subject in plan.subjects() {
        let (ranges, pod) = (plan.ranges(subject), subject.pod());
        for port in subject.ports().filter(|port| {
            !plan
                .service_ports
                .account_for(port.protocol, port.port, &pod)
        }) {
            let problem = ranges.node_ports_with(port.port).map(|range| AtRisk {
                exposed: Exposed::Planned(port),
                range,
            });
            drafts.extend(problem.map(|problem| Draft::planned(subject, port, problem)));
        }
    }
    drafts
}

impl Problem for AtRisk {
    fn reason(&self) -> Reason {
        Reason::PortInNodePortRange
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (subject, range) = (to.subject(&about.owner), self.range);
        let inside = format!(
            "inside the NodePort range {range}, so a new Service can be given the port and take its traffic. \
             Use a port outside the range."
        );
        match self.exposed {
            Exposed::Listener(binding) => format!("{subject} listens on {binding}, {inside}"),
            Exposed::Mapped(HostPort { protocol, port, .. }) => {
                format!("{subject} has the {protocol} hostPort {port}, {inside}")
            }
            Exposed::Pool(ports) => format!(
                "{subject} keeps opening and closing udp ports from about {ports}. That overlaps the NodePort range \
                 {range}, so a Service can take their traffic. Give it ports outside the range."
            ),
            Exposed::Planned(HostPort { protocol, port, .. }) => format!(
                "Host port {protocol} {port} is in the NodePort range {range}, so a Service can take its traffic. \
                 Pick a port with `portwatch free`."
            ),
        }
    }
}
