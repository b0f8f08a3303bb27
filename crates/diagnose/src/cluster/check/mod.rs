//! What manifests would collide with once applied.

mod listeners;
mod ranges;
mod room;
mod services;

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{
    ClusterView, HostPort, Node, Operator, Placement, Planned, Replicas, Requirement, Service,
    Template, WorkloadSpec, name_of,
};
use portwatch_model::{Claim, Finding, NodeMap, Owner, PodRef, PortRange, Reason};

use super::blocked::rivals;
use super::rollout::{self, Listening, runs};
use super::shadowed::Rules;
use crate::{Draft, Ignore};

/// The findings, each with the index of its object in `planned`. With no nodes in `view`, only the checks that need
/// no cluster run. `node_ports` overrides the range that the maps give.
pub fn check(
    planned: &[Planned],
    view: &ClusterView,
    node_ports: Option<PortRange>,
) -> Vec<(usize, Finding)> {
    // An object that is given twice is applied twice, and the last stays.
    let last: BTreeMap<_, _> = planned
        .iter()
        .enumerate()
        .map(|(index, it)| (name_of(it.object()), index))
        .collect();
    let (mut workloads, mut services) = (Vec::new(), Vec::new());
    for index in last.values().copied().collect::<BTreeSet<_>>() {
        match &planned[index] {
            Planned::Workload(workload) => workloads.push((index, workload)),
            Planned::Service(service) => services.push((index, service)),
        }
    }
    let kept = view
        .services
        .iter()
        .filter(|(name, _)| !last.contains_key(*name))
        .map(|(_, service)| service);
    let all_services: Vec<&Service> = kept
        .chain(services.iter().map(|(_, service)| *service))
        .collect();
    let plan = Plan {
        view,
        node_ports,
        rules: Rules::of(all_services.iter().copied()),
        listening: Listening::of(view),
        workloads: workloads.iter().map(|(_, workload)| *workload).collect(),
    };

    let (mut findings, mut earlier) = (Vec::new(), Vec::new());
    for (index, workload) in workloads {
        let mut found: Vec<Finding> = super::complaint(workload).into_iter().collect();
        if let Some(template) = &workload.template {
            let subject = plan.subject(workload, template);
            found.extend(plan.findings(&subject, &earlier));
            earlier.push(subject);
        }
        findings.extend(
            found
                .into_iter()
                .filter(|it| !super::ignores(workload, it))
                .map(|finding| (index, finding)),
        );
    }
    let first_planned = all_services.len() - services.len();
    for (position, (index, service)) in services.into_iter().enumerate() {
        let found = services::find(&plan, service, &all_services[..first_planned + position]);
        findings.extend(found.into_iter().map(|finding| (index, finding)));
    }
    let mut keys = BTreeSet::new();
    findings.retain(|(_, finding)| keys.insert(finding.key()));
    findings.sort_by_key(|(index, finding)| (*index, finding.reason.severity()));
    findings
}

/// The cluster as it would be with the manifests applied.
struct Plan<'a> {
    view: &'a ClusterView,
    node_ports: Option<PortRange>,
    rules: Rules<'a>,
    listening: Listening<'a>,
    workloads: Vec<&'a WorkloadSpec>,
}

/// A planned workload that uses the host's network or ports.
struct Subject<'a> {
    workload: &'a WorkloadSpec,
    template: &'a Template,
    /// The nodes that its placement admits.
    candidates: Vec<&'a Node>,
    /// Those of them where no pod that stays claims one of its ports.
    open: Vec<&'a Node>,
}

impl Subject<'_> {
    fn ports(&self) -> impl Iterator<Item = HostPort> {
        self.template
            .claims
            .iter()
            .chain(&self.template.probed)
            .copied()
    }

    fn owner(&self) -> Owner {
        Owner::Object(self.workload.object.clone())
    }

    fn draft(&self, reason: Reason, port: HostPort) -> Draft {
        Draft::new(reason, self.workload.object.clone(), self.owner())
            .port(port.protocol, port.port)
    }

    fn is_selected_by(&self, service: &Service) -> bool {
        service.selects(
            self.workload
                .object
                .namespace
                .as_deref()
                .unwrap_or_default(),
            &self.template.labels,
        )
    }
}

impl<'a> Plan<'a> {
    fn has_cluster(&self) -> bool {
        !self.view.nodes.is_empty()
    }

    fn replaces(&self, pod: &PodRef) -> bool {
        self.workloads
            .iter()
            .any(|workload| runs(&workload.object, pod))
    }

    /// A stale map counts: it is the best that is known.
    fn map(&self, node: &Node) -> Option<&'a NodeMap> {
        Some(&self.view.maps.get(&node.name)?.as_ref().ok()?.map)
    }

    fn blocker(&self, node: &Node, template: &'a Template) -> Option<&'a Claim> {
        rivals(self.map(node)?, &template.claims)
            .find(|claim| !claim.terminating && !self.replaces(&claim.pod))
    }

    fn subject(&self, workload: &'a WorkloadSpec, template: &'a Template) -> Subject<'a> {
        let candidates: Vec<_> = self
            .view
            .nodes
            .values()
            .filter(|node| template.placement.admits(node))
            .collect();
        let open = candidates
            .iter()
            .copied()
            .filter(|node| self.blocker(node, template).is_none())
            .collect();
        Subject {
            workload,
            template,
            candidates,
            open,
        }
    }

    /// What a probe connects to, or else what the running self listens on.
    fn undeclared_port(&self, subject: &Subject) -> Option<HostPort> {
        subject
            .template
            .probed
            .first()
            .copied()
            .or_else(|| self.listening.port_of(&subject.workload.object))
    }

    fn findings(&self, subject: &Subject<'a>, earlier: &[Subject]) -> Vec<Finding> {
        let Subject {
            workload, template, ..
        } = subject;
        let room = self.has_cluster().then_some(subject.open.len());
        let complaint = |text| Ignore::complaint(text, workload.object.clone(), subject.owner());
        let mut findings: Vec<Finding> = template
            .ignore
            .as_deref()
            .and_then(complaint)
            .into_iter()
            .collect();
        findings.extend(room::find(self, subject, earlier));
        findings.extend(listeners::find(self, subject, earlier));
        findings.extend(rollout::judge(
            workload,
            template,
            self.undeclared_port(subject),
            room,
        ));
        findings.extend(ranges::find(self, subject));
        findings
    }

    /// Whether both may land on one node.
    fn may_meet(&self, a: &Subject, b: &Subject) -> bool {
        if [a, b]
            .iter()
            .any(|subject| subject.workload.replicas == Replicas::Count(0))
        {
            return false;
        }
        if self.has_cluster() {
            return a.open.iter().any(|node| {
                b.open
                    .binary_search_by_key(&&node.name, |node| &node.name)
                    .is_ok()
            });
        }
        let (a, b) = (&a.template.placement, &b.template.placement);
        let excludes = |a: &Requirement, b: &Requirement| {
            a.key == b.key
                && match (a.operator, b.operator) {
                    (Operator::In, Operator::In) => {
                        !a.values.iter().any(|value| b.values.contains(value))
                    }
                    (Operator::In, Operator::NotIn) => {
                        a.values.iter().all(|value| b.values.contains(value))
                    }
                    (Operator::In | Operator::Exists, Operator::DoesNotExist) => true,
                    _ => false,
                }
        };
        let (ours, theirs) = (certain_requirements(a), certain_requirements(b));
        a.node_name
            .as_ref()
            .zip(b.node_name.as_ref())
            .is_none_or(|(a, b)| a == b)
            && !ours
                .iter()
                .any(|a| theirs.iter().any(|b| excludes(a, b) || excludes(b, a)))
    }
}

/// What every node that a placement admits must meet.
fn certain_requirements(placement: &Placement) -> Vec<&Requirement> {
    let of_first_term = placement
        .terms
        .iter()
        .take(1)
        .flat_map(|term| &term.labels.0);
    let in_every_term = of_first_term.filter(|it| {
        placement
            .terms
            .iter()
            .all(|term| term.labels.0.contains(it))
    });
    placement
        .node_selector
        .0
        .iter()
        .chain(in_every_term)
        .collect()
}
