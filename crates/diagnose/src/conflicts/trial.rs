//! A failed bind, from its report until it is judged.

use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Answer, Attempt, BindError, Binding, FailedBind, NetnsId, Network, Origin, Owner, PodUid,
    Process, Protocol, Query, Reply, Socket, Time,
};

use crate::bind_rule::{blockers, surely_blocks};
use crate::view::NodeView;

/// A loser that lives on has this long to get past the failure.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
const MAX_LATER_BINDS: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Loser {
    Traced { process: Process, is_main: bool },
    Inferred { pod: PodUid, container: String },
}

impl Loser {
    pub(super) fn process(&self) -> Option<&Process> {
        if let Loser::Traced { process, .. } = self {
            Some(process)
        } else {
            None
        }
    }

    pub(super) fn pod(&self) -> Option<&PodUid> {
        match self {
            Loser::Traced { process, .. } => process.origin.pod(),
            Loser::Inferred { pod, .. } => Some(pod),
        }
    }

    /// Equal to its owner's identity.
    pub(super) fn subject(&self) -> String {
        match self {
            Loser::Traced {
                process:
                    Process {
                        origin: Origin::Host { unit: Some(unit) },
                        ..
                    },
                ..
            } => {
                format!("unit {unit}")
            }
            Loser::Traced {
                process:
                    Process {
                        origin: Origin::Host { .. },
                        name,
                        ..
                    },
                ..
            } => {
                format!("process {name}")
            }
            Loser::Traced {
                process:
                    Process {
                        origin: Origin::Pod { uid, .. },
                        ..
                    },
                ..
            }
            | Loser::Inferred { pod: uid, .. } => {
                format!("pod {uid}")
            }
        }
    }

    pub(super) fn owner(&self, node: &NodeView) -> Owner {
        match self {
            Loser::Traced { process, .. } => node.pods.owner(process),
            Loser::Inferred { pod, container } => {
                node.pods.get(pod).map_or(Owner::Unknown, |pod| Owner::Pod {
                    pod: pod.id.clone(),
                    container: Some(container.clone()),
                    program: None,
                })
            }
        }
    }
}

/// What is asked of the kernel next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Cheap, and enough for most conflicts.
    Listeners,
    AllSockets,
    Addresses,
    /// Until the loser exits or its time is up.
    Waiting,
    /// Whether it has the port by now. The tracer reports only a few of its successes.
    LastLook,
    Ready,
}

#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) loser: Loser,
    pub(super) subject: String,
    pub(super) netns: NetnsId,
    pub(super) attempt: Attempt,
    pub(super) error: BindError,
    pub(super) first: Time,
    pub(super) last: Time,
    pub(super) step: Step,
    pub(super) network: Option<Network>,
    /// What was on the port when it failed.
    pub(super) sockets: Vec<Socket>,
    /// What listens there at the last look.
    pub(super) listeners_now: Vec<Socket>,
    pub(super) addresses: Vec<IpAddr>,
    /// What it has bound since it last failed, and whether it listens there.
    pub(super) later: Vec<(Binding, bool)>,
    /// Whether it has exited with success.
    pub(super) exit: Option<bool>,
}

impl Trial {
    pub(super) fn new(
        loser: Loser,
        netns: NetnsId,
        attempt: Attempt,
        error: BindError,
        at: Time,
    ) -> Trial {
        Trial {
            subject: loser.subject(),
            loser,
            netns,
            attempt,
            error,
            first: at,
            last: at,
            step: match (attempt.port, attempt.protocol) {
                // Any query tells whose namespace it is.
                (None, _) | (_, Protocol::Tcp) => Step::Listeners,
                _ => Step::AllSockets,
            },
            network: None,
            sockets: Vec::new(),
            listeners_now: Vec::new(),
            addresses: Vec::new(),
            later: Vec::new(),
            exit: None,
        }
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.loser.process().map(|process| process.pid)
    }

    pub(super) fn is_repeated_by(&self, failure: &FailedBind) -> bool {
        self.exit.is_none()
            && self.pid() == Some(failure.process.pid)
            && (
                self.attempt.protocol,
                self.attempt.port,
                self.attempt.address,
                self.error,
            ) == (
                failure.attempt.protocol,
                failure.attempt.port,
                failure.attempt.address,
                failure.error,
            )
    }

    pub(super) fn repeat(&mut self, at: Time) {
        self.last = at.max(self.first + Duration::from_millis(1));
        self.later.retain(|(binding, _)| {
            !self
                .attempt
                .binding()
                .is_some_and(|wanted| wanted.overlaps(*binding))
        });
    }

    pub(super) fn has_retried(&self) -> bool {
        self.last > self.first
    }

    pub(super) fn note_bind(&mut self, binding: Binding, listening: bool) {
        if self.exit.is_none() && self.later.len() < MAX_LATER_BINDS {
            self.later.push((binding, listening));
        }
    }

    pub(super) fn blocker(&self) -> Option<&Socket> {
        blockers(&self.attempt, &self.sockets).first().copied()
    }

    /// When it wants to be looked at again, if nothing else happens.
    pub(super) fn deadline(&self, now: Time) -> Option<Time> {
        // nginx binds what it can and retries the rest for 2.5 s before it gives up, so a retry earns more time.
        let retrying = (self.has_retried() && self.holds_another_address())
            .then(|| (self.last + Duration::from_secs(1)).min(self.first + 5 * PATIENCE));
        let deadline = (self.first + PATIENCE).max(retrying.unwrap_or_default());
        // A clock that is set back must not hold up the verdict.
        (self.step == Step::Waiting).then(|| {
            if deadline.since(now) > 6 * PATIENCE {
                now
            } else {
                deadline
            }
        })
    }

    pub(super) fn advance(&mut self, now: Time) {
        if self.step == Step::Waiting && self.exit.is_some() {
            self.step = Step::Ready;
        } else if self.deadline(now).is_some_and(|deadline| now >= deadline) {
            self.step = if self.attempt.port.is_some() {
                Step::LastLook
            } else {
                Step::Ready
            };
        }
    }

    pub(super) fn query(&self) -> Option<Query> {
        let (netns, protocol) = (self.netns, self.attempt.protocol);
        let port = self.attempt.port.or(portwatch_model::Port::new(1))?;
        match self.step {
            Step::Listeners | Step::LastLook => Some(Query::Port {
                netns,
                protocol,
                port,
                listeners_only: true,
            }),
            Step::AllSockets => Some(Query::Port {
                netns,
                protocol,
                port,
                listeners_only: false,
            }),
            Step::Addresses => Some(Query::Addresses(netns)),
            Step::Waiting | Step::Ready => None,
        }
    }

    pub(super) fn hear(&mut self, answer: &Answer) {
        let sockets = match &answer.reply {
            Reply::Sockets { network, sockets } => {
                self.network.get_or_insert_with(|| network.clone());
                &sockets[..]
            }
            _ => &[],
        };
        self.step = match self.step {
            Step::Listeners | Step::AllSockets => {
                self.sockets = sockets.into();
                let is_explained = self
                    .blocker()
                    .is_some_and(|socket| surely_blocks(&self.attempt, socket));
                let can_tell_more = self.step == Step::Listeners
                    && self.attempt.port.is_some()
                    && self.is_in_scope();
                match self.error {
                    BindError::InUse if can_tell_more && !is_explained => Step::AllSockets,
                    BindError::NoSuchAddress => Step::Addresses,
                    _ => Step::Waiting,
                }
            }
            Step::Addresses => {
                if let Reply::Addresses(addresses) = &answer.reply {
                    self.addresses.clone_from(addresses);
                }
                Step::Waiting
            }
            Step::LastLook => {
                self.listeners_now = sockets.into();
                Step::Ready
            }
            step @ (Step::Waiting | Step::Ready) => step,
        };
    }
}
