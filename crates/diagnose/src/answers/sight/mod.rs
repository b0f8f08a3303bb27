//! What an answer has seen. Every command asks here before it says "none", "safe" or "well".

mod findings;
mod lists;
mod nodes;
mod plan;
mod pods;
mod policies;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::LimitKind;
use portwatch_model::cluster::{ClusterView, Node};

pub(super) use self::nodes::blindness;
pub use self::nodes::{Blindness, Unseen, agents_wanted, unseen};
pub(super) use self::pods::doubt_about;
use crate::wording::phrases::name_nodes;

/// What an answer is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    /// The host ports that are in use, or will be.
    HostPorts,
    /// Those, and what pods listen on.
    PodPorts,
    /// The open findings, and with a time those that closed within it.
    Findings(Option<Duration>),
    Silenced,
    /// Who calls some pods, and what they find.
    Callers,
}

/// How much it matters that something is not seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Remark,
    /// An all-clear says that it is one only in part.
    Caveat,
    /// There is no all-clear, unless the user accepts that.
    Gap,
}

/// What an answer leaves out.
#[derive(Debug, Default)]
pub struct Sight {
    pub unseen: Vec<Unseen>,
    notes: Vec<(Weight, String)>,
}

impl Sight {
    /// Of the whole view.
    pub fn of(view: &ClusterView, asked: Asked) -> Sight {
        Sight::of_nodes(view, asked, |_| true)
    }

    /// Where only the nodes that `matter` could change the answer.
    pub fn of_nodes(view: &ClusterView, asked: Asked, matter: impl Fn(&Node) -> bool) -> Sight {
        let (mut sight, nodes) = (
            Sight::default(),
            Vec::from_iter(view.nodes.values().filter(|it| matter(it))),
        );
        sight.note_lists(view, asked);
        sight.note_if_not_running(view);
        sight.note_nodes(view, &nodes, asked);
        match asked {
            Asked::HostPorts | Asked::Callers => {}
            Asked::PodPorts => sight.note_pod_ports(view, &nodes),
            Asked::Silenced => sight.note_silenced(view, &nodes),
            Asked::Findings(since) => {
                sight.note_findings(view, &nodes);
                since
                    .into_iter()
                    .for_each(|since| sight.note_history(view, &nodes, since));
            }
        }
        sight
    }

    /// Whether an answer that found nothing is a plain all-clear.
    pub fn is_whole(&self) -> bool {
        self.notes
            .iter()
            .all(|(weight, _)| *weight == Weight::Remark)
    }

    /// The notes of at least this weight.
    pub fn notes(&self, least: Weight) -> impl Iterator<Item = &String> {
        self.notes
            .iter()
            .filter(move |(weight, _)| *weight >= least)
            .map(|(_, text)| text)
    }

    pub fn add(&mut self, weight: Weight, text: String) {
        self.notes.push((weight, text));
    }

    /// What both have stands once.
    pub fn extend(&mut self, mut other: Sight) {
        self.unseen.extend(other.unseen);
        self.unseen.sort_by(|a, b| a.node.cmp(&b.node));
        self.unseen.dedup();
        other.notes.retain(|it| !self.notes.contains(it));
        self.notes.extend(other.notes);
    }

    /// A note on some nodes or pods, if there are any.
    fn add_for(
        &mut self,
        weight: Weight,
        names: &[impl AsRef<str>],
        text: impl FnOnce(String) -> String,
    ) {
        if !names.is_empty() {
            self.add(weight, text(name_nodes(names)));
        }
    }

    fn note_if_not_running(&mut self, view: &ClusterView) {
        let nodes = view.nodes.values().filter(|node| node.can_run_agent());
        let nodes = Vec::from_iter(nodes.map(|node| &node.name));
        let is_silent = |node: &&String| {
            view.recent_map(node).is_none() && !matches!(view.maps.get(*node), Some(Err(_)))
        };
        if nodes.iter().all(is_silent) {
            self.add_for(Weight::Gap, &nodes, |nodes| {
                format!(
                    "portwatch is not running on {nodes}, or writes no port maps. Check with `kubectl get pods -A -l app.kubernetes.io/name=portwatch`."
                )
            });
        }
    }

    fn note_nodes(&mut self, view: &ClusterView, nodes: &[&Node], asked: Asked) {
        let mut groups = BTreeMap::<Blindness, Vec<&str>>::new();
        for node in nodes {
            if let Some(why) = nodes::blindness(view, node) {
                groups.entry(why.clone()).or_default().push(&node.name);
                self.unseen.push(Unseen {
                    node: node.name.clone(),
                    why,
                });
            }
        }
        for (why, names) in groups {
            self.add_for(Weight::Gap, &names, |nodes| why.sentence(&nodes));
        }
        let mut limits = BTreeMap::<&LimitKind, (&str, BTreeSet<&str>)>::new();
        for map in nodes.iter().filter_map(|node| view.recent_map(&node.name)) {
            for limit in &map.agent.limits {
                limits
                    .entry(&limit.kind)
                    .or_insert((&limit.detail, BTreeSet::new()))
                    .1
                    .insert(&map.node);
            }
        }
        for (kind, (detail, names)) in limits {
            if let Some(weight) = weight_of_limit(kind, asked) {
                self.add_for(weight, &Vec::from_iter(names), |nodes| {
                    format!("The agent on {nodes} is limited. {detail}")
                });
            }
        }
    }
}

/// None where it has no bearing on the answer. A limit that hides host listeners also leaves its node unseen.
fn weight_of_limit(kind: &LimitKind, asked: Asked) -> Option<Weight> {
    match (asked, kind) {
        (Asked::Callers | Asked::Findings(_), LimitKind::Refusals) => Some(Weight::Caveat),
        (Asked::Callers, _) if kind.is_optional() => Some(Weight::Remark),
        _ if kind.is_optional() => None,
        (Asked::HostPorts, _) => Some(Weight::Remark),
        _ => Some(Weight::Caveat),
    }
}
