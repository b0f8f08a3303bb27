//! Exit statuses.

use std::process::ExitCode;

/// For "could not do the job".
pub(crate) const FAILED: u8 = 2;

/// 1 for a problem or a change, and else 0.
pub(crate) fn of(has_found: bool) -> ExitCode {
    ExitCode::from(u8::from(has_found))
}
