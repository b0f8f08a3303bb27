//! What the machine is read for.

/// How a machine is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Everything, once.
    Scan,
    /// With the tracer, and within caps.
    Watch,
}
