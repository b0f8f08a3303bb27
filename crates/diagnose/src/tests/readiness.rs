use std::time::Duration;

use super::stage::*;

/// A server restarts, and takes a connection every 300 ms from `peer` until it is Ready.
pub(super) fn restart_under_traffic(
    peer: &str,
    loading: f64,
    shape: impl Fn(&mut Container),
) -> Stage {
    restart_on(Stage::new(), peer, loading, shape)
}

fn restart_on(mut stage: Stage, peer: &str, loading: f64, shape: impl Fn(&mut Container)) -> Stage {
    let app = stage.pod("app", |pod| {
        declare(pod, 8080, None);
        pod.containers[0]
            .probes
            .push(probe(ProbeKind::Readiness, 0));
    });
    stage.pass(100.0);
    let now = stage.now;
    stage.edit(&app, |pod| {
        let main = &mut pod.containers[0];
        (main.restarts, main.ready, main.running_since) = (1, false, Some(now));
        shape(main);
    });
    for index in 0..(loading / 0.3) as u16 {
        let socket = stage.connect(
            &app,
            "tcp 10.244.0.5:8080",
            &format!("{peer}:{}", 40000 + index),
        );
        let caller = socket.state.peer().unwrap().ip().to_string();
        stage.count(
            app.source(),
            Sighting::Accepted,
            flow("tcp 10.244.0.5:8080", &caller),
            [1, 0],
        );
        stage.pass(0.3);
    }
    stage.edit(&app, |pod| pod.containers[0].ready = true);
    stage
}

fn without_ebpf() -> Stage {
    Stage::with(crate::Settings {
        has_tracer: false,
        ..settings()
    })
}

#[test]
fn traffic_in_a_window_of_three_seconds_is_caught_with_ebpf_and_without() {
    for stage in [Stage::new(), without_ebpf()] {
        assert_eq!(
            restart_on(stage, "10.244.0.9", 3.0, |_| {}).said(Reason::TrafficBeforeReady),
            [
                "Container main restarted, and took at least 5 connections on tcp port 8080 from 10.244.0.9 before it was Ready. \
              Open the port only when it can serve, or give the load balancer a health check of its own."
            ]
        );
    }
}

#[test]
fn probes_first_starts_and_the_last_second_do_not_count() {
    restart_under_traffic("192.0.2.10", 20.0, |_| {}).assert_no_warning();
    restart_under_traffic("127.0.0.1", 20.0, |_| {}).assert_no_warning();
    for of_istio in [
        "127.0.0.6",
        "169.254.7.127",
        "[::6]",
        "[fd16:9254:7127:1337:ffff:ffff:ffff:ffff]",
    ] {
        restart_under_traffic(of_istio, 20.0, |_| {}).assert_no_warning();
    }
    let of_a_pod = restart_under_traffic("[fd00:244::9]", 20.0, |_| {});
    assert_eq!(of_a_pod.open(Reason::TrafficBeforeReady), 1);
    restart_under_traffic("10.244.0.9", 2.0, |_| {}).assert_no_warning();
    restart_under_traffic("10.244.0.9", 20.0, |main| main.restarts = 0).assert_no_warning();
    restart_under_traffic("10.244.0.9", 20.0, |main| main.probes.clear()).assert_no_warning();
}

#[test]
fn what_the_last_run_left_in_time_wait_does_not_count() {
    let mut stage = without_ebpf();
    let app = stage.pod("app", |pod| {
        pod.containers[0]
            .probes
            .push(probe(ProbeKind::Readiness, 8080))
    });
    stage.pass(5.0);
    for index in 0..20 {
        let socket = stage.connect(
            &app,
            "tcp 10.244.0.5:8080",
            &format!("10.244.0.9:4000{}", index % 10),
        );
        socket.state = State::TimeWait(socket.state.peer().unwrap());
        (socket.inode, socket.is_established) = (0, false);
    }
    stage.edit(&app, |pod| {
        (pod.containers[0].restarts, pod.containers[0].ready) = (1, false)
    });
    stage.assert_no_warning();
}

pub(super) fn closing_server(shape: impl Fn(&mut Pod)) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("app", |pod| {
        shape(pod);
        declare(pod, 8080, None);
        declare(pod, 8443, None);
    });
    stage.listen(&app, "tcp 0.0.0.0:8080");
    stage.listen(&app, "tcp 0.0.0.0:6060");
    stage.pass(20.0);
    stage.close(&app);
    (stage, app)
}

#[test]
fn a_declared_port_that_closes_under_a_ready_container_is_reported_until_it_opens() {
    for shape in [|_: &mut Pod| {}, on_host] {
        let (mut stage, app) = closing_server(shape);
        stage.pass(14.0);
        assert_eq!(stage.open(Reason::ReadyWithoutListener), 0);
        stage.pass(1.0);
        assert_eq!(
            stage.said(Reason::ReadyWithoutListener),
            [
                "Container main is Ready, but its declared port tcp 0.0.0.0:8080 has been closed since 08:00:25 UTC. \
              Restart it, and give it a probe that checks this port."
            ]
        );
        stage.listen(&app, "tcp 0.0.0.0:8080");
        stage.pass(5.0);
        assert_eq!(stage.open(Reason::ReadyWithoutListener), 0);
    }
}

#[test]
fn a_port_may_close_when_its_container_drains_fails_or_ends() {
    let changes: [fn(&mut Pod); 3] = [
        |pod| pod.terminating = true,
        |pod| pod.containers[0].ready = false,
        |pod| pod.containers[0].id = Some("next".into()),
    ];
    for change in changes {
        let (mut stage, app) = closing_server(|_| {});
        stage.edit(&app, change);
        stage.assert_no_warning();
    }
    let (mut stage, _) = closing_server(|_| {});
    stage.dead.push("app-main".into());
    stage.assert_no_warning();
}

#[test]
fn a_port_may_close_while_its_container_listens_on_another() {
    let (mut stage, app) = closing_server(|_| {});
    stage.listen(&app, "tcp 0.0.0.0:8443");
    stage.assert_no_warning();
    stage.close(&app);
    stage.pass(45.0);
    assert_eq!(stage.open(Reason::ReadyWithoutListener), 2);
}

#[test]
fn neither_a_sidecars_listener_nor_a_udp_client_serves_for_the_container() {
    let (mut stage, app) = closing_server(|_| {});
    let sidecar = stage.sidecar(&app, "sidecar");
    stage.listen(&sidecar, "tcp 0.0.0.0:15000");
    stage.take_any(&app, "udp 0.0.0.0:45000");
    stage.pass(120.0);
    assert_eq!(stage.open(Reason::ReadyWithoutListener), 1);
}

#[test]
fn a_debuggers_port_may_be_closed_for_as_long_as_it_is_attached() {
    let (mut stage, app) = closing_server(|_| {});
    stage.connect(&app, "tcp 10.244.0.5:8080", "10.244.0.9:40000");
    stage.assert_no_warning();
    // The peer has gone, and nobody closes the socket.
    stage.kernel.sockets[0].1.is_established = false;
    stage.pass(45.0);
    assert_eq!(stage.open(Reason::ReadyWithoutListener), 1);
}

pub(super) fn probed(listens: &str, kind: ProbeKind, shape: impl Fn(&mut Pod)) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("app", |pod| {
        let main = &mut pod.containers[0];
        (main.probes, main.ready, main.started) =
            (vec![probe(kind, 8080)], false, kind != ProbeKind::Startup);
        shape(pod);
    });
    stage.listen(&app, listens);
    (stage, app)
}

#[test]
fn a_probed_port_on_loopback_is_unreachable_once_the_threshold_has_passed() {
    let (mut stage, _) = probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, |_| {});
    stage.pass(29.0);
    assert_eq!(stage.open(Reason::PortUnreachable), 0);
    stage.pass(1.0);
    assert_eq!(
        stage.said(Reason::PortUnreachable),
        [
            "Container main keeps failing its readiness probe of 10.244.0.5:8080: the port is open only on 127.0.0.1:8080. Listen on 0.0.0.0."
        ]
    );
    let (mut stage, _) = probed("tcp [::]:8080 v6only", ProbeKind::Readiness, |_| {});
    stage.pass(30.0);
    assert_eq!(
        stage.finding(Reason::PortUnreachable).cause.as_str(),
        "other-family"
    );
}

#[test]
fn a_startup_or_liveness_probe_shows_its_failure_by_a_restart() {
    for kind in [ProbeKind::Startup, ProbeKind::Liveness] {
        let (mut stage, app) = probed("tcp 127.0.0.1:8080", kind, |_| {});
        stage.pass(25.0);
        assert_eq!(stage.open(Reason::PortUnreachable), 0);
        stage.crash(&app, 25, 0);
        let now = stage.now;
        stage.edit(&app, |pod| pod.containers[0].running_since = Some(now));
        assert_eq!(stage.open(Reason::PortUnreachable), 1, "{kind:?}");
    }
}

#[test]
fn a_probe_that_reaches_its_port_or_has_not_begun_is_no_fault() {
    let at_loopback = |pod: &mut Pod| {
        on_host(pod);
        pod.containers[0].probes[0].host = Some("127.0.0.1".into());
    };
    let delayed =
        |pod: &mut Pod| pod.containers[0].probes[0].initial_delay = Duration::from_secs(300);
    probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, at_loopback)
        .0
        .assert_no_warning();
    probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, delayed)
        .0
        .assert_no_warning();
    probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, |pod| {
        pod.containers[0].ready = true
    })
    .0
    .assert_no_warning();
    probed("tcp 127.0.0.1:8080", ProbeKind::Liveness, |_| {})
        .0
        .assert_no_warning();
    probed("tcp [::]:8080", ProbeKind::Readiness, |_| {})
        .0
        .assert_no_warning();
}
