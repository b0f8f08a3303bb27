//! What runs the rules, and remembers their findings from one run to the next.

mod cap;
pub(crate) mod cluster;
mod history;
pub(crate) mod ledger;
pub(crate) mod node;
