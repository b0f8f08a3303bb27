//! Why a step of `why` is broken, or cannot be judged.

use portwatch_model::{Direction, Reason};

use crate::facts::serving::Gap;
use crate::findings::calls_blocked::Cause;

/// `docs/commands.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkCause {
    Loopback,
    OtherFamily,
    OtherProtocol,
    NoListener,
    PortName,
    NoService,
    NoSuchPort,
    UnknownAddress,
    NoPods,
    NoneReady,
    NotReady,
    Selector,
    NoLocalPod,
    IdlePort,
    Unseen,
    Mesh,
    Nat,
    FailingCall,
    OptionalCall,
    OutsidersDropped,
    /// The NetworkPolicies of that direction deny the caller.
    Policy(Direction),
    PolicyUnknown,
    /// A finding of this reason is open.
    Finding(Reason),
}

impl WalkCause {
    pub fn as_str(self) -> &'static str {
        match self {
            WalkCause::Loopback => "loopback",
            WalkCause::OtherFamily => "other-family",
            WalkCause::OtherProtocol => "other-protocol",
            WalkCause::NoListener => "no-listener",
            WalkCause::PortName => "port-name",
            WalkCause::NoService => "no-service",
            WalkCause::NoSuchPort => "no-such-port",
            WalkCause::UnknownAddress => "unknown-address",
            WalkCause::NoPods => "no-pods",
            WalkCause::NoneReady => "none-ready",
            WalkCause::NotReady => "not-ready",
            WalkCause::Selector => "selector",
            WalkCause::NoLocalPod => "no-local-pod",
            WalkCause::IdlePort => "idle-port",
            WalkCause::Unseen => "unseen",
            WalkCause::Mesh => "mesh",
            WalkCause::Nat => "nat",
            WalkCause::FailingCall => "failing-call",
            WalkCause::OptionalCall => "optional-call",
            WalkCause::OutsidersDropped => "outsiders-dropped",
            WalkCause::Policy(direction) => Cause::of_policy(direction).name(),
            WalkCause::PolicyUnknown => "policy-unknown",
            WalkCause::Finding(reason) => reason.as_str(),
        }
    }

    pub(super) fn of(gap: Gap) -> WalkCause {
        match gap {
            Gap::Loopback => WalkCause::Loopback,
            Gap::OtherFamily => WalkCause::OtherFamily,
            Gap::OtherProtocol => WalkCause::OtherProtocol,
            Gap::Elsewhere | Gap::Closed | Gap::Nowhere => WalkCause::NoListener,
        }
    }
}
