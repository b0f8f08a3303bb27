//! What the maps leave out of pods.

use portwatch_model::cluster::{ClusterView, Node};
use portwatch_model::{Owner, Part, Pod};

use super::{Sight, Weight};
use crate::facts::declared;

impl Sight {
    pub(super) fn note_pod_ports(&mut self, view: &ClusterView, nodes: &[&Node]) {
        let maps = || nodes.iter().filter_map(|node| view.last_map(&node.name));
        // A node that has an agent has at least that pod.
        let without = Vec::from_iter(
            maps()
                .filter(|map| map.pods.is_empty() && view.coverage.namespace.is_none())
                .map(|map| &map.node),
        );
        self.add_for(Weight::Gap, &without, |nodes| {
            format!("The port map of {nodes} lists no pod listeners: is its agent older?")
        });
        let namespace = view.coverage.namespace.as_deref();
        let full = maps().filter(|map| map.left_out.count(namespace, &[Part::Pods]) > 0);
        self.add_for(
            Weight::Gap,
            &Vec::from_iter(full.map(|map| &map.node)),
            |nodes| format!("The port map of {nodes} has no room for some pods."),
        );
        let partial = maps()
            .flat_map(|map| &map.pods)
            .filter(|it| it.ports.is_partial && !it.ports.host_network);
        let partial =
            Vec::from_iter(partial.map(|it| format!("{}/{}", it.ports.namespace, it.name)));
        self.add_for(Weight::Gap, &partial, |pods| {
            format!("Some listeners of {pods} are left out.")
        });
    }
}

/// Why the pod may have a fault that the view does not show.
pub(crate) fn doubt_about(view: &ClusterView, pod: &Pod) -> Option<String> {
    let (name, node) = (&pod.id.name, &pod.node);
    if node.is_empty() {
        let is_judged = view.has_every_map()
            && pod
                .id
                .workload_kind()
                .is_none_or(|kind| !view.coverage.lacks_workloads(kind));
        let may_be_blocked = declared::claims(pod).next().is_some() && !is_judged;
        return may_be_blocked.then(|| {
            format!(
                "pod {name} is Pending, and portwatch cannot see everything that may hold its \
                host port"
            )
        });
    }
    if view.is_down(node) {
        return Some(format!("{node}, where pod {name} runs, is not Ready"));
    }
    let Some(map) = view.live_map(node).filter(|map| !map.pods.is_empty()) else {
        return Some(format!(
            "no agent reports the pods on {node}, where pod {name} runs"
        ));
    };
    let lacks = |parts: &[Part]| map.left_out.count(Some(&pod.id.namespace), parts) > 0;
    // A map that is full may have no room to name an owner that it cuts.
    let is_its = |owner: &Owner| {
        owner.pod_uid() == Some(&pod.id.uid)
            || *owner == Owner::Unknown && lacks(&[Part::HostPorts])
    };
    let is_unmapped = pod.is_ready() && map.pod(&pod.id.namespace, name).is_none();
    if is_unmapped && !lacks(&[Part::Pods]) {
        Some(format!(
            "pod {name} is new or sandboxed. New pods appear in the port map within a minute"
        ))
    } else if is_unmapped {
        Some(format!(
            "the port map of {node} has no room for all pods of this namespace"
        ))
    } else if lacks(&[Part::Warnings, Part::Refusals, Part::Silenced]) {
        Some(format!(
            "the port map of {node} has no room for all its findings"
        ))
    } else if map.cuts.iter().any(|it| is_its(&it.owner))
        || pod.host_network && map.agent.misses_listeners
    {
        Some(format!(
            "the port map of {node} may lack host ports of pod {name}"
        ))
    } else {
        None
    }
}
