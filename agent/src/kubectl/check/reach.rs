//! What `check` cannot see of the places that the manifests reach.

use std::path::Path;

use portwatch_diagnose::answers::Given;
use portwatch_diagnose::span;
use portwatch_model::cluster::{ClusterView, Coverage, Placement, Planned, STALE_AFTER};

use crate::kubectl::{files, saved};
use crate::output::{Notes, object_name};

/// Notes a saved map's age, and what it leaves out.
pub(super) fn note_saved(path: &Path, view: &ClusterView, input: &[Given], notes: &mut Notes) {
    let (name, age, coverage) = (files::name(path), saved::age(view), &view.coverage);
    if age > STALE_AFTER {
        notes.add(format!("The maps in {name} were saved {} ago.", span(age)));
    }
    if let Some(namespace) = &coverage.namespace {
        notes.add_gap(format!(
            "{name} was saved with -n, and has only namespace {namespace}."
        ));
    }
    if coverage.is_exposed_only {
        notes.add_gap(format!(
            "{name} was saved with --exposed, and lacks the other ports."
        ));
    }
    if coverage.lacks_services() {
        notes.add_gap(format!(
            "{name} was saved without the right to list Services, and lacks their ports."
        ));
    }
    let reaches_others = |given: &Given| match &given.planned {
        Planned::Workload(it) => it
            .template
            .as_ref()
            .is_some_and(|it| !stays_within(&it.placement, view)),
        Planned::Service(it) => it.touches_nodes(),
    };
    if coverage.other_nodes > 0 && input.iter().any(reaches_others) {
        notes.add_gap(format!(
            "{name} leaves out {} of the cluster's nodes.",
            coverage.other_nodes
        ));
    }
    let kinds = coverage.unlisted.iter().map(String::as_str);
    let kinds = Vec::from_iter(kinds.filter(|it| *it != Coverage::SERVICES));
    if !kinds.is_empty() {
        notes.add(format!(
            "Ports that are declared with no running pod may be left out: {name} has no {}.",
            kinds.join(", ")
        ));
    }
}

/// Whether its pods name one of the saved nodes, or ask for each label that those were chosen by.
fn stays_within(placement: &Placement, saved: &ClusterView) -> bool {
    let is_required = |term: &str| {
        let mut required = placement.node_selector.0.iter();
        required.any(|it| {
            term.trim().replace("==", "=") == format!("{}={}", it.key, it.values.concat())
        })
    };
    placement
        .node_name
        .as_ref()
        .is_some_and(|name| saved.nodes.contains_key(name))
        || saved
            .coverage
            .selector
            .as_ref()
            .is_some_and(|it| it.split(',').all(is_required))
}

/// Notes the workloads that no node admits, and the unseen nodes among those that the manifests can reach.
pub(super) fn note_nodes(input: &[Given], mut view: ClusterView, notes: &mut Notes) {
    let (mut placements, mut reaches_all) = (Vec::new(), false);
    for given in input {
        match &given.planned {
            Planned::Workload(workload) => placements.extend(
                workload
                    .template
                    .iter()
                    .map(|it| (&workload.object, &it.placement)),
            ),
            Planned::Service(service) => reaches_all |= service.touches_nodes(),
        }
    }
    for (object, placement) in placements.iter().filter(|_| !view.nodes.is_empty()) {
        if !view.nodes.values().any(|node| placement.admits(node)) {
            notes.add(format!(
                "No node admits {}, so it was not checked against any.",
                object_name(object)
            ));
        }
    }
    view.nodes.retain(|_, node| {
        reaches_all
            || placements
                .iter()
                .any(|(_, placement)| placement.admits(node))
    });
    notes.add_nodes(&view);
}
