//! What telemetry is started with, and why that can fail.

/// Whose metrics they are.
#[derive(Clone, Debug)]
pub enum Role {
    Agent { node: String },
    Controller,
}

/// A setting that cannot be used. It is one line that names the setting.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);
