//! An EndpointSlice.

use portwatch_model::cluster::{self, EndpointState, SliceKey, SlicePort};
use portwatch_model::{ObjectKey, ObjectKind, Port, printable};
use serde::Deserialize;

use super::metadata::Metadata;
use super::spec::ProtocolName;
use crate::shared::Shared;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

static NODE_NAMES: Shared<str> = Shared::new();

/// An EndpointSlice as the API server gives it. It writes an empty list as null.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct EndpointSlice {
    metadata: Metadata,
    ports: Option<Vec<EndpointPort>>,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointPort {
    name: String,
    protocol: ProtocolName,
    port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    target_ref: Target,
    node_name: String,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    kind: String,
    namespace: String,
    name: String,
}

impl EndpointSlice {
    pub(crate) fn into_model(self) -> (SliceKey, cluster::EndpointSlice) {
        let metadata = self.metadata;
        let port = |it: EndpointPort| {
            Some(SlicePort {
                port: Port::new(it.port)?,
                protocol: it.protocol.0,
                name: it.name,
            })
        };
        let endpoints = self.endpoints.into_iter().flatten();
        let mut endpoints =
            Vec::from_iter(endpoints.filter_map(|it| it.into_model(&metadata.namespace)));
        endpoints.shrink_to_fit();
        let slice = cluster::EndpointSlice {
            changed: metadata.changed(),
            ports: self.ports.into_iter().flatten().filter_map(port).collect(),
            endpoints,
        };
        let service = ObjectKey {
            namespace: metadata.namespace,
            kind: ObjectKind::Service,
            name: metadata
                .labels
                .get(SERVICE_LABEL)
                .cloned()
                .unwrap_or_default(),
        };
        (
            SliceKey {
                service,
                name: metadata.name,
            },
            slice,
        )
    }
}

impl Endpoint {
    /// Proxies go by `ready`. With `publishNotReadyAddresses` that is always true, and only `serving` tells of the pod.
    fn into_model(self, namespace: &str) -> Option<cluster::Endpoint> {
        let Conditions {
            ready,
            serving,
            terminating,
        } = self.conditions;
        let state = if ready == Some(false) {
            EndpointState::Withheld
        } else if serving == Some(false) || terminating == Some(true) {
            EndpointState::Published
        } else {
            EndpointState::Ready
        };
        // Whoever may write a slice can point it at another namespace's pod.
        let is_own_pod = self.target_ref.kind == "Pod" && self.target_ref.namespace == namespace;
        let pod = if is_own_pod {
            &self.target_ref.name
        } else {
            ""
        };
        Some(cluster::Endpoint {
            ip: self.addresses.first()?.parse().ok()?,
            pod: printable(pod.as_bytes()).into(),
            node: NODE_NAMES.of(self.node_name),
            state,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endpoint_gets_calls_by_its_ready_condition_and_the_last_write_dates_the_slice() {
        let endpoint = |name: &str, namespace: &str, conditions| json!({"addresses": ["10.0.0.1"], "conditions": conditions, "targetRef": {"kind": "Pod", "namespace": namespace, "name": name}});
        let slice = json!({
            "metadata": {"namespace": "shop", "labels": {"kubernetes.io/service-name": "web"}, "creationTimestamp": "1970-01-01T00:00:01Z",
                "managedFields": [{"time": "1970-01-01T00:00:09Z"}]},
            "ports": null,
            "endpoints": [
                endpoint("ready", "shop", json!({})),
                endpoint("published", "shop", json!({"ready": true, "serving": false})),
                endpoint("leaving", "shop", json!({"ready": false, "serving": true, "terminating": true})),
                endpoint("foreign", "bank", json!({"ready": true})),
            ],
        });
        let (key, slice) = serde_json::from_value::<EndpointSlice>(slice)
            .unwrap()
            .into_model();
        assert_eq!(
            (key.service.to_string().as_str(), slice.changed.0),
            ("Service shop/web", 9000)
        );
        assert_eq!(
            Vec::from_iter(slice.endpoints.iter().map(|it| (&*it.pod, it.state))),
            [
                ("ready", EndpointState::Ready),
                ("published", EndpointState::Published),
                ("leaving", EndpointState::Withheld),
                ("", EndpointState::Ready)
            ]
        );
    }
}
