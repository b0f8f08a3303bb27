//! What is known of a failed bind, and whether that makes it a fault.

pub(crate) mod deaths;
pub(crate) mod excuse;
pub(crate) mod failure;
pub(crate) mod harm;
pub(crate) mod scene;
pub(crate) mod tries;
pub(crate) mod verdict;
