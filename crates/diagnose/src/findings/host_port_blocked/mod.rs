//! A pod finds no node with its host port free. The scheduler's message names neither the port nor who has it.

mod cause;
mod pending;
mod plan;

use portwatch_model::cluster::Aspect;

use self::cause::Cause;
use self::pending::in_cluster;
use self::plan::in_plan;
use super::{Rule, fix};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_cluster,
    reads: &[
        Aspect::Nodes,
        Aspect::HostPorts,
        Aspect::Workloads,
        Aspect::Pending,
    ],
    in_plan,
    ..Rule::new("A pod is Pending for a host port.", fix::MOVE)
};
