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
