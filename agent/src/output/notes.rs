//! What an answer leaves out.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_diagnose::answers::{Blindness, Unseen, unseen};
use portwatch_diagnose::name_nodes;
use portwatch_model::LimitKind;
use portwatch_model::cluster::ClusterView;

/// What an answer does not cover.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) lines: Vec<String>,
    pub(crate) unseen: Vec<Unseen>,
    /// Those of the lines that tell of ports that may be in use unseen.
    gaps: Vec<String>,
}

impl Notes {
    pub(crate) fn add(&mut self, line: String) {
        self.lines.push(line);
    }

    pub(crate) fn add_gap(&mut self, line: String) {
        self.gaps.push(line.clone());
        self.lines.push(line);
    }

    /// An error that says what `claim` would overlook.
    pub(crate) fn refuse_gaps(&self, claim: &str) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.gaps.is_empty(),
            "cannot {claim}. {} Give --allow-unseen to go by the rest.",
            self.gaps.join(" ")
        );
        Ok(())
    }

    pub(crate) fn add_nodes(&mut self, view: &ClusterView) {
        self.unseen = unseen(view);
        let mut groups: BTreeMap<&Blindness, Vec<&str>> = BTreeMap::new();
        for Unseen { node, why } in &self.unseen {
            groups.entry(why).or_default().push(node);
        }
        let line = |(why, nodes): (&Blindness, Vec<&str>)| match (why, name_nodes(&nodes)) {
            (Blindness::Missing, nodes) => {
                format!("There is no port map for {nodes}: is the agent running there?")
            }
            (Blindness::Stale, nodes) => {
                format!(
                    "The port map of {nodes} is stale: its agent has stopped, or has not written for 15 minutes."
                )
            }
            (Blindness::Unreadable(why), nodes) => {
                format!("The port map of {nodes} cannot be read: {why}.")
            }
            (Blindness::Limited, nodes) => {
                format!("The agent on {nodes} may miss listeners on the host network.")
            }
            (Blindness::Cut, nodes) => {
                format!("The port map of {nodes} is cut short: an owner has too many ports.")
            }
        };
        for line in groups.into_iter().map(line).collect::<Vec<_>>() {
            self.add_gap(line);
        }
        self.add_limits(view, false);
    }

    pub(crate) fn add_if_not_running(&mut self, view: &ClusterView) {
        let nodes = view.nodes.values().filter(|node| node.can_run_agent());
        let nodes = Vec::from_iter(nodes.map(|node| &node.name));
        let is_silent = |node: &&String| {
            view.live_map(node).is_none() && !matches!(view.maps.get(*node), Some(Err(_)))
        };
        if !nodes.is_empty() && nodes.iter().all(is_silent) {
            self.add_gap(format!(
                "portwatch is not running on {}, or writes no port maps. Check with `kubectl get pods -A -l app.kubernetes.io/name=portwatch`.",
                name_nodes(&nodes)
            ));
        }
    }

    /// The optional features that nodes lack, which matter only to an answer about callers.
    pub(crate) fn add_omissions(&mut self, view: &ClusterView) {
        self.add_limits(view, true);
    }

    fn add_limits(&mut self, view: &ClusterView, are_optional: bool) {
        let mut limits: BTreeMap<&LimitKind, (&str, BTreeSet<&str>)> = BTreeMap::new();
        for (node, map) in view.live_maps() {
            for limit in map
                .agent
                .limits
                .iter()
                .filter(|it| it.kind.is_optional() == are_optional)
            {
                limits
                    .entry(&limit.kind)
                    .or_insert((&limit.detail, BTreeSet::new()))
                    .1
                    .insert(&node.name);
            }
        }
        for (detail, nodes) in limits.into_values() {
            self.add(format!(
                "The agent on {} is limited. {detail}",
                name_nodes(&Vec::from_iter(nodes))
            ));
        }
    }
}
