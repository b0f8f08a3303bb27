//! Why no client can be made.

use crate::error::one_line;

/// One line that names the setting or file at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(pub(super) String);

impl ConnectError {
    pub(super) fn new(what: &str, error: &dyn std::error::Error) -> ConnectError {
        // A YAML error goes on to quote the file, which holds credentials.
        let first_line = error
            .to_string()
            .lines()
            .next()
            .map(one_line)
            .unwrap_or_default();
        ConnectError(format!("{}: {first_line}", one_line(what)))
    }
}
