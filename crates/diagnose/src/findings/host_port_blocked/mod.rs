//! A pod finds no node with its host port free. The scheduler's message names neither the port nor who has it.

mod pending;
mod plan;

use self::pending::in_cluster;
use self::plan::in_plan;
use super::Rule;

pub(super) const RULE: Rule = Rule {
    in_cluster,
    in_plan,
    ..Rule::NONE
};
