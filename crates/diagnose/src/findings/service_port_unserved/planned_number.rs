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

/// A port whose name has a word that begins so is beside the server's own, as one for metrics is.
const SIDE_PORTS: [&str; 11] = [
    "admin", "debug", "health", "live", "manage", "mgmt", "monitor", "probe", "prom", "read",
    "stat",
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
    let port = service.ports.iter().min_by_key(|it| is_of_metrics(it))?;
    let wants_metrics = is_of_metrics(port);
    // A missing name has its own finding.
    let has_names = service.ports.iter().any(|it| it.target.number().is_none());
    let declared = pods.iter().flat_map(|it| candidates(it, wants_metrics));
    let declared = BTreeSet::from_iter(declared.map(describe_declared));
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
        .find_map(|it| server_port(it, wants_metrics))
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

/// The declared ports that the Service may mean. Those for metrics are often undeclared, so the server's says nothing of them.
fn candidates(pod: &Outline, wants_metrics: bool) -> impl Iterator<Item = &DeclaredPort> {
    pod.containers.iter().flat_map(move |container| {
        let is_meant = move |it: &&DeclaredPort| {
            !wants_metrics || is_for_metrics(&container.name) || is_for_metrics(&it.name)
        };
        container.ports.iter().filter(is_meant)
    })
}

/// The first of them that it probes, and that is not just for probes or the like.
fn server_port(pod: &Outline, wants_metrics: bool) -> Option<Port> {
    let probed = BTreeSet::from_iter(probed(pod));
    let is_aside = |it: &DeclaredPort| {
        let mut words = it.name.split('-');
        !wants_metrics && is_for_metrics(&it.name)
            || words.any(|word| SIDE_PORTS.iter().any(|it| word.starts_with(it)))
    };
    let mut ports = candidates(pod, wants_metrics).filter(|it| it.protocol == Protocol::Tcp);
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
