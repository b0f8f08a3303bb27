//! A Service's callers fail. `sockets.rs` has the calls that reach a pod, and `calls.rs` those that do not.

mod calls;
mod cause;
mod planned;
mod pods;
mod sockets;

pub(crate) use self::calls::cause;
use self::cause::Cause;
use super::{Rule, fix};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_namespace: sockets::in_namespace,
    in_calls: calls::in_calls,
    in_plan: planned::in_plan,
    needs_maps: Some("ServiceUnreachable"),
    ..Rule::new("A Service's callers are turned away.", fix::SEE_EVENT)
};
