//! What a cluster rule is given, and what it gives.

use std::cell::OnceCell;

use portwatch_model::cluster::{ClusterView, WorkloadSpec};
use portwatch_model::{Pod, Time};

use crate::Draft;
use crate::facts::callers::CallerNames;
use crate::facts::routes::{Route, routes};
use crate::facts::shadowing::ServicePorts;

/// A cluster, with the indexes that several rules need.
pub(crate) struct Survey<'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) service_ports: ServicePorts<'a>,
    /// All the routes of each Service that has a Ready pod which does not serve one.
    troubled: Vec<Vec<Route<'a>>>,
    callers: &'a [Pod],
    caller_names: OnceCell<CallerNames>,
}

impl<'a> Survey<'a> {
    pub(crate) fn of(view: &'a ClusterView, callers: &'a [Pod]) -> Survey<'a> {
        let is_troubled =
            |route: &Route| !route.nameless.is_empty() || route.misses().next().is_some();
        let all = view.services.values().map(|service| routes(view, service));
        Survey {
            view,
            troubled: all
                .filter(|routes| routes.iter().any(is_troubled))
                .collect(),
            callers,
            caller_names: OnceCell::new(),
            service_ports: ServicePorts::of(view.services.values()),
        }
    }

    pub(crate) fn troubled_services(&self) -> impl Iterator<Item = &[Route<'a>]> {
        self.troubled.iter().map(Vec::as_slice)
    }

    pub(crate) fn troubled_routes(&self) -> impl Iterator<Item = &Route<'a>> {
        self.troubled.iter().flatten()
    }

    pub(crate) fn caller_names(&self) -> &CallerNames {
        self.caller_names
            .get_or_init(|| CallerNames::of(self.view).knowing(self.callers))
    }

    pub(crate) fn workloads(&self) -> impl Iterator<Item = &'a WorkloadSpec> + use<'a> {
        self.view
            .workloads
            .values()
            .filter(|workload| !workload.is_deleted)
    }
}

/// A finding in a cluster.
#[derive(Clone)]
pub struct Found {
    pub draft: Draft,
    /// None where the view does not tell.
    pub since: Option<Time>,
    /// Every node that it holds on.
    pub nodes: Vec<String>,
}

impl From<Draft> for Found {
    fn from(draft: Draft) -> Found {
        Found {
            since: None,
            nodes: draft.node.iter().cloned().collect(),
            draft,
        }
    }
}
