//! A collection of objects, and a one-off list of it.

use std::time::Duration;

use kube::Resource;
use kube::api::{ApiResource, ListParams, Request, VersionMatch};
use portwatch_model::LimitKind;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::one_line;
use crate::objects::Versioned;
use crate::raw::Raw;
use crate::{ApiError, Cluster, portmap};

/// How often a list is tried again after a 429, which the server also answers while it fills its cache of a kind.
const RETRIES: usize = 3;
/// Somebody waits at a terminal.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// kube's own list would go through each object twice more.
#[derive(Deserialize)]
struct List<'a> {
    // With this, a missing list is an error, and a null one is empty.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
}

/// Which objects, and how to read one.
pub(crate) struct Collection<T> {
    pub(crate) resource: ApiResource,
    /// Only for a one-off list.
    pub(crate) namespace: Option<String>,
    pub(crate) field_selector: Option<String>,
    pub(crate) label_selector: Option<String>,
    /// For a watch: a list with nothing in it counts only if this Node exists.
    pub(crate) of_node: Option<String>,
    /// For a watch: drops from a list, as it grows, what need not be kept.
    pub(crate) thin: fn(&mut Vec<T>),

    /// For a watch: the server is to send nothing of an object but its metadata.
    pub(crate) is_metadata_only: bool,
    read: fn(&[u8]) -> serde_json::Result<T>,
}

impl<T> Collection<T> {
    pub(crate) fn new(resource: ApiResource, read: fn(&[u8]) -> serde_json::Result<T>) -> Self {
        Collection {
            resource,
            namespace: None,
            field_selector: None,
            label_selector: None,
            of_node: None,
            thin: |_| {},

            is_metadata_only: false,
            read,
        }
    }

    pub(crate) fn limit_kind(&self) -> LimitKind {
        if self.resource == portmap::resource() {
            LimitKind::PortMap
        } else {
            LimitKind::ApiServer
        }
    }

    pub(crate) fn explain(&self, error: ApiError) -> ApiError {
        if self.limit_kind() == LimitKind::PortMap {
            error.or_no_crd()
        } else {
            error
        }
    }

    /// One object that cannot be read must not hide the others.
    pub(crate) fn read_or_warn(&self, json: &[u8]) -> Option<T> {
        let warn = |error: &serde_json::Error| {
            let Versioned { metadata } = serde_json::from_slice(json).unwrap_or_default();
            tracing::warn!(
                "Skipped {}/{}, which cannot be read: {}.",
                self.resource.plural,
                one_line(&metadata.name),
                one_line(&error.to_string())
            );
        };
        (self.read)(json).inspect_err(warn).ok()
    }

    /// From the API server's cache, which spares etcd. That rules out pages, and a streaming list would need the
    /// right to watch.
    pub(crate) async fn list(&self, cluster: &Cluster) -> Result<Vec<T>, ApiError> {
        let path = Request::new(Raw::<false>::url_path(
            &self.resource,
            self.namespace.as_deref(),
        ));
        let parameters = ListParams {
            field_selector: self.field_selector.clone(),
            label_selector: self.label_selector.clone(),
            resource_version: Some("0".into()),
            version_match: Some(VersionMatch::NotOlderThan),
            ..ListParams::default()
        };
        let mut retries = 0;
        let text = loop {
            let request = path.list(&parameters);
            let answer = cluster
                .client
                .request_text(request.map_err(kube::Error::BuildRequest)?);
            let answer = tokio::time::timeout(cluster.request_timeout, answer).await;
            let answer = answer.map_err(|_| ApiError::Silent)?;
            match answer.map_err(ApiError::from) {
                Err(error) if error.code() == Some(429) && retries < RETRIES => {
                    retries += 1;
                    tokio::time::sleep(error.retry_after().min(LONGEST_WAIT)).await;
                }
                result => break result.map_err(|error| self.explain(error))?,
            }
        };
        let objects = serde_json::from_str::<List>(&text)?
            .items
            .into_iter()
            .flatten();
        Ok(objects
            .filter_map(|it| self.read_or_warn(it.get().as_bytes()))
            .collect())
    }
}
