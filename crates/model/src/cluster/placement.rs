//! Nodes, and which of them a pod may land on.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::{Families, Time};

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// Matches labels that meet every requirement, so an empty one matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub Vec<Requirement>);

/// One condition on a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

/// How a [`Requirement`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Requirement {
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed =
            || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || {
            Some((
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl Selector {
    pub fn exactly(labels: Labels) -> Selector {
        let equals = |(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
        };
        Selector(labels.into_iter().map(equals).collect())
    }

    /// How many values a comparison with it can meet.
    pub fn size(&self) -> usize {
        self.0.iter().map(|it| 1 + it.values.len()).sum()
    }

    /// The labels that it asks for, if it does nothing else.
    pub fn as_labels(&self) -> Option<Labels> {
        let pair = |it: &Requirement| match (it.operator, &it.values[..]) {
            (Operator::In, [value]) => Some((it.key.clone(), value.clone())),
            _ => None,
        };
        let labels: Labels = self.0.iter().map(pair).collect::<Option<_>>()?;
        (labels.len() == self.0.len()).then_some(labels)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| {
            requirement.accepts(labels.get(&requirement.key).map(String::as_str))
        })
    }
}

/// A Node, as far as it decides which pods land there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    /// Those that keep new pods away. A cordon counts as its taint.
    pub taints: Vec<Taint>,
    /// Its InternalIPs.
    pub addresses: Vec<IpAddr>,
    /// Its Ready condition is False or Unknown.
    pub is_down: bool,
    /// When that last changed.
    pub readiness_changed: Time,
    /// The 34 of v1.34.1.
    pub kubelet_minor: Option<u32>,
}

impl Node {
    /// Those that its pods most likely have too. Both, where its addresses are not known.
    pub fn families(&self) -> Families {
        if self.addresses.is_empty() {
            Families::BOTH
        } else {
            Families::of(&self.addresses)
        }
    }

    /// Windows, Fargate and virtual nodes cannot.
    pub fn can_run_agent(&self) -> bool {
        let label = |key: &str| self.labels.get(key).map(String::as_str);
        label("kubernetes.io/os").is_none_or(|os| os == "linux")
            && label("eks.amazonaws.com/compute-type") != Some("fargate")
            && label("type") != Some("virtual-kubelet")
    }
}

/// One of a node's taints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// One of a pod's tolerations. None matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        [
            (&self.key, &taint.key),
            (&self.value, &taint.value),
            (&self.effect, &taint.effect),
        ]
        .into_iter()
        .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == actual))
    }
}

/// One term of a required node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTerm {
    pub labels: Selector,
    /// On `metadata.name`, the only field that a term can match.
    pub name: Selector,
}

/// Which nodes a pod may land on, leaving resources and other pods aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    pub node_name: Option<String>,
    pub node_selector: Selector,
    /// If there are any, one must match.
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// Just these nodes, whatever their taints. With None, every node.
    pub fn on(nodes: Option<Vec<String>>) -> Placement {
        let term = |values| NodeTerm {
            labels: Selector::default(),
            name: Selector(vec![Requirement {
                key: "metadata.name".into(),
                operator: Operator::In,
                values,
            }]),
        };
        Placement {
            terms: nodes.map(term).into_iter().collect(),
            tolerations: vec![Toleration::default()],
            ..Placement::default()
        }
    }

    pub fn admits(&self, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            !(term.labels.0.is_empty() && term.name.0.is_empty())
                && term.labels.matches(&node.labels)
                && term
                    .name
                    .0
                    .iter()
                    .all(|requirement| requirement.accepts(Some(&node.name)))
        };
        // A pod that names its node passes the scheduler by, and the kubelet heeds only NoExecute.
        let mut taints = node
            .taints
            .iter()
            .filter(|taint| self.node_name.is_none() || taint.effect == "NoExecute");
        self.node_name
            .as_ref()
            .is_none_or(|name| *name == node.name)
            && (self.terms.is_empty() || self.terms.iter().any(matches))
            && self.node_selector.matches(&node.labels)
            && taints.all(|taint| {
                self.tolerations
                    .iter()
                    .any(|toleration| toleration.tolerates(taint))
            })
    }
}
