//! UDP sockets that drop datagrams.

use super::stage::*;

/// A datagram is dropped each second. `unread` gives the bytes that wait in each.
fn overflow(stage: &mut Stage, app: &Actor, seconds: u32, unread: impl Fn(u32) -> u32) {
    let binding = flow("udp 0.0.0.0:8125", "10.244.0.9").called_binding();
    for second in 0..seconds {
        stage
            .kernel
            .unread
            .insert(app.netns, [(binding, unread(second))].into());
        stage.overflow(app.netns, "udp 10.244.0.5:8125", "10.244.0.9");
        stage.pass(1.0);
    }
}

fn server() -> (Stage, Actor) {
    let mut stage = Stage::new();
    let app = stage.pod("app", |pod| declare_udp(pod, 8125));
    stage.listen(&app, "udp 0.0.0.0:8125");
    stage.pass(100.0);
    (stage, app)
}

#[test]
fn a_socket_that_nobody_reads_is_reported_across_a_restart_until_it_is_read() {
    let (mut stage, app) = server();
    overflow(&mut stage, &app, 30, |_| 212_992);
    let before = stage.map().findings;
    let said = stage.said(Reason::ReceiveQueueFull).concat();
    assert!(said.contains("Its callers include 10.244.0.9. "), "{said}");
    stage.restart_agent(settings(), before.clone());
    overflow(&mut stage, &app, 100, |_| 212_992);
    assert!(
        stage
            .stored
            .iter()
            .all(|it| it.len() == 1 && it[0].since == before[0].since)
    );
    stage.kernel.unread.clear();
    stage.pass(35.0);
    assert_eq!(stage.open(Reason::ReceiveQueueFull), 0);
}

#[test]
fn one_burst_and_a_server_that_reads_are_not_reported() {
    let (mut stage, app) = server();
    overflow(&mut stage, &app, 8, |_| 212_992);
    stage.pass(100.0);
    overflow(&mut stage, &app, 120, |second| 200_000 + second);
    assert!(
        stage.map().calls.unwrap().logs.iter().any(|it| it
            .incoming
            .calls
            .iter()
            .any(Call::keeps_failing))
    );
    stage.assert_no_warning();
}
