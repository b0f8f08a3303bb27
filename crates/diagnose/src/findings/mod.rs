//! One file for each reason: its causes, its wording, and when it holds on a node, in the cluster and in a plan.

mod accept_queue_full;
pub(crate) mod bind_failed;
pub(crate) mod calls_blocked;
pub(crate) mod calls_failing;
pub(crate) mod common;
mod ephemeral_ports_low;
mod host_port_blocked;
mod host_port_broken;
mod host_port_undeclared;
pub(crate) mod invalid_ignore;
mod node_ports_in_ephemeral_range;
pub(crate) mod policy_not_enforced;
mod policy_would_block;
pub(crate) mod port_conflict;
pub(crate) mod port_conflict_resolved;
mod port_in_ephemeral_range;
mod port_in_node_port_range;
pub(crate) mod port_map_changed;
mod port_orphaned;
mod port_shadowed;
pub(crate) mod port_shadowing;
mod port_shared;
pub(crate) mod port_unreachable;
mod ready_without_listener;
mod receive_queue_full;
mod rollout_drops_calls;
mod rollout_will_conflict;
mod service_port_unserved;
pub(crate) mod service_unreachable;
mod traffic_before_ready;

use portwatch_model::Reason;

pub(crate) use self::common::causes::{causes, fix};
pub(crate) use self::common::rule::{Needs, Rule};

macro_rules! define_rules {
    ($($reason:ident: $severity:ident $(of $warning:ident)?, $file:ident;)*) => {
        /// The table of reasons, with what each one's file says of it.
        pub const REASONS: &[(Reason, Rule)] = &[$((Reason::$reason, $file::RULE),)*];
    };
}

portwatch_model::reasons!(define_rules);

/// In the table's order.
pub(crate) fn rules() -> impl Iterator<Item = &'static Rule> {
    REASONS.iter().map(|(_, rule)| rule)
}
