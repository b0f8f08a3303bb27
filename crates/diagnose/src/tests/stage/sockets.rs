//! What the stage's processes do with sockets.

use std::net::SocketAddr;

use portwatch_model::*;

use super::{Actor, Stage};

/// Reads `tcp 0.0.0.0:80`, with ` v6only` after it if need be.
fn attempt(text: &str) -> Attempt {
    let words: Vec<_> = text.split(' ').collect();
    let (protocol, local): (Protocol, SocketAddr) =
        (words[0].parse().unwrap(), words[1].parse().unwrap());
    let options = Options {
        reuse_addr: protocol == Protocol::Tcp,
        ..Options::default()
    };
    let address = Address::new(local.ip(), words.len() > 2);
    Attempt {
        protocol,
        address,
        port: Port::new(local.port()),
        inode: 0,
        device: 0,
        uid: 0,
        options,
    }
}

impl Stage {
    pub(crate) fn listen(&mut self, actor: &Actor, text: &str) -> &mut Socket {
        let (wanted, id) = (attempt(text), self.next());
        let socket = Socket {
            id: id.into(),
            inode: id,
            binding: wanted.binding().unwrap(),
            state: State::Listening,
            is_established: false,
            device: 0,
            uid: 0,
            options: Some(Options {
                fixed: true,
                ..wanted.options
            }),
            holders: Holders::Processes([actor.process.clone()].into()),
        };
        self.kernel.changed.insert(actor.netns);
        &mut self.kernel.sockets.push_mut((actor.netns, socket)).1
    }

    /// A connection from a port that the kernel chose.
    pub(crate) fn connect(&mut self, actor: &Actor, local: &str, peer: &str) -> &mut Socket {
        let socket = self.listen(actor, local);
        (socket.state, socket.is_established) = (State::Connected(peer.parse().unwrap()), true);
        socket.options = Some(Options::default());
        socket
    }

    pub(crate) fn close(&mut self, actor: &Actor) {
        self.kernel
            .sockets
            .retain(|(_, socket)| !socket.holders.processes().contains(&actor.process));
    }

    pub(crate) fn close_port(&mut self, number: u16) {
        self.kernel
            .sockets
            .retain(|(_, socket)| socket.binding.port.get() != number);
    }

    pub(crate) fn trace(&mut self, trace: Trace) {
        if self.kernel.has_ebpf && self.tracer.reports(&trace) {
            self.step(Observation {
                traces: vec![trace],
                ..Observation::default()
            });
        }
    }

    pub(crate) fn failure(&self, actor: &Actor, text: &str, error: BindError) -> FailedBind {
        let Actor {
            process,
            netns,
            launch,
        } = actor.clone();
        let attempt = attempt(text);
        let opened_last = self.kernel.sockets.iter().rfind(|(at, it)| {
            (*at, it.state) == (netns, State::Listening)
                && attempt
                    .binding()
                    .is_some_and(|wanted| wanted.same_port(it.binding))
        });
        let neighbour = opened_last
            .map(|(_, it)| Socket {
                id: 0,
                ..it.clone()
            })
            .filter(|it| {
                error == BindError::InUse
                    && it
                        .process()
                        .is_some_and(|opener| opener.origin == process.origin)
            });
        FailedBind {
            at: self.moment,
            error,
            netns,
            executable_inode: self.executable_inode(process.pid),
            process,
            launch,
            attempt,
            transparent: false,
            neighbour: neighbour.map(Box::new),
        }
    }

    pub(crate) fn refuse(&mut self, actor: &Actor, text: &str, error: BindError) {
        self.trace(Trace::Failed(self.failure(actor, text, error)));
    }

    pub(crate) fn fail(&mut self, actor: &Actor, text: &str) {
        self.refuse(actor, text, BindError::InUse);
    }

    /// Fails to bind, and exits with an error.
    pub(crate) fn lose(&mut self, actor: &Actor, text: &str) {
        self.fail(actor, text);
        self.exit(actor, Exit::Failed);
    }

    pub(crate) fn exit(&mut self, actor: &Actor, exit: Exit) {
        self.close(actor);
        self.trace(Trace::Exited {
            pid: actor.process.pid,
            at: self.moment,
            exit,
        });
    }

    /// Binds and listens in the tracer's sight.
    pub(crate) fn take(&mut self, actor: &Actor, text: &str) {
        self.take_as(actor, text, true);
    }

    /// The same, on a port that the kernel chose.
    pub(crate) fn take_any(&mut self, actor: &Actor, text: &str) {
        self.take_as(actor, text, false);
    }

    fn take_as(&mut self, actor: &Actor, text: &str, fixed: bool) {
        let (pid, at) = (actor.process.pid, self.moment);
        let socket = self.listen(actor, text);
        socket.options.as_mut().unwrap().fixed = fixed;
        let binding = socket.binding;
        for listening in [false, true]
            .into_iter()
            .filter(|&listening| !listening || binding.protocol == Protocol::Tcp)
        {
            self.trace(Trace::Bound {
                pid,
                success: Success {
                    at,
                    binding,
                    listening,
                    fixed,
                },
            });
        }
    }
}
