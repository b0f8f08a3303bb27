//! A failed bind from its report until no more can come of it: what is asked of the kernel, and when it is judged.

use std::time::Duration;

use portwatch_model::{
    Answer, AskAddresses, AskPort, AskProvenance, BindError, Exchange, Moment, Port, PortSockets,
    Protocol, Query, Socket,
};

use crate::views::binds::excuse::{Excuse, LONGEST_QUERY, is_in_scope};
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::probes_take;
use crate::views::binds::scene::{own_sockets, with_neighbour};
use crate::views::binds::tries::AFTERMATH;
use crate::views::binds::tries::Tries;
use crate::views::node::NodeView;

/// A loser that lives on has this long to get past the failure.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most that a busy kubelet takes to report a container's end, and then some.
const STATUS_LAG: Duration = Duration::from_secs(30);
/// Two sweeps, by when a UDP port that is kept has been seen and has its holder.
const TWO_SWEEPS: Duration = Duration::from_secs(60);

/// How far an inquiry has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Cheap, and enough for most conflicts.
    Listeners,
    AllSockets,
    Addresses,
    /// Of the process with this PID.
    HolderProvenance(u32),
    /// Until the loser exits or its time is up.
    Waiting,
    /// Whether it has the port by now. The tracer reports only a few of its successes.
    LastLook,
    Due,
    /// Harm may yet show.
    Excused {
        at: Moment,
    },
}

/// One failure that is not yet a conflict, and may become one.
pub(super) struct Inquiry {
    pub(super) failure: Failure,
    pub(super) phase: Phase,
}

impl Inquiry {
    pub(super) fn new(failure: Failure) -> Inquiry {
        let asks_for_listeners_first =
            failure.attempt.protocol == Protocol::Tcp || failure.attempt.port.is_none();
        Inquiry {
            phase: if asks_for_listeners_first {
                Phase::Listeners
            } else {
                Phase::AllSockets
            },
            failure,
        }
    }

    /// When it was excused, if it has had a verdict.
    pub(super) fn excused_at(&self) -> Option<Moment> {
        if let Phase::Excused { at } = self.phase {
            Some(at)
        } else {
            None
        }
    }

    pub(super) fn deadline(&self) -> Option<Moment> {
        (self.phase == Phase::Waiting).then_some(self.failure.first.moment + PATIENCE)
    }

    pub(super) fn advance(&mut self, now: Moment) {
        if self.phase == Phase::Waiting && self.failure.ending.is_some() {
            self.phase = Phase::Due;
        } else if self.deadline().is_some_and(|deadline| now >= deadline) {
            self.phase = if self.failure.attempt.port.is_some() {
                Phase::LastLook
            } else {
                Phase::Due
            };
        }
    }

    /// Whether harm can still show, or the excuse still fall.
    pub(super) fn may_overturn(&self, excuse: Excuse, node: &NodeView) -> bool {
        let failure = &self.failure;
        let of_harm = match failure.loser.pod() {
            Some(_) => AFTERMATH.max(probes_take(failure, node)) + STATUS_LAG,
            None => AFTERMATH,
        };
        let may_keep_port =
            excuse == Excuse::DrawsSourcePorts && failure.attempt.protocol == Protocol::Udp;
        let of_excuse = if may_keep_port {
            LONGEST_QUERY + TWO_SWEEPS
        } else {
            Duration::ZERO
        };
        !Excuse::FINAL.contains(&excuse)
            && node.now.moment.since(failure.last.moment) <= of_harm.max(of_excuse)
    }

    pub(super) fn query(&self) -> Option<Query> {
        let (netns, attempt) = (self.failure.netns, self.failure.attempt);
        // For a bind to any port, any query tells whose namespace it is.
        let (protocol, port, address) = (
            attempt.protocol,
            attempt.port.or(Port::new(1))?,
            attempt.address,
        );
        match self.phase {
            Phase::Listeners | Phase::LastLook => Some(Query::Port(AskPort {
                netns,
                protocol,
                port,
                address,
                listeners_only: true,
            })),
            Phase::AllSockets => Some(Query::Port(AskPort {
                netns,
                protocol,
                port,
                address,
                listeners_only: false,
            })),
            Phase::Addresses => Some(AskAddresses { netns }.into()),
            Phase::HolderProvenance(pid) => Some(AskProvenance { pid }.into()),
            Phase::Waiting | Phase::Due | Phase::Excused { .. } => None,
        }
    }

    /// Takes the answer to its query.
    pub(super) fn hear(&mut self, answer: &Answer, node: &NodeView) {
        self.phase = match &answer.exchange {
            Exchange::Port(_, reply) if self.phase == Phase::LastLook => {
                if let Some(reply) = reply {
                    self.failure.scene.own_later =
                        own_sockets(&self.failure.owner, &self.failure.attempt, &reply.sockets);
                }
                Phase::Due
            }
            Exchange::Port(_, reply) => self.hear_first_look(reply.as_ref(), node),
            Exchange::Addresses(_, Some(addresses)) => {
                self.failure.scene.addresses.clone_from(addresses);
                Phase::Waiting
            }
            Exchange::Provenance(_, Some(found)) => {
                self.failure.scene.holder_started = Some(node.now.time.before(found.age));
                self.failure.scene.holder_provenance = Some(*found);
                Phase::Waiting
            }
            _ => Phase::Waiting,
        };
    }

    fn hear_first_look(&mut self, reply: Option<&PortSockets>, node: &NodeView) -> Phase {
        let Failure {
            scene,
            attempt,
            tries: Tries { loser, owner, .. },
            error,
            netns,
            neighbour,
            ..
        } = &mut self.failure;
        if let Some(PortSockets { network, sockets }) = reply {
            let sockets = &with_neighbour(sockets, neighbour.as_deref());
            scene.network = Some(network.clone());
            scene.own = own_sockets(owner, attempt, sockets);
            if *error == BindError::InUse {
                scene.find_blocker(attempt, loser.process(), sockets);
            }
        } else if let Some(namespace) = node.namespaces.get(netns) {
            (scene.network, scene.is_out_of_sight) = (Some(namespace.network.clone()), true);
        }
        let can_tell_more = self.phase == Phase::Listeners
            && attempt.port.is_some()
            && !scene.is_explained(attempt);
        let holder = scene
            .blocker
            .as_ref()
            .and_then(Socket::process)
            .map(|it| it.pid);
        let is_guess = loser.process().is_none();
        match self.failure.error {
            BindError::InUse if can_tell_more && is_in_scope(&self.failure) => Phase::AllSockets,
            BindError::NoSuchAddress => Phase::Addresses,
            _ if is_guess || self.failure.is_held_by_namesake() => {
                holder.map_or(Phase::Waiting, Phase::HolderProvenance)
            }
            _ => Phase::Waiting,
        }
    }
}
