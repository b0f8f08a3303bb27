//! What blocks a call.

use portwatch_model::Direction;

use crate::findings::causes;

causes! {
    CallsBlocked:
    IngressPolicy = "ingress-policy" ("A NetworkPolicy denies its callers.", "Add the rule that its Event gives."),
    EgressPolicy = "egress-policy" ("A NetworkPolicy denies its calls.", "Add the rule that its Event gives."),
    Filter = "filter",
}

impl Cause {
    pub(crate) fn of_policy(direction: Direction) -> Cause {
        match direction {
            Direction::Incoming => Cause::IngressPolicy,
            Direction::Outgoing => Cause::EgressPolicy,
        }
    }
}
