//! A planned Service leads to none of the ports that its pods declare or probe.
//!
//! A program may listen on a port that it does not declare. So this is a fault only where the pod shows which port its server
//! has, by declaring and probing it, and no Service leads there.

use std::collections::{BTreeSet, HashSet};
use std::ptr;

use portwatch_model::cluster::{Outline, Service, ServicePort};
use portwatch_model::{CauseName, DeclaredPort, Port, Protocol, Reason};

use super::cause::Cause;
use crate::facts::planned_ports::{Targets, probed};
use crate::facts::serving::is_for_metrics;
use crate::views::plan::Plan;
use crate::wording::phrases::{describe_declared, listed};
use crate::{Audience, Draft, Problem};

/// A port whose name has one of these is beside the server's own, as one for metrics is.
const SIDE_PORTS: [&str; 10] = [
    "admin", "debug", "health", "live", "manage", "monitor", "probe", "prom", "read", "stat",
];

struct Astray {
    port: ServicePort,
    /// As `http (8080/tcp)`.
    declared: String,
    /// The server's port, if the pods show it.
    server: Option<Port>,
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let (mut reached, mut astray) = (HashSet::new(), Vec::new());
    // The callers of a headless Service dial its pods, so its targets lead nobody astray.
    for service in plan.services().filter(|it| !it.is_headless) {
        let (targets, mut is_astray) = (Targets::of(service), true);
        for pod in plan
            .pods
            .selected_by(service)
            .filter(|it| targets.reach(it))
        {
            reached.insert(ptr::from_ref(pod));
            is_astray = false;
        }
        astray.extend(is_astray.then_some(service));
    }
    let drafts = astray.into_iter().filter_map(|service| {
        let pods = Vec::from_iter(plan.pods.selected_by(service));
        let has_other_service = pods.iter().any(|it| reached.contains(&ptr::from_ref(*it)));
        draft(plan, service, &pods, has_other_service)
    });
    drafts.collect()
}

fn draft(
    plan: &Plan,
    service: &Service,
    pods: &[&Outline],
    has_other_service: bool,
) -> Option<Draft> {
    let is_of_metrics =
        |port: &ServicePort| is_for_metrics(&port.name) || is_for_metrics(&service.object.name);
    // A missing name has its own finding, and ports for metrics are often undeclared.
    let port = service.ports.iter().find(|it| !is_of_metrics(it))?;
    let has_names = service.ports.iter().any(|it| it.target.number().is_none());
    let declared =
        BTreeSet::from_iter(pods.iter().flat_map(|it| it.ports()).map(describe_declared));
    if has_names || declared.is_empty() || service.is_external_name || is_served_now(plan, service)
    {
        return None;
    }
    // A container that declares no port may be the one that listens, as a proxy does.
    let mut containers = pods.iter().flat_map(|it| &it.containers);
    let is_all_declared = containers.all(|it| !it.ports.is_empty());
    let is_sure = is_all_declared && !has_other_service && port.protocol == Protocol::Tcp;
    let server = pods
        .iter()
        .find_map(|it| server_port(it))
        .filter(|_| is_sure);
    let problem = Astray {
        port: port.clone(),
        declared: listed(declared.into_iter()),
        server,
    };
    let draft = Draft::on_object(&service.object, problem);
    Some(
        draft
            .port(port.protocol, port.target.number())
            .note_if(server.is_none()),
    )
}

/// Whether a pod that runs has a target open.
fn is_served_now(plan: &Plan, service: &Service) -> bool {
    let targets = Targets::of(service);
    let mut ports = plan
        .pods
        .running_behind(service)
        .flat_map(|it| &it.ports.ports);
    // One that it declares, and that the new spec does not, is being moved.
    ports.any(|it| {
        it.binding().is_some()
            && it.declared_as.is_none()
            && targets.has_number(it.protocol, it.port)
    })
}

/// The first that it declares and probes, and that is not just for probes or metrics.
fn server_port(pod: &Outline) -> Option<Port> {
    let probed = BTreeSet::from_iter(probed(pod));
    let is_aside = |it: &DeclaredPort| {
        is_for_metrics(&it.name) || SIDE_PORTS.iter().any(|word| it.name.contains(word))
    };
    let mut ports = pod.ports().filter(|it| it.protocol == Protocol::Tcp);
    let server = ports.find(|it| probed.contains(&it.container_port) && !is_aside(it));
    server.map(|it| it.container_port)
}

impl Problem for Astray {
    fn reason(&self) -> Reason {
        Reason::ServicePortUnserved
    }

    fn cause(&self) -> CauseName {
        Cause::NoListener.into()
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        let ServicePort {
            port,
            protocol,
            target,
            ..
        } = &self.port;
        let what = format!(
            "Port {port}/{protocol} -> {target} leads to a port that the pods do not declare. They declare {}",
            self.declared
        );
        match self.server {
            Some(server) => format!(
                "{what}, and probe {server}. Set targetPort to {server}, or declare containerPort {target} if the pods listen there too."
            ),
            None => format!("{what}. That is fine if they listen on {target} too."),
        }
    }
}
