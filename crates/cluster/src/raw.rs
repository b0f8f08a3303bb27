//! The one type that kube's `Api` carries: an object as text.

use std::borrow::Cow;

use kube::api::{ApiResource, ObjectMeta};
use kube::core::{DynamicResourceScope, GroupVersionKind};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::ApiError;
use crate::objects::Versioned;

/// An object of any kind, which is read into a small struct later. kube would fail a whole list for one object that
/// does not fit its type. With `METADATA`, the server sends only that.
#[derive(Clone, Debug)]
pub(crate) struct Raw<const METADATA: bool = false> {
    /// Only the name, the uid and the version.
    pub(crate) metadata: ObjectMeta,
    json: Box<RawValue>,
}

/// An object's metadata alone.
pub(crate) type RawMetadata = Raw<true>;

pub(crate) fn resource(group: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)
}

impl<const METADATA: bool> Raw<METADATA> {
    pub(crate) fn of(object: &impl Serialize) -> Result<Self, ApiError> {
        Ok(Raw {
            metadata: ObjectMeta::default(),
            json: to_raw_value(object)?,
        })
    }

    pub(crate) fn json(&self) -> &[u8] {
        self.json.get().as_bytes()
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(self.json())?)
    }
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Versioned { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let metadata = ObjectMeta {
            name: Some(metadata.name),
            uid: Some(metadata.uid),
            resource_version: Some(metadata.resource_version),
            ..ObjectMeta::default()
        };
        Ok(Raw { metadata, json })
    }
}

impl<const METADATA: bool> Serialize for Raw<METADATA> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<const METADATA: bool> kube::Resource for Raw<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
