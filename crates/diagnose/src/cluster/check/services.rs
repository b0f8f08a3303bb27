//! What a planned Service's NodePorts and external IPs would collide with.

use portwatch_model::cluster::Service;
use portwatch_model::{Finding, Owner, Reason};

use super::Plan;
use super::listeners::Holders;
use crate::Draft;
use crate::cluster::shadowed::Rules;

/// `others` are the live Services that stay, and the planned ones before this.
pub(super) fn find(plan: &Plan, service: &Service, others: &[&Service]) -> Vec<Finding> {
    let draft = |reason| {
        Draft::new(
            reason,
            service.object.clone(),
            Owner::Object(service.object.clone()),
        )
    };
    let mut findings = Vec::new();
    for (protocol, port) in service.node_ports() {
        // The API server allocates a number for all protocols at once.
        if let Some(other) = others
            .iter()
            .find(|other| other.node_ports().any(|(_, taken)| taken == port))
        {
            let other = Owner::Object(other.object.clone());
            findings
                .push(draft(Reason::PortConflict).port(protocol, port).holder(other.clone()).cause("node-port").says(
                |voice| {
                    format!(
                        "The API server would refuse it: {} has NodePort {port}. Pick another, or leave nodePort out.",
                        voice.owner(&other)
                    )
                },
            ));
        }
    }
    for rule in Rules::of([service]).all() {
        let mut holders = Holders::default();
        for (node, map) in plan
            .view
            .nodes
            .values()
            .filter_map(|node| Some((node, plan.map(node)?)))
        {
            for listener in map
                .listeners
                .iter()
                .filter(|listener| rule.takes(listener.binding, node))
            {
                if !rule.is_meant_for(&listener.owner) && !plan.closes(listener, map) {
                    holders.add(listener, &node.name);
                }
            }
        }
        findings.extend(holders.iter().map(|(listener, places)| {
            let draft = draft(Reason::PortShadowed).binding(listener.binding).holder(listener.owner.clone());
            draft.cause(rule.cause()).says(|voice| {
                let (name, owner) = (rule.name(), voice.owner(&listener.owner));
                format!(
                    "Its {name} would take the traffic of {owner}, which listens on {} on {places}. {}",
                    listener.binding,
                    rule.fix()
                )
            })
        }));
    }
    findings
}
