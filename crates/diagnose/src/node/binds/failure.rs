//! A failed bind, and all that its process did afterwards.

use std::time::Duration;

use portwatch_model::{
    Attempt, BindError, Binding, Clocks, Container, Exit, FailedBind, Launch, Moment, NetnsId,
    Origin, Owner, OwnerKey, Pod, PodUid, Process, Reason, Socket, State, Success,
};

use super::scene::Scene;
use crate::node::view::NodeView;

/// A process or container that ends within this time of a failed bind may have ended because of it.
pub(super) const AFTERMATH: Duration = Duration::from_secs(10);
const MAX_LATER_BINDS: usize = 32;

/// Who failed to bind.
#[derive(Clone, Debug)]
pub(crate) enum Loser {
    Traced {
        process: Process,
        launch: Launch,
    },
    /// A container crashed, and nobody saw why.
    Inferred {
        pod: PodUid,
        container: String,
    },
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

    pub(super) fn key(&self) -> OwnerKey {
        match self {
            Loser::Traced { process, .. } => process.into(),
            Loser::Inferred { pod, .. } => OwnerKey::Pod(pod.clone()),
        }
    }

    pub(crate) fn owner(&self, node: &NodeView) -> Owner {
        match self {
            Loser::Traced { process, .. } => node.pods.owner(process),
            Loser::Inferred { pod, container } => {
                node.pods.get(pod).map_or(Owner::Unknown, |pod| {
                    Owner::in_pod(&pod.id, Some(container))
                })
            }
        }
    }

    /// The name of the process that `exec` started in its container, if it comes from one.
    pub(crate) fn exec_starter(&self) -> Option<&str> {
        match self {
            Loser::Traced {
                launch: Launch::Exec(name),
                process,
            } if process.origin.pod().is_some() => Some(name),
            _ => None,
        }
    }
}

/// When and how a loser ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub(super) exit: Exit,
    pub(super) at: Moment,
}

/// One process's failed tries at one binding.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) loser: Loser,
    pub(super) owner: OwnerKey,
    pub(crate) netns: NetnsId,
    pub(crate) attempt: Attempt,
    pub(crate) error: BindError,
    pub(super) is_transparent: bool,
    /// A listener of its own container that had the port at the time.
    pub(super) neighbour: Option<Box<Socket>>,
    pub(crate) first: Clocks,
    pub(super) last: Clocks,
    /// It tried again before its first verdict.
    pub(super) has_retried: bool,
    pub(crate) scene: Scene,
    /// What it has bound since.
    pub(super) later: Vec<Success>,
    pub(super) ending: Option<Ending>,
}

impl Failure {
    pub(super) fn new(
        loser: Loser,
        netns: NetnsId,
        attempt: Attempt,
        error: BindError,
        at: Clocks,
    ) -> Failure {
        Failure {
            owner: loser.key(),
            loser,
            netns,
            attempt,
            error,
            is_transparent: false,
            neighbour: None,
            first: at,
            last: at,
            has_retried: false,
            scene: Scene::default(),
            later: Vec::new(),
            ending: None,
        }
    }

    pub(super) fn traced(report: FailedBind, now: Clocks) -> Failure {
        let FailedBind {
            at,
            error,
            netns,
            process,
            launch,
            attempt,
            transparent,
            neighbour,
        } = report;
        let failure = Failure::new(
            Loser::Traced { process, launch },
            netns,
            attempt,
            error,
            now.at(at),
        );
        Failure {
            is_transparent: transparent,
            neighbour,
            ..failure
        }
    }

    pub(super) fn reason(&self) -> Reason {
        if self.error == BindError::InUse {
            Reason::PortConflict
        } else {
            Reason::BindFailed
        }
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.loser.process().map(|process| process.pid)
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.loser.process().map(|process| &process.origin)
    }

    pub(super) fn container<'a>(&self, node: &'a NodeView) -> Option<(&'a Pod, &'a Container)> {
        node.pods.container(self.origin()?)
    }

    /// Whether its pod's spec names this port.
    pub(super) fn is_named(&self, binding: Binding, node: &NodeView) -> bool {
        self.origin()
            .is_some_and(|origin| node.pods.names(origin, binding.protocol, binding.port))
    }

    pub(super) fn is_living(&self, pid: u32) -> bool {
        self.pid() == Some(pid) && self.ending.is_none()
    }

    pub(super) fn is_repeated_by(&self, other: &Failure) -> bool {
        let call = |it: &Failure| {
            (
                it.attempt.protocol,
                it.attempt.port,
                it.attempt.address,
                it.error,
            )
        };
        other.pid().is_some_and(|pid| self.is_living(pid)) && call(self) == call(other)
    }

    pub(super) fn repeat(&mut self, at: Clocks) {
        self.last = at;
        let wanted = self.attempt.binding();
        self.later
            .retain(|later| !wanted.is_some_and(|wanted| wanted.overlaps(later.binding)));
    }

    pub(super) fn note(&mut self, success: Success) {
        if self.later.len() < MAX_LATER_BINDS {
            self.later.push(success);
        }
    }

    /// How it ended, if that was soon after its last try.
    pub(super) fn early_exit(&self) -> Option<Exit> {
        let ending = self
            .ending
            .filter(|ending| ending.at.since(self.last.moment) <= AFTERMATH);
        ending.map(|ending| ending.exit)
    }

    /// Whether it ended soon after its last try, with an error or a signal that was no request to stop.
    pub(super) fn has_died(&self) -> bool {
        matches!(self.early_exit(), Some(Exit::Failed | Exit::Killed))
    }

    /// The bindings on the lost port that this very process has.
    pub(super) fn holdings(&self) -> impl Iterator<Item = Binding> {
        let is_its_own = |socket: &&Socket| {
            socket.state == State::Listening
                && socket
                    .holders
                    .processes()
                    .iter()
                    .any(|it| Some(it.pid) == self.pid())
        };
        let held = self
            .scene
            .own
            .iter()
            .chain(&self.scene.own_later)
            .filter(is_its_own)
            .map(|socket| socket.binding);
        let later = self.later.iter().map(|later| later.binding);
        held.chain(later).filter(|binding| {
            self.attempt
                .binding()
                .is_some_and(|wanted| wanted.same_port(*binding))
        })
    }
}
