//! Conflicts that the tracer did not see, guessed from a crash and the ports that the container would want.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    Address, Attempt, BindError, Container, Options, Pod, PodUid, Port, Protocol, Run, Socket,
    State, Time,
};

use super::FORGET_AFTER;
use super::trial::{Loser, Trial};
use crate::view::{NodeView, is_sandboxed};

/// A bind fails as a program starts.
const LONGEST_RUN: Duration = Duration::from_secs(90);
/// A container that has run this much longer than the run that crashed has got past whatever it was.
const OUTLIVED: Duration = Duration::from_secs(10);
const MAX_GUESSES: usize = 8;

#[derive(Default)]
pub(super) struct Inference {
    /// When the last crash that was looked into ended, for each container.
    seen: BTreeMap<(PodUid, String), Time>,
}

impl Inference {
    /// Trials for new crashes of runs that began before `traced_since`.
    pub(super) fn trials(&mut self, node: &NodeView, traced_since: Option<Time>) -> Vec<Trial> {
        self.seen.retain(|(uid, _), _| node.pods.get(uid).is_some());
        let mut trials = Vec::new();
        for pod in node
            .pods
            .all()
            .filter(|pod| !pod.terminating && !is_sandboxed(pod))
        {
            let polled = node
                .namespace_of(pod)
                .filter(|it| it.is_in_sight)
                .and_then(|it| it.polled);
            let Some((netns, polled)) = node.netns_of(pod).zip(polled) else {
                continue;
            };
            for container in &pod.containers {
                // A sibling's port shows only in a poll from after the crash, whose time is rounded down.
                let is_due = |run: &&Run| polled > run.finished + Duration::from_secs(1);
                let is_untraced = |run: &&Run| traced_since.is_none_or(|since| run.started < since);
                let Some(run) = crash(container, node.now)
                    .filter(is_due)
                    .filter(is_untraced)
                else {
                    continue;
                };
                if self
                    .seen
                    .insert((pod.id.uid.clone(), container.name.clone()), run.finished)
                    == Some(run.finished)
                {
                    continue;
                }
                for (protocol, port, address) in wanted_ports(node, pod, container) {
                    let options = Options {
                        reuse_addr: protocol == Protocol::Tcp,
                        ..Options::default()
                    };
                    let attempt = Attempt {
                        protocol,
                        address,
                        port: Some(port),
                        inode: 0,
                        device: 0,
                        uid: 0,
                        options,
                    };
                    let loser = Loser::Inferred {
                        pod: pod.id.uid.clone(),
                        container: container.name.clone(),
                    };
                    let trial = Trial::new(loser, netns, attempt, BindError::InUse, run.finished);
                    trials.push(Trial {
                        exit: Some(false),
                        ..trial
                    });
                }
            }
        }
        trials
    }
}

/// A recent short run that failed by itself, and was not killed by the kubelet or for memory.
fn crash(container: &Container, now: Time) -> Option<&Run> {
    container.last_run.as_ref().filter(|run| {
        let length = run.finished.since(run.started);
        ![0, 137, 143].contains(&run.exit_code)
            && length <= LONGEST_RUN
            && now.since(run.finished) < FORGET_AFTER
            && container
                .running_since
                .is_none_or(|since| now.since(since) < length + OUTLIVED)
    })
}

/// Its declared ports, and on the host network its probed ports and those that its siblings hold.
/// On the pod network a probe often goes to a sidecar.
fn wanted_ports(
    node: &NodeView,
    pod: &Pod,
    container: &Container,
) -> Vec<(Protocol, Port, Address)> {
    let declared = container
        .ports
        .iter()
        .filter(|port| port.protocol != Protocol::Sctp)
        .map(|port| {
            (
                port.protocol,
                port.container_port,
                port.host_ip
                    .filter(|_| pod.host_network)
                    .map_or(Address::ANY, Address::from),
            )
        });
    let mut wanted: Vec<_> = declared.collect();
    if pod.host_network {
        wanted.extend(
            container
                .probes
                .iter()
                .filter_map(|probe| Some((Protocol::Tcp, probe.port?, Address::ANY))),
        );
        let ephemeral = node.ephemeral_of(node.host_id);
        for listener in node.host_listeners() {
            let (socket, owner) = (&listener.socket, node.owner(listener));
            let is_twin = owner
                .pod()
                .is_some_and(|other| other.uid != pod.id.uid && other.is_sibling_of(&pod.id))
                && owner.container().is_none_or(|name| name == container.name);
            if is_twin
                && node.is_fixed(socket, &ephemeral)
                && !socket.options.is_some_and(|options| options.reuse_port)
            {
                wanted.push((
                    socket.binding.protocol,
                    socket.binding.port,
                    socket.binding.address,
                ));
            }
        }
    }
    let mut distinct = Vec::<(Protocol, Port, Address)>::new();
    for guess in wanted {
        if distinct.len() < MAX_GUESSES
            && distinct
                .iter()
                .all(|known| (known.0, known.1) != (guess.0, guess.1))
        {
            distinct.push(guess);
        }
    }
    distinct
}

/// Whether a socket on a guessed port is reason enough to say "probably".
pub(super) fn is_convincing(node: &NodeView, trial: &Trial, blocker: &Socket) -> bool {
    let (loser, holder) = (trial.loser.owner(node), node.holder(&blocker.holders));
    let is_own = |socket: &Socket| {
        let holder = node.holder(&socket.holders);
        holder.pod_uid() == loser.pod_uid()
            && holder
                .container()
                .is_none_or(|name| Some(name) == loser.container())
    };
    let is_in_the_way = match blocker.state {
        // A proxy in front of a loopback listener declares the same port.
        State::Listening | State::Bound => {
            holder.pod_uid() != loser.pod_uid() || blocker.binding.address.ip().is_unspecified()
        }
        // Outside the ephemeral range these are what its own last run left behind.
        State::Connected(_) | State::TimeWait(_) => {
            node.ephemeral_of(Some(trial.netns))
                .hands_out(blocker.binding.port)
                && !blocker.options.is_some_and(|options| options.reuse_addr)
        }
    };
    is_in_the_way && !trial.sockets.iter().any(is_own)
}
