//! A workload's calls keep failing, and the fault is its own or lies outside the cluster's Services.

mod cause;
mod live;
mod planned;

use self::cause::Cause;
pub(crate) use self::live::cause;
use super::Rule;

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_calls: live::in_calls,
    in_plan: planned::in_plan,
    needs_maps: Some("CallsFailing"),
    #[cfg(test)]
    incident: Some(live::tests::incident),
    ..Rule::new(
        "A workload's calls keep failing.",
        "Check the address that it calls.",
    )
};
