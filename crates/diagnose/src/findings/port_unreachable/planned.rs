//! A planned probe names a port that its container does not have.

use portwatch_model::cluster::OutlinedContainer;
use portwatch_model::{CauseName, ProbeKind, Reason, printable};

use super::cause::Cause;
use crate::views::plan::Plan;
use crate::views::planned_pods::Outlined;
use crate::wording::phrases::{describe_declared, listed};
use crate::{Audience, Draft, Problem};

struct UnknownName {
    container: String,
    probe: ProbeKind,
    name: String,
    /// The container's, as `http (8080/tcp)`.
    declared: String,
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let of_workload = |it: Outlined| {
        let problem = it.pod.containers.iter().find_map(unknown_name)?;
        Some(Draft::on_object(&it.workload.object, problem).note_if(it.may_gain_ports()))
    };
    plan.pods.all().filter_map(of_workload).collect()
}

fn unknown_name(container: &OutlinedContainer) -> Option<UnknownName> {
    let mut probes = container.probes.iter();
    let (probe, port) = probes.find(|(_, port)| container.number_of(port).is_none())?;
    Some(UnknownName {
        container: container.name.clone(),
        probe: *probe,
        name: printable(port.to_string().as_bytes()),
        declared: listed(container.ports.iter().map(describe_declared)),
    })
}

impl Problem for UnknownName {
    fn reason(&self) -> Reason {
        Reason::PortUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::PortName.into()
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        let (container, name, probe) = (&self.container, &self.name, self.probe.as_str());
        // The kubelet throws away the result of a probe that it cannot run.
        let outcome = match self.probe {
            ProbeKind::Liveness => "the probe would never run",
            ProbeKind::Startup | ProbeKind::Readiness => "the pod would never be Ready",
        };
        let fix = match self.declared.as_str() {
            "" => format!(
                "Give the probe a port number, or declare a port named {name} in that container."
            ),
            declared => format!(
                "The container declares {declared}. Correct the probe's port, or declare a port named {name} in that container."
            ),
        };
        format!(
            "The {probe} probe of container {container} names the port {name}, which that container does not have, so {outcome}. {fix}"
        )
    }
}
