//! A probe or a hostPort leads to a port that is open only on loopback or in the other family, or is another than the server's.

mod cause;
mod live;
mod planned;

pub(crate) use self::cause::Cause;
pub(crate) use self::live::follows_from_bind;
use self::live::{on_node, resume, stays_open};
use super::{Needs, Rule, fix};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    needs: Needs::LivePods,
    stays_open,
    resume,
    in_plan: planned::in_plan,
    ..Rule::new("A probe or a hostPort reaches no listener.", fix::SEE_EVENT)
};
