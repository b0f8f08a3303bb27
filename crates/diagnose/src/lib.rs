//! The Tracker and the rules. Nothing here does I/O or reads a clock.

pub mod answers;
mod audience;
mod cluster;
mod draft;
mod facts;
mod findings;
mod history;
mod ledger;
mod node;
mod phrases;
mod shares;
mod silence;
#[cfg(test)]
mod tests;

pub use audience::Audience;
pub use cluster::{
    Found, Judge, Silencing, cluster_findings, continued_findings, lost_without_maps,
    unnamed_callers,
};
pub use draft::{Draft, Problem};
pub use facts::bind_rule::blockers;
pub use facts::idle::idle_workloads;
pub use findings::invalid_ignore::complaint;
pub use ledger::Ledger;
pub use node::{Ruling, Settings, Snapshot, Step, Tracker};
pub use phrases::{counted, name_nodes, span};
pub use silence::{Ignore, IgnoreProcess, Silence, Topic};
