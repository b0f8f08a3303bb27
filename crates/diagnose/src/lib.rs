//! The Tracker and the rules. Nothing here does I/O or reads a clock.
//!
//! A folder imports only from those below it: `answers`, `runners`, `findings`, `views`, `facts`, `wording`.

pub mod answers;
mod facts;
mod findings;
mod runners;
#[cfg(test)]
mod tests;
mod views;
mod wording;

pub use facts::bind_rule::blockers;
pub use facts::idle::idle_workloads;
pub use facts::policy::{
    Admission, Attempt, Doubt, End, Evaluator, Member, Passage, unnamed_peers,
};
pub use facts::silence::{Ignore, IgnoreProcess, Silence, Topic};
pub use facts::silencing::Silencing;
pub use findings::REASONS;
pub use findings::common::causes::{Brief, CauseEntry};
pub use findings::common::draft::{ClusterDraft, Draft, Problem};
pub use findings::common::rule::Rule;
pub use findings::invalid_ignore::complaint;
pub use runners::cluster::{
    Judge, Pass, called_namespaces, cluster_findings, lost_without_maps, unnamed_callees,
    wanted_selections,
};
pub use runners::ledger::Ledger;
pub use runners::node::{Settings, Snapshot, Step, Tracker};
pub use views::binds::verdict::Ruling;
pub use wording::audience::Audience;
pub use wording::phrases::{counted, name_nodes, span};
