//! Keeps a node's PortMap up to date.

use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use kube::api::PostParams;
use portwatch_model::cluster::{SLOW_WRITE_GAP, STALE_AFTER};
use portwatch_model::{Inherited, LimitKind, NodeMap};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::news::{News, Urgency};
use super::{read, stored, stored_status};
use crate::collection::Collection;
use crate::fault::{Backoff, Fault, jittered};
use crate::objects::Versioned;
use crate::raw::Raw;
use crate::watch::{Update, Watch, spawn};
use crate::{ApiError, Cluster};

pub(super) const GAP: Duration = Duration::from_secs(10);
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
struct Wanted {
    map: Option<Arc<NodeMap>>,
    is_last: bool,
}

/// The handle of the task that writes one PortMap.
pub struct MapWriter {
    wanted: watch::Sender<Wanted>,
    task: JoinHandle<()>,
    inherited: mpsc::Receiver<Inherited>,
}

impl Cluster {
    pub fn write_port_map(&self, node: &str) -> MapWriter {
        self.keep_port_map(node, false)
    }

    /// For a trial, which takes over what the map has open, and writes none.
    pub fn inherit_port_map(&self, node: &str) -> MapWriter {
        self.keep_port_map(node, true)
    }

    fn keep_port_map(&self, node: &str, is_trial: bool) -> MapWriter {
        let (wanted, wishes) = watch::channel(Wanted::default());
        let (heir, inherited) = mpsc::channel(1);
        let verb = if is_trial { "read" } else { "write" };
        let fault = self.fault(LimitKind::PortMap, &format!("{verb} this node's PortMap"));
        let task = Task {
            maps: Api::all_with(self.client.clone(), &stored::resource()),
            cluster: self.clone(),
            node: node.into(),
            fault,
            is_trial,
            node_uid: None,
            version: None,
        };
        MapWriter {
            wanted,
            task: tokio::spawn(task.run(wishes, heir)),
            inherited,
        }
    }
}

impl MapWriter {
    /// News is written within 10 s, and any other change within a minute.
    pub fn show(&self, mut map: NodeMap) {
        // That a map cannot be written is untrue of any that is.
        map.agent
            .limits
            .retain(|limit| limit.kind != LimitKind::PortMap);
        self.wanted.send_if_modified(|wanted| {
            let differs = wanted.map.as_deref() != Some(&map);
            if differs {
                wanted.map = Some(Arc::new(map));
            }
            differs
        });
    }

    /// What the previous agent left open, without PIDs. It is ready once, when the API server first
    /// answers, and never again. Safe to cancel.
    pub async fn inherited(&mut self) -> Inherited {
        match self.inherited.recv().await {
            Some(inherited) => inherited,
            None => std::future::pending().await,
        }
    }

    /// Writes the latest map now, marked as the last. Returns after one attempt, or at `deadline`.
    pub async fn finish(self, deadline: impl Into<Instant>) {
        if self.wanted.borrow().map.is_some() {
            self.wanted.send_modify(|wanted| wanted.is_last = true);
            let _ = timeout_at(deadline.into(), self.task).await;
        }
    }
}

struct Task {
    maps: Api<Raw>,
    cluster: Cluster,
    node: String,
    fault: Fault,
    is_trial: bool,
    node_uid: Option<String>,
    /// The stored object's, if there is one.
    version: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a, Status> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Value,
    status: Status,
}

impl Task {
    async fn run(mut self, mut wanted: watch::Receiver<Wanted>, heir: mpsc::Sender<Inherited>) {
        let _ = heir.send(self.inherit().await).await;
        if self.is_trial {
            self.fault.clear();
            return;
        }
        let (mut written, mut backoff) = (None::<(Arc<NodeMap>, Instant)>, Backoff::default());
        let (mut earliest, mut heartbeat) = (Instant::now(), Instant::now());
        let (sender, mut versions) = Watch::new();
        let (mut unused_sender, mut news) = (Some(sender), News::default());
        loop {
            let (map, is_last) = {
                let wanted = wanted.borrow_and_update();
                (wanted.map.clone(), wanted.is_last)
            };
            map.iter().for_each(|map| news.hear(map, Instant::now()));
            let due = earliest.max(match (&map, &written) {
                (Some(map), Some((last, at))) => match news.urgency(map, last) {
                    Urgency::Prompt => earliest,
                    Urgency::Slow => *at + SLOW_WRITE_GAP,
                    Urgency::Heartbeat => heartbeat,
                },
                _ => earliest,
            });
            if !is_last {
                tokio::select! {
                    result = wanted.changed() => if result.is_ok() { continue } else { return },
                    () = sleep_until(due), if map.is_some() => {}
                    update = versions.next() => {
                        if written.is_none() || !self.is_news(update) {
                            continue;
                        }
                        // The last write must not wait for a slow answer.
                        tokio::select! {
                            is_lost = self.is_lost() => if is_lost { written = None },
                            _ = wanted.wait_for(|it| it.is_last) => {}
                        }
                        continue;
                    }
                }
            }
            let Some(map) = map else { continue };
            match self.store(&map, is_last).await {
                Ok(()) if is_last => return,
                Ok(()) => {
                    self.fault.clear();
                    backoff = Backoff::default();
                    earliest = Instant::now() + GAP;
                    heartbeat = Instant::now() + HEARTBEAT - jittered(GAP);
                    written = Some((map, Instant::now()));
                    news.note_write();
                    // Before the first write there is nothing to lose, and a missing CRD would be reported twice.
                    if let Some(sender) = unused_sender.take() {
                        spawn(&self.cluster, self.own_map(), sender, |update| update);
                    }
                }
                Err(error) => {
                    self.fault.raise(&error);
                    if is_last {
                        return;
                    }
                    earliest = Instant::now() + backoff.after(&error);
                    heartbeat = earliest;
                }
            }
        }
    }

    async fn get(&self) -> Result<Raw, ApiError> {
        Ok(self.maps.get(&self.node).await?)
    }

    /// The version of this node's map, and nothing of its content.
    fn own_map(&self) -> Collection<String> {
        let mut map = Collection::new(stored::resource(), |json| {
            let Versioned { metadata } = serde_json::from_slice(json)?;
            Ok(metadata.resource_version)
        });
        map.field_selector = Some(format!("metadata.name={}", self.node));
        map.is_metadata_only = true;
        map
    }

    /// Whether the watch tells of anything but the version that is known.
    fn is_news(&self, update: Update<String>) -> bool {
        match update {
            Update::Listed(versions) => versions.first() != self.version.as_ref(),
            Update::Applied(version) => Some(version) != self.version,
            Update::Deleted(_) => true,
            // A list follows, once the server answers again.
            Update::Lost => false,
        }
    }

    /// Whether the map has been deleted, or a predecessor that was slow to stop has written its last over it.
    /// It asks the server, since the watch can lag behind this agent's own writes.
    async fn is_lost(&mut self) -> bool {
        match self.get().await.and_then(|it| it.read::<stored::PortMap>()) {
            Ok(stored) => {
                self.version = Some(stored.metadata.resource_version);
                stored.status.is_none_or(|status| status.agent.stopped)
            }
            Err(error) if error.code() == Some(404) => {
                (self.version, self.node_uid) = (None, None);
                true
            }
            // The watch will not tell of it again, and a needless write does no harm.
            Err(_) => true,
        }
    }

    async fn inherit(&mut self) -> Inherited {
        let mut backoff = Backoff::default();
        loop {
            match self.get().await.and_then(|it| it.read::<stored::PortMap>()) {
                Ok(stored) => {
                    self.version = Some(stored.metadata.resource_version);
                    // A trial never closes what is in the map, and so would take it up at every start.
                    let is_outdated = |it: &stored::Status| {
                        self.is_trial && self.cluster.now().since(it.heartbeat.0) > STALE_AFTER
                    };
                    let map = stored
                        .status
                        .filter(|status| !is_outdated(status))
                        .and_then(|status| read::map(&self.node, status).ok());
                    let inherited = |map: NodeMap| Inherited {
                        findings: map.findings,
                        silenced: map
                            .silenced
                            .into_iter()
                            .flat_map(|it| it.findings)
                            .map(|it| it.open)
                            .collect(),
                        refusals: map.refusals,
                        failing: map.failing.unwrap_or_default(),
                        losses: map.losses,
                        bindings: map.listeners.iter().map(|it| it.binding).collect(),
                        history: map.history,
                        calls: map.calls,
                    };
                    return map.map(inherited).unwrap_or_default();
                }
                Err(ApiError::Refused { code: 404, .. } | ApiError::Unreadable(_)) => {
                    return Inherited::default();
                }
                Err(error) => {
                    self.fault.raise(&error);
                    sleep(backoff.after(&error)).await;
                }
            }
        }
    }

    async fn store(&mut self, map: &NodeMap, is_last: bool) -> Result<(), ApiError> {
        match self.put(map, is_last).await {
            // Someone else wrote or deleted it. It is deleted with its Node, which may be back with a new uid.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {
                self.node_uid = None;
                self.version = match self.get().await {
                    Err(error) if error.code() == Some(404) => None,
                    stored => stored?.metadata.resource_version,
                };
                self.put(map, is_last).await
            }
            result => result,
        }
    }

    async fn put(&mut self, map: &NodeMap, is_last: bool) -> Result<(), ApiError> {
        if self.node_uid.is_none() {
            self.node_uid = self.cluster.node_uid(&self.node).await?;
        }
        let owner =
            json!({"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": self.node_uid});
        let body = Body {
            api_version: "portwatch.kube/v1",
            kind: "PortMap",
            metadata: json!({"name": self.node, "resourceVersion": self.version, "ownerReferences": [owner]}),
            status: stored_status(map, self.cluster.now(), is_last),
        };
        let (body, parameters) = (Raw::of(&body)?, PostParams::default());
        let stored = match self.version {
            Some(_) => self.maps.replace(&self.node, &parameters, &body).await?,
            None => {
                let created = self.maps.create(&parameters, &body).await;
                created.map_err(|error| ApiError::from(error).or_no_crd())?
            }
        };
        self.version = stored.metadata.resource_version;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
