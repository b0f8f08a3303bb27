//! Exit statuses.

/// For "could not do the job".
pub(crate) const FAILED: u8 = 2;
