//! Failed binds of Unix sockets.

use super::stage::*;

#[test]
fn an_abstract_name_that_ends_a_container_names_its_holder_until_the_loser_is_well() {
    let mut stage = Stage::new();
    let (holder, loser) = (stage.pod("tunnel", on_host), stage.pod("gateway", on_host));
    stage.take_unix(&holder, "@handover");
    stage.fail_unix(&loser, "@handover");
    stage.exit(&loser, Exit::Failed);
    stage.crash(&loser, 1, 1);
    assert_eq!(
        stage.said(Reason::PortConflict),
        [
            "Container main cannot bind the Unix socket @handover on node-a: it is held by pod ns/tunnel (process app, pid 101). An abstract \
          name belongs to the network, which all host-network pods share, as the containers of a pod do. Give one of them another name."
        ]
    );
    let before = stage.map().findings;
    stage.restart_agent(settings(), before.clone());
    stage.pass(200.0);
    assert!(
        stage
            .stored
            .iter()
            .all(|it| it.len() == 1 && it[0].since == before[0].since)
    );
    stage.restart(&loser);
    stage.pass(45.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn a_file_that_no_socket_has_is_stale_and_its_unit_is_well_once_it_binds() {
    let mut stage = Stage::new();
    let daemon = stage.daemon("broker", Some("broker.service"));
    stage.fail_unix(&daemon, "/run/broker.sock");
    stage.exit(&daemon, Exit::Failed);
    assert_eq!(
        stage.said(Reason::PortConflict),
        [
            "Host process broker (unit broker.service) cannot bind the Unix socket /run/broker.sock on node-a: the file is stale, and no \
          socket has it. Remove it before each start."
        ]
    );
    let next = stage.child(&daemon);
    stage.take_unix(&next, "/run/broker.sock");
    stage.pass(36.0);
    assert_eq!(stage.open(Reason::PortConflict), 0);
}

#[test]
fn removing_the_file_doing_without_and_finding_ones_own_twin_are_no_conflicts() {
    let mut stage = Stage::new();
    let (careful, modest) = (stage.pod("careful", |_| {}), stage.pod("modest", |_| {}));
    stage.fail_unix(&careful, "/run/a.sock");
    stage.take_unix(&careful, "/run/a.sock");
    stage.exit(&careful, Exit::Failed);
    stage.fail_unix(&modest, "@optional");
    for _ in 0..5 {
        let tool = stage.exec(&modest, "sh");
        stage.fail_unix(&tool, "@optional");
        stage.exit(&tool, Exit::Failed);
    }
    let first = stage.daemon("backup", None);
    stage.take_unix(&first, "@backup");
    for (name, lock) in [("backup", "@backup"), ("iptables", "@xtables")] {
        let second = stage.daemon(name, None);
        stage.fail_unix(&second, lock);
        stage.exit(&second, Exit::Failed);
    }
    assert_eq!(
        stage
            .asked
            .iter()
            .filter(|(_, query)| matches!(query, Query::UnixHolder(_)))
            .count(),
        2
    );
    stage.assert_no_warning();
}

#[test]
fn a_server_that_dies_three_times_under_a_supervisor_has_a_conflict() {
    let mut stage = Stage::new();
    let supervisor = stage.pod("web", |_| {});
    for death in 1..=3 {
        let server = stage.child(&supervisor);
        stage.fail_unix(&server, "/run/web.sock");
        stage.exit(&server, Exit::Failed);
        stage.pass(50.0);
        assert_eq!(stage.open(Reason::PortConflict), death / 3);
    }
}
