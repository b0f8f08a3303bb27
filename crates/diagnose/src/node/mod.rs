//! The Tracker: what is known of one node, when it is read, and what came of its failed binds.

pub(crate) mod binds;
mod cap;
pub(crate) mod map;
mod peers;
mod schedule;
mod silencers;
mod snapshot;
mod tracker;
pub(crate) mod view;
mod workloads;

pub use self::binds::Ruling;
pub use self::snapshot::Snapshot;
pub use self::tracker::{Settings, Step, Tracker};
