//! One failing call, with what both its ends have seen of it.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use portwatch_model::{Direction, DropCause, FailingCall, ObjectKey, Time, Translation};

use super::ends::{Callee, Origin};
use super::verdict::{Excuse, Fault, Verdict};
use crate::facts::policy::{Denial, Doubt};

/// After a Service or a policy has changed, or a node has come back, the maps get this long to say that a call works again.
pub(super) const CATCHING_UP: Duration = Duration::from_secs(30);
/// A service proxy or a network plugin has its new rules by then, so a later try tells of things as they are.
pub(super) const NEW_RULES: Duration = Duration::from_secs(10);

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

/// What NetworkPolicies say of a call.
#[derive(Clone)]
pub(crate) enum ByPolicy {
    /// They have not been read, or it is not known where the call goes.
    Unread,
    Admitted,
    /// With a policy that it turns on.
    Unknown(Rc<ObjectKey>, Doubt),
    Denied(Rc<Denial>),
}

/// A failing call, from its caller to where it ends.
#[derive(Clone)]
pub(crate) struct Way<'a> {
    pub(crate) caller: Origin<'a>,
    pub(crate) callee: Callee<'a>,
    /// As the caller's node sees it, if that does.
    pub(crate) call: &'a FailingCall,
    /// That of the node which drops it, if one does.
    pub(crate) dropped: Option<Report<'a>>,
    /// That of the pod which it was going to, where that is known.
    pub(crate) callee_node: Option<&'a str>,
    pub(crate) by_policy: ByPolicy,
    pub(crate) verdict: Verdict,
}

impl Way<'_> {
    pub(crate) fn denial(&self) -> Option<&Rc<Denial>> {
        match &self.by_policy {
            ByPolicy::Denied(denial) => Some(denial),
            _ => None,
        }
    }

    /// The same, where that is why the call fails, with an Event or with none.
    pub(crate) fn blamed_denial(&self) -> Option<&Rc<Denial>> {
        let is_filtered = matches!(
            self.drop_cause(),
            Some(DropCause::Filter | DropCause::Unspecified)
        );
        self.denial().filter(|_| match self.verdict {
            Verdict::Fault(fault, _) => matches!(fault, Fault::Policy(_)),
            Verdict::Optional(Excuse::Stranger) => true,
            Verdict::Optional(Excuse::Outsider | Excuse::NoHarm) => is_filtered,
            _ => false,
        })
    }

    /// A policy that was mended at that time leaves the call in the maps for a while, and nothing else is to be blamed for that.
    pub(crate) fn wait_for_try_after(&mut self, mended: Time) {
        use Fault::*;
        if let Verdict::Fault(Filter | NoRule | Lost | Harms(_), due) = &mut self.verdict {
            let has_tried = self.call.last >= mended + NEW_RULES;
            *due = due
                .filter(|_| has_tried)
                .map(|it| it.max(mended + CATCHING_UP));
        }
    }

    pub(crate) fn drop_cause(&self) -> Option<DropCause> {
        self.dropped?.cause()
    }

    /// Only some of its tries fail.
    pub(crate) fn is_partial(&self) -> bool {
        self.call.is_intermittent
            || self.call.direction == Direction::Incoming && self.caller.pod().is_some()
    }
}
