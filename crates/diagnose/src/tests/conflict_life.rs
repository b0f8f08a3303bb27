use std::sync::Arc;

use super::stage::*;
use crate::{Settings, Silence};

pub(super) const WANTED: &str = "tcp 0.0.0.0:8888";

pub(super) fn conflict_with(settings: Settings) -> (Stage, Actor, Actor) {
    let mut stage = Stage::with(settings);
    let (holder, loser) = (stage.daemon("holder", None), stage.pod("app", on_host));
    stage.listen(&holder, WANTED);
    stage.pass(1.0);
    stage.lose(&loser, WANTED);
    (stage, holder, loser)
}

fn kinds(changes: &[Change]) -> Vec<(Reason, ChangeKind)> {
    changes
        .iter()
        .map(|change| (change.finding.reason, change.kind))
        .collect()
}

#[test]
fn retries_are_one_finding_and_ask_the_kernel_every_five_seconds() {
    let (mut stage, _, loser) = conflict_with(settings());
    let retrier = stage.child(&loser);
    stage.asked.clear();
    for _ in 0..150 {
        stage.pass(0.4);
        stage.fail(&retrier, WANTED);
    }
    assert_eq!(stage.said(Reason::PortConflict).len(), 1);
    assert_eq!(
        stage
            .events
            .iter()
            .filter(|change| change.kind == ChangeKind::Recurred)
            .count(),
        150
    );
    let asked = stage
        .asked
        .iter()
        .filter(|(_, query)| matches!(query, Query::Port(_)))
        .count();
    assert!((6..=24).contains(&asked), "{asked}");
}

#[test]
fn it_is_resolved_when_the_loser_holds_the_port() {
    let (mut stage, holder, loser) = conflict_with(settings());
    stage.close(&holder);
    stage.pass(60.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
    let next_run = stage.child(&loser);
    stage.listen(&next_run, WANTED);
    stage.pass(5.0);
    assert_eq!(
        stage.said(Reason::PortConflictResolved),
        ["Container main now holds tcp 0.0.0.0:8888 on node-a."]
    );
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn a_holder_in_the_same_pod_that_restarts_resolves_nothing() {
    let mut stage = Stage::new();
    let main = stage.pod("app", |_| {});
    let proxy = stage.sidecar(&main, "proxy");
    stage.listen(&proxy, WANTED);
    stage.lose(&main, WANTED);
    stage.close(&proxy);
    stage.listen(&proxy, WANTED);
    stage.pass(60.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
}

#[test]
fn it_closes_with_its_pod() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.delete(&loser);
    assert_eq!(
        kinds(&stage.events),
        [
            (Reason::PortConflict, ChangeKind::Opened),
            (Reason::PortConflict, ChangeKind::Closed)
        ]
    );
}

#[test]
fn a_survivor_stays_in_conflict_until_the_holder_has_gone() {
    let mut stage = Stage::new();
    let (holder, loser) = (stage.daemon("holder", None), stage.daemon("loser", None));
    stage.listen(&holder, WANTED);
    stage.fail(&loser, WANTED);
    stage.pass(3600.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
    stage.close(&holder);
    stage.pass(65.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
    assert!(stage.said(Reason::PortConflictResolved).is_empty());
}

#[test]
fn a_loser_that_has_exited_is_forgotten_after_ten_minutes() {
    let (mut stage, ..) = conflict_with(settings());
    stage.pass(595.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn a_new_holder_is_a_new_finding_and_a_new_pid_is_not() {
    let (mut stage, holder, loser) = conflict_with(settings());
    for (name, expected) in [("holder", 1), ("another", 2)] {
        stage.close(&holder);
        stage.kernel.sockets.clear();
        let (next, run) = (stage.daemon(name, None), stage.child(&loser));
        stage.listen(&next, WANTED);
        stage.pass(10.0);
        stage.lose(&run, WANTED);
        assert_eq!(
            (
                stage.said(Reason::PortConflict).len(),
                stage.open(Reason::PortConflict)
            ),
            (expected, 1)
        );
    }
}

#[test]
fn the_words_wait_up_to_15_seconds_for_a_containers_name() {
    for (delay, subject) in [(3.0, "Container main"), (16.0, "Process app")] {
        let mut stage = Stage::new();
        let main = stage.pod("app", |pod| pod.containers[0].id = None);
        let proxy = stage.sidecar(&main, "proxy");
        stage.listen(&proxy, WANTED);
        let failed = stage.now;
        stage.lose(&main, WANTED);
        stage.pass(delay);
        stage.edit(&main, |pod| pod.containers[0].id = Some("app-main".into()));
        assert!(
            stage
                .said(Reason::PortConflict)
                .concat()
                .starts_with(subject)
        );
        assert_eq!(
            stage
                .events
                .iter()
                .map(|change| change.at)
                .collect::<Vec<_>>(),
            [failed]
        );
    }
}

#[test]
fn a_conflict_in_an_outage_gets_one_event_afterwards_with_its_true_time() {
    let mut stage = Stage::new();
    let (holder, loser) = (stage.daemon("holder", None), stage.pod("app", on_host));
    stage.start_agent(settings());
    stage.listen(&holder, WANTED);
    stage.pass(1.0);
    let failed = stage.now;
    stage.lose(&loser, WANTED);
    stage.pass(120.0);
    assert!(
        stage
            .said(Reason::PortConflict)
            .concat()
            .starts_with("The pod with uid uid-app")
    );
    assert!(stage.events.is_empty());
    stage.list_pods();
    stage.pass(10.0);
    let events: Vec<_> = stage
        .events
        .iter()
        .map(|it| (it.kind, it.at, it.finding.on.name.as_str()))
        .collect();
    assert_eq!(events, [(ChangeKind::Opened, failed, "app")]);
}

#[test]
fn an_annotation_added_later_silences_an_open_conflict_and_it_is_still_counted() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.edit(&loser, |pod| {
        Arc::make_mut(&mut pod.id).ignore = Some("8888".into())
    });
    assert_eq!(stage.open(Reason::PortConflict), 0);
    assert_eq!(
        stage.tracker.stats().silenced,
        [(Reason::PortConflict, 1)].into()
    );
}

#[test]
fn a_setting_silences_a_reason_and_a_malformed_annotation_silences_nothing() {
    let silence = Silence {
        everywhere: "PortConflict".parse().unwrap(),
        ..Silence::default()
    };
    assert!(
        conflict_with(Settings {
            silence,
            ..settings()
        })
        .0
        .events
        .is_empty()
    );
    let (mut stage, _, loser) = conflict_with(settings());
    stage.edit(&loser, |pod| {
        Arc::make_mut(&mut pod.id).ignore = Some("8888, PortConflikt".into())
    });
    stage.pass(60.0);
    assert_eq!(
        kinds(&stage.changes),
        [
            (Reason::PortConflict, ChangeKind::Opened),
            (Reason::InvalidIgnore, ChangeKind::Opened)
        ]
    );
}

#[test]
fn a_clock_that_is_set_back_does_not_stop_the_polls() {
    let mut stage = Stage::new();
    stage.now = Time(stage.now.0 - 3_600_000);
    let daemon = stage.daemon("late", None);
    stage.listen(&daemon, WANTED);
    stage.pass(5.0);
    assert_eq!(stage.map().listeners.len(), 1);
}
