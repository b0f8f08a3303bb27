//! No Ready pod serves a Service's port, and it looks like a slip. Nobody has been seen calling yet.

use portwatch_model::cluster::{Outline, Service, ServicePort, TargetPort};
use portwatch_model::{CauseName, DeclaredPort, Port, Reason, printable};

use super::common::advice::{lacking_name, name_the_port};
use super::{Rule, causes, fix};
use crate::facts::routes::{Naming, Route};
use crate::facts::serving::{Gap, Miss};
use crate::views::plan::Plan;
use crate::views::routing::Routing;
use crate::wording::phrases::{capitalised, declared_port};
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_namespace,
    needs_maps: Some("ServicePortUnserved"),
    in_plan,
    ..Rule::new(
        "A Service's port reaches no listener.",
        "Correct targetPort.",
    )
};

causes! {
    ServicePortUnserved:
    Loopback = "loopback" ("A Service's pods listen only on loopback.", fix::LISTEN_ON_ALL),
    OtherFamily = "other-family" ("A Service's pods listen in the other IP family.", fix::LISTEN_IN_BOTH),
    OtherProtocol = "other-protocol" ("A Service's pods listen in the other protocol.", "Correct its protocol."),
    PortName = "port-name" ("No pod has the port that a Service names.", "Correct targetPort."),
    NoListener = "no-listener",
}

/// How the names begin of the ports that meshes and Dapr add to a pod as it is created.
const INJECTED: [&str; 3] = ["http-envoy-prom", "linkerd-", "dapr-"];

/// From this minor version on, EndpointSlices have the named ports of native sidecars.
const SIDECARS_IN_SLICES: u32 = 33;

struct Unserved {
    route: String,
    near_miss: NearMiss,
}

enum NearMiss {
    Listener {
        miss: Miss,
        fix: String,
    },
    Name {
        wanted: String,
        naming: Naming,
    },
    /// In a manifest only a native sidecar has the name, for this port.
    Sidecar {
        wanted: String,
        port: Port,
    },
}

fn in_namespace(routing: &Routing) -> Vec<ClusterDraft> {
    let mut found = Vec::new();
    for routes in routing.troubled_services() {
        // A port that is simply closed may be idle on purpose. If every one is, that is one slip.
        let is_dead = routes.iter().all(|it| {
            !it.is_served() && !it.has_unjudged_siblings && it.refusing().next().is_none()
        });
        let mut may_be_elsewhere = is_dead;
        for route in routes.iter().filter(|it| {
            !it.service.is_headless && !it.is_served() && it.refusing().next().is_none()
        }) {
            let miss = route.nearest_miss();
            let is_near = miss.is_none_or(|miss| match miss.gap {
                Gap::Loopback | Gap::OtherFamily => true,
                Gap::OtherProtocol if !has_twin(route) => true,
                Gap::OtherProtocol | Gap::Elsewhere => std::mem::take(&mut may_be_elsewhere),
                Gap::Closed | Gap::Nowhere => false,
            });
            if is_near {
                found.extend(draft(routing, route, miss).map(ClusterDraft::from));
            }
        }
    }
    found
}

/// Whether the Service has the same target in the other protocol too, as for DNS and HTTP/3.
fn has_twin(route: &Route) -> bool {
    let ours = route.port;
    route.service.ports.iter().any(|it| {
        it.protocol != ours.protocol && (it.target == ours.target || it.port == ours.port)
    })
}

fn draft(routing: &Routing, route: &Route, miss: Option<&Miss>) -> Option<Draft> {
    let near_miss = match miss {
        Some(miss) => NearMiss::Listener {
            miss: miss.clone(),
            fix: route.fix(miss),
        },
        None if route.backends.is_empty() => NearMiss::Name {
            wanted: route.port.target.to_string(),
            naming: route.naming(routing.view)?,
        },
        None => return None,
    };
    let port = miss.map_or(route.port.port, |miss| miss.called.port);
    let draft = Draft::on_object(
        &route.service.object,
        Unserved {
            route: route.title(),
            near_miss,
        },
    );
    Some(
        draft
            .port(route.port.protocol, port)
            .once(route.is_all_known() && route.is_settled(routing.view)),
    )
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for service in plan.services().filter(|it| !it.is_headless) {
        if service.ports.iter().all(|it| it.target.number().is_some()) {
            continue;
        }
        let selected = Vec::from_iter(plan.selected_by(service));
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
    let declared = || selected.iter().flat_map(|it| &it.ports);
    let is_wanted = |it: &&DeclaredPort| it.name == *wanted && it.protocol == port.protocol;
    if selected.is_empty()
        || declared().any(|it| is_wanted(&it))
        || INJECTED.iter().any(|start| wanted.starts_with(start))
    {
        return None;
    }
    let of_sidecars = || selected.iter().flat_map(|it| &it.sidecar_ports);
    let (of_sidecar, wanted) = (of_sidecars().find(is_wanted), wanted.clone());
    let route = format!("port {}/{} -> {wanted}", port.port, port.protocol);
    let near_miss = match of_sidecar {
        // The control plane, which writes the slices, is never older than a kubelet.
        Some(_)
            if plan
                .view
                .nodes
                .values()
                .any(|it| it.kubelet_minor >= Some(SIDECARS_IN_SLICES)) =>
        {
            return None;
        }
        Some(it) => NearMiss::Sidecar {
            wanted,
            port: it.container_port,
        },
        None => {
            let name = |it: &DeclaredPort| {
                declared_port(
                    &printable(it.name.as_bytes()),
                    it.container_port,
                    it.protocol,
                )
            };
            NearMiss::Name {
                wanted,
                naming: Naming::Others(declared().chain(of_sidecars()).map(name).collect()),
            }
        }
    };
    let draft = Draft::on_object(&service.object, Unserved { route, near_miss });
    Some(
        draft
            .port(port.protocol, port.port)
            .note_if(of_sidecar.is_some()),
    )
}

impl Problem for Unserved {
    fn reason(&self) -> Reason {
        Reason::ServicePortUnserved
    }

    fn cause(&self) -> CauseName {
        let NearMiss::Listener { miss, .. } = &self.near_miss else {
            return Cause::PortName.into();
        };
        match miss.gap {
            Gap::Loopback => Cause::Loopback.into(),
            Gap::OtherFamily => Cause::OtherFamily.into(),
            Gap::OtherProtocol => Cause::OtherProtocol.into(),
            Gap::Elsewhere | Gap::Closed | Gap::Nowhere => Cause::NoListener.into(),
        }
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let route = capitalised(&self.route);
        match &self.near_miss {
            NearMiss::Listener { miss, fix } => format!(
                "{route} reaches no listener, so its callers will be turned away: its Ready pods listen {}. {fix}",
                miss.place(to),
            ),
            NearMiss::Name { wanted, naming } => format!(
                "{route} has no endpoints, so its callers will be turned away: {}. {}",
                lacking_name(wanted, naming),
                name_the_port(wanted, naming)
            ),
            NearMiss::Sidecar { wanted, port } => format!(
                "{route} has no endpoints before Kubernetes 1.{SIDECARS_IN_SLICES}, since {wanted} is a native sidecar's port. Set targetPort to {port}."
            ),
        }
    }
}
