//! The FindingLog: the ages and the history of the controller's findings, which no node's map has.

pub(super) mod stored;
#[cfg(test)]
mod tests;

use kube::Api;
use kube::api::{Patch, PatchParams};
use portwatch_model::{FindingLog, LimitKind};
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::writer::{GAP, HEARTBEAT};
use crate::collection::Collection;
use crate::fault::{Backoff, Fault};
use crate::raw::Raw;
use crate::{ApiError, Cluster};

/// There is one.
const NAME: &str = "controller";

/// The handle of the task that writes the log.
pub struct LogWriter {
    wanted: watch::Sender<Option<FindingLog>>,
    task: JoinHandle<()>,
    inherited: mpsc::Receiver<Option<FindingLog>>,
}

impl Cluster {
    /// None where no controller has written one, or its CustomResourceDefinition is missing.
    pub async fn read_finding_log(&self) -> Result<Option<FindingLog>, ApiError> {
        let mut logs = Collection::new(stored::resource(), stored::read_object);
        logs.field_selector = Some(format!("metadata.name={NAME}"));
        match logs.list(self).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            logs => Ok(logs?.pop().flatten()),
        }
    }

    pub fn write_finding_log(&self) -> LogWriter {
        let (wanted, wishes) = watch::channel(None);
        let (heir, inherited) = mpsc::channel(1);
        let fault = self.fault(LimitKind::ApiServer, "keep the controller's FindingLog");
        let cluster = self.clone();
        let task = tokio::spawn(async move {
            let _ = heir.send(inherit(&cluster, &fault).await).await;
            keep_written(&cluster, &fault, wishes).await;
        });
        LogWriter {
            wanted,
            task,
            inherited,
        }
    }
}

impl LogWriter {
    /// It is written if it differs from the last, at most every 10 s.
    pub fn show(&self, log: FindingLog) {
        self.wanted
            .send_if_modified(|wanted| wanted.replace(log) != *wanted);
    }

    /// What the last controller left. It is ready once, and never again. Safe to cancel.
    pub async fn inherited(&mut self) -> Option<FindingLog> {
        match self.inherited.recv().await {
            Some(log) => log,
            None => std::future::pending().await,
        }
    }

    /// Writes what has changed since the last write. Returns after one attempt, or at `deadline`.
    pub async fn finish(self, deadline: impl Into<Instant>) {
        drop(self.wanted);
        let _ = timeout_at(deadline.into(), self.task).await;
    }
}

/// A log that could not be read must not be written over, so this waits for an answer.
async fn inherit(cluster: &Cluster, fault: &Fault) -> Option<FindingLog> {
    let mut backoff = Backoff::default();
    loop {
        match cluster.read_finding_log().await {
            Ok(log) => return log,
            Err(error) => {
                fault.raise(&error);
                sleep(backoff.after(&error)).await;
            }
        }
    }
}

async fn keep_written(
    cluster: &Cluster,
    fault: &Fault,
    mut wanted: watch::Receiver<Option<FindingLog>>,
) {
    let (mut written, mut backoff) = (None, Backoff::default());
    let (mut earliest, mut heartbeat) = (Instant::now(), Instant::now());
    loop {
        let log = wanted.borrow_and_update().clone();
        let due = if log == written { heartbeat } else { earliest };
        let is_last = tokio::select! {
            result = wanted.changed() => if result.is_ok() { continue } else { true },
            () = sleep_until(due), if log.is_some() => false,
        };
        match &log {
            Some(news) if !is_last || log != written => match store(cluster, news).await {
                Ok(()) => {
                    fault.clear();
                    (written, backoff) = (log, Backoff::default());
                    (earliest, heartbeat) = (Instant::now() + GAP, Instant::now() + HEARTBEAT);
                }
                Err(error) => {
                    fault.raise(&error);
                    (written, earliest) = (None, Instant::now() + backoff.after(&error));
                }
            },
            _ => {}
        }
        if is_last {
            return;
        }
    }
}

/// Two controllers that overlap write the same, so the later write may win.
async fn store(cluster: &Cluster, log: &FindingLog) -> Result<(), ApiError> {
    let resource = stored::resource();
    let body = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": NAME},
        "status": stored::Status::fitted(log, cluster.now()),
    });
    let logs = Api::<Raw>::all_with(cluster.client.clone(), &resource);
    logs.patch(
        NAME,
        &PatchParams::apply("portwatch").force(),
        &Patch::Apply(body),
    )
    .await?;
    Ok(())
}
