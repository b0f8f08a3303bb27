//! The findings that the maps and the controller's log have no room for, or never had.

use std::collections::BTreeSet;
use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Coverage, Node, STALE_AFTER};
use portwatch_model::{CauseName, History, NodeMap, ObjectKey, ObjectKind, Part, WorkloadKind};

use super::{Sight, Weight};
use crate::answers::listed::ListedFinding;
use crate::facts::judged_ports::count_unjudged_ports;
use crate::wording::phrases::{name_nodes, span};

fn maps<'a>(view: &'a ClusterView, nodes: &'a [&Node]) -> impl Iterator<Item = &'a NodeMap> {
    nodes.iter().filter_map(|node| view.recent_map(&node.name))
}

/// `, among them some of namespace jobs`, where the map names any.
fn namespaces_cut(map: &NodeMap, parts: &[Part]) -> String {
    let names = Vec::from_iter(map.left_out.namespaces(parts));
    match names[..] {
        [] => String::new(),
        _ => format!(", among them some of namespace {}", name_nodes(&names)),
    }
}

impl Sight {
    /// Of the namespace that was asked about, or of all.
    fn note_cut(&mut self, view: &ClusterView, map: &NodeMap, parts: &[Part], what: &str) {
        let cut = map
            .left_out
            .count(view.coverage.namespace.as_deref(), parts);
        if cut > 0 {
            let whose = namespaces_cut(map, parts);
            self.add(
                Weight::Gap,
                format!(
                    "The port map of {} has no room for {cut} more {what}{whose}.",
                    map.node
                ),
            );
        }
    }

    pub(super) fn note_findings(&mut self, view: &ClusterView, nodes: &[&Node]) {
        for map in maps(view, nodes) {
            self.note_cut(view, map, &[Part::Warnings, Part::Risks], "findings");
            self.note_cut(view, map, &[Part::Refusals], "ports that turn callers away");
            self.note_cut(view, map, &[Part::Pods], "pods");
        }
        self.note_calls_of(maps(view, nodes), view.coverage.namespace.as_deref());
        let is_asked = |key: &ObjectKey| {
            view.coverage
                .namespace
                .as_ref()
                .is_none_or(|it| *it == key.namespace)
        };
        let sampled = view
            .services
            .iter()
            .filter(|(key, it)| is_asked(key) && count_unjudged_ports(view, it) > 0);
        let sampled =
            Vec::from_iter(sampled.map(|(key, _)| format!("{}/{}", key.namespace, key.name)));
        self.add_for(Weight::Caveat, &sampled, |services| {
            format!("Some ports of Service {services} are not checked for a wrong targetPort, since there are too many. Ports that turn callers away are still checked.")
        });
        // A refusal is judged by its pod's listeners.
        let is_unjudged = |map: &&NodeMap| {
            let mut refusers = map
                .refusals
                .iter()
                .filter(|it| !it.is_host_port)
                .flat_map(|it| &it.pod);
            refusers.any(|pod| map.pod(&pod.namespace, &pod.name).is_none())
        };
        let unjudged = Vec::from_iter(maps(view, nodes).filter(is_unjudged).map(|map| &map.node));
        self.add_for(Weight::Gap, &unjudged, |nodes| {
            format!("The port map of {nodes} lacks the listeners of a pod that turns callers away.")
        });
    }

    /// For a question about one namespace's objects, whose callers may be on any node.
    pub(crate) fn note_failing_calls(&mut self, view: &ClusterView, namespace: &str) {
        self.note_calls_of(view.recent_maps().map(|(_, map)| map), Some(namespace));
    }

    fn note_calls_of<'a>(
        &mut self,
        maps: impl Iterator<Item = &'a NodeMap>,
        namespace: Option<&str>,
    ) {
        let (mut unwatched, mut cut) = (Vec::new(), Vec::new());
        for map in maps {
            unwatched.extend(map.failing.is_none().then_some(&map.node));
            cut.extend(
                (map.left_out.count(namespace, &[Part::FailingCalls]) > 0).then_some(&map.node),
            );
        }
        self.add_for(Weight::Caveat, &unwatched, |nodes| {
            format!("The agent on {nodes} does not report failing calls: it is an older version, has no eBPF, or is set to keep calls out of its map.")
        });
        self.add_for(Weight::Caveat, &cut, |nodes| {
            format!("The port map of {nodes} has no room for all failing calls.")
        });
    }

    /// For a question about `objects`: the findings of other objects that may stand for theirs too.
    pub fn note_joined(&mut self, others: &[ListedFinding], objects: &BTreeSet<ObjectKey>) {
        for finding in others.iter().map(|it| &it.found.draft) {
            let on = finding.on.key();
            let is_joined = finding.others > 0
                && finding.cause != CauseName::MANY_PORTS
                && matches!(
                    on.kind,
                    ObjectKind::Pod | ObjectKind::Workload(WorkloadKind::Job)
                );
            if is_joined && objects.iter().any(|it| it.namespace == on.namespace) {
                self.add(Weight::Gap, format!("The {} of {on} also covers other pods or Jobs in its namespace, which are not named.", finding.reason));
            }
        }
    }

    pub(super) fn note_silenced(&mut self, view: &ClusterView, nodes: &[&Node]) {
        let mut older = Vec::new();
        for map in maps(view, nodes) {
            match &map.silenced {
                Some(_) => self.note_cut(view, map, &[Part::Silenced], "findings"),
                None => older.push(&map.node),
            }
        }
        self.add_for(Weight::Gap, &older, |nodes| {
            format!("The agent on {nodes} is older, and does not record what it silences.")
        });
    }

    pub(super) fn note_history(&mut self, view: &ClusterView, nodes: &[&Node], since: Duration) {
        let (weight, reach) = if since > History::SPAN {
            (Weight::Caveat, " --since asks for more than that one day.")
        } else {
            (Weight::Remark, "")
        };
        self.add(weight, format!("The history keeps Warnings for one day. It leaves out risks, what was silenced, and nodes that are gone.{reach}"));
        let (mut histories, mut without) = (Vec::new(), Vec::new());
        for map in nodes.iter().filter_map(|node| view.last_map(&node.name)) {
            match &map.history {
                Some(history) => histories.push((map.node.as_str(), history)),
                None => without.push(&map.node),
            }
        }
        self.add_for(Weight::Gap, &without, |nodes| {
            format!("The agent on {nodes} is older, and keeps no history.")
        });
        histories.extend(
            view.log
                .as_ref()
                .map(|log| ("the controller", &log.history)),
        );
        let is_current = view
            .log
            .as_ref()
            .is_some_and(|log| view.now.apart_from(log.written) <= STALE_AFTER);
        if !is_current && !view.coverage.lacks(Coverage::FINDING_LOGS) {
            self.add(
                Weight::Gap,
                "No controller keeps the history of Services and Pending pods: is it running?"
                    .into(),
            );
        }

        let start = view.now.before(since.min(History::SPAN));
        let chosen = |is_it: &dyn Fn(&History) -> bool| {
            Vec::from_iter(
                histories
                    .iter()
                    .filter(|(_, it)| is_it(it))
                    .map(|(name, _)| *name),
            )
        };
        let youngest = histories
            .iter()
            .map(|(_, it)| view.now.since(it.began))
            .min()
            .unwrap_or_default();
        self.add_for(Weight::Caveat, &chosen(&|it| it.began > start), |names| {
            format!("The history of {names} only goes back {}.", span(youngest))
        });
        self.add_for(
            Weight::Gap,
            &chosen(&|it| it.cuts.until(view.coverage.namespace.as_deref()) >= Some(start)),
            |names| format!("The history of {names} had no room for some Warnings."),
        );
    }
}
