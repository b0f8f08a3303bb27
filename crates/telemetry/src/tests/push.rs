use std::sync::Mutex;

use tokio::net::TcpSocket;
use tracing::subscriber::DefaultGuard;

use super::collector::{Collector, Mood};
use super::*;
use crate::Telemetry;

const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];
const OFTEN: (&str, &str) = ("OTEL_METRIC_EXPORT_INTERVAL", "20");
const HOURLY: (&str, &str) = ("OTEL_METRIC_EXPORT_INTERVAL", "3600000");
const OPEN: &str = "portwatch.finding.open";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0
            .lock()
            .unwrap()
            .push_str(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Agent {
    telemetry: Telemetry,
    log: Log,
    _logging: DefaultGuard,
}

impl Agent {
    /// It shows one conflict. Its collector's socket refuses connections until it listens.
    fn start(protocol: &str, more: &[(&str, &str)]) -> (Agent, TcpSocket) {
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
        let _logging = tracing::subscriber::set_default(
            subscriber.with_writer(move || writer.clone()).finish(),
        );
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let variables =
            variables(&[&[("_ENDPOINT", &*url), ("_PROTOCOL", protocol)], more].concat());
        let agent = Agent {
            telemetry: Telemetry::start_with(agent(), None, &variables).unwrap(),
            log,
            _logging,
        };
        agent.show(vec![finding(Reason::PortConflict, 8888)], 5);
        (agent, socket)
    }

    fn show(&self, findings: Vec<OpenFinding>, events_dropped: u64) {
        self.telemetry.show_node(
            &node(Vec::new(), findings),
            &NodeStats::default(),
            crate::Dropped {
                events: events_dropped,
                log_lines: 0,
            },
        );
    }

    fn logged(&self, text: &str) -> Vec<String> {
        self.log
            .0
            .lock()
            .unwrap()
            .lines()
            .filter(|line| line.contains(text))
            .map(String::from)
            .collect()
    }

    /// Waits for three failures, mends the collector, and checks what the log said.
    async fn recovers(&self, cause: &str, mend: impl FnOnce() -> Collector) {
        until(|| self.logged("Still cannot").len() >= 2).await;
        let collector = mend();
        until(|| !self.logged("again").is_empty()).await;
        let warnings = self.logged("WARN");
        assert!(
            warnings.len() == 1 && warnings[0].contains(cause),
            "{cause}: {warnings:?}"
        );
        assert_eq!(collector.values(OPEN)[0], [1]);
    }
}

#[tokio::test]
async fn a_collector_that_is_down_is_logged_once_and_export_resumes() {
    for protocol in PROTOCOLS {
        let (agent, socket) = Agent::start(protocol, &[OFTEN]);
        agent
            .recovers("Connection refused", || {
                Collector::listen(socket, protocol, Mood::Fine)
            })
            .await;
    }
}

#[tokio::test]
async fn a_collector_that_is_slow_or_refuses_is_logged_once_and_export_resumes() {
    for (protocol, mood, cause) in [
        ("http/protobuf", Mood::Slow, "no answer within 300ms"),
        (
            "http/protobuf",
            Mood::Busy,
            "it answered 503 Service Unavailable",
        ),
        (
            "http/protobuf",
            Mood::Refusing,
            r"it answered 401 Unauthorized (bad\x0atoken)",
        ),
        ("grpc", Mood::Slow, "no answer within 300ms"),
        ("grpc", Mood::Busy, "it answered gRPC status 14"),
        (
            "grpc",
            Mood::Refusing,
            r"it answered gRPC status 16 (bad\x0atoken)",
        ),
    ] {
        let (agent, socket) = Agent::start(
            protocol,
            &[
                OFTEN,
                ("_TIMEOUT", if mood == Mood::Slow { "300" } else { "" }),
            ],
        );
        let collector = Collector::listen(socket, protocol, mood);
        let mend = || {
            collector.turn(Mood::Fine);
            collector.clone()
        };
        agent.recovers(cause, mend).await;
    }
}

#[tokio::test]
async fn rejected_points_are_logged_once() {
    for protocol in PROTOCOLS {
        let (agent, socket) = Agent::start(protocol, &[OFTEN]);
        let collector = Collector::listen(socket, protocol, Mood::Picky);
        until(|| collector.requests(Mood::Picky) > 3).await;
        let warnings = agent.logged("WARN");
        assert!(
            warnings.len() == 1 && warnings[0].contains("rejected 3 data points (too old)"),
            "{warnings:?}"
        );
    }
}

#[tokio::test]
async fn a_passing_failure_is_retried_before_the_next_push() {
    for protocol in PROTOCOLS {
        let (_agent, socket) = Agent::start(protocol, &[HOURLY]);
        let collector = Collector::listen(socket, protocol, Mood::Busy);
        until(|| collector.requests(Mood::Busy) > 0).await;
        collector.turn(Mood::Fine);
        until(|| collector.requests(Mood::Fine) > 0).await;
    }
}

#[tokio::test]
async fn a_refusal_is_not_retried_and_retry_after_is_obeyed() {
    for (interval, mood) in [(HOURLY, Mood::Refusing), (OFTEN, Mood::Throttling)] {
        let (agent, socket) = Agent::start("http/protobuf", &[interval]);
        let collector = Collector::listen(socket, "http/protobuf", mood);
        until(|| !agent.logged("WARN").is_empty()).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(10)).await;
        tokio::time::resume();
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!(collector.requests(mood), 1, "{mood:?}");
    }
}

#[tokio::test]
async fn a_series_that_vanishes_in_an_outage_gets_one_last_0() {
    let (agent, socket) = Agent::start("grpc", &[OFTEN]);
    let collector = Collector::listen(socket, "grpc", Mood::Fine);
    until(|| collector.requests(Mood::Fine) > 0).await;
    collector.turn(Mood::Refusing);
    agent.show(Vec::new(), 5);
    until(|| collector.requests(Mood::Refusing) >= 3).await;
    collector.turn(Mood::Fine);
    until(|| collector.values(OPEN).last().is_some_and(Vec::is_empty)).await;
    let values = collector.values(OPEN).concat();
    assert!(values.ends_with(&[1, 0]), "{values:?}");
}

#[tokio::test]
async fn shutdown_pushes_once_more_with_the_chosen_temporality() {
    let temporalities = [("cumulative", [[5], [7]]), ("Delta", [[5], [2]])];
    for (protocol, (temporality, expected)) in PROTOCOLS
        .into_iter()
        .flat_map(|it| temporalities.map(|each| (it, each)))
    {
        let (agent, socket) = Agent::start(
            protocol,
            &[HOURLY, ("_METRICS_TEMPORALITY_PREFERENCE", temporality)],
        );
        let collector = Collector::listen(socket, protocol, Mood::Fine);
        until(|| collector.values("portwatch.events.dropped") == [[5]]).await;
        agent.show(Vec::new(), 7);
        agent.telemetry.shutdown(Duration::from_secs(60)).await;
        assert_eq!(collector.values("portwatch.events.dropped"), expected);
    }
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_slow_collector() {
    let (agent, socket) = Agent::start(
        "grpc",
        &[("_TIMEOUT", "0"), ("OTEL_METRIC_EXPORT_TIMEOUT", "0")],
    );
    let collector = Collector::listen(socket, "grpc", Mood::Slow);
    until(|| collector.requests(Mood::Slow) > 0).await;
    soon(agent.telemetry.shutdown(Duration::from_millis(50))).await;
}
