use super::excuses::{assert_conflict, beside};
use super::stage::*;

const PORT: &str = "tcp 0.0.0.0:9010";

/// A pod whose PID 1 holds the port.
fn serving(shape: impl FnOnce(&mut Container)) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let server = stage.pod("app", |pod| shape(&mut pod.containers[0]));
    stage.listen(&server, PORT);
    stage.pass(5.0);
    (stage, server)
}

#[test]
fn a_server_under_a_script_takes_its_container_with_it() {
    for (restarts_always, exit_code, is_conflict) in [
        (true, 0, true),
        (false, 1, true),
        (false, 0, false),
        (true, 137, false),
    ] {
        let (mut stage, script) = beside(&[PORT]);
        stage.edit(&script, |pod| {
            pod.containers[0].restarts_always = restarts_always
        });
        stage.pass(5.0);
        let server = stage.child(&script);
        stage.fail(&server, PORT);
        stage.exit(&server, Exit::Clean);
        let (id, finished) = (
            Some("app-main".into()),
            stage.now + std::time::Duration::from_secs(9),
        );
        // The status comes long after the end that it tells of.
        stage.pass(21.0);
        let run = Run {
            id,
            started: Time(finished.0 - 14_000),
            finished,
            exit_code,
            out_of_memory: false,
        };
        stage.edit(&script, |pod| {
            (pod.containers[0].last_run, pod.containers[0].running_since) = (Some(run), None)
        });
        let expected = &["exits-cleanly", "container-ends"][..1 + usize::from(is_conflict)];
        assert_eq!(
            (&stage.verdicts[..], stage.open(Reason::PortConflict)),
            (expected, is_conflict.into())
        );
    }
}

#[test]
fn a_container_that_ends_later_or_takes_the_loser_with_it_did_not_end_of_the_bind() {
    for (seconds, exit) in [
        (11.0, Exit::Failed),
        (3.0, Exit::Killed),
        (3.0, Exit::Stopped),
    ] {
        let (mut stage, mut master) = serving(|_| {});
        for _ in 0..4 {
            let workers = [(); 3].map(|()| stage.child(&master));
            workers.iter().for_each(|worker| stage.fail(worker, PORT));
            stage.pass(seconds);
            workers.iter().for_each(|worker| stage.exit(worker, exit));
            stage.crash(&master, 12, 1);
            master = stage.restart(&master);
            stage.listen(&master, PORT);
        }
        stage.assert_excused(&["own-container"]);
    }
}

#[test]
fn pid_1_that_finishes_its_job_is_no_victim() {
    let (mut stage, job) = beside(&[PORT]);
    stage.edit(&job, |pod| pod.containers[0].restarts_always = false);
    stage.fail(&job, PORT);
    stage.exit(&job, Exit::Clean);
    stage.crash(&job, 1, 0);
    stage.assert_excused(&["exits-cleanly"]);
}

#[test]
fn harm_outweighs_each_excuse_that_is_not_final() {
    type Incident = fn(&mut Stage, &Actor);
    let incidents: [(&str, Incident); 6] = [
        ("walks-on", |stage, app| {
            stage.fail(app, PORT);
            stage.take(app, "tcp 0.0.0.0:9011");
        }),
        ("takes-any-port", |stage, app| {
            stage.fail(app, PORT);
            stage.take_any(app, "tcp 0.0.0.0:41000");
        }),
        ("holds-another-address", |stage, app| {
            stage.listen(app, "tcp 127.0.0.1:5432");
            stage.refuse(app, "tcp 198.51.100.1:5432", BindError::NoSuchAddress);
        }),
        ("draws-reserved-port", |stage, app| {
            stage.refuse(app, "udp 0.0.0.0:871", BindError::Denied)
        }),
        ("asks-for-any-port", |stage, app| {
            stage.refuse(app, "tcp 198.51.100.1:0", BindError::NoSuchAddress)
        }),
        ("transparent", |stage, app| {
            stage.trace(Trace::Failed(FailedBind {
                transparent: true,
                ..stage.failure(app, PORT, BindError::InUse)
            }));
        }),
    ];
    for (excuse, incident) in incidents {
        let (mut stage, app) = beside(&[PORT]);
        incident(&mut stage, &app);
        stage.pass(9.0);
        stage.exit(&app, Exit::Failed);
        assert_eq!(stage.verdicts, [excuse, "container-ends"]);
        assert_eq!(stage.events.len(), 1, "{excuse}");
    }
}

#[test]
fn no_crash_is_blamed_on_a_test_for_ipv6_or_a_port_that_was_won_or_in_a_pod_that_is_leaving() {
    let (mut stage, app) = beside(&[PORT]);
    stage.refuse(&app, "tcp [::1]:0", BindError::NoSuchAddress);
    stage.fail(&app, PORT);
    stage.close_port(9010);
    stage.take(&app, PORT);
    stage.exit(&app, Exit::Failed);
    let next = stage.restart(&app);
    stage.edit(&app, |pod| pod.terminating = true);
    stage.lose(&next, PORT);
    stage.assert_excused(&["tests-for-ipv6", "has-the-port", "terminating"]);
}

#[test]
fn a_process_in_a_pod_must_die_three_times_in_five_minutes() {
    for (gap, exit, is_conflict) in [
        (3.0, Exit::Failed, true),
        (140.0, Exit::Killed, true),
        (160.0, Exit::Failed, false),
        (3.0, Exit::Clean, false),
    ] {
        let (mut stage, leftover) = serving(|_| {});
        for _ in 0..3 {
            assert_eq!(stage.open(Reason::PortConflict), 0);
            stage.pass(gap);
            let server = stage.child(&leftover);
            stage.fail(&server, PORT);
            stage.exit(&server, exit);
        }
        assert_eq!(
            stage.open(Reason::PortConflict),
            usize::from(is_conflict),
            "{gap} {exit:?}"
        );
    }
}

#[test]
fn a_host_process_need_die_only_once_unless_it_only_drew_a_reserved_port() {
    let mut stage = Stage::new();
    let (rpcinfo, old) = (
        stage.daemon("rpcinfo", None),
        stage.daemon("relay", Some("relay.service")),
    );
    stage.refuse(&rpcinfo, "udp 0.0.0.0:871", BindError::Denied);
    stage.exit(&rpcinfo, Exit::Failed);
    stage.listen(&old, PORT);
    let new = stage.child(&old);
    stage.lose(&new, PORT);
    assert_eq!(stage.verdicts, ["draws-reserved-port", "dies"]);
}

/// `exec` starts `starter` so many seconds apart, and each time it dies on the server's port.
fn die_by_exec(stage: &mut Stage, server: &Actor, starter: &str, gaps: [f64; 3]) {
    for gap in gaps {
        stage.pass(gap);
        let tool = stage.exec(server, starter);
        stage.lose(&tool, PORT);
    }
}

#[test]
fn a_tool_under_exec_may_die_on_its_servers_port_as_often_as_it_likes() {
    let shapes: [fn(&mut Container); 3] = [
        |main| {
            main.probes = vec![
                probe(ProbeKind::Readiness, 0),
                probe(ProbeKind::Liveness, 0),
            ]
        },
        |main| (main.probes, main.ready) = (vec![probe(ProbeKind::Readiness, 8080)], false),
        |main| (main.probes, main.ready) = (vec![probe(ProbeKind::Readiness, 0)], false),
    ];
    for shape in shapes {
        let (mut stage, server) = serving(shape);
        die_by_exec(&mut stage, &server, "nodetool", [1.0, 4.0, 15.0]);
        stage.assert_excused(&["own-container"]);
    }
}

#[test]
fn a_readiness_probe_that_dies_on_the_port_is_known_by_its_name_or_its_rhythm() {
    for (starter, gaps) in [("check", [1.0, 4.0, 15.0]), ("java", [10.0, 10.5, 9.5])] {
        let (mut stage, server) = serving(|main| {
            (main.probes, main.ready) = (vec![probe(ProbeKind::Readiness, 0)], false)
        });
        die_by_exec(&mut stage, &server, starter, gaps);
        assert_eq!(
            stage.said(Reason::PortConflict),
            [
                "The readiness probe of container main (process app) cannot bind tcp 0.0.0.0:9010: 0.0.0.0:9010 is held by \
              the same container (process app, pid 101). The probe's command opens the server's port too, as a JVM \
              does if its environment sets a port, such as for JMX. Keep it from opening the port, or use a tcpSocket or httpGet probe."
            ]
        );
        stage.edit(&server, |pod| pod.containers[0].ready = true);
        die_by_exec(&mut stage, &server, starter, gaps);
        assert_eq!(stage.open(Reason::PortConflict), 0);
    }
}

#[test]
fn a_liveness_probe_that_dies_on_the_port_does_harm_once_it_restarts_the_container() {
    let (mut stage, server) = serving(|main| main.probes = vec![probe(ProbeKind::Liveness, 0)]);
    die_by_exec(&mut stage, &server, "sh", [10.0; 3]);
    stage.pass(30.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
    stage.crash(&server, 65, 137);
    assert!(
        stage
            .said(Reason::PortConflict)
            .concat()
            .starts_with("The liveness probe of container main")
    );
}

#[test]
fn a_probe_of_the_lost_port_outweighs_a_walk() {
    for kind in [
        ProbeKind::Liveness,
        ProbeKind::Startup,
        ProbeKind::Readiness,
    ] {
        let (mut stage, app) = beside(&["tcp 127.0.0.1:9010"]);
        stage.edit(&app, |pod| {
            (pod.containers[0].probes, pod.containers[0].ready) = (vec![probe(kind, 9010)], false)
        });
        stage.fail(&app, PORT);
        stage.take(&app, "tcp 0.0.0.0:9011");
        stage.pass(29.0);
        assert_eq!(stage.verdicts, ["walks-on"]);
        if kind != ProbeKind::Readiness {
            stage.exit(&app, Exit::Clean);
            stage.crash(&app, 29, 0);
        }
        assert_conflict(&mut stage);
        assert_eq!(stage.verdicts, ["walks-on", "fails-probe"]);
    }
}

#[test]
fn a_slow_start_is_not_blamed_on_an_address_that_no_probe_uses_or_on_workers_that_race() {
    let probes = vec![
        probe(ProbeKind::Readiness, 9010),
        probe(ProbeKind::Liveness, 9010),
    ];
    let (mut stage, server) = serving(|main| (main.probes, main.ready) = (probes, false));
    stage.refuse(&server, "tcp [::1]:9010", BindError::NoSuchAddress);
    let worker = stage.child(&server);
    stage.fail(&worker, PORT);
    stage.pass(60.0);
    stage.crash(&server, 65, 1);
    stage.assert_excused(&["holds-another-address", "own-container"]);
}
