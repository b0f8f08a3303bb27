use super::conflict_life::{WANTED, conflict_with};
use super::incidents::{Incident, Party, play};
use super::readiness::{closing_server, probed, restart_under_traffic};
use super::silent_faults::share;
use super::stage::*;
use crate::cluster_findings;

#[test]
fn a_restarted_agent_continues_an_open_conflict_under_its_key() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.crash(&loser, 0, 1);
    let before = stage.map().findings;
    stage.pass(30.0);
    stage.restart_agent(settings(), before.clone());
    stage.pass(10.0);
    assert_eq!(stage.map().findings, before);
    let run = stage.child(&loser);
    stage.lose(&run, WANTED);
    assert_eq!(stage.said(Reason::PortConflict).len(), 1);
}

#[test]
fn a_conflict_that_ended_while_no_agent_ran_is_not_opened_again() {
    for (ending, resolved) in [("won", 1), ("deleted", 0), ("moved", 0)] {
        let (mut stage, holder, loser) = conflict_with(settings());
        let before = stage.map().findings;
        stage.close(&holder);
        match ending {
            "won" => _ = stage.listen(&loser, WANTED),
            "deleted" => drop(stage.pods.remove(&loser.uid())),
            _ => {}
        }
        stage.restart_agent(settings(), before);
        stage.assert_no_warning();
        assert_eq!(
            stage.said(Reason::PortConflictResolved).len(),
            resolved,
            "{ending}"
        );
    }
}

/// A node with an open finding of this reason. None if its own incident shows it to be the controller's.
fn with_open(reason: Reason) -> Option<Stage> {
    let mut stage = match reason {
        Reason::PortConflict => conflict_with(settings()).0,
        Reason::ReadyWithoutListener => closing_server(|_| {}).0,
        Reason::TrafficBeforeReady => restart_under_traffic("10.244.0.9", 3.0, |_| {}),
        Reason::PortUnreachable => probed("tcp 127.0.0.1:8080", ProbeKind::Readiness, |_| {}).0,
        Reason::AcceptQueueFull => {
            let mut server = super::queues::Server::new();
            server.stop();
            server.stage
        }
        _ => Stage::new(),
    };
    let (daemon, app) = (
        stage.daemon("daemon", None),
        stage.pod("other", of("StatefulSet", "a")),
    );
    match reason {
        Reason::BindFailed => stage.refuse(&app, "tcp 0.0.0.0:81", BindError::Denied),
        Reason::PortShadowed => {
            stage.listen(&daemon, "udp 0.0.0.0:8081");
            stage.pod("taker", |pod| {
                declare_udp(pod, 80);
                pod.containers[0].ports[0].host_port = Port::new(8081);
            });
        }
        Reason::PortShared => share(&mut stage, [&daemon, &app], ["tcp 0.0.0.0:8443"; 2]),
        Reason::PortOrphaned => {
            stage.listen(&app, "tcp 0.0.0.0:9000");
            stage.delete(&app);
        }
        Reason::InvalidIgnore => stage.edit(&app, |pod| {
            std::sync::Arc::make_mut(&mut pod.id).ignore = Some("x".into())
        }),
        Reason::PortInEphemeralRange => _ = stage.listen(&daemon, "udp 0.0.0.0:49500"),
        Reason::PortInNodePortRange => {
            (31000..31020).for_each(|it| _ = stage.listen(&daemon, &format!("udp 0.0.0.0:{it}")))
        }
        Reason::HostPortUndeclared => _ = stage.listen(&app, "udp 0.0.0.0:8125"),
        Reason::PortConflict
        | Reason::ReadyWithoutListener
        | Reason::TrafficBeforeReady
        | Reason::PortUnreachable
        | Reason::AcceptQueueFull => {}
        _ => {
            let view = play(
                Incident::Own(reason),
                &mut stage,
                &Party::VICTIM,
                &Party::OTHER,
            );
            let is_controllers = stage.open(reason) == 0
                && cluster_findings(&view)
                    .iter()
                    .any(|it| it.draft.reason == reason);
            return (!is_controllers).then_some(stage);
        }
    }
    stage.pass(60.0);
    Some(stage)
}

fn ages(findings: &[OpenFinding]) -> Vec<(FindingKey, Time, &str)> {
    findings
        .iter()
        .map(|open| {
            (
                open.finding.key(),
                open.since,
                open.finding.problem.message.as_str(),
            )
        })
        .collect()
}

#[test]
fn a_restarted_agent_continues_a_finding_of_every_reason_in_every_map_that_it_stores() {
    // The last two need callers who go on, and have their tests in `host_ports` and `unread`.
    let passed_over = [
        Reason::HostPortBlocked,
        Reason::RolloutWillConflict,
        Reason::ServiceUnreachable,
        Reason::ServicePortUnserved,
        Reason::NodePortsInEphemeralRange,
        Reason::PolicyWouldBlock,
        Reason::PolicyNotEnforced,
        Reason::HostPortBroken,
        Reason::ReceiveQueueFull,
    ];
    for &reason in Reason::ALL
        .iter()
        .filter(|it| it.severity() != Severity::Notice && !passed_over.contains(it))
    {
        let Some(mut stage) = with_open(reason) else {
            continue;
        };
        let before = stage.map().findings;
        assert!(stage.open(reason) > 0, "{reason}");
        stage.restart_agent(settings(), before.clone());
        stage.pass(120.0);
        assert!(stage.stored.len() > 20);
        stage
            .stored
            .iter()
            .for_each(|stored| assert_eq!(ages(stored), ages(&before), "{reason}"));
        for change in stage
            .changes
            .iter()
            .filter(|it| it.finding.reason != Reason::PortShadowing)
        {
            assert!(
                before
                    .iter()
                    .any(|open| (change.kind, change.at) == (ChangeKind::Opened, open.since)),
                "{change:?}"
            );
        }
    }
}

#[test]
fn a_finding_that_was_mended_while_no_agent_ran_is_in_no_map_that_the_next_stores() {
    for reason in [
        Reason::PortShadowed,
        Reason::PortShared,
        Reason::PortOrphaned,
        Reason::PortUnreachable,
        Reason::PortInEphemeralRange,
    ] {
        let mut stage = with_open(reason).unwrap();
        let before = stage.map().findings;
        stage.kernel.sockets.clear();
        stage.restart_agent(settings(), before);
        stage.assert_no_warning();
        assert!(
            !stage.stored.is_empty() && stage.stored.iter().all(Vec::is_empty),
            "{reason}"
        );
    }
}

#[test]
fn a_port_that_opened_again_or_whose_container_restarted_is_not_continued_as_closed() {
    for is_restarted in [false, true] {
        let (mut stage, app) = closing_server(|_| {});
        stage.pass(30.0);
        let before = stage.map().findings;
        if is_restarted {
            stage.restart(&app);
        } else {
            stage.listen(&app, "tcp 0.0.0.0:8080");
        }
        stage.restart_agent(settings(), before);
        stage.assert_no_warning();
    }
}

#[test]
fn a_stored_map_that_comes_late_still_gives_the_finding_its_age_and_is_not_replaced_before() {
    let mut stage = with_open(Reason::PortShared).unwrap();
    let before = stage.map().findings;
    stage.start_agent(settings());
    stage.list_pods();
    stage.pass(60.0);
    assert_eq!((stage.open(Reason::PortShared), stage.stored.len()), (2, 0));
    stage.step(Observation {
        inherited: Some(Inherited {
            findings: before.clone(),
            ..Inherited::default()
        }),
        ..Observation::default()
    });
    assert_eq!(ages(&stage.stored[0]), ages(&before));
}

#[test]
fn a_restarted_agent_keeps_the_udp_servers_of_the_stored_map_and_takes_no_new_client_for_one() {
    let mut stage = Stage::new();
    let daemon = stage.daemon("daemon", None);
    stage.listen(&daemon, "udp 0.0.0.0:8125");
    stage.listen(&daemon, "udp 0.0.0.0:49701");
    stage.pass(60.0);
    let before = stage.map();
    assert_eq!(before.listeners.len(), 2);
    stage.listen(&daemon, "udp 0.0.0.0:50001");
    stage.restart_agent(settings(), before.findings);
    assert!(stage.tracker.may_replace_map());
    assert_eq!(stage.map().listeners, before.listeners);
    // Another socket makes the agent read them all again.
    stage.listen(&daemon, "udp 0.0.0.0:50003");
    stage.pass(10.0);
    assert_eq!(stage.map().listeners, before.listeners);
}
