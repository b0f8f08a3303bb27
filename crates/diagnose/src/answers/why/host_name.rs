//! What a host name of an error message stands for. It is read as the cluster's DNS would read it, and never resolved.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service};
use portwatch_model::{ObjectKey, ObjectKind, Pod};

use super::target::{Entry, Focus, Target, candidates};
use crate::answers::PortFilter;

/// A name in lower case, with no final dot.
pub struct HostName<'a> {
    name: &'a str,
    readings: Vec<Reading<'a>>,
}

/// `POD.SERVICE.NAMESPACE.svc`, in which the pod is optional.
struct Reading<'a> {
    pod: Option<&'a str>,
    service: ObjectKey,
}

impl<'a> HostName<'a> {
    /// `namespace` is the caller's, in which DNS looks for a short name.
    pub fn new(name: &'a str, namespace: &str) -> HostName<'a> {
        let reading = |pod, service: &str, namespace: &str| Reading {
            pod,
            service: ObjectKey {
                namespace: namespace.into(),
                kind: ObjectKind::Service,
                name: service.into(),
            },
        };
        // Any domain may follow `svc`, and a namespace may be called that too.
        let labels = Vec::from_iter(name.split('.'));
        let mut readings = Vec::new();
        if let [service] = labels[..] {
            readings.push(reading(None, service, namespace));
        }
        if let [service, namespace] | [service, namespace, "svc", ..] = labels[..] {
            readings.push(reading(None, service, namespace));
        }
        if let [pod, service] = labels[..] {
            readings.push(reading(Some(pod), service, namespace));
        }
        if let [pod, service, namespace] | [pod, service, namespace, "svc", ..] = labels[..] {
            readings.push(reading(Some(pod), service, namespace));
        }
        HostName { name, readings }
    }

    /// The address that it spells, as `10-244-0-5.shop.pod` does, or that of the node of this name.
    pub fn address(&self, view: &ClusterView) -> Option<IpAddr> {
        if let [spelt, _, "pod", ..] | [spelt, _, _, "svc", ..] =
            Vec::from_iter(self.name.split('.'))[..]
        {
            let readings = [".", ":"].map(|it| spelt.replace('-', it));
            return readings.iter().find_map(|it| it.parse().ok());
        }
        view.nodes.get(self.name)?.addresses.first().copied()
    }

    /// Those whose pods it may name.
    pub fn namespaces(&self, view: &'a ClusterView) -> BTreeSet<&str> {
        let of_pods = self.services(view).filter(|(it, _)| it.pod.is_some());
        of_pods
            .map(|(it, _)| it.service.namespace.as_str())
            .collect()
    }

    fn services(&self, view: &'a ClusterView) -> impl Iterator<Item = (&Reading<'a>, &'a Service)> {
        let readings = self.readings.iter();
        readings.filter_map(|it| Some((it, view.services.get(&it.service)?)))
    }

    /// `pods` are those of its [namespaces](Self::namespaces).
    pub fn targets(&self, view: &'a ClusterView, pods: &[Pod], ports: PortFilter) -> Vec<Target> {
        let focus = |entry| Focus {
            ports,
            entry,
            ..Focus::default()
        };
        let of_reading = |(reading, service): (&Reading, &Service)| {
            let Some(name) = reading.pod else {
                return Some(Target {
                    focus: focus(Entry::Inside),
                    ..Target::from(&service.object)
                });
            };
            let is_behind = |it: &&Pod| service.selects(&it.id.namespace, &it.id.labels);
            let pod = pods
                .iter()
                .filter(is_behind)
                .find(|it| it.id.name == name)?;
            Some(Target::at_port(&pod.id.object(), ports))
        };
        let balanced = view.services.values().filter(|service| {
            let mut hosts = service.balancer_hosts.iter();
            hosts.any(|it| it.eq_ignore_ascii_case(self.name))
        });
        let balanced = balanced.map(|it| {
            let found_as = format!("{} is this Service's load balancer.", self.name);
            Target::new(&it.object, focus(Entry::Balancer), found_as)
        });
        self.services(view)
            .filter_map(of_reading)
            .chain(balanced)
            .collect()
    }

    /// Where it has no target: what is missing, or comes nearest.
    pub fn hint(&self, view: &'a ClusterView, ports: PortFilter) -> Option<String> {
        let without_pod = self
            .services(view)
            .find_map(|(it, _)| Some((it.pod?, &it.service)));
        if let Some((pod, service)) = without_pod {
            return Some(format!("{service} has no pod {pod}"));
        }
        let service = &self.readings.first()?.service;
        let namesakes = view
            .services
            .values()
            .filter(|it| it.object.name == service.name);
        let namesakes =
            Vec::from_iter(namesakes.map(|it| Target::at_port(&it.object, ports).arguments()));
        if !namesakes.is_empty() {
            return Some(format!("try {}", candidates(&namesakes)));
        }
        let is_of_cluster = self.name.split('.').skip(2).any(|it| it == "svc");
        is_of_cluster.then(|| format!("there is no {service}"))
    }
}
