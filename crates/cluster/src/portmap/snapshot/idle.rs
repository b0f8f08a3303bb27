//! The workloads that declare host ports and have no pod on them, in a saved map.

use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Labels, Placement, Replicas, Template, WorkloadSpec};
use portwatch_model::{HostPort, ObjectRef, Port};
use serde::{Deserialize, Serialize};

use crate::portmap::text::text;

/// One such workload.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Declared {
    kind: String,
    namespace: String,
    name: String,
    /// Of its pods.
    #[serde(default)]
    labels: Labels,
    /// Null for one on each node.
    replicas: Option<u32>,
    host_network: bool,
    ports: Vec<DeclaredPort>,
    /// Those that it may use. Null for all.
    nodes: Option<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
struct DeclaredPort {
    protocol: String,
    port: u16,
    #[serde(rename = "hostIP")]
    host_ip: Option<IpAddr>,
    /// It would get a NAT rule.
    mapped: bool,
}

impl Declared {
    pub(super) fn of(workload: &WorkloadSpec, view: &ClusterView) -> Option<Declared> {
        let (object, template) = (&workload.object, workload.template.as_deref()?);
        let port = |claim: &HostPort| DeclaredPort {
            protocol: claim.protocol.to_string(),
            port: claim.port.get(),
            host_ip: claim.host_ip,
            mapped: template.mapped.contains(claim),
        };
        let nodes = view
            .nodes
            .values()
            .filter(|node| template.placement.admits(node));
        let nodes = Vec::from_iter(nodes.map(|node| node.name.clone()));
        Some(Declared {
            kind: object.kind.to_string(),
            namespace: object.namespace.clone().unwrap_or_default(),
            name: object.name.clone(),
            labels: template.labels.clone(),
            replicas: match workload.replicas {
                Replicas::Count(count) => Some(count),
                Replicas::EveryNode => None,
            },
            host_network: template.host_network,
            ports: template.claims.iter().map(port).collect(),
            nodes: (nodes.len() < view.nodes.len()).then_some(nodes),
        })
    }

    pub(super) fn into_model(self) -> WorkloadSpec {
        let port = |it: &DeclaredPort| {
            Some(HostPort {
                port: Port::new(it.port)?,
                protocol: it.protocol.parse().ok()?,
                host_ip: it.host_ip,
            })
        };
        let template = Template {
            labels: self.labels,
            host_network: self.host_network,
            claims: self.ports.iter().filter_map(port).collect(),
            mapped: self
                .ports
                .iter()
                .filter(|it| it.mapped)
                .filter_map(port)
                .collect(),
            placement: Placement::on(self.nodes),
            ..Template::default()
        };
        let object = ObjectRef {
            api_version: String::new(),
            kind: text(self.kind).as_str().into(),
            namespace: Some(text(self.namespace)),
            name: text(self.name),
            uid: None,
        };
        WorkloadSpec {
            replicas: self.replicas.map_or(Replicas::EveryNode, Replicas::Count),
            ..WorkloadSpec::single(object, Some(template))
        }
    }
}
