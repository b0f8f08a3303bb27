//! The fields of Kubernetes objects that portwatch reads, and how they become model data.

mod pod;
mod spec;

use portwatch_model::cluster::Labels;
use serde::Deserialize;

pub(crate) use pod::Pod;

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
#[serde(default)]
struct OwnerReference {
    kind: String,
    name: String,
    controller: bool,
}
