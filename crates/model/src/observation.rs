//! The Tracker's input.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::WorkloadSpec;
use crate::{
    Answer, Binding, Calls, FailingCall, History, Loss, ObjectKey, OpenFinding, PodChange, Refusal,
    Trace,
};

/// All that was learnt since the last step.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub pods: Vec<PodChange>,
    pub traces: Vec<Trace>,
    pub answers: Vec<Answer>,
    pub lineages: Vec<Lineage>,
    /// It comes once.
    pub inherited: Option<Inherited>,
}

/// What this node's previous agent left open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inherited {
    pub findings: Vec<OpenFinding>,
    pub silenced: Vec<OpenFinding>,
    pub refusals: Vec<Refusal>,
    pub failing: Vec<FailingCall>,
    pub losses: Vec<Loss>,
    /// Of its listeners on the host network.
    pub bindings: BTreeSet<Binding>,
    pub history: Option<History>,
    pub calls: Option<Arc<Calls>>,
}

/// What the API server says of a pod's controller.
#[derive(Clone, Debug)]
pub struct Lineage {
    pub asked: ObjectKey,
    /// The pod's workload, and a Job's CronJob. None if they cannot be read.
    pub workloads: Option<Vec<WorkloadSpec>>,
}
