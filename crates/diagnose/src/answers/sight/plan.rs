//! What `check` cannot see of the places that manifests reach.

use portwatch_model::Pod;
use portwatch_model::cluster::{ClusterView, Coverage, Node, Placement, Planned, Service};

use super::{Asked, Sight, Weight};
use crate::answers::check::{Given, changed_policies};
use crate::facts::service_ports::ServicePorts;

fn services(input: &[Given]) -> impl Iterator<Item = &Service> {
    input.iter().filter_map(|it| match &it.planned {
        Planned::Service(service) => Some(service),
        _ => None,
    })
}

/// Each with its workload, as `deployment/web`.
fn placements(input: &[Given]) -> impl Iterator<Item = (String, &Placement)> {
    input.iter().filter_map(|it| match &it.planned {
        Planned::Workload(workload) => {
            let name = format!(
                "{}/{}",
                workload.object.kind.as_str().to_lowercase(),
                workload.object.name
            );
            Some((name, &workload.template.as_ref()?.placement))
        }
        _ => None,
    })
}

impl Sight {
    /// `saved_as` is the name of the view's file, if it is a saved map. `pods` are those of the namespaces whose policies change.
    pub fn of_plan(
        view: &ClusterView,
        input: &[Given],
        pods: &[Pod],
        saved_as: Option<&str>,
    ) -> Sight {
        let mut sight = Sight::default();
        match saved_as {
            Some(name) => sight.note_saved(view, input, name),
            None => {
                sight.note_lists(view, Asked::HostPorts);
                sight.note_if_not_running(view);
            }
        }
        let (placements, reaches_all) = (
            Vec::from_iter(placements(input)),
            services(input).any(Service::touches_nodes),
        );
        for (name, placement) in placements.iter().filter(|_| !view.nodes.is_empty()) {
            if !view.nodes.values().any(|node| placement.admits(node)) {
                sight.add(
                    Weight::Caveat,
                    format!("No node admits {name}, so it was not checked against any."),
                );
            }
        }
        let is_reached =
            |node: &&Node| reaches_all || placements.iter().any(|(_, it)| it.admits(node));
        sight.note_nodes(
            view,
            &Vec::from_iter(view.nodes.values().filter(is_reached)),
            Asked::HostPorts,
        );
        sight.note_cut_labels(view, input);
        sight.note_planned_policies(
            view,
            &Vec::from_iter(changed_policies(input, view)),
            pods,
            saved_as,
        );
        sight
    }

    fn note_saved(&mut self, view: &ClusterView, input: &[Given], name: &str) {
        let coverage = &view.coverage;
        if let Some(namespace) = &coverage.namespace {
            self.add(
                Weight::Gap,
                format!("{name} was saved with -n, and has only namespace {namespace}."),
            );
        }
        if coverage.is_exposed_only {
            self.add(
                Weight::Gap,
                format!("{name} was saved with --exposed, and lacks the other ports."),
            );
        }
        if coverage.lacks_services() {
            self.add(
                Weight::Gap,
                format!(
                    "{name} was saved without the right to list Services, and lacks their ports."
                ),
            );
        }
        let reaches_others = || {
            services(input).any(Service::touches_nodes)
                || placements(input).any(|(_, it)| !stays_within(it, view))
        };
        if coverage.other_nodes > 0 && reaches_others() {
            self.add(
                Weight::Gap,
                format!(
                    "{name} leaves out {} of the cluster's nodes.",
                    coverage.other_nodes
                ),
            );
        }
        let kinds = coverage.unlisted.iter().map(String::as_str);
        let kinds = Vec::from_iter(kinds.filter(|it| *it != Coverage::SERVICES));
        if !kinds.is_empty() {
            self.add(Weight::Caveat, format!("Ports that are declared with no running pod may be left out: {name} has no {}.", kinds.join(", ")));
        }
    }

    /// A planned Service has no endpoints yet that could tell whether it selects a listener's pod.
    fn note_cut_labels(&mut self, view: &ClusterView, input: &[Given]) {
        let (planned, mut pods) = (ServicePorts::of(services(input)), Vec::new());
        for (node, map) in view.last_maps() {
            for it in &map.listeners {
                let mut covering = planned
                    .near(it.binding, &node.addresses)
                    .filter(|taken| taken.covers(it.binding, &it.owner, &node.addresses));
                if covering.any(|taken| taken.leads_by_cut_labels(&it.owner)) {
                    pods.extend(it.owner.pod().map(ToString::to_string));
                }
            }
        }
        self.add_for(Weight::Gap, &pods, |pods| {
            format!("A Service would take the traffic of pod {pods} unless it selects that pod, whose labels are not all in its port map.")
        });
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
