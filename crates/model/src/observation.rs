//! The Tracker's input.

use crate::{Answer, History, OpenFinding, PodChange, Refusal, Trace};

/// All that was learnt since the last step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub pods: Vec<PodChange>,
    pub traces: Vec<Trace>,
    pub answers: Vec<Answer>,
    /// It comes once.
    pub inherited: Option<Inherited>,
}

/// What this node's previous agent left open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inherited {
    pub findings: Vec<OpenFinding>,
    pub refusals: Vec<Refusal>,
    pub history: Option<History>,
}
