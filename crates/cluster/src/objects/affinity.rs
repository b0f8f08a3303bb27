//! The parts of a pod's spec that say where it may land.

use portwatch_model::cluster::{self, Labels, NodeTerm, Placement, Repels, Selector};
use serde::Deserialize;

use super::selector::{Expression, LabelSelector, of_expressions};

/// One of a pod's tolerations.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

/// A pod's affinity.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    pod_anti_affinity: Required<Vec<PodTerm>>,
    node_affinity: Required<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelectorTerm {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<LabelSelector>,
    match_label_keys: Vec<String>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
}

impl Affinity {
    pub(super) fn placement(
        &self,
        node_name: &str,
        node_selector: &Labels,
        tolerations: &[Toleration],
    ) -> Placement {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let term = |term: &NodeSelectorTerm| NodeTerm {
            labels: of_expressions(&term.match_expressions),
            name: of_expressions(&term.match_fields),
        };
        let toleration = |it: &Toleration| cluster::Toleration {
            key: given(&it.key),
            value: matches!(it.operator.as_str(), "" | "Equal").then(|| it.value.clone()),
            effect: given(&it.effect),
        };
        Placement {
            node_name: given(node_name),
            node_selector: Selector::exactly(node_selector.clone()),
            terms: self
                .node_affinity
                .required
                .node_selector_terms
                .iter()
                .map(term)
                .collect(),
            tolerations: tolerations.iter().map(toleration).collect(),
        }
    }

    pub(super) fn repels(&self, namespace: &str, labels: &Labels) -> Repels {
        let own = self.pod_anti_affinity.required.iter().filter(|term| {
            // An agent reads no Namespaces, so a selector of those is taken to include the pod's own.
            let is_here = term.namespace_selector.is_some()
                || term.namespaces.is_empty()
                || term.namespaces.iter().any(|name| name == namespace);
            let selects = |it: &LabelSelector| it.to_model().matches(labels);
            is_here && term.label_selector.as_ref().is_some_and(selects)
        });
        let is_by_revision = |term: &PodTerm| {
            term.match_label_keys
                .iter()
                .any(|key| key.ends_with("-hash"))
        };
        own.map(|term| {
            if is_by_revision(term) {
                Repels::OwnRevision
            } else {
                Repels::Siblings
            }
        })
        .max()
        .unwrap_or_default()
    }
}
