use super::conflict_life::{WANTED, conflict_with};
use super::excuses::beside;
use super::stage::*;

#[test]
fn an_init_container_or_a_job_that_has_finished_is_well() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.edit(&loser, |pod| pod.containers[0].restarts_always = false);
    stage.crash(&loser, 1, 1);
    stage.pass(10.0);
    let retry = stage.restart(&loser);
    assert_eq!(stage.open(Reason::PortConflict), 1);
    stage.crash(&retry, 1, 0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn a_jobs_failed_pod_is_over_once_the_port_is_free_or_another_pod_has_succeeded() {
    for is_freed in [true, false] {
        let (mut stage, holder, loser) = conflict_with(settings());
        let finish = |pod: &mut Pod| {
            of("Job", "")(pod);
            (pod.finished, pod.containers[0].restarts_always) = (true, false);
        };
        stage.crash(&loser, 1, 1);
        stage.edit(&loser, finish);
        stage.pass(60.0);
        assert_eq!(stage.open(Reason::PortConflict), 1);
        if is_freed {
            stage.close(&holder);
            stage.pass(20.0);
        } else {
            let next = stage.pod("next", finish);
            stage.crash(&next, 1, 0);
        }
        assert_eq!(stage.open(Reason::PortConflict), 0);
    }
}

#[test]
fn a_later_run_that_stays_ready_without_trying_is_well() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.crash(&loser, 20, 1);
    stage.restart(&loser);
    stage.pass(45.0);
    assert_eq!(
        stage.open(Reason::PortConflict),
        1,
        "the run that failed took 20 s to get there"
    );
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn excused_tries_do_not_keep_a_conflict_open() {
    let mut stage = Stage::new();
    let mut master = stage.pod("app", |_| {});
    for crashes in [true, true, false] {
        let worker = stage.child(&master);
        stage.listen(&master, WANTED);
        stage.fail(&worker, WANTED);
        stage.pass(3.0);
        if crashes {
            stage.exit(&worker, Exit::Failed);
            stage.crash(&master, 3, 1);
            stage.pass(10.0);
            master = stage.restart(&master);
        }
        assert_eq!(stage.open(Reason::PortConflict), 1);
    }
    stage.pass(40.0);
    let kinds: Vec<_> = stage.events.iter().map(|change| change.kind).collect();
    assert_eq!(
        kinds,
        [ChangeKind::Opened, ChangeKind::Recurred, ChangeKind::Closed]
    );
}

#[test]
fn a_server_wins_its_port_once_its_leftover_has_been_ended() {
    let mut stage = Stage::new();
    let script = stage.pod("app", |_| {});
    let leftover = stage.child(&script);
    stage.listen(&leftover, WANTED);
    for _ in 0..20 {
        let server = stage.child(&script);
        stage.lose(&server, WANTED);
        stage.pass(3.0);
    }
    assert_eq!(
        (
            stage.open(Reason::PortConflict),
            stage.said(Reason::PortConflictResolved).len()
        ),
        (1, 0)
    );
    stage.close(&leftover);
    let server = stage.child(&script);
    stage.listen(&server, WANTED);
    stage.pass(20.0);
    assert_eq!(
        (
            stage.open(Reason::PortConflict),
            stage.said(Reason::PortConflictResolved).len()
        ),
        (0, 1)
    );
}

#[test]
fn a_successor_that_tries_too_early_and_then_gets_the_port_has_won() {
    for holder_name in ["mailer", "stranger"] {
        for (since_loss, until_won) in [(1.0, 0.2), (10.0, 0.2), (10.0, 1.9), (10.0, 3.0)] {
            let mut stage = Stage::new();
            let holder = stage.daemon(holder_name, None);
            stage.listen(&holder, WANTED);
            let loser = stage.daemon("mailer", None);
            stage.lose(&loser, WANTED);
            stage.pass(since_loss);
            assert_eq!(stage.open(Reason::PortConflict), 1);
            let successor = stage.daemon("mailer", None);
            stage.fail(&successor, WANTED);
            stage.pass(until_won);
            stage.close(&holder);
            stage.take(&successor, WANTED);
            stage.pass(20.0);
            assert_eq!(
                (
                    stage.open(Reason::PortConflict),
                    stage.said(Reason::PortConflictResolved).len()
                ),
                (0, 1),
                "{holder_name} {since_loss} {until_won}"
            );
        }
    }
}

#[test]
fn a_host_process_that_opens_another_port_15_seconds_later_has_moved() {
    for (seconds, next, is_pod, is_over) in [
        (15.0, "tcp 0.0.0.0:7948", false, true),
        (14.0, "tcp 0.0.0.0:7948", false, false),
        (30.0, "tcp 127.0.0.1:7948", false, false),
        (30.0, "udp 0.0.0.0:7948", false, false),
        (30.0, "tcp 0.0.0.0:7948", true, false),
    ] {
        let (mut stage, pod) = beside(&[WANTED]);
        let loser = if is_pod {
            pod
        } else {
            stage.daemon("reloaded", None)
        };
        stage.fail(&loser, WANTED);
        stage.pass(seconds);
        stage.take(&loser, next);
        stage.pass(60.0);
        assert_eq!(
            stage.open(Reason::PortConflict),
            usize::from(!is_over),
            "{seconds} {next} {is_pod}"
        );
    }
}

#[test]
fn a_unit_that_starts_again_on_another_port_has_moved() {
    let (mut stage, _) = beside(&[WANTED]);
    let loser = stage.daemon("web", Some("web.service"));
    stage.lose(&loser, WANTED);
    stage.pass(30.0);
    let next = stage.child(&loser);
    stage.listen(&next, "tcp 0.0.0.0:7948");
    stage.pass(5.0);
    assert_eq!(
        (
            stage.said(Reason::PortConflict).len(),
            stage.open(Reason::PortConflict)
        ),
        (1, 0)
    );
}

#[test]
fn a_later_run_on_a_narrower_address_has_won() {
    let (mut stage, loser) = beside(&["udp 127.0.0.53:53"]);
    stage.lose(&loser, "udp 0.0.0.0:53");
    let next = stage.restart(&loser);
    stage.listen(&next, "udp 192.0.2.10:53");
    stage.pass(5.0);
    assert_eq!(
        stage.said(Reason::PortConflictResolved),
        ["Container main now holds udp 192.0.2.10:53 on node-a."]
    );
}

#[test]
fn a_command_by_exec_is_over_a_minute_after_it_failed() {
    let (mut stage, server) = beside(&[WANTED]);
    let tool = stage.exec(&server, "sh");
    stage.lose(&tool, WANTED);
    stage.pass(55.0);
    assert!(
        stage.said(Reason::PortConflict)[0]
            .starts_with("Process app, started by exec in container main, cannot bind")
    );
    assert_eq!(stage.open(Reason::PortConflict), 1);
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn findings_on_one_port_do_not_close_each_other() {
    let mut stage = Stage::new();
    let (first, second, mut app) = (
        stage.daemon("first", None),
        stage.daemon("second", None),
        stage.pod("app", on_host),
    );
    stage.listen(&first, "tcp 127.0.0.1:7246");
    stage.listen(&second, "tcp 127.0.0.2:7246");
    for _ in 0..3 {
        stage.fail(&app, "tcp 127.0.0.1:7246");
        stage.fail(&app, "tcp 127.0.0.2:7246");
        stage.refuse(&app, "tcp 198.51.100.1:7246", BindError::NoSuchAddress);
        stage.exit(&app, Exit::Failed);
        stage.pass(10.0);
        app = stage.restart(&app);
    }
    assert!(
        stage
            .events
            .iter()
            .all(|change| change.kind != ChangeKind::Closed)
    );
    stage.close(&first);
    stage.listen(&app, "tcp 127.0.0.1:7246");
    stage.pass(5.0);
    assert_eq!(
        [Reason::PortConflict, Reason::BindFailed].map(|reason| stage.open(reason)),
        [1, 1]
    );
}

#[test]
fn setting_the_clock_ahead_closes_nothing() {
    let (mut stage, ..) = conflict_with(settings());
    stage.now = stage.now + std::time::Duration::from_secs(86_400);
    stage.pass(60.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
}
