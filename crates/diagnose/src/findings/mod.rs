//! One file for each reason: when it holds on a node, in the cluster and in a plan, and its wording.

mod accept_queue_full;
pub(crate) mod bind_failed;
pub(crate) mod common;
mod ephemeral_ports_low;
mod host_port_blocked;
mod host_port_broken;
mod host_port_undeclared;
pub(crate) mod invalid_ignore;
mod node_ports_in_ephemeral_range;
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
mod rollout_will_conflict;
mod service_port_unserved;
mod service_unreachable;
mod traffic_before_ready;

pub(crate) use self::common::rule::{Needs, Rule};

/// Warnings come first. Failed binds and notices come of what happens and not of what holds, so they need no rule.
pub(crate) const RULES: &[Rule] = &[
    invalid_ignore::RULE,
    host_port_blocked::RULE,
    port_conflict::RULE,
    port_shadowed::RULE,
    port_shared::RULE,
    port_orphaned::RULE,
    ephemeral_ports_low::RULE,
    traffic_before_ready::RULE,
    ready_without_listener::RULE,
    port_unreachable::RULE,
    service_unreachable::RULE,
    host_port_broken::RULE,
    accept_queue_full::RULE,
    host_port_undeclared::RULE,
    rollout_will_conflict::RULE,
    port_in_ephemeral_range::RULE,
    port_in_node_port_range::RULE,
    service_port_unserved::RULE,
    node_ports_in_ephemeral_range::RULE,
];
