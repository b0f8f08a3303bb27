//! A Node.

use portwatch_model::cluster::{self, Taint};
use serde::Deserialize;

use super::metadata::Metadata;
use crate::time::Stamp;

/// A Node as the API server gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<NodeTaint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeTaint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Stamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    r#type: String,
    address: String,
}

impl Node {
    pub(crate) fn resource() -> kube::api::ApiResource {
        crate::raw::resource("", "Node", "nodes")
    }

    pub(crate) fn into_model(self) -> cluster::Node {
        let firm = self
            .spec
            .taints
            .into_iter()
            .filter(|taint| taint.effect != "PreferNoSchedule");
        let mut taints: Vec<_> = firm
            .map(|NodeTaint { key, value, effect }| Taint { key, value, effect })
            .collect();
        let cordon = Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        };
        if self.spec.unschedulable && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        let internal = self
            .status
            .addresses
            .iter()
            .filter(|address| address.r#type == "InternalIP");
        let addresses = internal
            .filter_map(|address| address.address.parse().ok())
            .collect();
        let ready = self
            .status
            .conditions
            .iter()
            .find(|it| it.r#type == "Ready");
        let minor = self.status.node_info.kubelet_version.split('.').nth(1);
        cluster::Node {
            is_down: ready.is_some_and(|it| it.status != "True"),
            readiness_changed: ready
                .and_then(|it| it.last_transition_time)
                .unwrap_or_default()
                .0,
            kubelet_minor: minor.and_then(|it| it.parse().ok()),
            name: self.metadata.name,
            labels: self.metadata.labels,
            taints,
            addresses,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_down_if_its_ready_condition_is_false_or_unknown() {
        for (kind, status, is_down) in [
            ("Ready", "True", false),
            ("Ready", "False", true),
            ("Ready", "Unknown", true),
            ("DiskPressure", "False", false),
        ] {
            let status = json!({"conditions": [{"type": kind, "status": status}], "nodeInfo": {"kubeletVersion": "v1.34.1-gke.1"}});
            let node: Node =
                serde_json::from_value(json!({"metadata": {"name": "a"}, "status": status}))
                    .unwrap();
            let node = node.into_model();
            assert_eq!((node.is_down, node.kubelet_minor), (is_down, Some(34)));
        }
    }
}
