//! What a failing call can come to.

use portwatch_model::{CallerFate, CauseName, Direction, Reason, Time};

/// The first line of the manual's table that fits a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// A finding of this reason at one of its ends.
    Explained(Reason),
    /// It gets an Event from that time on. With none, it waits for evidence.
    Fault(Fault, Option<Time>),
    Optional(Excuse),
    /// The Service has changed since it was last seen to fail.
    Outdated,
    /// It fails, and what is seen does not say why.
    Unexplained,
}

impl Verdict {
    /// That of the finding which tells of the call.
    pub(crate) fn reason(self) -> Option<Reason> {
        use Fault::*;
        match self {
            Verdict::Explained(reason) => Some(reason),
            Verdict::Fault(NoPods | NoneReady | NoLocalPod | NoRule | Lost, _) => {
                Some(Reason::ServiceUnreachable)
            }
            Verdict::Fault(NoSuchPort | NatFull | ConntrackFull | Harms(_), _) => {
                Some(Reason::CallsFailing)
            }
            Verdict::Fault(Policy(_) | Filter, _) => Some(Reason::CallsBlocked),
            Verdict::Optional(_) | Verdict::Outdated | Verdict::Unexplained => None,
        }
    }

    pub(crate) fn fault(self) -> Option<Fault> {
        match self {
            Verdict::Fault(fault, _) => Some(fault),
            _ => None,
        }
    }

    /// When it gets its Event.
    pub(crate) fn due(self) -> Option<Time> {
        match self {
            Verdict::Fault(_, due) => due,
            _ => None,
        }
    }
}

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    NoSuchPort,
    NoPods,
    NoneReady,
    NoLocalPod,
    /// The NetworkPolicies of that direction deny it.
    Policy(Direction),
    NatFull,
    ConntrackFull,
    Filter,
    NoRule,
    Lost,
    /// It goes to any other address.
    Harms(Harm),
}

/// What shows that a call is not optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    Caller(CallerFate),
    /// It worked, and the caller has no other connection on that port.
    NoOtherWay,
}

/// What a call may be that gets no Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Excuse {
    Loopback,
    Outsider,
    /// It comes from another namespace, and never got through.
    Stranger,
    Standby,
    /// The pod is starting or terminating, or its node is down.
    NotReady,
    NoHarm,
}

impl Excuse {
    pub(crate) fn name(self) -> CauseName {
        CauseName::new(match self {
            Excuse::Loopback => "loopback",
            Excuse::Outsider => "outsider",
            Excuse::Stranger => "stranger",
            Excuse::Standby => "standby",
            Excuse::NotReady => "not-ready",
            Excuse::NoHarm => "no-harm",
        })
    }
}
