//! Accept queues that overflow.

use super::stage::*;

pub(super) struct Server {
    pub(super) stage: Stage,
    app: Actor,
    binding: Binding,
}

impl Server {
    /// One that has run for five minutes, and so is polled rarely.
    pub(super) fn new() -> Server {
        let mut stage = Stage::new();
        let app = stage.pod("mail", |_| {});
        let binding = stage.listen(&app, "tcp 0.0.0.0:25").binding;
        stage.pass(300.0);
        Server {
            stage,
            app,
            binding,
        }
    }

    fn queue(&mut self, waiting: u32, drops: u32, overflows: u64) {
        let all = self.stage.kernel.queues.entry(self.app.netns).or_default();
        let queue = all.queues.entry(self.binding).or_default();
        *queue = AcceptQueue {
            waiting,
            backlog: 128,
            drops: queue.drops + drops,
        };
        (all.overflows, all.somaxconn) = (all.overflows + overflows, Some(4096));
    }

    /// Its callers wait, and send their SYNs again ever more rarely.
    pub(super) fn stop(&mut self) {
        self.stage
            .connect(&self.app, "tcp 10.244.0.5:25", "10.244.0.9:4000")
            .inode = 0;
        for pause in [1.0, 2.0, 4.0, 8.0, 16.0, 14.0] {
            self.queue(129, 1, 1);
            self.stage.pass(pause);
        }
    }
}

#[test]
fn a_stopped_server_is_reported_within_a_minute_and_closes_soon_after_it_goes_on() {
    let mut server = Server::new();
    server.stop();
    assert_eq!(
        server.stage.said(Reason::AcceptQueueFull),
        [
            "Container main (process app, pid 101) keeps dropping connections to tcp 0.0.0.0:25, so callers time out: its accept queue \
          overflows its backlog of 128. It accepts none of them: it is stopped, stuck or out of file descriptors. Send SIGCONT if it is stopped, or restart it."
        ]
    );
    server.stage.pass(600.0);
    assert_eq!(server.stage.open(Reason::AcceptQueueFull), 1);
    server.queue(0, 0, 0);
    server.stage.pass(6.0);
    assert_eq!(server.stage.open(Reason::AcceptQueueFull), 0);
}

#[test]
fn bursts_count_only_if_two_come_within_two_minutes() {
    for (pause, expected) in [(60.0, 1), (170.0, 0)] {
        let mut server = Server::new();
        for _ in 0..4 {
            for _ in 0..7 {
                server.queue(0, 50, 50);
                server.stage.pass(1.0);
            }
            server.stage.pass(pause);
        }
        assert_eq!(
            server.stage.said(Reason::AcceptQueueFull).len(),
            expected,
            "{pause}"
        );
        server.stage.pass(150.0);
        assert_eq!(server.stage.open(Reason::AcceptQueueFull), 0);
    }
}

#[test]
fn drops_that_are_no_overflows_or_are_older_than_the_agent_are_no_fault() {
    let mut server = Server::new();
    for _ in 0..100 {
        server.queue(0, 5, 0);
        server.stage.pass(1.0);
    }
    server.stage.assert_no_warning();
    server.queue(0, 500, 500);
    server.stage.restart_agent(settings(), Vec::new());
    server.stage.pass(40.0);
    server.queue(0, 5, 5);
    server.stage.assert_no_warning();
}

#[test]
fn a_backlog_that_somaxconn_bounds_says_so() {
    let mut server = Server::new();
    for _ in 0..60 {
        server.queue(100, 5, 5);
        server
            .stage
            .kernel
            .queues
            .get_mut(&server.app.netns)
            .unwrap()
            .somaxconn = Some(128);
        server.stage.pass(1.0);
    }
    assert!(server.stage.said(Reason::AcceptQueueFull)[0].ends_with(
        "backlog of 128, which is all that net.core.somaxconn allows. It accepts them more slowly than they come. Add workers or \
         replicas, or raise somaxconn and its backlog."
    ));
}
