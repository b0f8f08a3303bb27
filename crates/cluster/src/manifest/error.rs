//! Why a file cannot be read.

use crate::error::one_line;

/// A fault in a file, with its line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct ManifestError {
    pub line: usize,
    pub cause: String,
}

impl ManifestError {
    pub(crate) fn new(line: usize, cause: &str) -> ManifestError {
        ManifestError {
            line: line.max(1),
            cause: one_line(cause),
        }
    }
}
