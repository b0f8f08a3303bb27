//! What every object has.

use portwatch_model::cluster::Labels;
use portwatch_model::{ObjectRef, Time, WorkloadKind};
use serde::Deserialize;

use crate::time::Stamp;

/// Any object or list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Versioned {
    pub(crate) metadata: Version,
}

/// What names an object and its version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Version {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
}

/// An object's metadata.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) generate_name: String,
    pub(super) namespace: String,
    pub(super) uid: String,
    pub(super) labels: Labels,
    pub(super) annotations: Annotations,
    pub(super) owner_references: Vec<OwnerReference>,
    pub(super) creation_timestamp: Option<Stamp>,
    pub(super) deletion_timestamp: Option<Stamp>,
    pub(super) deletion_grace_period_seconds: Option<i64>,
    managed_fields: Vec<Writer>,
}

/// An entry of the managed fields.
#[derive(Deserialize)]
pub(crate) struct Writer {
    pub(crate) time: Option<Stamp>,
}

/// The annotations that portwatch reads.
#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "portwatch.kube/ignore")]
    pub(super) ignore: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub(super) mirror: Option<String>,
}

/// One of an object's owners.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OwnerReference {
    pub(super) api_version: String,
    pub(super) uid: String,
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) controller: bool,
}

impl Metadata {
    /// The owner that controls it, if that is of this kind.
    pub(super) fn controller(&self, kind: &WorkloadKind) -> Option<&OwnerReference> {
        let mut owners = self.owner_references.iter();
        owners.find(|owner| owner.controller && owner.kind == kind.as_str())
    }

    /// When the object was last written. Only its managed fields record that.
    pub(super) fn changed(&self) -> Time {
        let writes = self.managed_fields.iter().filter_map(|it| it.time);
        writes
            .chain(self.creation_timestamp)
            .map(|it| it.0)
            .max()
            .unwrap_or_default()
    }

    /// An object in a manifest has no uid, and may have no namespace.
    pub(super) fn object(&self, api_version: &str, kind: &str) -> ObjectRef {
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
