//! The stage's callers, and its processes' Unix sockets.

use std::net::SocketAddr;

use portwatch_model::*;

use super::{Actor, HOST, Stage};
use crate::facts::serving::takes;

fn unix_name(text: &str) -> UnixName {
    UnixName::new(text.replace('@', "\0").as_bytes()).unwrap()
}

/// Of a call from `caller` to `tcp 10.244.0.5:80`.
pub(crate) fn flow(text: &str, caller: &str) -> Flow {
    let (protocol, address) = text.split_once(' ').unwrap();
    let address: SocketAddr = address.parse().unwrap();
    Flow {
        caller: caller.parse().unwrap(),
        called: address.ip(),
        port: Port::new(address.port()).unwrap(),
        protocol: protocol.parse().unwrap(),
    }
}

pub(crate) fn made(outcome: Outcome) -> Sighting {
    Sighting::Made {
        outcome,
        lingers: false,
    }
}

impl Actor {
    pub(crate) fn source(&self) -> CallSource {
        CallSource {
            netns: self.netns,
            pod: self.process.origin.pod().cloned().map(Into::into),
        }
    }
}

impl Stage {
    /// So many calls, and so many connections that end, at this moment.
    pub(crate) fn counted(
        &self,
        source: CallSource,
        sighting: Sighting,
        flow: Flow,
        [calls, closed]: [u32; 2],
    ) -> Counted {
        Counted {
            source,
            flow,
            sighting,
            calls,
            closed,
            first: self.moment,
            last: self.moment,
        }
    }

    /// The kernel counts those.
    pub(crate) fn count(
        &mut self,
        source: CallSource,
        sighting: Sighting,
        flow: Flow,
        [calls, closed]: [u32; 2],
    ) {
        let new = self.counted(source, sighting, flow, [calls, closed]);
        let all = &mut self.kernel.calls.counted;
        match all
            .iter_mut()
            .find(|it| (&it.source, it.sighting, it.flow) == (&new.source, sighting, flow))
        {
            Some(it) => {
                (it.calls, it.closed, it.last) = (it.calls + calls, it.closed + closed, new.last)
            }
            None => all.push(new),
        }
    }

    /// One short call to `tcp 10.244.0.5:80`, as its callee's namespace sees it. True if a listener takes it.
    pub(crate) fn call(&mut self, netns: NetnsId, text: &str, caller: &str) -> bool {
        let (flow, source) = (flow(text, caller), CallSource { netns, pod: None });
        let is_taken = self.kernel.sockets.iter().any(|(at, it)| {
            (*at, it.state) == (netns, State::Listening) && takes(it.binding, flow.called_binding())
        });
        if !is_taken {
            let refused = Sighting::Dropped {
                cause: DropCause::NoSocket,
                dialled: None,
            };
            self.count(source, refused, flow, [1, 0]);
        } else if flow.protocol == Protocol::Tcp {
            self.count(source, Sighting::Accepted, flow, [1, 1]);
        }
        is_taken
    }

    /// One short call of the actor's, from that address, as its own socket sees it.
    pub(crate) fn dial(&mut self, actor: &Actor, from: &str, text: &str, outcome: Outcome) {
        let closed = (outcome == Outcome::Connected).into();
        self.count(actor.source(), made(outcome), flow(text, from), [1, closed]);
    }

    /// One a second.
    pub(crate) fn keep_dialling(
        &mut self,
        actor: &Actor,
        from: &str,
        text: &str,
        outcome: Outcome,
        seconds: u32,
    ) {
        for _ in 0..seconds {
            self.dial(actor, from, text, outcome);
            self.pass(1.0);
        }
    }

    /// The node drops a packet for `text`, which was dialled as `dialled` by conntrack.
    pub(crate) fn drop_call(
        &mut self,
        from: &str,
        text: &str,
        dialled: Option<&str>,
        cause: DropCause,
    ) {
        let dialled = dialled.map(|it| it.parse().unwrap());
        self.count(
            CallSource {
                netns: HOST,
                pod: None,
            },
            Sighting::Dropped { cause, dialled },
            flow(text, from),
            [1, 0],
        );
    }

    /// A datagram that finds no room in its socket.
    pub(crate) fn overflow(&mut self, netns: NetnsId, text: &str, caller: &str) {
        let dropped = Sighting::Dropped {
            cause: DropCause::BufferFull,
            dialled: None,
        };
        self.count(
            CallSource { netns, pod: None },
            dropped,
            flow(text, caller),
            [1, 0],
        );
    }

    /// One of the kubelet's probes.
    pub(crate) fn probe(&mut self, netns: NetnsId, text: &str) {
        let is_taken = self.call(netns, text, "192.0.2.10");
        let outcome = if is_taken {
            Outcome::Connected
        } else {
            Outcome::Refused
        };
        let (kubelet, made) = (
            CallSource {
                netns: HOST,
                pod: None,
            },
            Sighting::Made {
                outcome,
                lingers: true,
            },
        );
        self.count(
            kubelet,
            made,
            flow(text, "192.0.2.10"),
            [1, is_taken.into()],
        );
    }

    /// A call a second from 10.244.0.9.
    pub(crate) fn keep_calling(&mut self, netns: NetnsId, text: &str, seconds: u32) {
        for _ in 0..seconds {
            self.call(netns, text, "10.244.0.9");
            self.pass(1.0);
        }
    }

    pub(crate) fn fail_unix(&mut self, actor: &Actor, name: &str) {
        let Actor {
            process,
            netns,
            launch,
        } = actor.clone();
        self.trace(Trace::UnixFailed(FailedUnixBind {
            at: self.moment,
            netns,
            process,
            launch,
            name: unix_name(name),
        }));
    }

    pub(crate) fn take_unix(&mut self, actor: &Actor, name: &str) {
        let holders = Holders::Processes([actor.process.clone()].into());
        self.kernel
            .unix_names
            .insert(unix_name(name), UnixHolder::Here(holders));
        self.trace(Trace::UnixBound {
            pid: actor.process.pid,
            name: unix_name(name),
        });
    }
}
