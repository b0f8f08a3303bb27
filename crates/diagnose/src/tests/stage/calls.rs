//! The stage's callers, and its processes' Unix sockets.

use std::net::SocketAddr;

use portwatch_model::*;

use super::{Actor, Stage};
use crate::facts::serving::takes;

fn unix_name(text: &str) -> UnixName {
    UnixName::new(text.replace('@', "\0").as_bytes()).unwrap()
}

impl Stage {
    /// One call to `tcp 10.244.0.5:80`, which the kernel counts unless a listener takes it.
    pub(crate) fn call(&mut self, netns: NetnsId, text: &str, caller: &str) {
        let (protocol, address) = text.split_once(' ').unwrap();
        let (address, caller): (SocketAddr, _) =
            (address.parse().unwrap(), caller.parse().unwrap());
        let called = Binding {
            port: Port::new(address.port()).unwrap(),
            protocol: protocol.parse().unwrap(),
            address: address.ip().into(),
        };
        if self.kernel.sockets.iter().any(|(at, it)| {
            (*at, it.state) == (netns, State::Listening) && takes(it.binding, called)
        }) {
            return;
        }
        let (first, last) = (self.moment, self.moment);
        match self
            .kernel
            .refused
            .iter_mut()
            .find(|it| (it.netns, it.called, it.caller) == (netns, called, caller))
        {
            Some(known) => (known.tries, known.last) = (known.tries + 1, last),
            None => self.kernel.refused.push(RefusedCalls {
                netns,
                called,
                caller,
                tries: 1,
                first,
                last,
            }),
        }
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
