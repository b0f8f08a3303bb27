//! One failing call, with what both its ends have seen of it.

use std::net::SocketAddr;

use portwatch_model::{Direction, DropCause, FailingCall, Translation};

use super::ends::{Callee, Origin};
use super::verdict::Verdict;

/// A failing call, with the node that tells of it.
#[derive(Clone, Copy)]
pub(crate) struct Report<'a> {
    pub(crate) node: &'a str,
    pub(crate) call: &'a FailingCall,
}

impl Report<'_> {
    pub(crate) fn cause(self) -> Option<DropCause> {
        self.call.drop.map(|it| it.cause)
    }

    /// Where its packets were going, after NAT. None where that is not known.
    pub(crate) fn heading(self) -> Option<SocketAddr> {
        match self.call.translation {
            Translation::To(address) => Some(address),
            _ if self.call.direction == Direction::Incoming => Some(self.call.flow.destination()),
            _ => None,
        }
    }
}

/// A failing call, from its caller to where it ends.
#[derive(Clone, Copy)]
pub(crate) struct Way<'a> {
    pub(crate) caller: Origin<'a>,
    pub(crate) callee: Callee<'a>,
    /// As the caller's node sees it, if that does.
    pub(crate) call: &'a FailingCall,
    /// That of the node which drops it, if one does.
    pub(crate) dropped: Option<Report<'a>>,
    /// That of the pod which it was going to, where that is known.
    pub(crate) callee_node: Option<&'a str>,
    pub(crate) verdict: Verdict,
}

impl Way<'_> {
    pub(crate) fn drop_cause(&self) -> Option<DropCause> {
        self.dropped?.cause()
    }

    /// Only some of its tries fail.
    pub(crate) fn is_partial(&self) -> bool {
        self.call.is_intermittent
            || self.call.direction == Direction::Incoming && self.caller.pod().is_some()
    }
}
