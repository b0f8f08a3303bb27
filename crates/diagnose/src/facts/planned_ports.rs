//! Which of a planned pod's ports a Service leads to.

use std::collections::BTreeSet;

use portwatch_model::cluster::{Outline, Service, TargetPort};
use portwatch_model::{DeclaredPort, Port, Protocol};

/// The `targetPort`s of a Service.
pub(crate) struct Targets<'a>(BTreeSet<(Protocol, &'a TargetPort)>);

impl<'a> Targets<'a> {
    pub(crate) fn of(service: &'a Service) -> Targets<'a> {
        Targets(
            service
                .ports
                .iter()
                .map(|it| (it.protocol, &it.target))
                .collect(),
        )
    }

    pub(crate) fn has_number(&self, protocol: Protocol, port: Port) -> bool {
        self.0.contains(&(protocol, &TargetPort::Number(port)))
    }

    /// Whether one is a port that the pod declares or probes.
    pub(crate) fn reach(&self, pod: &Outline) -> bool {
        let is_named = |it: &DeclaredPort| {
            let name = TargetPort::Name(it.name.clone());
            self.0.contains(&(it.protocol, &name))
        };
        pod.ports()
            .any(|it| self.has_number(it.protocol, it.container_port) || is_named(it))
            || probed(pod).any(|port| self.has_number(Protocol::Tcp, port))
    }
}

/// The TCP ports that its probes connect to.
pub(crate) fn probed(pod: &Outline) -> impl Iterator<Item = Port> {
    pod.containers.iter().flat_map(|container| {
        let probes = container.probes.iter();
        probes.filter_map(|(_, port)| container.number_of(port))
    })
}
