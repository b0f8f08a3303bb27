//! The fields of Kubernetes objects that portwatch reads, and how they become model data.

mod node;
mod pod;
mod service;
mod spec;
mod workload;

use portwatch_model::ObjectRef;
use portwatch_model::cluster::Labels;
use serde::Deserialize;

pub(crate) use node::Node;
pub(crate) use pod::Pod;
pub(crate) use service::Service;
pub(crate) use workload::Workload;

use crate::time::Stamp;

/// Any object or list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Versioned {
    pub(crate) metadata: Version,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Version {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    generate_name: String,
    namespace: String,
    uid: String,
    labels: Labels,
    annotations: Annotations,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<Stamp>,
    deletion_timestamp: Option<Stamp>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "portwatch.kube/ignore")]
    ignore: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    uid: String,
    kind: String,
    name: String,
    controller: bool,
}

impl Metadata {
    /// An object in a manifest has no uid, and may have no namespace.
    fn object(&self, api_version: &str, kind: &str) -> ObjectRef {
        let text = |text: &str| portwatch_model::printable(text.as_bytes());
        let given = |field: &str| (!field.is_empty()).then(|| text(field));
        ObjectRef {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: given(&self.namespace),
            name: given(&self.name).unwrap_or_else(|| text(&self.generate_name)),
            uid: given(&self.uid),
        }
    }
}
