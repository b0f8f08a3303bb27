//! Who writes an Event.

/// Which of portwatch's programs an Event comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporter {
    Agent,
    Controller,
}

impl Reporter {
    pub(super) fn name(self) -> &'static str {
        match self {
            Reporter::Agent => "portwatch.kube/agent",
            Reporter::Controller => "portwatch.kube/controller",
        }
    }

    /// How many findings its queue holds.
    pub(super) fn capacity(self) -> usize {
        match self {
            Reporter::Agent => 1000,
            Reporter::Controller => 20_000,
        }
    }
}
