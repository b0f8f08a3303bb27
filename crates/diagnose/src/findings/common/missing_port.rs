//! What to say of a port that a Service lacks, to its callers and to the objects that name it.

use portwatch_model::cluster::{
    ClusterView, ReferenceSource, Service, ServiceBackend, ServicePort, TargetPort,
};
use portwatch_model::{Port, Protocol, printable};

use crate::facts::routes::pod_ports;
use crate::wording::phrases::{capitalised, declared_port, listed};

/// `80/tcp and 443/tcp`
pub(crate) fn port_numbers(service: &Service) -> String {
    let describe = |it: &ServicePort| format!("{}/{}", it.port, it.protocol);
    listed(service.ports.iter().map(describe))
}

/// The usual slips are the pod's port in place of the Service's, and the other protocol.
pub(crate) fn call_another(
    view: &ClusterView,
    service: &Service,
    protocol: Protocol,
    port: Port,
) -> String {
    let leads_there = |it: &&ServicePort| {
        it.protocol == protocol && pod_ports(view, service, it).any(|it| it == port)
    };
    if let Some(front) = service.ports.iter().find(leads_there) {
        format!(
            "{port} is the pods' own port, to which the Service's port {0} leads. Call port {0}.",
            front.port
        )
    } else if service.ports.iter().any(|it| it.port == port) {
        format!(
            "Add port {port} with the protocol {} to the Service, or call it in the other protocol.",
            protocol.as_str().to_uppercase()
        )
    } else {
        format!("Call one of its ports, or add {port} to the Service.")
    }
}

/// The port that the backend names, if the Service has it.
pub(crate) fn named_by<'a>(
    service: &'a Service,
    backend: &ServiceBackend,
) -> Option<&'a ServicePort> {
    let mut ports = service
        .ports
        .iter()
        .filter(|it| it.protocol == Protocol::Tcp);
    ports.find(|it| match &backend.port {
        TargetPort::Number(port) => it.port == *port,
        TargetPort::Name(name) => it.name == *name,
    })
}

/// `the rule for shop.example.com/cart`
pub(crate) fn source_name(source: &ReferenceSource) -> String {
    match source {
        ReferenceSource::DefaultBackend => "the default backend".into(),
        ReferenceSource::Rule { host, path } if host.is_empty() && path.is_empty() => {
            "the rule for every path".into()
        }
        ReferenceSource::Rule { host, path } => format!("the rule for {host}{path}"),
        ReferenceSource::Webhook(name) => format!("webhook {name}"),
    }
}

/// A backend's port that its Service lacks, in words.
pub(crate) struct MissingPort {
    pub(crate) what: String,
    pub(crate) fix: String,
}

impl MissingPort {
    pub(crate) fn of(
        source: &ReferenceSource,
        backend: &ServiceBackend,
        service: &Service,
    ) -> MissingPort {
        let (port, source) = (&backend.port, capitalised(&source_name(source)));
        let describe =
            |it: &ServicePort| declared_port(&printable(it.name.as_bytes()), it.port, it.protocol);
        let has = match listed(service.ports.iter().map(describe)) {
            all if all.is_empty() => "no ports".into(),
            all => format!("only {all}"),
        };
        let what = match backend.is_default_port {
            true => format!(
                "{source} names no port, which means {port}, and {} has {has}.",
                backend.service
            ),
            false => format!(
                "{source} names port {port} of {}, which has {has}.",
                backend.service
            ),
        };
        let only = service
            .ports
            .first()
            .filter(|it| service.ports.len() == 1 && it.protocol == Protocol::Tcp);
        let leads_there = |it: &&ServicePort| it.protocol == Protocol::Tcp && it.target == *port;
        let fix = match service.ports.iter().find(leads_there).or(only) {
            Some(meant) => format!(
                "Name port {} there, or add port {port} to the Service.",
                meant.port
            ),
            None => {
                format!("Name one of the Service's ports there, or add port {port} to the Service.")
            }
        };
        MissingPort { what, fix }
    }
}
