//! Nodes whose ports are not, or not all, known.

use portwatch_model::cluster::{ClusterView, Node, Replicas, Template};

/// Why a node's ports are not all known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blindness {
    Missing,
    Stale,
    /// The API server says that the node is not Ready.
    NotReady,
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
            Blindness::NotReady => "not-ready",
            Blindness::Unreadable(_) => "unreadable",
            Blindness::Cut => "cut",
            Blindness::Limited => "limited",
        }
    }

    pub(super) fn sentence(&self, nodes: &str) -> String {
        match self {
            Blindness::Missing => {
                format!("There is no port map for {nodes}: is the agent running there?")
            }
            Blindness::Stale => format!(
                "The port map of {nodes} is stale: its agent has stopped, or has not written for 15 minutes."
            ),
            Blindness::NotReady => {
                format!("The port map of {nodes} may be out of date, since the node is not Ready.")
            }
            Blindness::Unreadable(why) => format!("The port map of {nodes} cannot be read: {why}."),
            Blindness::Cut => {
                format!("The port map of {nodes} is cut short: an owner has too many ports.")
            }
            Blindness::Limited => {
                format!("The agent on {nodes} may miss listeners on the host network.")
            }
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

/// None for a node that cannot run the agent.
pub(crate) fn blindness(view: &ClusterView, node: &Node) -> Option<Blindness> {
    match (view.maps.get(&node.name), view.recent_map(&node.name)) {
        _ if !node.can_run_agent() => None,
        (None, _) => Some(Blindness::Missing),
        (Some(Err(error)), _) => Some(Blindness::Unreadable(error.clone())),
        (_, None) => Some(Blindness::Stale),
        _ if node.is_down => Some(Blindness::NotReady),
        (_, Some(map)) if !map.cuts.is_empty() => Some(Blindness::Cut),
        (_, Some(map)) => map.agent.misses_listeners.then_some(Blindness::Limited),
    }
}

pub fn unseen(view: &ClusterView) -> Vec<Unseen> {
    let of = |node: &Node| {
        Some(Unseen {
            node: node.name.clone(),
            why: blindness(view, node)?,
        })
    };
    view.nodes.values().filter_map(of).collect()
}
