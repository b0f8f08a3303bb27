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
    status: Status,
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
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    r#type: String,
    internal_traffic_policy: String,
    external_traffic_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    ingress: Vec<Ingress>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ingress {
    ip: String,
    hostname: String,
    ip_mode: String,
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
        let Service {
            metadata,
            spec,
            status,
        } = self;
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
        let (is_headless, is_load_balancer) =
            (spec.cluster_ip == "None", spec.r#type == "LoadBalancer");
        let is_external_name = spec.r#type == "ExternalName";
        let has_rules = !is_headless && !is_external_name;
        let external_ips = spec.external_ips.iter().filter(|_| has_rules);
        let external_ips = Vec::from_iter(external_ips.filter_map(|ip| ip.parse().ok()));
        let balancers = status.load_balancer.ingress.iter();
        let balancers = balancers.filter(|_| is_load_balancer);
        let proxies = balancers.clone().filter(|it| it.ip_mode == "Proxy");
        let hosts = balancers.clone().map(|it| &it.hostname);
        let hosts = hosts.chain(proxies.map(|it| &it.ip));
        let balancer_ips = balancers
            .filter(|it| it.ip_mode != "Proxy")
            .filter_map(|it| it.ip.parse().ok())
            .filter(|ip| !external_ips.contains(ip))
            .collect();
        cluster::Service {
            object: metadata.object("v1", "Service"),
            ports: spec.ports.iter().filter_map(port).collect(),
            cluster_ips: spec
                .cluster_ips
                .iter()
                .filter_map(|ip| ip.parse().ok())
                .collect(),
            external_ips,
            balancer_ips,
            balancer_hosts: hosts.filter(|it| !it.is_empty()).cloned().collect(),
            is_load_balancer,
            is_external_name,
            is_internally_local: spec.internal_traffic_policy == "Local",
            is_externally_local: spec.external_traffic_policy == "Local",
            health_check_node_port: Port::new(spec.health_check_node_port),
            families: Families {
                ipv4: serves("IPv4"),
                ipv6: serves("IPv6"),
            },
            selector: spec.selector,
            is_headless,
            changed: metadata.changed(),
            ignore: metadata.annotations.ignore,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn addresses_with_rules(spec: Value) -> String {
        let ingress = json!([{"ip": "10.0.0.1"}, {"ip": "10.0.0.2", "ipMode": "VIP"}, {"ip": "10.0.0.3", "ipMode": "Proxy"}, {"hostname": "lb.example"}]);
        let json = json!({"spec": spec, "status": {"loadBalancer": {"ingress": ingress}}});
        let service = serde_json::from_value::<Service>(json)
            .unwrap()
            .into_model();
        format!("{:?} {:?}", service.external_ips, service.balancer_ips)
    }

    #[test]
    fn only_the_addresses_that_a_proxy_writes_rules_for_are_kept() {
        for (kind, cluster_ip, expected) in [
            ("ClusterIP", "10.96.0.9", "[10.0.0.1] []"),
            ("LoadBalancer", "10.96.0.9", "[10.0.0.1] [10.0.0.2]"),
            ("ClusterIP", "None", "[] []"),
            ("ExternalName", "", "[] []"),
        ] {
            let spec = json!({"type": kind, "clusterIP": cluster_ip, "externalIPs": ["10.0.0.1"]});
            assert_eq!(addresses_with_rules(spec), expected, "{kind} {cluster_ip}");
        }
    }
}
