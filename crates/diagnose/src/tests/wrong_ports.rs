//! Probes of a port that the server does not have, and two containers on one port.

use super::stage::*;

fn probed_elsewhere(kind: ProbeKind) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("web", |pod| {
        pod.containers[0].probes.push(probe(kind, 8080))
    });
    stage.edit(&app, |pod| {
        pod.containers[0].ready = kind != ProbeKind::Readiness
    });
    stage.listen(&app, "tcp 0.0.0.0:9090");
    (stage, app)
}

#[test]
fn an_unready_container_that_listens_elsewhere_is_a_slow_start_for_five_minutes() {
    let (mut stage, _) = probed_elsewhere(ProbeKind::Readiness);
    stage.pass(170.0);
    stage.assert_no_warning();
    stage.pass(15.0);
    assert_eq!(
        stage.said(Reason::PortUnreachable),
        [
            "Container main keeps failing its readiness probe of 10.244.0.5:8080: that port is closed, and it listens on tcp \
          0.0.0.0:9090 (container main, process app). Set the probe's port to 9090, or listen on 8080."
        ]
    );
}

#[test]
fn a_restart_counts_only_if_the_probe_made_it() {
    for (seconds, exit_code, expected) in [(30, 143, 1), (30, 1, 0), (5, 143, 0), (9000, 137, 0)] {
        let (mut stage, app) = probed_elsewhere(ProbeKind::Startup);
        stage.crash(&app, seconds, exit_code);
        let app = stage.restart(&app);
        stage.edit(&app, |pod| {
            (pod.containers[0].started, pod.containers[0].ready) = (false, false)
        });
        stage.listen(&app, "tcp 0.0.0.0:9090");
        stage.pass(20.0);
        assert_eq!(
            stage.open(Reason::PortUnreachable),
            expected,
            "{seconds} {exit_code}"
        );
    }
}

#[test]
fn it_stays_open_through_a_back_off_and_closes_once_the_port_is_open() {
    let (mut stage, app) = probed_elsewhere(ProbeKind::Startup);
    let run = |stage: &mut Stage, app: &Actor| {
        let app = stage.restart(app);
        stage.edit(&app, |pod| {
            (pod.containers[0].started, pod.containers[0].ready) = (false, false)
        });
        app
    };
    stage.crash(&app, 30, 143);
    let app = run(&mut stage, &app);
    stage.listen(&app, "tcp 0.0.0.0:9090");
    stage.pass(20.0);
    stage.crash(&app, 30, 143);
    stage.pass(200.0);
    assert_eq!(stage.open(Reason::PortUnreachable), 1);
    let app = run(&mut stage, &app);
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortUnreachable), 1);
    stage.listen(&app, "tcp 0.0.0.0:8080");
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortUnreachable), 0);
    assert_eq!(stage.said(Reason::PortUnreachable).len(), 1);
}

#[test]
fn a_sidecars_listener_or_a_ready_twin_shows_no_wrong_port() {
    let (mut stage, app) = probed_elsewhere(ProbeKind::Readiness);
    stage.close(&app);
    let exporter = stage.sidecar(&app, "exporter");
    stage.listen(&exporter, "tcp 0.0.0.0:9090");
    stage.pass(400.0);
    stage.assert_no_warning();

    let (mut stage, standby) = probed_elsewhere(ProbeKind::Readiness);
    let replica = |pod: &mut Pod| {
        of("Deployment", "a")(pod);
        (pod.host_network, pod.ips) = (false, vec![[10, 244, 0, 5].into()]);
    };
    stage.edit(&standby, replica);
    let leader = stage.pod("leader", replica);
    stage.pass(400.0);
    stage.assert_no_warning();
    stage.delete(&leader);
    assert_eq!(stage.open(Reason::PortUnreachable), 1);
}

#[test]
fn two_containers_that_share_a_port_get_one_event_and_workers_or_a_meshs_proxies_none() {
    let mut stage = Stage::new();
    let app = stage.pod("web", |_| {});
    let (worker, features) = (stage.child(&app), stage.sidecar(&app, "features"));
    let tunnels = ["old", "new"].map(|name| Actor {
        netns: app.netns,
        ..stage.pod(name, |_| {})
    });
    let share = |stage: &mut Stage, actor: &Actor, text: &str| {
        stage
            .listen(actor, text)
            .options
            .as_mut()
            .unwrap()
            .reuse_port = true
    };
    [&app, &worker]
        .into_iter()
        .for_each(|it| share(&mut stage, it, "tcp 0.0.0.0:8080"));
    tunnels
        .iter()
        .for_each(|it| share(&mut stage, it, "tcp 0.0.0.0:15008"));
    stage.assert_no_warning();
    share(&mut stage, &features, "tcp 0.0.0.0:8080");
    stage.pass(45.0);
    assert_eq!(
        stage.said(Reason::PortShared),
        [
            "Container features shares tcp 0.0.0.0:8080 on node-a with container main of the same pod (process app, pid 101). Both set \
          SO_REUSEPORT, so the kernel splits the traffic between them. Move one of them to another port."
        ]
    );
}
