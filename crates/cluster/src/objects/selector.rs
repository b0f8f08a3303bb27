//! A selector of labels.

use portwatch_model::cluster::{Labels, Operator, Requirement, Selector};
use serde::{Deserialize, Serialize};

/// As Kubernetes spells it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Expression>,
}

/// One of a selector's conditions.
#[derive(Deserialize, Serialize)]
pub(super) struct Expression {
    key: String,
    #[serde(with = "OperatorName")]
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Operator")]
enum OperatorName {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

pub(super) fn of_expressions(expressions: &[Expression]) -> Selector {
    let requirement = |it: &Expression| Requirement {
        key: it.key.clone(),
        operator: it.operator,
        values: it.values.clone(),
    };
    Selector(expressions.iter().map(requirement).collect())
}

impl LabelSelector {
    pub(super) fn to_model(&self) -> Selector {
        let mut selector = Selector::exactly(self.match_labels.clone());
        selector.0.extend(of_expressions(&self.match_expressions).0);
        selector.0.shrink_to_fit();
        selector
    }

    pub(super) fn of(selector: &Selector) -> LabelSelector {
        let expression = |it: &Requirement| Expression {
            key: it.key.clone(),
            operator: it.operator,
            values: it.values.clone(),
        };
        match selector.as_labels() {
            Some(match_labels) => LabelSelector {
                match_labels,
                ..LabelSelector::default()
            },
            None => LabelSelector {
                match_expressions: selector.0.iter().map(expression).collect(),
                ..LabelSelector::default()
            },
        }
    }
}
