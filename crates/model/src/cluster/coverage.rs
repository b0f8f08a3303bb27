//! How much of a cluster a view shows.

use crate::WorkloadKind;

/// What a view leaves out. The default leaves out nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// All that is not in this namespace.
    pub namespace: Option<String>,
    /// All that cannot be reached from outside a node.
    pub is_exposed_only: bool,
    /// How many of the cluster's nodes.
    pub other_nodes: usize,
    /// The label selector that chose the rest.
    pub selector: Option<String>,
    /// The resources that were not listed, such as `services`.
    pub unlisted: Vec<String>,
}

impl Coverage {
    pub const SERVICES: &str = "services";
    pub const SLICES: &str = "endpointslices.discovery.k8s.io";
    pub const PODS: &str = "pods";
    pub const INGRESSES: &str = "ingresses";
    pub const POLICIES: &str = "networkpolicies.networking.k8s.io";
    pub const NAMESPACES: &str = "namespaces";
    pub const EVENTS: &str = "events";
    pub const FINDING_LOGS: &str = "findinglogs.portwatch.kube";
    /// Stands for every kind of workload, and pods.
    pub const WORKLOADS: &str = "workloads";

    pub fn lacks(&self, resource: &str) -> bool {
        self.unlisted.iter().any(|it| it == resource)
    }

    pub fn lacks_services(&self) -> bool {
        self.lacks(Coverage::SERVICES)
    }

    pub fn lacks_workloads(&self, kind: &WorkloadKind) -> bool {
        self.lacks(&format!("{}s", kind.as_str().to_lowercase()))
    }
}
