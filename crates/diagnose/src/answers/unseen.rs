//! Nodes whose ports are not, or not all, known.

use portwatch_model::cluster::{ClusterView, Replicas, Template};

/// Why a node's ports are not all known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blindness {
    Missing,
    Stale,
    /// With the reason.
    Unreadable(String),
    /// The map had no room for every port.
    Cut,
    /// One of the agent's limits hides listeners.
    Limited,
}

impl Blindness {
    pub fn as_str(&self) -> &'static str {
        match self {
            Blindness::Missing => "missing",
            Blindness::Stale => "stale",
            Blindness::Unreadable(_) => "unreadable",
            Blindness::Cut => "cut",
            Blindness::Limited => "limited",
        }
    }
}

/// A node whose ports are not all known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unseen {
    pub node: String,
    pub why: Blindness,
}

/// How many nodes the agent's DaemonSet is meant for. Where that is not known, all that can run it.
pub fn agents_wanted(view: &ClusterView) -> usize {
    let is_the_agent = |it: &&Template| {
        let label = |key: &str| {
            it.labels
                .get(&format!("app.kubernetes.io/{key}"))
                .map(String::as_str)
        };
        (label("name"), label("component")) == (Some("portwatch"), Some("agent"))
    };
    let daemons = view
        .workloads
        .values()
        .filter(|it| it.replicas == Replicas::EveryNode && !it.is_deleted);
    let agent = daemons
        .filter_map(|it| it.template.as_deref())
        .find(is_the_agent);
    let nodes = view.nodes.values().filter(|node| node.can_run_agent());
    nodes
        .filter(|node| agent.is_none_or(|it| it.placement.admits(node)))
        .count()
}

/// Nodes that cannot run the agent do not count.
pub fn unseen(view: &ClusterView) -> Vec<Unseen> {
    let why = |node: &str| match (view.maps.get(node), view.live_map(node)) {
        (None, _) => Some(Blindness::Missing),
        (Some(Err(error)), _) => Some(Blindness::Unreadable(error.clone())),
        (_, None) => Some(Blindness::Stale),
        (_, Some(map)) if !map.cuts.is_empty() => Some(Blindness::Cut),
        (_, Some(map)) => map.agent.misses_listeners.then_some(Blindness::Limited),
    };
    let nodes = view.nodes.values().filter(|node| node.can_run_agent());
    nodes
        .filter_map(|node| {
            Some(Unseen {
                node: node.name.clone(),
                why: why(&node.name)?,
            })
        })
        .collect()
}
