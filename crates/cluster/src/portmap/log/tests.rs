use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    ClosedFinding, Finding, History, HistoryCuts, OpenFinding, Time, Whose, Words,
};

use super::*;
use crate::events::tests_finding as finding;
use crate::lock::lock;
use crate::scripted;

fn log_of(ports: std::ops::Range<u16>) -> FindingLog {
    let open = |port| OpenFinding {
        finding: Arc::new(Finding {
            problem: Words::plain("It fails.".into()),
            node: None,
            ..finding("shop", "web", port)
        }),
        since: Time(5000),
    };
    let OpenFinding { finding, since } = open(443);
    let closed = vec![ClosedFinding {
        finding,
        since,
        closed: Time(7000),
    }];
    FindingLog {
        written: Time(9000),
        open: ports.map(open).collect(),
        silenced: vec![open(22)],
        history: History {
            began: Time(1000),
            closed,
            cuts: HistoryCuts::from_iter([(Whose::Namespace("shop".into()), Time(2000))]),
        },
    }
}

#[test]
fn a_log_keeps_its_findings_keys_and_ages_and_its_history_whole() {
    let log = log_of(80..82);
    let object = json!({"metadata": {}, "status": stored::Status::of(&log, log.written)});
    let read = stored::read_object(object.to_string().as_bytes())
        .unwrap()
        .unwrap();
    let ages =
        |all: &[OpenFinding]| Vec::from_iter(all.iter().map(|it| (it.finding.key(), it.since)));
    assert_eq!(ages(&read.silenced), ages(&log.silenced));
    assert_eq!(
        (read.written, read.open, read.history),
        (log.written, log.open, log.history)
    );
}

#[tokio::test(start_paused = true)]
async fn the_log_is_read_first_and_then_written_for_news_a_heartbeat_and_the_end() {
    let (client, requests) = scripted::server(|it| match it.method.as_str() {
        "GET" if it.second == 0 => (503, json!({})),
        _ => (200, json!({"items": []})),
    });
    let mut writer = Cluster::with(client).write_finding_log();
    assert_eq!(writer.inherited().await, None);
    lock(&requests).clear();
    for (ports, seconds) in [
        (80..81, 3),
        (80..82, 3),
        (80..83, 30),
        (80..83, 580),
        (80..84, 0),
    ] {
        writer.show(log_of(ports));
        sleep(Duration::from_secs(seconds)).await;
    }
    writer.finish(Instant::now() + Duration::from_secs(1)).await;
    let requests = lock(&requests);
    let write = |it: &scripted::Request| {
        (
            it.second - requests[0].second,
            it.body["status"]["findings"].as_array().unwrap().len() - 2,
        )
    };
    assert_eq!(
        Vec::from_iter(requests.iter().map(write)),
        [(0, 1), (10, 3), (610, 3), (616, 4)]
    );
}
