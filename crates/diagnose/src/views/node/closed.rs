//! The declared ports that running containers have closed, and whether anything still serves in their place.

use std::time::Duration;

use portwatch_model::{
    AskConnected, AskContainers, Binding, Clocks, Moment, NetnsId, PodUid, Port, Program, Protocol,
    Query, Socket, Time,
};

use super::listening::Listening;
use super::pods::Pods;
use crate::facts::declared;

/// A server that reloads has its port again by then.
const PATIENCE: Duration = Duration::from_secs(10);
/// Looking for connections walks every one on the machine, so it is repeated only this often.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// A declared port that a container had open.
pub(crate) struct ClosedPort {
    pub(crate) binding: Binding,
    pub(crate) pod: PodUid,
    pub(crate) container_id: String,
    pub(crate) program: Program,
    pub(crate) since: Time,
    pub(crate) idleness: Idleness,
}

/// Whether the container that closed a port serves anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Idleness {
    ListensElsewhere,
    /// It has had no listener since then. Whether it lives, and has connections, is yet to be asked.
    Unchecked {
        since: Moment,
    },
    /// It had a connection on the closed port.
    Connected {
        at: Moment,
    },
    Idle,
}

/// The closed ports of one namespace.
#[derive(Default)]
pub(crate) struct ClosedPorts(Vec<ClosedPort>);

impl ClosedPorts {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &ClosedPort> {
        self.0.iter()
    }

    pub(super) fn add(&mut self, closed: ClosedPort) {
        if !self
            .0
            .iter()
            .any(|it| it.binding.same_port(closed.binding) && it.pod == closed.pod)
        {
            self.0.push(closed);
        }
    }

    /// Takes each of the last poll's declared ports for closed, until [`ClosedPorts::compare`] finds it open.
    pub(super) fn suspect(&mut self, before: &[Listening], pods: &Pods, now: Clocks) {
        for Listening { socket, .. } in before {
            let closed = || {
                let (process, binding) = (socket.process()?, socket.binding);
                let pod = pods
                    .get(process.origin.pod()?)
                    .filter(|pod| declared::lists(pod, binding.protocol, binding.port))?;
                Some(ClosedPort {
                    binding,
                    pod: pod.id.uid.clone(),
                    container_id: process.origin.container_id()?.into(),
                    program: process.into(),
                    since: now.time,
                    idleness: Idleness::Unchecked { since: now.moment },
                })
            };
            closed().into_iter().for_each(|closed| self.add(closed));
        }
    }

    /// `listeners` are all of the namespace's, before any cut. Other pods have theirs there too if it `is_shared`.
    pub(super) fn compare(
        &mut self,
        listeners: &[Listening],
        is_shared: bool,
        pods: &Pods,
        now: Moment,
    ) {
        self.0.retain_mut(|closed| {
            let from = listeners.partition_point(|it| it.socket.binding.port < closed.binding.port);
            let mut on_port = listeners[from..]
                .iter()
                .take_while(|it| it.socket.binding.port == closed.binding.port);
            if on_port.any(|it| {
                it.socket.binding.same_port(closed.binding)
                    && (!is_shared || it.is_held_by(&closed.pod))
            }) {
                return false;
            }
            let listens = listeners
                .iter()
                .any(|it| serves_for(&it.socket, &closed.container_id, pods));
            closed.idleness = match closed.idleness {
                _ if listens => Idleness::ListensElsewhere,
                Idleness::ListensElsewhere => Idleness::Unchecked { since: now },
                unchanged => unchanged,
            };
            true
        });
    }

    /// Forgets those whose run has ended by its pod's status.
    pub(super) fn keep_running(&mut self, pods: &Pods) {
        self.0.retain(|closed| {
            let mut containers = pods
                .get(&closed.pod)
                .into_iter()
                .flat_map(|pod| &pod.containers);
            containers.any(|it| {
                it.id.as_ref() == Some(&closed.container_id) && it.running_since.is_some()
            })
        });
    }

    /// A status can lag a container's end.
    pub(super) fn keep_those_of(&mut self, living: &[String]) {
        self.0
            .retain(|closed| living.contains(&closed.container_id));
    }

    /// For when some listeners are out of sight: any of these ports may be open again.
    pub(super) fn doubt(&mut self, now: Moment) {
        for closed in self
            .0
            .iter_mut()
            .filter(|closed| closed.idleness != Idleness::ListensElsewhere)
        {
            closed.idleness = Idleness::Unchecked { since: now };
        }
    }

    /// Whether a finding may open or close at the next poll.
    pub(crate) fn are_pending(&self) -> bool {
        self.0
            .iter()
            .any(|closed| closed.idleness != Idleness::ListensElsewhere)
    }

    /// What to ask after the poll at `polled`.
    pub(crate) fn queries(&self, netns: NetnsId, polled: Moment) -> Vec<Query> {
        let due = self
            .0
            .iter()
            .filter(|closed| closed.is_due(polled))
            .map(|closed| closed.binding);
        let peers: Vec<_> = due
            .map(|Binding { protocol, port, .. }| {
                Query::Connected(AskConnected {
                    netns,
                    protocol,
                    port,
                })
            })
            .collect();
        let containers = (!peers.is_empty()).then_some(AskContainers { netns }.into());
        containers.into_iter().chain(peers).collect()
    }

    pub(super) fn hear_connected(
        &mut self,
        protocol: Protocol,
        port: Port,
        sockets: &[Socket],
        now: Moment,
    ) {
        let is_on_port = |closed: &&mut ClosedPort| {
            (closed.binding.protocol, closed.binding.port) == (protocol, port)
        };
        for closed in self
            .0
            .iter_mut()
            .filter(is_on_port)
            .filter(|closed| closed.is_due(now))
        {
            closed.idleness = match closed.idleness {
                _ if sockets.iter().any(|socket| socket.is_established) => {
                    Idleness::Connected { at: now }
                }
                // A debugger's port opens again as its connection ends.
                Idleness::Connected { .. } => Idleness::Unchecked { since: now },
                _ => Idleness::Idle,
            };
        }
    }
}

impl ClosedPort {
    fn is_due(&self, now: Moment) -> bool {
        match self.idleness {
            Idleness::Unchecked { since } => now.since(since) >= PATIENCE,
            Idleness::Connected { at } => now.since(at) >= LOOK_AGAIN,
            Idleness::ListensElsewhere | Idleness::Idle => false,
        }
    }
}

/// A UDP socket on a port that the kernel chose is a client's, as for metrics that are pushed.
fn serves_for(socket: &Socket, container_id: &str, pods: &Pods) -> bool {
    let is_held = socket
        .holders
        .processes()
        .iter()
        .any(|it| it.origin.container_id() == Some(container_id));
    let is_chosen =
        || socket.options.is_none_or(|options| options.fixed) || pods.holder_names(socket);
    is_held && (socket.binding.protocol == Protocol::Tcp || is_chosen())
}
