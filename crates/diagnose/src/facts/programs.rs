//! The programs that hold a socket on a port that they forward, so that nobody else takes it.

use std::ops::RangeInclusive;

use portwatch_model::{Owner, Port, Process};

/// Whose ports a program forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Pods' hostPorts.
    Runtime,
    /// Services' NodePorts and external IPs.
    ServiceProxy,
}

type Ports = &'static [RangeInclusive<u16>];

const RUNTIME: &[Role] = &[Role::Runtime];
const PROXY: &[Role] = &[Role::ServiceProxy];
const BOTH: &[Role] = &[Role::Runtime, Role::ServiceProxy];
/// For a binary that is all of Kubernetes.
const KUBERNETES: Ports = &[
    2379..=2382,
    6443..=6444,
    10010..=10010,
    10248..=10259,
    16443..=16443,
];

const CILIUM: &str = "cilium-agent";

/// The first 15 bytes of a name, its roles, and the ports on which it serves for itself.
const PROGRAMS: &[(&str, &[Role], Ports)] = &[
    ("antrea-agent", PROXY, &[10350..=10351]),
    ("calico-node", PROXY, &[9091..=9091, 9099..=9099]),
    (
        CILIUM,
        PROXY,
        &[4240..=4244, 9878..=9879, 9890..=9890, 9962..=9965],
    ),
    ("conmon", RUNTIME, &[]),
    ("cri-dockerd", RUNTIME, &[]),
    ("crio", RUNTIME, &[9537..=9537, 10010..=10010]),
    ("docker-proxy", RUNTIME, &[]),
    ("hyperkube", BOTH, KUBERNETES),
    ("k3s", BOTH, KUBERNETES),
    ("k3s-agent", BOTH, KUBERNETES),
    ("k3s-server", BOTH, KUBERNETES),
    ("kube-proxy", PROXY, &[10249..=10249, 10256..=10256]),
    (
        "kube-router",
        PROXY,
        &[179..=179, 20244..=20244, 50051..=50051],
    ),
    (
        "kubelet",
        RUNTIME,
        &[10248..=10248, 10250..=10250, 10255..=10255],
    ),
    ("kubelite", BOTH, KUBERNETES),
    ("openshift-sdn", PROXY, &[10256..=10256]),
    ("openshift-sdn-n", PROXY, &[10256..=10256]),
    ("ovnkube", PROXY, &[9410..=9410, 10256..=10256]),
];

/// Whether the owner's socket on this port only holds the place of a mapping that `role` makes.
pub(crate) fn is_placeholder(owner: &Owner, port: Port, role: Role) -> bool {
    let Some(program) = owner.program() else {
        return false;
    };
    PROGRAMS.iter().any(|(name, roles, own)| {
        *name == program.name
            && roles.contains(&role)
            && !own.iter().any(|ports| ports.contains(&port.get()))
    })
}

/// The same, for either role.
pub(crate) fn is_any_placeholder(owner: &Owner, port: Port) -> bool {
    BOTH.iter().any(|&role| is_placeholder(owner, port, role))
}

/// Whether a workload of this name most likely runs a proxy for Services, as `kube-proxy` and `ovnkube-node` do.
pub(crate) fn is_named_for_a_proxy(workload: &str) -> bool {
    let mut proxies = PROGRAMS.iter().filter(|(_, roles, _)| *roles == PROXY);
    proxies.any(|(name, ..)| workload.contains(name.trim_end_matches("-agent")))
}

/// Cilium holds no socket for a NodePort. Its eBPF fails the host's binds there, as if the port were in use.
pub(crate) fn refuses_node_ports(process: &Process) -> bool {
    process.name == CILIUM
}
