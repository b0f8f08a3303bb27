//! Containers that a probe ends before they listen.

use super::stage::*;

/// Each run lasts for 30 s, which is the probe's threshold, and does `meanwhile` at its start.
fn runs(
    kind: ProbeKind,
    count: usize,
    exit_code: i32,
    meanwhile: impl Fn(&mut Stage, &Actor),
) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let mut app = stage.pod("app", |pod| {
        pod.containers[0].probes.push(probe(kind, 8080))
    });
    for _ in 0..count {
        meanwhile(&mut stage, &app);
        stage.pass(30.0);
        stage.close(&app);
        stage.crash(&app, 30, exit_code);
        stage.pass(10.0);
        app = stage.restart(&app);
    }
    (stage, app)
}

#[test]
fn the_second_run_that_is_ended_asks_for_a_startup_probe_until_one_comes_up() {
    assert_eq!(
        runs(ProbeKind::Liveness, 1, 143, |_, _| {})
            .0
            .open(Reason::PortUnreachable),
        0
    );
    for (kind, advice) in [
        (ProbeKind::Liveness, "add a startupProbe"),
        (ProbeKind::Startup, "raise the failureThreshold"),
    ] {
        let (mut stage, app) = runs(kind, 2, 143, |_, _| {});
        let said = stage.said(Reason::PortUnreachable);
        assert!(said.len() == 1 && said[0].contains(advice), "{said:?}");
        stage.restart_agent(settings(), stage.map().findings);
        assert_eq!(stage.open(Reason::PortUnreachable), 1);
        stage.listen(&app, "tcp 0.0.0.0:8080");
        stage.pass(10.0);
        assert_eq!(stage.open(Reason::PortUnreachable), 0);
    }
}

#[test]
fn a_server_that_hangs_crashes_waits_for_another_or_fails_its_bind_is_no_slow_starter() {
    type Meanwhile = fn(&mut Stage, &Actor);
    let cases: [(i32, Meanwhile); 4] = [
        (143, |stage, app| _ = stage.listen(app, "tcp 0.0.0.0:8080")),
        (1, |_, _| {}),
        (143, |stage, app| {
            stage.dial(app, "10.244.0.5", "tcp 10.96.0.7:5432", Outcome::Refused)
        }),
        (143, |stage, app| {
            stage.refuse(app, "tcp 10.9.9.9:8080", BindError::NoSuchAddress)
        }),
    ];
    for (index, (exit_code, meanwhile)) in cases.into_iter().enumerate() {
        let (stage, _) = runs(ProbeKind::Liveness, 4, exit_code, meanwhile);
        assert_eq!(stage.said(Reason::PortUnreachable), [""; 0], "case {index}");
    }
}
