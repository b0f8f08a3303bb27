//! What a cluster rule is given, and what it gives.

use portwatch_model::Time;
use portwatch_model::cluster::{ClusterView, WorkloadSpec};

use crate::Draft;
use crate::facts::shadowing::ServicePorts;

/// A cluster, with the index that several rules need.
pub(crate) struct Survey<'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) service_ports: ServicePorts<'a>,
}

impl<'a> Survey<'a> {
    pub(crate) fn of(view: &'a ClusterView) -> Survey<'a> {
        Survey {
            view,
            service_ports: ServicePorts::of(view.services.values()),
        }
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
