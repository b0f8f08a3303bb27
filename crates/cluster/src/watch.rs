//! List and watch. Each object becomes model data as it arrives.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::api::{Api, PATIENCE, Status, escaped, one_line};
use crate::fault::{Backoff, Fault, jittered};
use crate::items::Items;
use crate::objects::Versioned;
use crate::{ApiError, Cluster};
use portwatch_model::LimitKind;

/// The server sends a bookmark about once a minute, so a longer silence may be a dead connection.
const SILENCE: Duration = Duration::from_secs(100);
/// A watch that lasts this long has worked, and resets the back-off.
const STEADY: Duration = Duration::from_secs(10);

/// A collection of objects, and how to read one.
pub(crate) struct Resource<T> {
    /// The plural, as RBAC names it.
    pub(crate) name: &'static str,
    /// Of the collection. It ends in a query, which may be empty.
    pub(crate) path: String,
    pub(crate) read: fn(&[u8]) -> serde_json::Result<T>,
}

/// How much of each object a list fetches.
#[derive(Clone, Copy, Default)]
pub enum Fields {
    #[default]
    Whole,
    /// Names and labels. Most of a Node is its status, with its list of images.
    Metadata,
}

/// What a watch reports.
#[derive(Debug)]
pub(crate) enum Update<T> {
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
    /// Also when the first list fails.
    Lost,
}

/// The changes that a watch reports. Dropping it ends the watch.
pub struct Watch<T>(mpsc::Receiver<T>);

impl<T> Watch<T> {
    pub(crate) fn new() -> (mpsc::Sender<T>, Watch<T>) {
        let (sender, receiver) = mpsc::channel(64);
        (sender, Watch(receiver))
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> T {
        match self.0.recv().await {
            Some(change) => change,
            None => std::future::pending().await,
        }
    }

    /// A change that has already arrived.
    pub fn try_next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

impl<T> Resource<T> {
    /// Every object, and the version to watch from. Any `version` is served from the API server's cache, which spares
    /// etcd; the answer is no older than it.
    pub(crate) async fn list(
        &self,
        api: &Api,
        version: &str,
        fields: Fields,
    ) -> Result<(Vec<T>, String), ApiError> {
        let path = format!(
            "{}&resourceVersion={}&resourceVersionMatch=NotOlderThan",
            self.path,
            escaped(version)
        );
        let answer = match fields {
            Fields::Whole => api.stream(&path).await,
            Fields::Metadata => api.stream_metadata(&path).await,
        };
        let mut answer = answer.map_err(|error| self.explain(error))?;
        let (mut items, mut objects) = (Items::default(), Vec::new());
        while let Some(chunk) = answer.chunk(PATIENCE).await? {
            items.feed(chunk.as_ref(), &mut |json| {
                objects.extend(self.read_or_warn(json))
            });
        }
        Ok((
            objects,
            serde_json::from_slice::<Versioned>(&items.envelope)?
                .metadata
                .resource_version,
        ))
    }

    fn explain(&self, error: ApiError) -> ApiError {
        if self.name == "portmaps" {
            error.or_no_crd()
        } else {
            error
        }
    }

    /// One object that cannot be read must not hide the others.
    fn read_or_warn(&self, json: &[u8]) -> Option<T> {
        let warn = |error: &serde_json::Error| {
            let name = serde_json::from_slice::<Versioned>(json)
                .unwrap_or_default()
                .metadata
                .name;
            tracing::warn!(
                "Skipped {}/{}, which cannot be read: {}.",
                self.name,
                one_line(&name),
                one_line(&error.to_string())
            );
        };
        (self.read)(json).inspect_err(warn).ok()
    }
}

pub(crate) fn spawn<T: Send + 'static, U: Send + 'static>(
    cluster: &Cluster,
    resource: Resource<T>,
    sender: mpsc::Sender<U>,
    wrap: impl Fn(Update<T>) -> U + Send + Sync + 'static,
) {
    let wrap = Box::new(wrap);
    let kind = if resource.name == "portmaps" {
        LimitKind::PortMap
    } else {
        LimitKind::ApiServer
    };
    let fault = cluster.fault(kind, &format!("watch {}", resource.name));
    let (api, version, backoff) = (cluster.api.clone(), "0".into(), Backoff::default());
    let watcher = Watcher {
        api,
        resource,
        sender: sender.clone(),
        wrap,
        fault,
        backoff,
        version,
        is_lost: false,
    };
    tokio::spawn(async move {
        tokio::select! {
            () = watcher.run() => {}
            () = sender.closed() => {}
        }
    });
}

struct Watcher<T, U> {
    api: Api,
    resource: Resource<T>,
    sender: mpsc::Sender<U>,
    wrap: Box<dyn Fn(Update<T>) -> U + Send + Sync>,
    fault: Fault,
    backoff: Backoff,
    version: String,
    is_lost: bool,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T, U> Watcher<T, U> {
    async fn run(mut self) {
        loop {
            let Err(error) = self.list_and_watch().await;
            if !std::mem::replace(&mut self.is_lost, true) {
                self.send(Update::Lost).await;
            }
            match error.code() {
                // The server has forgotten the version. That is routine.
                Some(410) => {}
                // The version is ahead of the server's, as after etcd is restored.
                Some(504) if self.version != "0" => self.version = "0".into(),
                _ => self.fault.raise(&error),
            }
            sleep(self.backoff.after(&error)).await;
        }
    }

    async fn send(&self, update: Update<T>) {
        let _ = self.sender.send((self.wrap)(update)).await;
    }

    async fn list_and_watch(&mut self) -> Result<std::convert::Infallible, ApiError> {
        let (objects, version) = self
            .resource
            .list(&self.api, &self.version, Fields::Whole)
            .await?;
        (self.version, self.is_lost) = (version, false);
        self.send(Update::Listed(objects)).await;
        loop {
            let began = Instant::now();
            let result = self.watch().await;
            if began.elapsed() >= STEADY {
                self.backoff = Backoff::default();
            } else if result.is_ok() {
                sleep(self.backoff.next()).await;
            }
            result?;
        }
    }

    async fn watch(&mut self) -> Result<(), ApiError> {
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
            self.resource.path,
            escaped(&self.version),
            jittered(Duration::from_secs(1200)).as_secs()
        );
        let mut answer = self
            .api
            .stream(&path)
            .await
            .map_err(|error| self.resource.explain(error))?;
        self.fault.clear();
        let mut line = Vec::new();
        loop {
            let chunk = match answer.chunk(SILENCE).await {
                Ok(Some(chunk)) => chunk,
                // Proxies cut long requests. If the server is gone, the next request says so.
                Ok(None) | Err(_) => return Ok(()),
            };
            for part in chunk.as_ref().split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    self.take(&std::mem::take(&mut line)).await?;
                }
            }
        }
    }

    async fn take(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let line: Line = serde_json::from_slice(line)?;
        let json = line.object.get().as_bytes();
        let update = match line.r#type {
            "ERROR" => {
                return Err(serde_json::from_slice::<Status>(json)?.into_error(Duration::ZERO));
            }
            "ADDED" | "MODIFIED" => self.resource.read_or_warn(json).map(Update::Applied),
            "DELETED" => self.resource.read_or_warn(json).map(Update::Deleted),
            _ => None,
        };
        self.version = serde_json::from_slice::<Versioned>(json)?
            .metadata
            .resource_version;
        if let Some(update) = update {
            self.send(update).await;
        }
        Ok(())
    }
}
