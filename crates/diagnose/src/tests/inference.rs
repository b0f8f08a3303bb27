use super::stage::*;
use crate::Settings;

fn without_ebpf() -> Stage {
    Stage::with(Settings {
        has_tracer: false,
        ..settings()
    })
}

fn declaring(number: u16) -> impl Fn(&mut Pod) {
    move |pod| {
        on_host(pod);
        declare(pod, number, None);
    }
}

#[test]
fn a_crash_beside_a_holder_of_a_declared_port_is_probably_a_conflict() {
    let mut stage = without_ebpf();
    let (holder, loser) = (
        stage.daemon("resolver", None),
        stage.pod("app", declaring(53)),
    );
    stage.listen(&holder, "tcp 127.0.0.53:53");
    stage.crash(&loser, 1, 1);
    stage.pass(5.0);
    assert_eq!(
        stage.said(Reason::PortConflict),
        [
            "Container main probably cannot bind tcp port 53 on node-a: 127.0.0.53:53 is held by host process resolver (pid 101). \
          The pod uses the host network. Bind the node's own address in place of the wildcard, or move one of them to another port."
        ]
    );
    stage.pass(20.0);
    stage.crash(&loser, 1, 1);
    stage.pass(5.0);
    assert_eq!(
        stage
            .events
            .iter()
            .map(|change| change.kind)
            .collect::<Vec<_>>(),
        [ChangeKind::Opened, ChangeKind::Recurred]
    );
}

#[test]
fn an_undeclared_port_is_guessed_from_a_sibling_even_if_it_opened_since_the_last_poll() {
    for (revision, advice) in [("a", "replicas"), ("b", "Recreate")] {
        let mut stage = without_ebpf();
        let (holder, loser) = (
            stage.pod("one", of("Deployment", "a")),
            stage.pod("two", of("Deployment", revision)),
        );
        stage.listen(&holder, "tcp 0.0.0.0:5000");
        stage.crash(&loser, 0, 1);
        stage.pass(5.0);
        let said = stage.said(Reason::PortConflict).concat();
        assert!(
            said.contains("probably cannot bind tcp port 5000") && said.contains(advice),
            "{said}"
        );
    }
}

#[test]
fn a_crash_loop_older_than_the_agent_is_inferred_and_its_next_trace_is_the_same_finding() {
    let mut stage = Stage::new();
    let (holder, loser) = (
        stage.daemon("holder", None),
        stage.pod("app", declaring(8888)),
    );
    stage.listen(&holder, "tcp 0.0.0.0:8888");
    stage.pass(10.0);
    stage.crash(&loser, 1, 1);
    stage.assert_no_warning();
    stage.restart_agent(settings(), Vec::new());
    stage.pass(30.0);
    stage.lose(&loser, "tcp 0.0.0.0:8888");
    let said = stage.said(Reason::PortConflict);
    assert!(said.len() == 1 && said[0].contains("probably"), "{said:?}");
}

#[test]
fn other_crashes_are_not_blamed_on_a_port() {
    for (seconds, exit_code) in [(1, 0), (1, 137), (1, 143), (3000, 1)] {
        let mut stage = without_ebpf();
        let (holder, loser) = (
            stage.daemon("holder", None),
            stage.pod("app", declaring(8888)),
        );
        stage.listen(&holder, "tcp 0.0.0.0:8888");
        stage.crash(&loser, seconds, exit_code);
        stage.assert_no_warning();
    }
}

#[test]
fn a_proxy_that_crashes_is_not_blamed_on_the_loopback_listener_behind_it() {
    let mut stage = without_ebpf();
    let proxy = stage.pod("exporter", declaring(9100));
    let exporter = stage.sidecar(&proxy, "exporter");
    stage.listen(&exporter, "tcp 127.0.0.1:9100");
    stage.crash(&proxy, 1, 1);
    stage.assert_no_warning();
}

#[test]
fn a_crash_is_not_blamed_on_its_own_connections_or_a_probed_sidecar() {
    let mut stage = without_ebpf();
    let app = stage.pod("app", |pod| {
        declare(pod, 8080, None);
        pod.containers[0]
            .probes
            .push(probe(ProbeKind::Readiness, 15020));
    });
    let mesh = stage.sidecar(&app, "istio-proxy");
    stage.listen(&mesh, "tcp [::]:15020");
    let socket = stage.connect(&app, "tcp 10.244.0.5:8080", "10.244.0.9:40000");
    (socket.state, socket.inode, socket.holders) = (
        State::TimeWait(socket.state.peer().unwrap()),
        0,
        Holders::Nobody,
    );
    stage.crash(&app, 1, 1);
    stage.assert_no_warning();
}

#[test]
fn a_guess_needs_a_container_that_will_run_again_and_a_holder_that_is_older_than_the_crash() {
    // When the holder's process starts and when it binds, in seconds after the crash.
    for (shape, starts, binds, expected) in [
        ((false, false), -20, -10, 1),
        ((false, false), 30, 30, 0),
        ((true, false), -20, -10, 0),
        ((false, true), -20, -10, 0),
    ] {
        let mut stage = Stage::new();
        let (mut holder, loser) = (None, stage.pod("app", declaring(8888)));
        stage.pass(10.0);
        for second in -20..=40 {
            if second == starts {
                holder = Some(stage.daemon("holder", None));
            }
            if let Some(holder) = holder.as_ref().filter(|_| second == binds) {
                stage.listen(holder, "tcp 0.0.0.0:8888");
            }
            if second == 0 {
                stage.edit(&loser, |pod| {
                    (pod.finished, pod.containers[0].runs_once) = shape
                });
                stage.crash(&loser, 1, 1);
            }
            stage.pass(1.0);
        }
        stage.restart_agent(settings(), Vec::new());
        stage.pass(20.0);
        assert_eq!(
            stage.said(Reason::PortConflict).len(),
            expected,
            "{shape:?} {starts}"
        );
    }
}

#[test]
fn a_port_that_opened_before_a_late_status_came_is_not_blamed_on_its_old_process() {
    let mut stage = without_ebpf();
    let (holder, loser) = (
        stage.daemon("holder", None),
        stage.pod("app", declaring(8888)),
    );
    stage.pass(60.0);
    let finished = stage.now;
    stage.pass(10.0);
    stage.listen(&holder, "tcp 0.0.0.0:8888");
    stage.pass(5.0);
    stage.edit(&loser, |pod| {
        let main = &mut pod.containers[0];
        main.running_since = None;
        main.last_run = Some(Run {
            id: main.id.clone(),
            started: finished,
            finished,
            exit_code: 1,
            out_of_memory: false,
        });
    });
    stage.assert_no_warning();
    stage.crash(&loser, 1, 1);
    stage.pass(10.0);
    assert_eq!(stage.open(Reason::PortConflict), 1);
}
