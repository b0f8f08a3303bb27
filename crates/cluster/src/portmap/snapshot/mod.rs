//! What `map -o json` prints and `check --maps` reads. Saved files must open in every later release.

mod idle;

use std::net::IpAddr;

use portwatch_model::cluster::{self, ClusterView, Coverage, Labels, TargetPort};
use portwatch_model::{Families, ObjectKind, ObjectRef, Port};
use serde::{Deserialize, Serialize};

use self::idle::Declared;
use super::text::text;
use super::{migration, read, stored, write};
use crate::manifest::{self, ManifestError};
use crate::time::Stamp;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot {
    format: u32,
    saved_at: Stamp,
    nodes: Vec<Node>,
    #[serde(default)]
    services: Vec<Service>,
    #[serde(default)]
    declared: Vec<Declared>,
    /// Where it is absent, the migration goes by the notes.
    left_out: Option<LeftOut>,
    /// The command adds these.
    #[serde(default, skip_serializing)]
    notes: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct LeftOut {
    outside_namespace: Option<String>,
    unexposed: bool,
    nodes: usize,
    outside_selector: Option<String>,
    resources: Vec<String>,
}

impl Snapshot {
    fn coverage(&mut self) -> Coverage {
        let Some(left_out) = self.left_out.take() else {
            return migration::coverage(&self.notes);
        };
        Coverage {
            namespace: left_out.outside_namespace.map(text),
            is_exposed_only: left_out.unexposed,
            other_nodes: left_out.nodes,
            selector: left_out.outside_selector.map(text),
            unlisted: left_out.resources.into_iter().map(text).collect(),
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    name: String,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    taints: Vec<Taint>,
    #[serde(default)]
    addresses: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    not_ready: bool,
    port_map: Option<stored::Status>,
}

#[derive(Deserialize, Serialize)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Service {
    namespace: String,
    name: String,
    selector: Labels,
    ports: Vec<ServicePort>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<IpAddr>,
    #[serde(
        default,
        rename = "loadBalancerIPs",
        skip_serializing_if = "Vec::is_empty"
    )]
    balancer_ips: Vec<IpAddr>,
    health_check_node_port: Option<u16>,
    ipv4: bool,
    ipv6: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct ServicePort {
    protocol: String,
    port: u16,
    node_port: Option<u16>,
    target_port: Option<u16>,
}

/// The view's nodes and maps, the Services that take ports on nodes, the idle workloads, and what it leaves out.
pub fn save_snapshot(view: &ClusterView) -> impl Serialize + use<> {
    let node = |node: &cluster::Node| Node {
        name: node.name.clone(),
        labels: node.labels.clone(),
        taints: node
            .taints
            .iter()
            .cloned()
            .map(|cluster::Taint { key, value, effect }| Taint { key, value, effect })
            .collect(),
        addresses: node.addresses.clone(),
        not_ready: node.is_down,
        port_map: view
            .maps
            .get(&node.name)
            .and_then(|it| it.as_ref().ok())
            .map(|it| write::status(&it.map, it.heartbeat, it.has_stopped)),
    };
    let port = |port: &cluster::ServicePort| ServicePort {
        protocol: port.protocol.to_string(),
        port: port.port.get(),
        node_port: port.node_port.map(Port::get),
        target_port: port.target.number().map(Port::get),
    };
    let service = |service: &cluster::Service| Service {
        namespace: service.object.namespace.clone().unwrap_or_default(),
        name: service.object.name.clone(),
        selector: service.selector.clone(),
        ports: service.ports.iter().map(port).collect(),
        external_ips: service.external_ips.clone(),
        balancer_ips: service.balancer_ips.clone(),
        health_check_node_port: service.health_check_node_port.map(Port::get),
        ipv4: service.families.ipv4,
        ipv6: service.families.ipv6,
    };
    let (nodes, services) = (
        view.nodes.values().map(node).collect(),
        view.services
            .values()
            .filter(|it| it.touches_nodes())
            .map(service)
            .collect(),
    );
    let coverage = view.coverage.clone();
    Snapshot {
        declared: view
            .idle
            .iter()
            .filter_map(|it| Declared::of(it, view))
            .collect(),
        left_out: Some(LeftOut {
            outside_namespace: coverage.namespace,
            unexposed: coverage.is_exposed_only,
            nodes: coverage.other_nodes,
            outside_selector: coverage.selector,
            resources: coverage.unlisted,
        }),
        notes: Vec::new(),
        format: stored::FORMAT,
        saved_at: Stamp(view.now),
        nodes,
        services,
    }
}

/// The view as it was when it was saved.
pub fn load_snapshot(bytes: &[u8]) -> Result<ClusterView, ManifestError> {
    let refuse = |line, why: &str| {
        ManifestError::new(
            line,
            &format!("it is not the output of `portwatch map -o json`: {why}"),
        )
    };
    let mut snapshot: Snapshot = serde_json::from_str(&manifest::decode(bytes)?)
        .map_err(|it| refuse(it.line(), &it.to_string()))?;
    read::known_format(snapshot.format).map_err(|why| ManifestError::new(1, &why.0))?;
    let mut view = ClusterView {
        now: snapshot.saved_at.0,
        coverage: snapshot.coverage(),
        idle: snapshot
            .declared
            .into_iter()
            .map(Declared::into_model)
            .collect(),
        ..ClusterView::default()
    };
    for Node {
        name,
        labels,
        taints,
        addresses,
        not_ready,
        port_map,
    } in snapshot.nodes
    {
        let name = text(name);
        view.maps
            .extend(port_map.map(|status| (name.clone(), read::stored_map(&name, status))));
        let taints = taints
            .into_iter()
            .map(|Taint { key, value, effect }| cluster::Taint { key, value, effect })
            .collect();
        view.nodes.insert(
            name.clone(),
            cluster::Node {
                name,
                labels,
                taints,
                addresses,
                is_down: not_ready,
                ..cluster::Node::default()
            },
        );
    }
    let port = |port: ServicePort| {
        Some(cluster::ServicePort {
            protocol: port.protocol.parse().ok()?,
            port: Port::new(port.port)?,
            node_port: port.node_port.and_then(Port::new),
            // No rule that reads saved maps goes by names, so they are not saved.
            name: String::new(),
            target: port
                .target_port
                .and_then(Port::new)
                .map_or(TargetPort::Name(String::new()), TargetPort::Number),
        })
    };
    for Service {
        namespace,
        name,
        selector,
        ports,
        external_ips,
        balancer_ips,
        health_check_node_port,
        ipv4,
        ipv6,
    } in snapshot.services
    {
        let (namespace, name) = (Some(text(namespace)), text(name));
        let object = ObjectRef {
            api_version: "v1".into(),
            kind: ObjectKind::Service,
            namespace,
            name,
            uid: None,
        };
        let ports = ports.into_iter().filter_map(port).collect();
        let health_check_node_port = health_check_node_port.and_then(Port::new);
        let service = cluster::Service {
            selector,
            ports,
            external_ips,
            balancer_ips,
            health_check_node_port,
            families: Families { ipv4, ipv6 },
            ..cluster::Service::named(object)
        };
        view.services.insert(service.object.key(), service);
    }
    Ok(view)
}
