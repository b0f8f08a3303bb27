use super::*;
use crate::events::queue::tests::finding;
use crate::lock::lock;
use crate::scripted::{self, Request};

fn sender(client: kube::Client, instance: &str, redact: bool) -> Sender {
    Sender {
        client,
        reporter: Reporter::Agent,
        instance: instance.into(),
        redact,
        replaced: Default::default(),
    }
}

fn event(job: &Job, instance: &str, redact: bool) -> Value {
    sender(scripted::server(|_| (200, json!({}))).0, instance, redact).event(job, "name")
}

fn first_job(finding: Finding) -> Job {
    Job {
        finding: finding.into(),
        first: Time(1500),
        last: Time(1500),
        stored: 0,
        unsent: 1,
    }
}

fn with_another_tenant() -> Finding {
    let mut conflict = finding("a", "web", 80);
    conflict.holder = Some(finding("secret", "vault", 80).owner);
    (conflict.problem.message, conflict.problem.redacted) =
        ("secret/vault".into(), "another pod".into());
    conflict
}

/// Sends three occurrences, from second 1 to second 9, and gives the outcome's count and each request's.
async fn counts(stored: u32, script: fn(&Request) -> (u16, Value)) -> (u32, Vec<String>) {
    let (client, requests) = scripted::server(script);
    let sender = sender(client, "node-a", false);
    let job = Job {
        finding: finding("a", "web", 80).into(),
        first: Time(1000),
        last: Time(9000),
        stored,
        unsent: 3,
    };
    let (Outcome::Stored(count) | Outcome::Found(count, _)) = sender.send(&job).await else {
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

#[tokio::test]
async fn an_event_fits_the_limits_of_the_api() {
    let mut long = finding("a", "web", 80);
    long.problem.message = format!("{} Move it.", "é".repeat(2000));
    let event = event(&first_job(long), &"n".repeat(253), false);
    let note = event["note"].as_str().unwrap();
    assert!(
        (1000..=1024).contains(&note.len()) && note.ends_with("é Move it."),
        "{note}"
    );
    assert_eq!(event["reportingInstance"].as_str().unwrap().len(), 128);
    assert_eq!(event["eventTime"], "1970-01-01T00:00:01.500000Z");
    assert_eq!(event["series"], Value::Null, "a series starts at 2");
}

#[tokio::test]
async fn a_redacted_event_does_not_point_at_the_holder() {
    let job = first_job(with_another_tenant());
    assert_eq!(event(&job, "node-a", false)["related"]["name"], "vault");
    let redacted = event(&job, "node-a", true).to_string();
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

#[tokio::test]
async fn with_redact_an_event_goes_on_only_if_it_reveals_nothing() {
    for (existing, goes_on) in [
        (json!({"note": "secret/vault"}), false),
        (
            json!({"note": "another pod", "related": {"name": "vault"}}),
            false,
        ),
        (json!({"note": "another pod"}), true),
    ] {
        let (client, requests) = scripted::server(move |request| {
            let name = request.body["metadata"]["name"].as_str();
            match name.map(|it| it.ends_with(REDACTED)) {
                Some(is_new) => (if is_new { 201 } else { 409 }, json!({})),
                None => (200, existing.clone()),
            }
        });
        let outcome = sender(client, "node-a", true)
            .send(&first_job(with_another_tenant()))
            .await;
        assert!(matches!(outcome, Outcome::Stored(count) if count == 1 + u32::from(goes_on)));
        let is_renewal = |it: &Request| it.method == "PATCH" && it.body != json!({});
        assert_eq!(lock(&requests).iter().any(is_renewal), goes_on);
    }
}

#[tokio::test]
async fn only_what_concerns_the_whole_server_is_an_outage() {
    for (code, message, is_outage) in [
        (
            500,
            "Internal error occurred: failed calling webhook",
            false,
        ),
        (503, "admission webhook denied the request", false),
        (
            504,
            "request did not complete within the allotted timeout",
            false,
        ),
        (403, "exceeded quota", false),
        (503, "the server is shutting down", true),
        (429, "too many requests", true),
    ] {
        let (client, _) = scripted::server(move |_| (code, json!({"message": message})));
        let outcome = sender(client, "node-a", false)
            .send(&first_job(with_another_tenant()))
            .await;
        assert_eq!(
            matches!(outcome, Outcome::Outage(_)),
            is_outage,
            "{message}"
        );
        assert_eq!(
            matches!(outcome, Outcome::Refused(_)),
            !is_outage,
            "{message}"
        );
    }
}

fn with_a_strangers_call() -> Finding {
    let mut finding = with_another_tenant();
    finding.problem.without_strangers = Some("among them a pod in another namespace".into());
    finding
}

#[tokio::test]
async fn by_default_an_event_points_at_another_namespaces_pod_only_between_rivals() {
    let event = event(&first_job(with_a_strangers_call()), "node-a", false).to_string();
    assert!(
        !event.contains("secret") && !event.contains("vault"),
        "{event}"
    );
}

/// Sends a finding twice to a server that has Events of these suffixes and notes. Gives the writes that took effect.
async fn writes_beside(existing: &[(&'static str, &'static str)]) -> Vec<String> {
    let job = first_job(with_a_strangers_call());
    let plain = name(Reporter::Agent, &job.finding);
    let notes = existing
        .iter()
        .map(|(suffix, note)| (format!("{plain}{suffix}"), note.to_string()));
    let (notes, writes) = (
        Mutex::new(std::collections::BTreeMap::from_iter(notes)),
        std::sync::Arc::new(Mutex::new(Vec::new())),
    );
    let log = writes.clone();
    let (client, _) = scripted::server(move |request| {
        let name = request.body["metadata"]["name"]
            .as_str()
            .or(request.path.rsplit('/').next())
            .unwrap();
        let note = lock(&notes).get(name).cloned();
        match (request.method.as_str(), &note) {
            ("POST", Some(_)) => return (409, json!({})),
            ("PATCH", None) => return (404, json!({})),
            ("POST", None) => _ = lock(&notes).insert(name.into(), String::new()),
            _ => {}
        }
        if request.body != json!({}) {
            lock(&log).push(format!("{} event{}", request.method, &name[plain.len()..]));
        }
        (200, json!({"note": note.unwrap_or_default()}))
    });
    let sender = sender(client, "node-a", false);
    sender.send(&job).await;
    sender.send(&Job { stored: 1, ..job }).await;
    lock(&writes).clone()
}

#[tokio::test]
async fn an_earlier_event_that_names_a_stranger_is_replaced_once_and_any_other_goes_on() {
    let (leak, own) = (
        ("", "among them pod secret/vault."),
        ("", "among them pod a/web."),
    );
    assert_eq!(writes_beside(&[]).await, ["POST event", "PATCH event"]);
    assert_eq!(writes_beside(&[own]).await, ["PATCH event", "PATCH event"]);
    assert_eq!(
        writes_beside(&[leak]).await,
        ["POST event.2", "PATCH event.2"]
    );
    for after_a_restart in [&[leak, (".2", "")][..], &[(".2", "")]] {
        assert_eq!(
            writes_beside(after_a_restart).await,
            ["PATCH event.2", "PATCH event.2"]
        );
    }
}
