//! A Service.

use portwatch_model::cluster::{self, Labels, TargetPort};
use portwatch_model::{Families, Port, printable};
use serde::Deserialize;

use super::metadata::Metadata;
use super::spec::{NumberOrText, ProtocolName};

/// A Service as the API server or a manifest gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Labels,
    ports: Vec<ServicePort>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
    health_check_node_port: u16,
    ip_families: Vec<String>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServicePort {
    name: String,
    protocol: ProtocolName,
    port: u16,
    node_port: u16,
    target_port: Option<NumberOrText>,
}

impl Service {
    pub(crate) fn into_model(self) -> cluster::Service {
        let Service { metadata, spec } = self;
        let port = |port: &ServicePort| {
            Some(cluster::ServicePort {
                protocol: port.protocol.0,
                port: Port::new(port.port)?,
                node_port: Port::new(port.node_port),
                name: port.name.clone(),
                target: match &port.target_port {
                    Some(NumberOrText::Text(name)) if !name.is_empty() => {
                        TargetPort::Name(printable(name.as_bytes()))
                    }
                    Some(NumberOrText::Number(number @ 1..)) => {
                        TargetPort::Number(Port::new((*number).try_into().ok()?)?)
                    }
                    _ => TargetPort::Number(Port::new(port.port)?),
                },
            })
        };
        // A manifest may leave the families to the cluster.
        let serves = |family: &str| {
            spec.ip_families.is_empty() || spec.ip_families.iter().any(|it| it == family)
        };
        cluster::Service {
            object: metadata.object("v1", "Service"),
            ports: spec.ports.iter().filter_map(port).collect(),
            external_ips: spec
                .external_ips
                .iter()
                .filter_map(|ip| ip.parse().ok())
                .collect(),
            health_check_node_port: Port::new(spec.health_check_node_port),
            families: Families {
                ipv4: serves("IPv4"),
                ipv6: serves("IPv6"),
            },
            selector: spec.selector,
            is_headless: spec.cluster_ip == "None",
            changed: metadata.changed(),
            ignore: metadata.annotations.ignore,
        }
    }
}
