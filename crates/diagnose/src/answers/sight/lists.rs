//! The lists that the user may not read.

use portwatch_model::cluster::{ClusterView, Coverage};

use super::{Asked, Sight, Weight};

impl Sight {
    pub(super) fn note_lists(&mut self, view: &ClusterView, asked: Asked) {
        let mut of_workloads = Vec::new();
        for resource in &view.coverage.unlisted {
            let (weight, lacking) = match (resource.as_str(), asked) {
                (Coverage::SERVICES, _) => (
                    Weight::Gap,
                    "NodePorts and external IPs are left out".into(),
                ),
                (Coverage::SLICES, _) => (
                    Weight::Gap,
                    "Whether Services reach their pods is left out".into(),
                ),
                (Coverage::FINDING_LOGS, Asked::Findings(Some(_))) => (
                    Weight::Gap,
                    "The history of Services and Pending pods is left out".into(),
                ),
                (Coverage::POLICIES, _) => (
                    Weight::Caveat,
                    "NetworkPolicies are left out, so a call denied by a policy looks like one dropped by a firewall".into(),
                ),
                (Coverage::NAMESPACES, _) => (
                    Weight::Caveat,
                    "NetworkPolicies that select namespaces by their labels cannot be judged".into(),
                ),
                // It has only ages to add, and nobody was refused what a map of one node leaves out.
                (Coverage::FINDING_LOGS | Coverage::WORKLOADS, _) => continue,
                (_, Asked::HostPorts | Asked::PodPorts | Asked::Callers) => {
                    of_workloads.push(resource.as_str());
                    continue;
                }
                (Coverage::PODS, _) => (Weight::Gap, "Pending pods are left out".into()),
                (Coverage::EVENTS, _) => (
                    Weight::Gap,
                    "A Pending pod may be waiting for a new node, so it is left out for 15 minutes"
                        .into(),
                ),

                _ => (Weight::Gap, format!("The specs of {resource} are left out")),
            };
            self.add(weight, format!("{lacking}: you may not list {resource}; ask for a ClusterRole that grants \"list\" on {resource}."));
        }
        if !of_workloads.is_empty() {
            let lacking = match asked {
                Asked::Callers => "Findings on workloads and Pending pods",
                _ => "Ports that are declared with no running pod",
            };
            self.add(
                Weight::Caveat,
                format!(
                    "{lacking} may be left out: you may not list {}.",
                    of_workloads.join(", ")
                ),
            );
        }
    }
}
