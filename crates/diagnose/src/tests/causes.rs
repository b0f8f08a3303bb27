use std::sync::Arc;

use super::stage::*;

/// The one conflict's cause and message.
pub(super) fn verdict(stage: &Stage) -> String {
    assert_eq!(stage.said(Reason::PortConflict).len(), 1);
    let finding = stage.finding(Reason::PortConflict);
    format!("{} | {}", finding.cause.as_str(), finding.problem.message)
}

/// A host-network pod loses port 5000 to a pod of this shape.
pub(super) fn against_pod(ours: impl Fn(&mut Pod), theirs: impl Fn(&mut Pod)) -> String {
    let mut stage = Stage::new();
    let (holder, loser) = (stage.pod("old", theirs), stage.pod("new", ours));
    stage.listen(&holder, "tcp 0.0.0.0:5000");
    stage.lose(&loser, "tcp 0.0.0.0:5000");
    verdict(&stage).replace("Container main cannot bind tcp 0.0.0.0:5000 on node-a: 0.0.0.0:5000 is held by pod ns/old (process app, pid 101). ", "")
}

/// A host-network pod loses a port to a socket of the host process `client`.
pub(super) fn against_socket(wanted: &str, hold: impl Fn(&mut Stage, &Actor)) -> String {
    let mut stage = Stage::new();
    let (client, loser) = (
        stage.daemon("client", Some("client.service")),
        stage.pod("new", on_host),
    );
    hold(&mut stage, &client);
    stage.lose(&loser, wanted);
    verdict(&stage)
}

#[test]
fn loopback_holder_blocks_the_wildcard() {
    let mut stage = Stage::new();
    let holder = stage.pod("metrics", |pod| {
        on_host(pod);
        Arc::make_mut(&mut pod.id).namespace = "kube-system".into();
    });
    let loser = stage.pod("recorder", on_host);
    stage.listen(&holder, "tcp 127.0.0.1:8888");
    stage.lose(&loser, "tcp [::]:8888");
    assert_eq!(
        verdict(&stage),
        "other-pod | Container main cannot bind tcp [::]:8888 on node-a: 127.0.0.1:8888 is held by pod kube-system/metrics \
         (process app, pid 101). Both use the host network. Bind the node's own address in place of the wildcard, or move one of them to another port."
    );
    assert_eq!(
        stage.finding(Reason::PortConflict).problem.redacted,
        "Container main cannot bind tcp [::]:8888 on node-a: 127.0.0.1:8888 is held by a pod in another namespace. \
         Both use the host network. Bind the node's own address in place of the wildcard, or move one of them to another port."
    );
    assert_eq!(stage.events.len(), 1);
}

#[test]
fn a_sibling_is_a_replica_or_another_revision() {
    assert_eq!(
        against_pod(of("Deployment", "a"), of("Deployment", "a")),
        "replica | Both are replicas of Deployment ns/web on the host network. \
         Declare containerPort 5000. Use the strategy Recreate, without rollingUpdate, so that the pods without it stop first."
    );
    assert_eq!(
        against_pod(of("Deployment", "b"), of("Deployment", "a")),
        "old-revision | That pod is another revision of Deployment ns/web, and stays until this one is Ready. \
         Use the strategy Recreate, without rollingUpdate, so that the old pod stops first."
    );
    assert!(
        against_pod(of("DaemonSet", "b"), of("DaemonSet", "a"))
            .contains("Set maxSurge to 0 and maxUnavailable to 1")
    );
    assert!(against_pod(of("StatefulSet", "b"), of("StatefulSet", "a")).starts_with("replica"));
}

#[test]
fn a_terminating_sibling_is_named_as_terminating() {
    let leaving = |pod: &mut Pod| {
        of("Deployment", "a")(pod);
        pod.terminating = true;
    };
    assert_eq!(
        against_pod(of("Deployment", "b"), leaving),
        "terminating-pod | That pod is terminating, and keeps the port until it exits, for up to 30 s. \
         Close the listener on SIGTERM, or declare the port in both pods so that the scheduler waits."
    );
}

#[test]
fn containers_of_one_pod_are_told_apart() {
    let mut stage = Stage::new();
    let main = stage.pod("app", |_| {});
    let proxy = stage.sidecar(&main, "proxy");
    stage.listen(&proxy, "tcp [::]:8080");
    stage.lose(&main, "tcp 0.0.0.0:8080");
    assert_eq!(
        verdict(&stage),
        "same-pod | Container main cannot bind tcp 0.0.0.0:8080: [::]:8080 is held by container proxy of the same pod \
         (process proxy, pid 102). The containers of a pod share one network. Give one of them another port."
    );
}

#[test]
fn a_second_server_in_one_container_is_named_as_such() {
    let mut stage = Stage::new();
    let main = stage.pod("app", |_| {});
    stage.listen(&main, "tcp 0.0.0.0:8080");
    let second = stage.child(&main);
    stage.lose(&second, "tcp 0.0.0.0:8080");
    stage.crash(&main, 1, 1);
    assert!(verdict(&stage).ends_with(
        "the same container (process app, pid 101). Start only one server on the port, or give one of them another."
    ));
}

#[test]
fn a_holder_that_ends_with_its_loser_is_named_and_not_the_connection_that_it_leaves() {
    for (is_one_process, is_still_closing) in [(true, false), (false, false), (true, true)] {
        let mut stage = Stage::new();
        let main = stage.pod("app", |_| {});
        let first = if is_one_process {
            main.clone()
        } else {
            stage.child(&main)
        };
        let inode = stage.listen(&first, "tcp 0.0.0.0:8080").inode;
        let failure = stage.failure(&main, "tcp 0.0.0.0:8080", BindError::InUse);
        stage.close(&first);
        if is_still_closing {
            let closing = stage.listen(&first, "tcp 0.0.0.0:8080");
            (closing.inode, closing.holders) = (inode, Holders::Kernel);
        }
        let left = stage.listen(&first, "tcp 10.244.0.5:8080");
        (left.state, left.inode, left.options, left.holders) = (
            State::TimeWait("10.244.0.9:40000".parse().unwrap()),
            0,
            None,
            Holders::Nobody,
        );
        stage.trace(Trace::Failed(failure));
        stage.exit(&main, Exit::Failed);
        assert_eq!(
            verdict(&stage),
            format!(
                "same-container | Container main cannot bind tcp 0.0.0.0:8080: 0.0.0.0:8080 is held by the same container \
                 (process app, pid {}). Start only one server on the port, or give one of them another.",
                first.process.pid
            )
        );
    }
}

#[test]
fn an_outgoing_connection_is_named_with_its_peer() {
    let said = against_socket("tcp [::]:49500", |stage, client| {
        stage.connect(client, "tcp 192.0.2.10:49500", "192.0.2.7:2379");
    });
    assert_eq!(
        said,
        "outgoing-connection | Container main cannot bind tcp [::]:49500 on node-a: 192.0.2.10:49500 is held by an outgoing \
         connection to 192.0.2.7:2379 from host process client (pid 101, unit client.service). The kernel hands out ports \
         from 32768-60999. Add 49500 to net.ipv4.ip_local_reserved_ports and then end that connection, or use a port outside that range."
    );
}

#[test]
fn time_wait_gets_the_fix_that_suits_its_port() {
    let time_wait = |local: &'static str| {
        move |stage: &mut Stage, client: &Actor| {
            let socket = stage.connect(client, local, "192.0.2.7:2379");
            (socket.state, socket.inode, socket.holders) = (
                State::TimeWait(socket.state.peer().unwrap()),
                0,
                Holders::Nobody,
            );
        }
    };
    let said = against_socket("tcp [::]:49600", time_wait("tcp 192.0.2.10:49600"));
    assert!(
        said.contains("held by a closed connection to 192.0.2.7:2379, in TIME_WAIT. That ends within a minute."),
        "{said}"
    );
    assert!(said.contains("ip_local_reserved_ports"));
    assert!(
        against_socket("tcp [::]:80", time_wait("tcp 192.0.2.10:80"))
            .contains("did not set SO_REUSEADDR")
    );
}

#[test]
fn a_listener_is_named_before_a_connection() {
    let said = against_socket("tcp [::]:49500", |stage, client| {
        stage.connect(client, "tcp 192.0.2.10:49500", "192.0.2.7:2379");
        stage.listen(client, "tcp 127.0.0.1:49500");
    });
    assert!(
        said.starts_with("host-process") && said.contains("127.0.0.1:49500 is held"),
        "{said}"
    );
}

#[test]
fn holders_with_no_process_are_named_honestly() {
    let held_by = |holders: Holders| {
        against_socket("udp 0.0.0.0:8472", |stage, client| {
            stage.listen(client, "udp 0.0.0.0:8472").holders = holders.clone()
        })
    };
    assert!(
        held_by(Holders::Kernel).contains("is held by a kernel socket, which no process owns.")
    );
    assert!(held_by(Holders::Unknown).contains("is held by an unknown process."));
    assert!(
        against_socket("udp 0.0.0.0:8472", |_, _| {})
            .contains("its holder had gone when portwatch looked.")
    );
    assert!(
        against_socket("udp 0.0.0.0:0", |_, _| {})
            .contains("every port in the ephemeral range 32768-60999 is taken.")
    );
}

#[test]
fn a_listener_on_a_port_that_the_kernel_chose_calls_for_a_reservation() {
    let said = against_socket("tcp [::]:41000", |stage, client| {
        stage.listen(client, "tcp 127.0.0.1:41000").options = Some(Options::default());
    });
    assert!(
        said.starts_with("kernel-chosen-port") && said.contains("Add 41000 to"),
        "{said}"
    );
}

#[test]
fn a_node_port_with_no_socket_is_ciliums_doing_only_where_it_runs() {
    let beside = |name: &'static str, wanted: &str| {
        against_socket(wanted, |stage, client| {
            let daemon = stage.daemon(name, None);
            stage.listen(&daemon, "tcp 127.0.0.1:9879");
            stage.listen(client, "tcp 0.0.0.0:30081");
            stage.pass(6.0);
        })
    };
    assert_eq!(
        beside("cilium-agent", "tcp 0.0.0.0:30080"),
        "cilium-node-port | Container main cannot bind tcp 0.0.0.0:30080 on node-a: no socket holds the port, but Cilium \
         runs here, and refuses binds to a Service's NodePort. `kubectl portwatch who 30080` names the Service. Give it \
         another nodePort, or use a port outside the NodePort range."
    );
    for (name, wanted, cause) in [
        ("kube-proxy", "tcp 0.0.0.0:30080", "holder-gone"),
        ("cilium-agent", "tcp 0.0.0.0:8080", "holder-gone"),
        ("cilium-agent", "tcp 0.0.0.0:30081", "host-process"),
    ] {
        assert!(beside(name, wanted).starts_with(cause), "{name} {wanted}");
    }
}

#[test]
fn a_host_process_loses_on_the_node() {
    let mut stage = Stage::new();
    let (holder, loser) = (
        stage.pod("ingress", on_host),
        stage.daemon("nginx", Some("nginx.service")),
    );
    stage.listen(&holder, "tcp 0.0.0.0:80");
    stage.lose(&loser, "tcp 0.0.0.0:80");
    assert_eq!(
        verdict(&stage),
        "other-pod | Host process nginx (unit nginx.service) cannot bind tcp 0.0.0.0:80 on node-a: 0.0.0.0:80 is held by \
         pod ns/ingress (process app, pid 101). Move one of them to another port."
    );
    assert_eq!(
        stage.finding(Reason::PortConflict).on,
        ObjectRef::node("node-a")
    );
}

#[test]
fn each_refusal_has_its_own_fix() {
    let refused = |wanted: &str, error| {
        let mut stage = Stage::new();
        let loser = stage.pod("app", on_host);
        stage.refuse(&loser, wanted, error);
        stage.exit(&loser, Exit::Failed);
        assert!(stage.said(Reason::PortConflict).is_empty());
        stage.said(Reason::BindFailed).concat()
    };
    assert_eq!(
        refused("tcp 0.0.0.0:81", BindError::Denied),
        "Container main cannot bind tcp 0.0.0.0:81 on node-a: permission denied. Use a port above 1023, lower \
         net.ipv4.ip_unprivileged_port_start, or give the binary NET_BIND_SERVICE with setcap."
    );
    assert_eq!(
        refused("tcp 198.51.100.1:81", BindError::NoSuchAddress),
        "Container main cannot bind tcp 198.51.100.1:81 on node-a: the node has no such address. \
         Bind the wildcard, or one that it has: 192.0.2.10, 127.0.0.1."
    );
    assert!(
        refused("tcp 0.0.0.0:30080", BindError::Forbidden)
            .contains("a policy refused it, as Cilium does")
    );
}
