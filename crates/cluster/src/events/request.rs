//! The requests that create an Event or continue its series.

use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use portwatch_model::{Finding, ObjectRef, Time};
use serde::Deserialize;

use serde_json::{Value, json};

use super::Reporter;
use super::queue::{Job, Outcome};
use crate::ApiError;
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
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    event_time: Option<Stamp>,
    series: Option<Series>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    count: u32,
    last_observed_time: Stamp,
}

impl Sender {
    pub(super) async fn send(&self, job: &Job) -> Outcome {
        match self.store(job).await {
            Ok(count) => Outcome::Stored(count),
            Err(
                ApiError::Refused {
                    namespace_is_ending: true,
                    ..
                }
                | ApiError::Refused { code: 404, .. },
            ) => Outcome::Moot,
            Err(error @ ApiError::Refused { code: 403, .. }) => Outcome::Forbidden(error),
            Err(
                error @ ApiError::Refused {
                    code: 400 | 413 | 422,
                    ..
                },
            ) => Outcome::Rejected(error),
            Err(error) => Outcome::Outage(error),
        }
    }

    /// Returns the Event's count.
    async fn store(&self, job: &Job) -> Result<u32, ApiError> {
        let resource = resource("events.k8s.io", "Event", "events");
        let events = Api::namespaced_with(self.client.clone(), namespace(&job.finding), &resource);
        let name = name(self.reporter, &job.finding);
        let count = job.stored.saturating_add(job.unsent);
        if job.stored > 0 {
            match continue_series(&events, &name, count, job.last).await {
                // It has expired.
                Err(error) if error.code() == Some(404) => {}
                result => return result,
            }
        }
        let event = Raw::of(&event(job, self.reporter, &self.instance, self.redact))?;
        let created = events.create(&PostParams::default(), &event).await;
        match created.map_err(ApiError::from) {
            Err(error) if error.code() == Some(409) => {}
            result => return result.map(|_| count),
        }
        // An empty patch reads the Event, which spares the right to read anyone else's.
        let stored: Stored = patch(&events, &name, json!({})).await?.read()?;
        let first = stored.event_time.unwrap_or_default().0;
        let (known, last) = stored.series.map_or((1, first), |series| {
            (series.count, series.last_observed_time.0)
        });
        if last >= job.last {
            return Ok(known);
        }
        // With the same first time it is this very Event, from a request whose answer was lost.
        let count = if first == job.first {
            count.max(known.saturating_add(1))
        } else {
            known.saturating_add(job.unsent)
        };
        continue_series(&events, &name, count, job.last).await
    }
}

async fn patch(events: &Api<Raw>, name: &str, fields: Value) -> Result<Raw, ApiError> {
    let patch = Patch::Merge(fields);
    Ok(events.patch(name, &PatchParams::default(), &patch).await?)
}

async fn continue_series(
    events: &Api<Raw>,
    name: &str,
    count: u32,
    last: Time,
) -> Result<u32, ApiError> {
    patch(events, name, json!({"series": series(count, last)})).await?;
    Ok(count)
}

fn namespace(finding: &Finding) -> &str {
    finding.on.namespace.as_deref().unwrap_or("default")
}

/// A workload chooses part of the key, so the hash must not let it pick the name of another's Event.
fn name(reporter: Reporter, finding: &Finding) -> String {
    let hash = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{}\n{}", reporter.name(), finding.key()).as_bytes(),
    );
    hash.as_ref()
        .iter()
        .take(16)
        .fold("portwatch.".into(), |name, byte| {
            format!("{name}{byte:02x}")
        })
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

fn event(job: &Job, reporter: Reporter, instance: &str, redact: bool) -> Value {
    let finding = &job.finding;
    let count = job.stored.saturating_add(job.unsent);
    let holder = finding
        .holder
        .as_ref()
        .and_then(|holder| holder.pod())
        .filter(|_| !redact);
    json!({
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": name(reporter, finding), "namespace": namespace(finding)},
        "eventTime": Stamp(job.first),
        "series": (count > 1).then(|| series(count, job.last)),
        "type": finding.reason.severity().event_type(),
        "reason": finding.reason.as_str(),
        "action": "Diagnose",
        "note": note(if redact { &finding.problem.redacted } else { &finding.problem.message }),
        "regarding": reference(&finding.on),
        "related": holder.map(|pod| reference(&pod.object())),
        "reportingController": reporter.name(),
        "reportingInstance": &instance[..instance.floor_char_boundary(INSTANCE_BYTES)],
    })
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
mod tests {
    use super::*;
    use crate::events::queue::tests::finding;
    use crate::lock::lock;
    use crate::scripted::{self, Request};

    /// Sends three occurrences, from second 1 to second 9, and gives the outcome's count and each request's.
    async fn counts(stored: u32, script: fn(&Request) -> (u16, Value)) -> (u32, Vec<String>) {
        let (client, requests) = scripted::server(script);
        let sender = Sender {
            client,
            reporter: Reporter::Agent,
            instance: "node-a".into(),
            redact: false,
        };
        let job = Job {
            finding: finding("a", "web", 80).into(),
            first: Time(1000),
            last: Time(9000),
            stored,
            unsent: 3,
        };
        let Outcome::Stored(count) = sender.send(&job).await else {
            panic!("not stored")
        };
        (
            count,
            lock(&requests)
                .iter()
                .map(|it| format!("{} {}", it.method, it.body["series"]["count"]))
                .collect(),
        )
    }

    fn existing(request: &Request, first: u64, last: u64) -> (u16, Value) {
        let event = json!({"eventTime": Stamp(Time(first)), "series": series(2, Time(last))});
        (if request.method == "POST" { 409 } else { 200 }, event)
    }

    #[tokio::test]
    async fn an_expired_event_is_created_again() {
        let (count, requests) = counts(7, |it| {
            (if it.method == "POST" { 201 } else { 404 }, json!({}))
        })
        .await;
        assert_eq!(
            (count, requests.join(", ").as_str()),
            (10, "PATCH 10, POST 10")
        );
    }

    #[tokio::test]
    async fn an_event_that_exists_is_continued_and_nothing_counts_twice() {
        assert_eq!(
            counts(0, |it| existing(it, 0, 500)).await.0,
            5,
            "a predecessor's"
        );
        assert_eq!(
            counts(0, |it| existing(it, 1000, 2000)).await.0,
            3,
            "its own, whose answer was lost"
        );
        assert_eq!(
            counts(0, |it| existing(it, 0, 9000)).await.1,
            ["POST 3", "PATCH null"],
            "one that is up to date"
        );
    }

    #[test]
    fn an_event_fits_the_limits_of_the_api() {
        let mut long = finding("a", "web", 80);
        long.problem.message = format!("{} Move it.", "é".repeat(2000));
        let job = Job {
            finding: long.into(),
            first: Time(1500),
            last: Time(1500),
            stored: 0,
            unsent: 1,
        };
        let event = event(&job, Reporter::Agent, &"n".repeat(253), false);
        let note = event["note"].as_str().unwrap();
        assert!(
            (1000..=1024).contains(&note.len()) && note.ends_with("é Move it."),
            "{note}"
        );
        assert_eq!(event["reportingInstance"].as_str().unwrap().len(), 128);
        assert_eq!(event["eventTime"], "1970-01-01T00:00:01.500000Z");
        assert_eq!(event["series"], Value::Null, "a series starts at 2");
    }

    #[test]
    fn a_redacted_event_does_not_point_at_the_holder() {
        let mut conflict = finding("a", "web", 80);
        conflict.holder = Some(finding("secret", "vault", 80).owner);
        (conflict.problem.message, conflict.problem.redacted) =
            ("secret/vault".into(), "another pod".into());
        let job = Job {
            finding: conflict.into(),
            first: Time(1),
            last: Time(2),
            stored: 0,
            unsent: 2,
        };
        assert_eq!(
            event(&job, Reporter::Agent, "node-a", false)["related"]["name"],
            "vault"
        );
        let redacted = event(&job, Reporter::Agent, "node-a", true).to_string();
        assert!(
            !redacted.contains("secret") && !redacted.contains("vault"),
            "{redacted}"
        );
    }

    #[test]
    fn the_name_follows_the_key_and_not_the_wording() {
        let mut reworded = finding("a", "web", 80);
        reworded.problem.message = "pid 7".into();
        assert_eq!(
            name(Reporter::Agent, &reworded),
            name(Reporter::Agent, &finding("a", "web", 80))
        );
        assert_ne!(
            name(Reporter::Agent, &reworded),
            name(Reporter::Agent, &finding("a", "web", 81))
        );
    }
}
