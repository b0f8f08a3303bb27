//! Which refused calls reach the map, and what the agent makes of them itself.

use std::time::Duration;

use super::stage::*;

const WEB: &str = "tcp 10.244.0.5:8080";

fn web(shape: impl FnOnce(&mut Pod)) -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("web", shape);
    stage.listen(&app, "tcp 0.0.0.0:9090");
    stage.pass(90.0);
    (stage, app)
}

fn refused(stage: &Stage) -> Vec<u16> {
    Vec::from_iter(stage.map().refusals.iter().map(|it| it.called.port.get()))
}

fn scan(stage: &mut Stage, netns: NetnsId, ports: std::ops::Range<u16>, scanner: &str) {
    ports.for_each(|number| _ = stage.call(netns, &format!("tcp 10.244.0.5:{number}"), scanner));
}

#[test]
fn callers_are_turned_away_after_ten_seconds_and_the_map_then_stays_as_it_is() {
    let (mut stage, app) = web(|_| {});
    stage.keep_calling(app.netns, WEB, 9);
    assert_eq!(refused(&stage), [0u16; 0]);
    stage.keep_calling(app.netns, WEB, 7);
    let map = stage.map();
    assert_eq!(
        map.refusals[0].callers,
        [Caller::Address([10, 244, 0, 9].into())]
    );
    for newcomer in 20..200 {
        stage.call(app.netns, WEB, &format!("10.244.1.{newcomer}"));
        stage.pass(1.0);
    }
    assert!(!stage.map().is_worth_writing_over(&map));
}

#[test]
fn a_refusal_ends_when_the_port_opens_its_callers_leave_or_its_pod_is_unready() {
    for (ending, seconds) in [
        ("opens", 5.0),
        ("leave", 26.0),
        ("unready", 0.0),
        ("terminating", 0.0),
    ] {
        let (mut stage, app) = web(|_| {});
        stage.keep_calling(app.netns, WEB, 20);
        assert_eq!(refused(&stage), [8080]);
        match ending {
            "opens" => _ = stage.listen(&app, "tcp [::]:8080"),
            "unready" => stage.edit(&app, |pod| pod.containers[0].ready = false),
            "terminating" => stage.edit(&app, |pod| pod.terminating = true),
            _ => {}
        }
        stage.pass(seconds);
        assert_eq!(refused(&stage), [0u16; 0], "{ending}");
    }
}

#[test]
fn a_scraper_that_comes_once_a_minute_keeps_a_refusal_open_and_one_try_opens_none() {
    let (mut stage, app) = web(|_| {});
    stage.call(app.netns, "tcp 10.244.0.5:81", "10.244.0.9");
    for round in 0..10 {
        stage.call(app.netns, WEB, "192.0.2.10");
        stage.pass(60.0);
        assert_eq!(
            refused(&stage),
            [8080][..usize::from(round >= 2)],
            "{round}"
        );
    }
    assert_eq!(stage.map().refusals[0].callers, [Caller::Node]);
}

#[test]
fn calls_from_before_the_pod_was_ready_do_not_count() {
    let (mut stage, app) = web(|pod| pod.is_marked_unready = true);
    stage.keep_calling(app.netns, WEB, 64);
    let now = stage.now;
    stage.edit(&app, |pod| {
        (pod.is_marked_unready, pod.readiness_changed) = (false, now)
    });
    stage.keep_calling(app.netns, WEB, 9);
    stage.pass(6.0);
    assert_eq!(refused(&stage), [0u16; 0]);
}

#[test]
fn the_kubelets_probes_are_no_callers_and_hide_none() {
    let every_second = Probe {
        period: Duration::from_secs(1),
        failure_threshold: 300,
        ..probe(ProbeKind::Liveness, 8080)
    };
    let (mut stage, app) = web(|pod| pod.containers[0].probes.push(every_second));
    for has_caller in [false, true] {
        for _ in 0..60 {
            stage.probe(app.netns, WEB);
            stage.keep_calling(app.netns, WEB, has_caller.into());
            stage.pass(f64::from(u8::from(!has_caller)));
        }
        assert_eq!(refused(&stage).len(), usize::from(has_caller));
    }
}

#[test]
fn a_scan_lists_no_port_and_hides_no_caller_at_its_own_address() {
    for (ports, pause) in [(8075..8091, 1.0), (8000..8089, 20.0)] {
        let (mut stage, app) = web(|pod| declare(pod, 8081, None));
        for _ in 0..20 {
            scan(&mut stage, app.netns, ports.clone(), "10.244.0.9");
            (0..3).for_each(|_| _ = stage.call(app.netns, WEB, "10.244.0.9"));
            stage.pass(pause);
        }
        assert_eq!(refused(&stage), [8080], "{ports:?}");
    }
}

#[test]
fn a_slow_scan_that_goes_round_lists_no_port() {
    let (mut stage, app) = web(|_| {});
    for turn in 0..300 {
        scan(
            &mut stage,
            app.netns,
            8070 + turn % 20..8071 + turn % 20,
            "10.244.0.9",
        );
        stage.pass(1.0);
        assert_eq!(refused(&stage), [0u16; 0]);
    }
}

#[test]
fn udp_to_a_closed_client_port_is_no_refusal_unless_the_pod_declares_it() {
    let (mut stage, app) = web(|pod| declare_udp(pod, 40001));
    for _ in 0..30 {
        stage.call(app.netns, "udp 10.244.0.5:40000", "10.96.0.10");
        stage.keep_calling(app.netns, "udp 10.244.0.5:40001", 1);
    }
    assert_eq!(refused(&stage), [40001]);
}

#[test]
fn strangers_who_each_try_a_port_of_the_host_once_are_no_callers() {
    let mut stage = Stage::new();
    for stranger in 0..100 {
        stage.call(HOST, "tcp 192.0.2.10:23", &format!("198.51.100.{stranger}"));
        stage.keep_calling(HOST, "tcp 192.0.2.10:10259", 1);
    }
    assert_eq!(refused(&stage), [10259]);
}

#[test]
fn a_pod_has_a_few_refusals_in_the_map_and_its_declared_ports_come_first() {
    let (mut stage, app) = web(|pod| declare(pod, 8999, None));
    for _ in 0..30 {
        for number in (8000..8100).chain([8999]) {
            stage.call(
                app.netns,
                &format!("tcp 10.244.0.5:{number}"),
                &format!("10.1.{}.{}", number / 256, number % 256),
            );
        }
        stage.pass(1.0);
    }
    let ports = refused(&stage);
    assert!(ports.len() == 32 && ports[0] == 8999, "{ports:?}");
}

#[test]
fn a_restarted_agent_keeps_a_refusal_with_its_age() {
    let (mut stage, app) = web(|_| {});
    stage.keep_calling(app.netns, WEB, 20);
    let before = stage.map().refusals;
    stage.restart_agent(settings(), Vec::new());
    for _ in 0..100 {
        assert_eq!((stage.map().refusals, before.len()), (before.clone(), 1));
        stage.keep_calling(app.netns, WEB, 1);
    }
}

#[test]
fn a_closed_port_beside_another_listener_is_reported_once_it_turns_callers_away() {
    let (mut stage, app) = web(|pod| declare(pod, 8080, None));
    stage.pod("caller", |pod| {
        pod.ips = vec![[10, 244, 0, 9].into()];
        std::sync::Arc::make_mut(&mut pod.id).namespace = "bank".into();
    });
    stage.listen(&app, "tcp 0.0.0.0:8080");
    stage.pass(90.0);
    stage.close_port(8080);
    stage.assert_no_warning();
    stage.keep_calling(app.netns, WEB, 16);
    let words = &stage.finding(Reason::ReadyWithoutListener).problem;
    assert_eq!(
        words.message,
        "Container main is Ready, but its declared port tcp 0.0.0.0:8080 has been closed since 08:03:30 UTC. Callers have been \
         turned away since 08:05:00 UTC, among them pod bank/caller. Restart it, and give it a probe that checks this port."
    );
    assert_eq!(
        words.redacted,
        words
            .message
            .replace("pod bank/caller", "a pod in another namespace")
    );
}

#[test]
fn a_host_port_that_leads_to_loopback_is_reported_only_with_callers() {
    let (mut stage, app) = web(|pod| declare(pod, 8080, Some(80)));
    stage.listen(&app, "tcp 127.0.0.1:8080");
    stage.assert_no_warning();
    stage.keep_calling(app.netns, WEB, 16);
    let words = &stage.finding(Reason::PortUnreachable).problem;
    assert_eq!(
        words.message,
        "Container main has the hostPort 80, which leads to tcp 10.244.0.5:8080, but it listens only on tcp 127.0.0.1:8080 (container \
         main, process app). Callers have been turned away since 08:03:30 UTC, among them 10.244.0.9. Listen on 0.0.0.0."
    );
    assert_eq!(
        words.redacted,
        words.message.replace("10.244.0.9", "a peer")
    );
}

#[test]
fn the_map_has_a_pods_chosen_listeners_beside_its_declared_ports() {
    let (mut stage, app) = web(|pod| declare(pod, 8080, None));
    stage.take_any(&app, "tcp 0.0.0.0:41000");
    stage.listen(&app, "udp 0.0.0.0:50000");
    stage.pass(70.0);
    for _ in 0..2 {
        let ports = stage.map().pods[0].ports.clone();
        let shown = ports.ports.iter().map(|it| {
            (
                it.port.get(),
                it.binding().is_some(),
                it.declared_as.is_some(),
            )
        });
        assert_eq!(
            Vec::from_iter(shown),
            [
                (8080, false, true),
                (9090, true, false),
                (50000, true, false)
            ]
        );
        stage.restart_agent(settings(), Vec::new());
    }
    (1000..1300).for_each(|number| _ = stage.listen(&app, &format!("tcp 0.0.0.0:{number}")));
    stage.pass(5.0);
    let ports = stage.map().pods[0].ports.clone();
    assert!(
        ports.is_partial
            && ports.ports.len() == 257
            && ports.ports.iter().any(|it| it.port == port(8080))
    );
}

#[test]
fn a_closed_host_port_among_served_ones_is_a_fault_only_once_a_pod_calls_it() {
    let (mut stage, app) = web(|pod| {
        declare(pod, 9090, Some(80));
        declare(pod, 8080, Some(443));
    });
    stage.pod("shopper", |pod| pod.ips = vec![[10, 244, 0, 9].into()]);
    for has_pod_caller in [false, true] {
        for _ in 0..120 {
            stage.call(app.netns, WEB, "198.51.100.7");
            stage.keep_calling(app.netns, WEB, has_pod_caller.into());
            stage.pass(1.0);
        }
        assert_eq!(refused(&stage), [8080]);
        assert_eq!(
            stage.open(Reason::PortUnreachable),
            usize::from(has_pod_caller)
        );
    }
}
