//! The requests that create an Event or continue its series.

use std::collections::BTreeSet;
use std::sync::Mutex;

use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use portwatch_model::{Finding, ObjectRef, Time};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Reporter;
use super::earlier::names_strangers;
use super::name::{Facts, REDACTED, REPLACEMENT, name};
use super::queue::{Job, Outcome};
use crate::ApiError;
use crate::lock::lock;
use crate::raw::{Raw, resource};
use crate::time::Stamp;

const NOTE_BYTES: usize = 1024;
const INSTANCE_BYTES: usize = 128;

/// Makes the requests of one reporter.
pub(super) struct Sender {
    pub(super) client: kube::Client,
    pub(super) reporter: Reporter,
    pub(super) instance: String,
    pub(super) redact: bool,
    /// The names of an earlier release's Events that have been replaced.
    pub(super) replaced: Mutex<BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    event_time: Option<Stamp>,
    series: Option<Series>,
    #[serde(default)]
    note: String,
    related: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    count: u32,
    last_observed_time: Stamp,
}

impl Sender {
    pub(super) async fn send(&self, job: &Job) -> Outcome {
        let error = match self.store(job).await {
            Ok(outcome) => return outcome,
            Err(error) => error,
        };
        let ApiError::Refused {
            code,
            message,
            namespace_is_ending,
            ..
        } = &error
        else {
            // A webhook that hangs keeps the server silent.
            return match error {
                ApiError::Silent => Outcome::Refused(error),
                _ => Outcome::Outage(error),
            };
        };
        match code {
            _ if *namespace_is_ending => Outcome::Moot,
            404 => Outcome::Moot,
            400 | 413 | 422 => Outcome::Rejected(error),
            // A webhook may answer with any code.
            401 | 429 | 502 | 503 if !message.contains("webhook") => Outcome::Outage(error),
            _ => Outcome::Refused(error),
        }
    }

    fn note(&self, finding: &Finding) -> String {
        note(finding.problem.for_event(self.redact))
    }

    /// An Event with the plain name goes on if it says no more than the redacted one would, so that `redact` does not double it.
    async fn name(&self, events: &Api<Raw>, finding: &Finding) -> Result<String, ApiError> {
        let plain = name(self.reporter, finding);
        if !self.redact {
            return Ok(plain);
        }
        let stored = read_if_there(events, &plain).await?;
        let is_redacted =
            stored.is_some_and(|it| it.related.is_none() && it.note == self.note(finding));
        Ok(if is_redacted { plain } else { plain + REDACTED })
    }

    async fn store(&self, job: &Job) -> Result<Outcome, ApiError> {
        let resource = resource("events.k8s.io", "Event", "events");
        let events = Api::namespaced_with(self.client.clone(), namespace(&job.finding), &resource);
        let name = self.name(&events, &job.finding).await?;
        let replacement = format!("{name}{REPLACEMENT}");
        // An Event that was replaced expires, and then a new process must not take up its name again.
        let words = &job.finding.problem;
        let may_be_replaced = job.stored == 0 && words.for_event(false) != words.message;
        let is_known = lock(&self.replaced).contains(&name);
        let is_replaced =
            is_known || may_be_replaced && read_if_there(&events, &replacement).await?.is_some();
        if !is_replaced && let Some(outcome) = self.store_as(&events, &name, job).await? {
            return Ok(outcome);
        }
        lock(&self.replaced).insert(name);
        let outcome = self.store_as(&events, &replacement, job).await?;
        Ok(outcome.unwrap_or(Outcome::Moot))
    }

    /// None if an Event of this name is there, and must not be renewed.
    async fn store_as(
        &self,
        events: &Api<Raw>,
        name: &str,
        job: &Job,
    ) -> Result<Option<Outcome>, ApiError> {
        let count = job.stored.saturating_add(job.unsent);
        if job.stored > 0 {
            match continue_series(events, name, count, job.last).await {
                // It has expired.
                Err(error) if error.code() == Some(404) => {}
                result => return result.map(Some),
            }
        }
        let event = Raw::of(&self.event(job, name))?;
        let created = events.create(&PostParams::default(), &event).await;
        match created.map_err(ApiError::from) {
            Err(error) if error.code() == Some(409) => {}
            result => return result.map(|_| Some(Outcome::Stored(count))),
        }
        let stored = read(events, name).await?;
        if !name.ends_with(REPLACEMENT) && names_strangers(&stored.note, &job.finding) {
            return Ok(None);
        }
        let first = stored.event_time.unwrap_or_default().0;
        let (known, last) = stored.series.map_or((1, first), |series| {
            (series.count, series.last_observed_time.0)
        });
        if last >= job.last {
            return Ok(Some(Outcome::Found(known, crate::time::now().since(last))));
        }
        // With the same first time it is this very Event, from a request whose answer was lost.
        let count = if first == job.first {
            count.max(known.saturating_add(1))
        } else {
            known.saturating_add(job.unsent)
        };
        continue_series(events, name, count, job.last)
            .await
            .map(Some)
    }

    fn event(&self, job: &Job, name: &str) -> Value {
        let (finding, instance) = (&job.finding, &self.instance);
        let count = job.stored.saturating_add(job.unsent);

        json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace(finding), "annotations": Facts::of(finding)},
            "eventTime": Stamp(job.first),
            "series": (count > 1).then(|| series(count, job.last)),
            "type": finding.reason.severity().event_type(),
            "reason": finding.reason.as_str(),
            "action": "Diagnose",
            "note": self.note(finding),
            "regarding": reference(&finding.on),
            "related": finding.related_pod(self.redact).map(|pod| reference(&pod.object())),
            "reportingController": self.reporter.name(),
            "reportingInstance": &instance[..instance.floor_char_boundary(INSTANCE_BYTES)],
        })
    }
}

async fn patch(events: &Api<Raw>, name: &str, fields: Value) -> Result<Raw, ApiError> {
    let patch = Patch::Merge(fields);
    Ok(events.patch(name, &PatchParams::default(), &patch).await?)
}

/// An empty patch reads the Event, which spares the right to read anyone else's. It does not put off its expiry.
async fn read(events: &Api<Raw>, name: &str) -> Result<Stored, ApiError> {
    patch(events, name, json!({})).await?.read()
}

async fn read_if_there(events: &Api<Raw>, name: &str) -> Result<Option<Stored>, ApiError> {
    match read(events, name).await {
        Err(error) if error.code() == Some(404) => Ok(None),
        stored => stored.map(Some),
    }
}

async fn continue_series(
    events: &Api<Raw>,
    name: &str,
    count: u32,
    last: Time,
) -> Result<Outcome, ApiError> {
    patch(events, name, json!({"series": series(count, last)})).await?;
    Ok(Outcome::Stored(count))
}

fn namespace(finding: &Finding) -> &str {
    finding.on.namespace.as_deref().unwrap_or("default")
}

fn series(count: u32, last: Time) -> Value {
    json!({"count": count.min(i32::MAX.unsigned_abs()), "lastObservedTime": Stamp(last)})
}

fn reference(object: &ObjectRef) -> Value {
    let ObjectRef {
        api_version,
        kind,
        namespace,
        name,
        uid,
    } = object;
    json!({"apiVersion": api_version, "kind": kind.as_str(), "namespace": namespace, "name": name, "uid": uid})
}

/// A long message loses its middle, since the fix is at its end.
pub(crate) fn note(message: &str) -> String {
    const GAP: &str = " ... ";
    const TAIL: usize = 300;
    if message.len() <= NOTE_BYTES {
        return message.into();
    }
    let head = &message[..message.floor_char_boundary(NOTE_BYTES - TAIL - GAP.len())];
    format!(
        "{head}{GAP}{}",
        &message[message.ceil_char_boundary(message.len() - TAIL)..]
    )
}

#[cfg(test)]
mod tests;
