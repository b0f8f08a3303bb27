//! The Tracker and the rules. Nothing here does I/O or reads a clock.

pub mod cluster;
mod ledger;
mod silence;
mod wording;

pub use ledger::Ledger;
pub use silence::{Ignore, IgnoreProcess, Silence};
pub use wording::{Draft, Voice};
