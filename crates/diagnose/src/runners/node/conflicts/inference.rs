//! Conflicts that the tracer did not see, guessed from a crash and the ports that the container would want.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{
    Address, Attempt, BindError, Binding, Clocks, Container, Exit, Moment, Options, Owner, Pod,
    PodUid, Protocol, Run, Socket, State, Time,
};

use super::conflict::FORGET_AFTER;
use crate::facts::ownership::{Relation, relation};
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::ROUNDING;
use crate::views::binds::tries::{Ending, Loser};
use crate::views::node::{NodeView, Visibility, is_sandboxed};

/// A bind fails as a program starts.
pub(super) const LONGEST_RUN: Duration = Duration::from_secs(90);
/// A container that has run this much longer than the run that crashed has got past whatever it was.
const OUTLIVED: Duration = Duration::from_secs(10);
const MAX_GUESSES: usize = 8;

/// The crashes that have been looked into.
#[derive(Default)]
pub(super) struct Inference {
    /// When the last crash that was looked into ended, for each container.
    seen: BTreeMap<(PodUid, String), Time>,
}

impl Inference {
    /// Guesses for new crashes of runs that began before `traced_since`.
    pub(super) fn failures(&mut self, node: &NodeView, traced_since: Option<Time>) -> Vec<Failure> {
        self.seen.retain(|(uid, _), _| node.pods.get(uid).is_some());
        let mut failures = Vec::new();
        for pod in node
            .pods
            .all()
            .filter(|pod| !pod.terminating && !pod.finished && !is_sandboxed(pod))
        {
            let polled = node
                .namespace_of(pod)
                .filter(|it| it.visibility != Visibility::Lost)
                .and_then(|it| it.polled);
            let Some((netns, polled)) = node.netns_of(pod).zip(polled) else {
                continue;
            };
            for container in pod.containers.iter().filter(|it| !it.runs_once) {
                // A sibling's port shows only in a poll from after the crash.
                let is_due = |run: &&Run| node.now.at(polled).time > run.finished + ROUNDING;
                let is_untraced = |run: &&Run| traced_since.is_none_or(|since| run.started < since);
                let Some(run) = crash(container, node.now.time)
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
                let at = Clocks {
                    moment: polled,
                    time: run.finished,
                };
                for Binding {
                    protocol,
                    port,
                    address,
                } in wanted_ports(node, pod, container)
                {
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
                    let mut failure = Failure::new(loser, netns, attempt, BindError::InUse, at);
                    failure.ending = Some(Ending {
                        exit: Exit::Failed,
                        at: at.moment,
                    });
                    failures.push(failure);
                }
            }
        }
        failures
    }
}

/// A recent short run that failed by itself, and was not killed by the kubelet or for memory.
fn crash(container: &Container, now: Time) -> Option<&Run> {
    container.last_run.as_ref().filter(|run| {
        let length = run.finished.since(run.started);
        Exit::of_code(run.exit_code) == Exit::Failed
            && length <= LONGEST_RUN
            && now.since(run.finished) < FORGET_AFTER
            && container
                .running_since
                .is_none_or(|since| now.since(since) < length + OUTLIVED)
    })
}

/// Its declared ports, and on the host network its probed ports and those that its siblings hold.
/// On the pod network a probe often goes to a sidecar.
fn wanted_ports(node: &NodeView, pod: &Pod, container: &Container) -> Vec<Binding> {
    let declared = container
        .ports
        .iter()
        .filter(|port| port.protocol != Protocol::Sctp)
        .map(|port| Binding {
            port: port.container_port,
            protocol: port.protocol,
            address: port
                .host_ip
                .filter(|_| pod.host_network)
                .map_or(Address::ANY, Address::from),
        });
    let mut wanted: Vec<_> = declared.collect();
    if pod.host_network {
        let probed = container.probes.iter().filter_map(|probe| probe.port);
        wanted.extend(probed.map(|port| Binding {
            port,
            protocol: Protocol::Tcp,
            address: Address::ANY,
        }));
        let ours = Owner::in_pod(&pod.id, None);
        let of_siblings = node.fixed_host_listeners().filter(|listener| {
            let theirs = node.owner(listener);
            relation(&ours, &theirs) == Relation::Siblings
                && theirs.container().is_none_or(|name| name == container.name)
                && !listener.has_reuse_port()
        });
        wanted.extend(of_siblings.map(|listener| listener.socket.binding));
    }
    let mut distinct = Vec::<Binding>::new();
    for guess in wanted {
        if distinct.len() < MAX_GUESSES && !distinct.iter().any(|known| known.same_port(guess)) {
            distinct.push(guess);
        }
    }
    distinct
}

/// Whether a socket on a guessed port is reason enough to say "probably".
pub(super) fn is_convincing(node: &NodeView, guess: &Failure) -> bool {
    let Some(blocker) = &guess.scene.blocker else {
        return false;
    };
    let (loser, holder) = (guess.loser.owner(node), node.holder(&blocker.holders));
    let is_its_own = |socket: &Socket| {
        node.holder(&socket.holders)
            .container()
            .is_none_or(|name| Some(name) == loser.container())
    };
    let is_in_the_way = match blocker.state {
        // A proxy in front of a loopback listener declares the same port.
        State::Listening | State::Bound => {
            relation(&loser, &holder) != Relation::Same
                || blocker.binding.address.ip().is_unspecified()
        }
        // Outside the ephemeral range these are what its own last run left behind.
        State::Connected(_) | State::TimeWait(_) => {
            node.ephemeral_of(Some(guess.netns))
                .hands_out(blocker.binding.port)
                && !blocker.options.is_some_and(|options| options.reuse_addr)
        }
    };
    is_in_the_way && !guess.scene.own.iter().any(is_its_own) && !came_later(node, guess, blocker)
}

/// Whether the socket is younger than the crash, by the polls or else by the age of its process.
fn came_later(node: &NodeView, guess: &Failure, blocker: &Socket) -> bool {
    let is_later = |moment: Moment| node.now.at(moment).time > guess.last.time + ROUNDING;
    let namespace = node.namespaces.get(&guess.netns);
    let mut on_port = namespace
        .into_iter()
        .flat_map(|it| it.on_port(blocker.binding.port));
    match on_port.find(|it| it.stands_for(blocker)) {
        Some(listener) if !is_later(listener.since) => false,
        Some(listener) if listener.opened_after.is_some_and(is_later) => true,
        _ => {
            let started = guess.scene.holder_started;
            started.is_some_and(|at| at > guess.last.time + ROUNDING)
        }
    }
}
