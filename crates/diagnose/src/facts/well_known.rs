//! Default host ports of software that is common on cluster nodes. A port that is free today is not safe if the next
//! install wants it.

use std::net::Ipv4Addr;

use portwatch_model::{Address, Binding, Listener, Owner, Port, Program, Protocol};

use super::programs::is_named_for_a_proxy;

/// First port, last port, and whose they are.
const DEFAULTS: &[(u16, u16, &str)] = &[
    (22, 22, "SSH"),
    (53, 53, "DNS"),
    (67, 68, "DHCP"),
    (80, 80, "HTTP ingress"),
    (111, 111, "rpcbind"),
    (123, 123, "NTP"),
    (179, 179, "BGP"),
    (443, 443, "HTTPS ingress"),
    (2020, 2020, "Fluent Bit"),
    (2049, 2049, "NFS"),
    (2379, 2381, "etcd"),
    (3260, 3260, "iSCSI"),
    (3300, 3300, "Ceph"),
    (4240, 4240, "Cilium"),
    (4244, 4245, "Hubble"),
    (4317, 4318, "OpenTelemetry collectors"),
    (4789, 4789, "VXLAN"),
    (5473, 5473, "Calico Typha"),
    (6081, 6081, "Geneve"),
    (6443, 6444, "the Kubernetes API server"),
    (6783, 6784, "Weave Net"),
    (6789, 6789, "Ceph"),
    (6800, 7568, "Ceph"),
    (7946, 7946, "MetalLB"),
    (8080, 8080, "NodeLocal DNS and many web servers"),
    (8125, 8126, "StatsD and the Datadog agent"),
    (8285, 8285, "Flannel"),
    (8443, 8443, "many admission webhooks"),
    (8472, 8472, "VXLAN, in Flannel and Cilium"),
    (8888, 8889, "OpenTelemetry collectors"),
    (9090, 9091, "Prometheus and Calico"),
    (9098, 9099, "Calico"),
    (9100, 9100, "node-exporter"),
    (9234, 9234, "the Cilium operator"),
    (9253, 9253, "NodeLocal DNS"),
    (9345, 9345, "RKE2"),
    (9400, 9400, "the NVIDIA DCGM exporter"),
    (9464, 9464, "OpenTelemetry's Prometheus exporter"),
    (9878, 9879, "Cilium"),
    (9890, 9893, "Cilium"),
    (9962, 9966, "Cilium"),
    (10010, 10010, "containerd"),
    (10245, 10247, "ingress-nginx"),
    (10248, 10248, "the kubelet"),
    (10249, 10249, "kube-proxy"),
    (10250, 10250, "the kubelet"),
    (10254, 10254, "ingress-nginx"),
    (10255, 10255, "the kubelet"),
    (10256, 10256, "kube-proxy"),
    (10257, 10257, "kube-controller-manager"),
    (10258, 10258, "cloud-controller-manager"),
    (10259, 10259, "kube-scheduler"),
    (10349, 10351, "Antrea"),
    (13133, 13133, "OpenTelemetry collectors"),
    (15000, 15090, "Istio"),
    (20048, 20048, "NFS's mountd"),
    (20244, 20244, "kube-router"),
    (24224, 24224, "Fluentd"),
    (50000, 50001, "Talos"),
    (50051, 50051, "aws-node"),
    (51820, 51821, "WireGuard"),
    (51871, 51871, "Cilium's WireGuard"),
    (61678, 61680, "aws-node"),
];

pub(crate) fn default_of(port: Port) -> Option<&'static str> {
    DEFAULTS
        .iter()
        .find(|(first, last, _)| (*first..=*last).contains(&port.get()))
        .map(|(_, _, name)| *name)
}

const KUBELET: &str = "kubelet";
const KUBE_PROXY: &str = "kube-proxy";

/// What a node listens on before any workload runs there: the program, its TCP port, and whether on loopback alone.
const ON_EVERY_NODE: [(&str, u16, bool); 5] = [
    ("sshd", 22, false),
    (KUBELET, 10248, true),
    (KUBE_PROXY, 10249, true),
    (KUBELET, 10250, false),
    (KUBE_PROXY, 10256, false),
];

/// Stands in for the maps, where there are none.
pub(crate) fn usual_listeners() -> Vec<Listener> {
    let listener = |(name, port, is_local): (&str, u16, bool)| {
        let loopback = Address::new(Ipv4Addr::LOCALHOST.into(), false);
        Some(Listener {
            binding: Binding {
                port: Port::new(port)?,
                protocol: Protocol::Tcp,
                address: if is_local { loopback } else { Address::ANY },
            },
            owner: Owner::Host {
                unit: None,
                program: Program::named(name),
            },
            fixed: true,
            reuse_port: false,
        })
    };
    ON_EVERY_NODE.into_iter().filter_map(listener).collect()
}

/// Where one of the usual listeners is.
pub(crate) fn usual_nodes(listener: &Listener) -> &'static str {
    match listener.owner.program() {
        Some(program) if program.name == KUBELET => "every node",
        _ => "most nodes",
    }
}

/// Whether a workload of this name most likely is one of the usual listeners, or takes its place.
pub(crate) fn stands_for(workload: &str, listener: &Listener) -> bool {
    listener.owner.program().is_some_and(|program| {
        workload == program.name || program.name == KUBE_PROXY && is_named_for_a_proxy(workload)
    })
}
