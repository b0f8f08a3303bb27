//! No Ready pod serves a Service's port, and it looks like a slip. Nobody has been seen calling yet.

mod cause;
mod live;
mod planned_name;
mod planned_number;

use self::cause::Cause;
use super::Rule;

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_namespace: live::in_namespace,
    needs_maps: Some("ServicePortUnserved"),
    in_plan: |plan| [planned_name::in_plan(plan), planned_number::in_plan(plan)].concat(),
    ..Rule::new(
        "A Service's port reaches no listener.",
        "Correct targetPort.",
    )
};
