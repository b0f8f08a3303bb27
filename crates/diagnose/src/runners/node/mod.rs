//! The Tracker: when a node is read, what came of its failed binds, and which findings it publishes.

mod budget;

mod call_walks;
mod conflicts;
mod listener_room;
mod outbox;
mod schedule;
mod silencers;
mod snapshot;
mod tracker;
mod walks;
mod workloads;

pub use self::snapshot::Snapshot;
pub use self::tracker::{Settings, Step, Tracker};
