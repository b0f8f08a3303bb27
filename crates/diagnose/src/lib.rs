//! The Tracker and the rules. Nothing here does I/O or reads a clock.

mod bind_rule;
pub mod cluster;
mod conflicts;
mod ledger;
mod map;
mod map_changes;
mod rules;
mod schedule;
mod silence;
#[cfg(test)]
mod tests;
mod tracker;
mod view;
mod wording;

pub use bind_rule::blockers;
pub use ledger::Ledger;
pub use silence::{Ignore, IgnoreProcess, Silence};
pub use tracker::{Settings, Step, Tracker};
pub use wording::{Draft, Voice};

/// The most open findings of one reason for one pod, unit or program.
const MAX_PER_SUBJECT: usize = 10;
