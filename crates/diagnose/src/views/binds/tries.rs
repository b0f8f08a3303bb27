//! Who failed to bind, when, and how it ended, whatever it wanted.

use std::time::Duration;

use portwatch_model::{
    Clocks, Container, Exit, Launch, Moment, Origin, Owner, OwnerKey, Pod, PodUid, Process,
};

use crate::views::node::NodeView;

/// A process or container that ends within this time of a failed bind may have ended because of it.
pub(crate) const AFTERMATH: Duration = Duration::from_secs(10);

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
    pub(crate) fn process(&self) -> Option<&Process> {
        if let Loser::Traced { process, .. } = self {
            Some(process)
        } else {
            None
        }
    }

    pub(crate) fn pod(&self) -> Option<&PodUid> {
        match self {
            Loser::Traced { process, .. } => process.origin.pod(),
            Loser::Inferred { pod, .. } => Some(pod),
        }
    }

    pub(crate) fn key(&self) -> OwnerKey {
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
pub(crate) struct Ending {
    pub(crate) exit: Exit,
    pub(crate) at: Moment,
}

/// One loser's failed tries.
#[derive(Clone, Debug)]
pub(crate) struct Tries {
    pub(crate) loser: Loser,
    pub(crate) owner: OwnerKey,
    pub(crate) first: Clocks,
    pub(crate) last: Clocks,
    pub(crate) ending: Option<Ending>,
}

impl Tries {
    pub(crate) fn new(loser: Loser, at: Clocks) -> Tries {
        Tries {
            owner: loser.key(),
            loser,
            first: at,
            last: at,
            ending: None,
        }
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.loser.process().map(|process| process.pid)
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.loser.process().map(|process| &process.origin)
    }

    pub(crate) fn container<'a>(&self, node: &'a NodeView) -> Option<(&'a Pod, &'a Container)> {
        node.pods.container(self.origin()?)
    }

    pub(crate) fn is_living(&self, pid: u32) -> bool {
        self.pid() == Some(pid) && self.ending.is_none()
    }

    /// How it ended, if that was soon after its last try.
    pub(crate) fn early_exit(&self) -> Option<Exit> {
        let ending = self
            .ending
            .filter(|ending| ending.at.since(self.last.moment) <= AFTERMATH);
        ending.map(|ending| ending.exit)
    }

    /// Whether it ended soon after its last try, with an error or a signal that was no request to stop.
    pub(crate) fn has_died(&self) -> bool {
        matches!(self.early_exit(), Some(Exit::Failed | Exit::Killed))
    }
}
