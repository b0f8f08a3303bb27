//! How much of a cluster a view shows.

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
    /// Stands for every kind of workload, and pods.
    pub const WORKLOADS: &str = "workloads";

    pub fn lacks_services(&self) -> bool {
        self.unlisted.iter().any(|it| it == Coverage::SERVICES)
    }
}
