//! What manifests would collide with once applied.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Planned};
use portwatch_model::{Finding, Owner, PortRange};

use crate::Topic;
use crate::cluster::plan::Plan;
use crate::cluster::{service_ignores, workload_ignores};
use crate::findings::RULES;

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
        .map(|(index, it)| (it.object().key(), index))
        .collect();
    let staying = last.values().copied().collect::<BTreeSet<_>>();
    let plan = Plan::new(
        view,
        staying.into_iter().map(|index| &planned[index]),
        node_ports,
    );
    let (mut findings, mut keys) = (Vec::new(), BTreeSet::new());
    for draft in RULES.iter().flat_map(|rule| (rule.in_plan)(&plan)) {
        let Owner::Object(object) = &draft.owner else {
            continue;
        };
        let Some(&index) = last.get(&object.key()) else {
            continue;
        };
        let is_ignored = match &planned[index] {
            Planned::Workload(it) => workload_ignores(it, Topic::of(&draft)),
            Planned::Service(it) => service_ignores(it, Topic::of(&draft)),
        };
        if !is_ignored && keys.insert(draft.key()) {
            findings.push((index, draft.worded()));
        }
    }
    findings.sort_by_key(|(index, finding)| (*index, finding.reason.severity()));
    findings
}
