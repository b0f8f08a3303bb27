//! Planned host ports in the ephemeral range or the NodePort range.

use portwatch_model::{Finding, Reason};

use super::{Plan, Subject};
use crate::cluster::free::Ranges;

pub(super) fn find(plan: &Plan, subject: &Subject) -> Vec<Finding> {
    // A pool that has no node now most likely has the ranges of the others.
    let nodes = if subject.candidates.is_empty() {
        plan.view.nodes.values().collect()
    } else {
        subject.candidates.clone()
    };
    let ranges = Ranges::of(
        nodes.into_iter().filter_map(|node| plan.map(node)),
        plan.node_ports,
    );
    let thief = match subject.template.host_network {
        true => "an outgoing connection can take it first",
        false => "the kernel can give it to a listener, which would lose its traffic",
    };
    let mut findings = Vec::new();
    for port in subject.ports() {
        let name = format!("Host port {} {}", port.protocol, port.port);
        if let Some(range) = ranges.ephemeral_with(port.port) {
            findings.push(subject.draft(Reason::PortInEphemeralRange, port).says(|_| {
                format!(
                    "{name} is in {range}, so {thief}. Pick a port with `portwatch free`, or reserve this one: {}",
                    ranges.reserving(port.port)
                )
            }));
        }
        let is_own = plan
            .rules
            .on(port.port)
            .any(|rule| rule.external_ip.is_none() && subject.is_selected_by(rule.service));
        if let Some(range) = ranges.node_ports_with(port.port).filter(|_| !is_own) {
            findings.push(subject.draft(Reason::PortInNodePortRange, port).says(|_| {
                format!("{name} is in the NodePort range {range}, so a Service can take its traffic. Pick a port with `portwatch free`.")
            }));
        }
    }
    findings
}
