//! The Tracker's input.

use crate::{Answer, OpenFinding, PodChange, Trace};

/// All that was learnt since the last step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub pods: Vec<PodChange>,
    pub traces: Vec<Trace>,
    pub answers: Vec<Answer>,
    /// What this node's previous agent left open. It comes once.
    pub inherited: Option<Vec<OpenFinding>>,
}
