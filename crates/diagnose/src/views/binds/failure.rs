//! A failed bind, and all that its process did afterwards.

use std::ops::{Deref, DerefMut};

use portwatch_model::{
    Attempt, BindError, Binding, Clocks, FailedBind, NetnsId, Process, Provenance, Reason, Socket,
    State, Success,
};

use super::scene::Scene;
use super::tries::{Loser, Tries};
use crate::views::node::NodeView;

const MAX_LATER_BINDS: usize = 32;

/// One process's failed tries at one binding.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) tries: Tries,
    pub(crate) netns: NetnsId,
    pub(crate) attempt: Attempt,
    pub(crate) error: BindError,
    pub(crate) is_transparent: bool,
    executable_inode: Option<u32>,
    /// A listener of its own container that had the port at the time.
    pub(crate) neighbour: Option<Box<Socket>>,
    /// It tried again before its first verdict.
    pub(crate) has_retried: bool,
    pub(crate) scene: Scene,
    /// What it has bound since.
    pub(crate) later: Vec<Success>,
}

impl Deref for Failure {
    type Target = Tries;

    fn deref(&self) -> &Tries {
        &self.tries
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Tries {
        &mut self.tries
    }
}

impl Failure {
    pub(crate) fn new(
        loser: Loser,
        netns: NetnsId,
        attempt: Attempt,
        error: BindError,
        at: Clocks,
    ) -> Failure {
        Failure {
            tries: Tries::new(loser, at),
            netns,
            attempt,
            error,
            is_transparent: false,
            executable_inode: None,
            neighbour: None,
            has_retried: false,
            scene: Scene::default(),
            later: Vec::new(),
        }
    }

    pub(crate) fn traced(report: FailedBind, now: Clocks) -> Failure {
        let FailedBind {
            at,
            error,
            netns,
            process,
            launch,
            executable_inode,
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
            executable_inode,
            neighbour,
            ..failure
        }
    }

    pub(crate) fn reason(&self) -> Reason {
        if self.error == BindError::InUse {
            Reason::PortConflict
        } else {
            Reason::BindFailed
        }
    }

    /// Whether the holder is another process of the loser's name and user.
    pub(crate) fn is_held_by_namesake(&self) -> bool {
        let (Some(socket), Some(loser)) = (&self.scene.blocker, self.loser.process()) else {
            return false;
        };
        let is_namesake = |holder: &Process| holder.name == loser.name && holder.pid != loser.pid;
        socket.uid == self.attempt.uid && socket.process().is_some_and(is_namesake)
    }

    /// Whether that namesake runs the loser's very file, and has outlived what started it. A name alone is shared by all
    /// applications of an interpreter.
    pub(crate) fn is_held_by_orphaned_copy(&self) -> bool {
        let is_copy = |it: Provenance| {
            it.executable_inode.is_some() && it.executable_inode == self.executable_inode
        };
        self.is_held_by_namesake()
            && self
                .scene
                .holder_provenance
                .is_some_and(|it| it.is_orphan && is_copy(it))
    }

    /// Whether its pod's spec names this port.
    pub(crate) fn is_named(&self, binding: Binding, node: &NodeView) -> bool {
        self.origin()
            .is_some_and(|origin| node.pods.names(origin, binding.protocol, binding.port))
    }

    pub(crate) fn is_repeated_by(&self, other: &Failure) -> bool {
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

    pub(crate) fn repeat(&mut self, at: Clocks) {
        self.last = at;
        let wanted = self.attempt.binding();
        self.later
            .retain(|later| !wanted.is_some_and(|wanted| wanted.overlaps(later.binding)));
    }

    pub(crate) fn note(&mut self, success: Success) {
        if self.later.len() < MAX_LATER_BINDS {
            self.later.push(success);
        }
    }

    /// The bindings on the lost port that this very process has.
    pub(crate) fn holdings(&self) -> impl Iterator<Item = Binding> {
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
