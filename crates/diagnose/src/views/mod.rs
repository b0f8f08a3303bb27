//! What the rules are given: a node, its failed binds, the live cluster, or a plan of manifests.

pub(crate) mod binds;
pub(crate) mod failures;
pub(crate) mod node;
pub(crate) mod plan;
pub(crate) mod planned_pods;
pub(crate) mod routing;
pub(crate) mod survey;
