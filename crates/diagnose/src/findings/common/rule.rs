//! What a reason's file gives to the table of reasons.

use portwatch_model::cluster::Aspect;
use portwatch_model::{Finding, OpenFinding};

use super::causes::{Brief, CauseEntry};
use crate::views::failures::Failures;
use crate::views::node::NodeView;
use crate::views::plan::Plan;
use crate::views::routing::Routing;
use crate::views::survey::Survey;
use crate::{ClusterDraft, Draft};

/// What one reason means, and when it holds.
pub struct Rule {
    pub brief: Brief,
    pub causes: &'static [CauseEntry],
    /// Only `check` gives it, so it has no Event, metric or alert.
    pub is_only_of_plans: bool,
    /// For the agent and `scan`.
    pub(crate) on_node: fn(&NodeView) -> Vec<Draft>,
    pub(crate) needs: Needs,
    /// Whether an open finding stays so, though `on_node` has nothing to judge it by for now.
    pub(crate) stays_open: fn(&NodeView, &Finding) -> bool,
    /// Restores the history that a new agent lacks, from each finding that the last one left open.
    pub(crate) resume: fn(&mut NodeView, &OpenFinding),
    /// For the controller and `findings`.
    pub(crate) in_cluster: fn(&Survey) -> Vec<ClusterDraft>,
    /// The controller runs that form again only when one of these has changed.
    pub(crate) reads: &'static [Aspect],
    /// For the same two, where the rule goes by Services' routes and by refusals. It runs for each namespace that has changed.
    pub(crate) in_namespace: fn(&Routing) -> Vec<ClusterDraft>,
    /// For the same two, where the rule goes by the calls that keep failing.
    pub(crate) in_calls: fn(&Failures) -> Vec<ClusterDraft>,
    /// What those forms cannot judge without PortMaps, if no agent judges it either.
    pub(crate) needs_maps: Option<&'static str>,
    /// For `check`.
    pub(crate) in_plan: fn(&Plan) -> Vec<Draft>,
    /// Brings the finding about, where none of the shared incidents does. The tests of leaks and of restarts play it.
    #[cfg(test)]
    pub(crate) incident: Option<fn(crate::tests::incidents::Scene)>,
}

/// What the form for a node goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    SocketsAndSpecs,
    /// The pods' states this moment. While their watch is broken, its findings neither open nor close.
    LivePods,
}

impl Rule {
    /// It has no causes and holds nowhere, until the other fields say so.
    pub(crate) const fn new(what: &'static str, fix: &'static str) -> Rule {
        Rule {
            brief: Brief { what, fix },
            causes: &[],
            is_only_of_plans: false,
            on_node: |_| Vec::new(),
            needs: Needs::SocketsAndSpecs,
            stays_open: |_, _| false,
            resume: |_, _| {},
            in_cluster: |_| Vec::new(),
            reads: Aspect::ALL,
            in_namespace: |_| Vec::new(),
            in_calls: |_| Vec::new(),
            needs_maps: None,
            in_plan: |_| Vec::new(),
            #[cfg(test)]
            incident: None,
        }
    }
}
