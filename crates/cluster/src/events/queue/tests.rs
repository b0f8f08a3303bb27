use portwatch_model::{Owner, PodRef, PodUid, Port, Protocol, Reason};

use super::*;

pub(crate) fn finding(namespace: &str, pod: &str, port: u16) -> Finding {
    let (namespace, name, uid) = (namespace.into(), pod.into(), PodUid(format!("uid-{pod}")));
    let pod = Arc::new(PodRef {
        is_static: false,
        namespace,
        name,
        uid,
        workload: None,
        labels: Default::default(),
        ignore: None,
    });
    Finding {
        reason: Reason::PortConflict,
        node: Some("node-a".into()),
        on: pod.object(),
        owner: Owner::Pod {
            pod,
            container: None,
            program: None,
        },
        holder: None,
        protocol: Some(Protocol::Tcp),
        address: None,
        port: Port::new(port),
        cause: Default::default(),
        problem: Default::default(),
        occurred: None,
        others: 0,
    }
}

/// A queue with a clock that counts seconds.
struct Bench {
    queue: Queue,
    start: Instant,
    second: u64,
}

impl Bench {
    fn new(capacity: usize) -> Bench {
        let start = Instant::now();
        Bench {
            queue: Queue::new(capacity, start),
            start,
            second: 0,
        }
    }

    fn now(&self) -> Instant {
        self.start + Duration::from_secs(self.second)
    }

    fn record(&mut self, kind: ChangeKind, finding: Finding) {
        let change = Change {
            since: Time(0),
            kind,
            at: Time(self.second * 1000),
            finding: finding.into(),
            silenced: false,
        };
        self.queue.record(&change, self.now());
    }

    fn next(&mut self) -> Option<Job> {
        match self.queue.next(self.now(), Time(self.second * 1000)) {
            Next::Send(job) => Some(job),
            Next::Wait(_) => None,
        }
    }

    fn answer(&mut self, outcome: impl Fn(&Job) -> Outcome) -> Vec<Job> {
        let mut sent = Vec::new();
        while let Some(job) = self.next() {
            self.queue.finish(&job, &outcome(&job), self.now());
            sent.push(job);
        }
        sent
    }

    fn store(&mut self) -> Vec<Job> {
        self.answer(stored)
    }
}

fn stored(job: &Job) -> Outcome {
    Outcome::Stored(job.stored + job.unsent)
}

fn refusal(code: u16, retry_after: u64) -> ApiError {
    let retry_after = Duration::from_secs(retry_after);
    ApiError::Refused {
        code,
        message: String::new(),
        retry_after,
        namespace_is_ending: false,
    }
}

#[test]
fn repeats_are_patched_with_back_off_and_none_is_lost() {
    let mut bench = Bench::new(10);
    let mut writes = Vec::new();
    for second in 0..=75 {
        bench.second = second;
        bench.record(ChangeKind::Recurred, finding("a", "web", 80));
        writes.extend(
            bench
                .store()
                .iter()
                .map(|job| (second, job.stored + job.unsent)),
        );
    }
    assert_eq!(writes, [(0, 1), (5, 6), (15, 16), (35, 36), (75, 76)]);
}

#[test]
fn only_an_open_warning_is_refreshed() {
    let mut bench = Bench::new(10);
    bench.record(ChangeKind::Opened, finding("a", "open", 80));
    bench.record(ChangeKind::Opened, finding("a", "closed", 80));
    bench.record(
        ChangeKind::Opened,
        Finding {
            reason: Reason::HostPortUndeclared,
            ..finding("a", "risk", 80)
        },
    );
    assert_eq!(bench.store().len(), 3);
    bench.record(ChangeKind::Closed, finding("a", "closed", 80));
    bench.second = 1799;
    assert!(bench.store().is_empty());
    bench.second = 1800;
    let refreshed: Vec<_> = bench
        .store()
        .iter()
        .map(|job| (job.finding.on.name.clone(), job.last))
        .collect();
    assert_eq!(refreshed, [("open".into(), Time(1_800_000))]);
}

#[test]
fn a_noisy_pod_does_not_delay_its_neighbour() {
    let mut bench = Bench::new(1000);
    (1..=15_000).for_each(|port| bench.record(ChangeKind::Opened, finding("a", "noisy", port)));
    assert_eq!(bench.queue.dropped(), 14_950);
    let slow = bench.next().unwrap();
    assert!(bench.next().is_none());
    bench.record(ChangeKind::Opened, finding("a", "quiet", 80));
    assert_eq!(bench.next().unwrap().finding.on.name, "quiet");
    bench.queue.finish(&slow, &stored(&slow), bench.now());
    assert_eq!(bench.store().len(), 24);
}

#[test]
fn a_noisy_namespace_neither_fills_the_queue_nor_goes_first() {
    let mut bench = Bench::new(100);
    (0..500).for_each(|index| {
        bench.record(
            ChangeKind::Opened,
            finding("a", &format!("job-{index}"), 80),
        )
    });
    assert_eq!(
        std::iter::from_fn(|| bench.next()).count(),
        REQUESTS_PER_NAMESPACE
    );
    bench.record(ChangeKind::Opened, finding("z", "quiet", 80));
    assert_eq!((bench.queue.unsent(), bench.queue.dropped()), (100, 401));
    assert_eq!(bench.next().unwrap().finding.on.name, "quiet");
}

#[test]
fn a_finding_from_a_two_minute_outage_arrives_once_with_its_true_times() {
    fastrand::seed(1);
    let mut bench = Bench::new(10);
    let mut attempts = 0;
    for second in 3..120 {
        bench.second = second;
        match second {
            3 | 40 => bench.record(ChangeKind::Recurred, finding("a", "web", 80)),
            60 => bench.record(ChangeKind::Closed, finding("a", "web", 80)),
            _ => {}
        }
        attempts += bench.answer(|_| Outcome::Outage(ApiError::Silent)).len();
    }
    assert!((7..=13).contains(&attempts), "{attempts}");
    bench.second = 150;
    let sent: Vec<_> = bench
        .store()
        .iter()
        .map(|job| (job.first, job.last, job.unsent))
        .collect();
    assert_eq!(sent, [(Time(3000), Time(40_000), 2)]);
    bench.second = 9999;
    assert!(bench.store().is_empty() && bench.queue.namespaces.is_empty());
}

#[test]
fn retry_after_is_obeyed_until_a_flush() {
    let mut bench = Bench::new(10);
    bench.record(ChangeKind::Opened, finding("a", "web", 80));
    bench.answer(|_| Outcome::Outage(refusal(429, 20)));
    bench.second = 19;
    assert!(bench.store().is_empty());
    bench.queue.hurry(bench.now());
    assert_eq!(bench.store().len(), 1);
}

#[test]
fn a_namespace_that_is_refused_holds_up_no_other() {
    let mut bench = Bench::new(10);
    bench.record(ChangeKind::Opened, finding("a", "web", 80));
    bench.answer(|_| Outcome::Refused(refusal(500, 0)));
    bench.record(ChangeKind::Opened, finding("b", "web", 80));
    assert_eq!(bench.store().len(), 1);
    assert!(bench.queue.is_held_up());
    bench.second = 1;
    assert_eq!(bench.store().len(), 1);
    assert!(!bench.queue.is_held_up());
}

#[test]
fn namespaces_whose_requests_hang_hold_up_no_other() {
    let mut bench = Bench::new(1000);
    for index in 0..100 {
        let (namespace, pod) = (format!("stuck-{}", index % 10), format!("pod-{index}"));
        bench.record(ChangeKind::Opened, finding(&namespace, &pod, 80));
    }
    let hanging = Vec::from_iter(std::iter::from_fn(|| bench.next()));
    assert_eq!(hanging.len(), 10);
    bench.record(ChangeKind::Opened, finding("well", "first", 80));
    assert_eq!(bench.store().len(), 1);
    for job in &hanging {
        bench
            .queue
            .finish(job, &Outcome::Refused(ApiError::Silent), bench.now());
    }
    bench.second = 1;
    assert_eq!(
        std::iter::from_fn(|| bench.next()).count(),
        REQUESTS_WITH_RETRIES
    );
    bench.record(ChangeKind::Opened, finding("well", "second", 80));
    assert_eq!(bench.store().len(), 1);
}

#[test]
fn a_predecessors_event_is_renewed_when_the_predecessor_would_have() {
    let mut bench = Bench::new(10);
    bench.second = 2000;
    bench.record(ChangeKind::Opened, finding("a", "web", 80));
    bench.answer(|_| Outcome::Found(1, Duration::from_secs(1700)));
    bench.second = 2099;
    assert!(bench.store().is_empty());
    bench.second = 2100;
    assert_eq!(bench.store().len(), 1);
}

#[test]
fn many_findings_of_one_reason_hold_up_no_later_one_of_another() {
    let mut bench = Bench::new(1000);
    (1..=200).for_each(|port| bench.record(ChangeKind::Opened, finding("a", "web", port)));
    assert_eq!(bench.store().len(), 25);
    let later = Finding {
        reason: Reason::PortShadowed,
        ..finding("a", "web", 80)
    };
    bench.record(ChangeKind::Opened, later.clone());
    assert_eq!(
        Vec::from_iter(bench.store().iter().map(|it| it.finding.key())),
        [later.key()]
    );
}
