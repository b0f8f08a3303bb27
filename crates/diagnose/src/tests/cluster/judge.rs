//! The controller's findings over time, and across its restarts.

use std::time::Duration;

use super::*;
use crate::answers::{Asked, Sight, closed_findings, open_findings};
use crate::{Judge, Silence};

fn shadowed() -> Cluster {
    Cluster::of(1)
        .listens(1, "0.0.0.0:31000", on_host("config"))
        .serves(service("web", 31000))
}

fn at(seconds: u64) -> Time {
    NOW + Duration::from_secs(seconds)
}

fn pass(judge: &mut Judge, cluster: &Cluster, seconds: u64) -> FindingLog {
    let view = ClusterView {
        now: at(seconds),
        ..cluster.0.clone()
    };
    judge.find(&view, Touched::everything());
    judge.pass(&view);
    FindingLog {
        written: view.now,
        ..judge.log().unwrap()
    }
}

fn after(log: Option<FindingLog>, seconds: u64) -> Judge {
    let mut judge = Judge::new(Silence::default());
    judge.inherit(log, at(seconds));
    judge
}

fn ages(log: &FindingLog) -> Vec<Time> {
    let warnings = log
        .open
        .iter()
        .filter(|it| it.finding.reason == Reason::PortShadowed);
    warnings.map(|it| it.since).collect()
}

#[test]
fn a_restarted_controller_and_the_commands_keep_a_findings_age() {
    let first = pass(&mut after(None, 0), &shadowed(), 0);
    assert_eq!(ages(&first), [NOW]);
    let second = pass(&mut after(Some(first), 100), &shadowed(), 100);
    assert_eq!((ages(&second), second.history.began), (vec![NOW], NOW));

    let view = ClusterView {
        now: at(200),
        log: Some(second),
        ..shadowed().0
    };
    assert_eq!(open_findings(&view)[0].found.draft.since, Some(NOW));
}

#[test]
fn a_warning_that_ends_is_in_the_history_also_if_no_controller_ran_then() {
    let mut judge = after(None, 0);
    let open = pass(&mut judge, &shadowed(), 0);
    let mut successor = after(Some(open), 50);
    assert_eq!(
        ages(&pass(&mut successor, &Cluster::of(1), 50)),
        [NOW],
        "it may yet be found again"
    );
    for log in [
        pass(&mut judge, &Cluster::of(1), 50),
        pass(&mut successor, &Cluster::of(1), 80),
    ] {
        assert_eq!(ages(&log), []);
        let view = ClusterView {
            now: at(90),
            log: Some(log),
            ..Cluster::of(1).0
        };
        let [closed] = &closed_findings(&view, NOW)[..] else {
            panic!()
        };
        let draft = &closed.found.draft;
        assert_eq!(
            (draft.reason, draft.since, closed.closed),
            (Reason::PortShadowed, Some(NOW), Some(at(50)))
        );
    }
}

#[test]
fn no_log_is_written_before_the_stored_one_has_been_read() {
    let (mut judge, view) = (Judge::new(Silence::default()), shadowed().0);
    judge.find(&view, Touched::everything());
    judge.pass(&view);
    assert_eq!(judge.log(), None);
}

#[test]
fn a_history_is_whole_only_with_a_controller_that_keeps_its_part() {
    let is_whole = |log: Option<FindingLog>, seconds| {
        let mut cluster = Cluster::of(1).map(1, |map| map.history = Some(History::default()));
        (cluster.0.log, cluster.0.now, cluster.stored(1).heartbeat) =
            (log, at(seconds), at(seconds));
        Sight::of(&cluster.0, Asked::Findings(Some(Duration::from_secs(60)))).is_whole()
    };
    let log = pass(&mut after(None, 0), &Cluster::of(1), 0);
    assert!(is_whole(Some(log.clone()), 100));
    assert!(!is_whole(Some(log.clone()), 30), "it began too late");
    assert!(!is_whole(Some(log), 1000), "it has stopped");
    assert!(!is_whole(None, 100));
}

#[test]
fn a_cut_in_one_namespaces_history_leaves_anothers_whole() {
    let log = pass(&mut after(None, 0), &Cluster::of(1), 0);
    let is_whole = |cut: Whose, asked: Option<&str>| {
        let history = History {
            cuts: HistoryCuts::from_iter([(cut, at(90))]),
            ..History::default()
        };
        let mut cluster = Cluster::of(1).map(1, |map| map.history = Some(history));
        (cluster.0.log, cluster.0.now, cluster.stored(1).heartbeat) =
            (Some(log.clone()), at(100), at(100));
        cluster.0.coverage.namespace = asked.map(String::from);
        Sight::of(&cluster.0, Asked::Findings(Some(Duration::from_secs(60)))).is_whole()
    };
    let noisy = || Whose::Namespace("noisy".into());
    assert!(is_whole(noisy(), Some("quiet")) && is_whole(Whose::Node, Some("quiet")));
    assert!(!is_whole(noisy(), Some("noisy")) && !is_whole(noisy(), None));
    assert!(!is_whole(Whose::Anyone, Some("quiet")));
}
