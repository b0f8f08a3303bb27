//! A planned Service's `targetPort` has a name that its pods do not declare.

use portwatch_model::cluster::{Outline, Service, ServicePort, TargetPort};
use portwatch_model::{CauseName, DeclaredPort, Port, Reason};

use super::cause::Cause;
use crate::facts::routes::Naming;
use crate::findings::common::advice::without_endpoints;
use crate::views::plan::Plan;
use crate::wording::phrases::describe_declared;
use crate::{Audience, Draft, Problem};

/// How the names begin of the ports that meshes and Dapr add to a pod as it is created.
const INJECTED: [&str; 3] = ["http-envoy-prom", "linkerd-", "dapr-"];

/// From this minor version on, EndpointSlices have the named ports of native sidecars.
const SIDECARS_IN_SLICES: u32 = 33;

struct Nameless {
    port: ServicePort,
    instead: Instead,
}

enum Instead {
    Others(Naming),
    /// Only a native sidecar has the name, for this port.
    Sidecar(Port),
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for service in plan.services().filter(|it| !it.is_headless) {
        if service.ports.iter().all(|it| it.target.number().is_some()) {
            continue;
        }
        let selected = Vec::from_iter(plan.pods.selected_by(service));
        drafts.extend(
            service
                .ports
                .iter()
                .filter_map(|port| nameless(plan, service, port, &selected)),
        );
    }
    drafts
}

/// Pods that are not in the input may have the name, so it takes a selected workload to tell.
fn nameless(
    plan: &Plan,
    service: &Service,
    port: &ServicePort,
    selected: &[&Outline],
) -> Option<Draft> {
    let TargetPort::Name(wanted) = &port.target else {
        return None;
    };
    let containers = || selected.iter().flat_map(|it| &it.containers);
    let is_wanted = |it: &&DeclaredPort| it.name == *wanted && it.protocol == port.protocol;
    let named =
        containers().filter_map(|it| Some((it.is_sidecar, it.ports.iter().find(is_wanted)?)));
    if selected.is_empty() || INJECTED.iter().any(|start| wanted.starts_with(start)) {
        return None;
    }
    // The control plane, which writes the slices, is never older than a kubelet.
    let mut nodes = plan.view.nodes.values();
    let instead = match named.min_by_key(|(is_sidecar, _)| *is_sidecar) {
        Some((false, _)) => return None,
        Some(_) if nodes.any(|it| it.kubelet_minor >= Some(SIDECARS_IN_SLICES)) => return None,
        Some((true, it)) => Instead::Sidecar(it.container_port),
        None => {
            let declared = containers().flat_map(|it| &it.ports);
            Instead::Others(Naming::Others(declared.map(describe_declared).collect()))
        }
    };
    let is_note = matches!(instead, Instead::Sidecar(_));
    let problem = Nameless {
        port: port.clone(),
        instead,
    };
    let draft = Draft::on_object(&service.object, problem);
    Some(draft.port(port.protocol, port.port).note_if(is_note))
}

impl Problem for Nameless {
    fn reason(&self) -> Reason {
        Reason::ServicePortUnserved
    }

    fn cause(&self) -> CauseName {
        Cause::PortName.into()
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        let wanted = self.port.target.to_string();
        let route = format!("Port {}/{} -> {wanted}", self.port.port, self.port.protocol);
        match &self.instead {
            Instead::Others(naming) => without_endpoints(&route, &wanted, naming),
            Instead::Sidecar(port) => format!(
                "{route} has no endpoints before Kubernetes 1.{SIDECARS_IN_SLICES}, since {wanted} is a native sidecar's port. Set targetPort to {port}."
            ),
        }
    }
}
