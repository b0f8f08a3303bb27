//! Clusters with NetworkPolicies. `front` calls `web` at 7300, which it declares as `http`, behind the Service's port 80.

use std::net::IpAddr;

use super::failing_scenes::sound;
use super::*;

pub(super) const FRONT: &str = "10.244.1.9";

/// Reads `app=web,tier=front`.
pub(super) fn read_labels(text: &str) -> Labels {
    let pairs = text.split(',').filter_map(|it| it.split_once('='));
    pairs
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

fn select(text: &str) -> Option<Arc<Selector>> {
    Some(Selector::exactly(read_labels(text)).into())
}

/// Reads `[NAMESPACE_LABELS/]POD_LABELS`, or a network.
fn peer(text: &str) -> PolicyPeer {
    match (text.parse(), text.split_once('/')) {
        (Ok(cidr), _) => PolicyPeer::Block {
            cidr,
            except: Vec::new(),
        },
        (_, Some((namespaces, pods))) => PolicyPeer::Pods {
            namespaces: select(namespaces),
            pods: select(pods),
        },
        (_, None) => PolicyPeer::Pods {
            namespaces: None,
            pods: select(text),
        },
    }
}

/// Reads `PEER... on PORT...`. A port is a number or a name, and may end in `/udp`.
pub(super) fn rule(text: &str) -> PolicyRule {
    let (peers, ports) = text.split_once("on ").unwrap_or((text, ""));
    let entry = |text: &str| {
        let (name, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        PolicyPort {
            protocol: protocol.parse().unwrap(),
            choice: name
                .parse()
                .map_or(PortChoice::Name(name.into()), PortChoice::Numbers),
        }
    };
    PolicyRule {
        peers: peers.split_whitespace().map(peer).collect(),
        ports: ports.split_whitespace().map(entry).collect(),
    }
}

fn policy(name: &str, pods: &str) -> NetworkPolicy {
    NetworkPolicy {
        object: object("NetworkPolicy", name),
        spec: PolicySpec {
            pods: select(pods),
            ..PolicySpec::default()
        },
        ignore: None,
        changed: Time(0),
    }
}

/// `into-web`, for the pods of `web`.
pub(super) fn ingress(rules: &[&str]) -> NetworkPolicy {
    let mut policy = policy("into-web", "app=web");
    policy.spec.ingress = Some(rules.iter().map(|it| rule(it)).collect());
    policy
}

/// `out-of-front`, for the pods of `front`.
pub(super) fn egress(rules: &[&str]) -> NetworkPolicy {
    let mut policy = policy("out-of-front", "app=front");
    policy.spec.egress = Some(rules.iter().map(|it| rule(it)).collect());
    policy
}

/// With two pods of `web`, and `front-1` in that namespace. Its policies have been read, and there are none.
pub(super) fn with_front_in(namespace: &str) -> Cluster {
    let mut cluster = sound(2);
    for node in [1, 2] {
        cluster.change_pod(node, "web", |pod| {
            pod.labels = Some(labels("app", "web").into());
            pod.ports[0].declared_as = Some("http".into());
        });
    }
    let namespaces = [("shop", "team=sales"), ("bank", "team=money")];
    cluster.0.policies = Policies {
        all: Some(Default::default()),
        namespaces: Some(
            namespaces
                .map(|(name, it)| (name.into(), read_labels(it)))
                .into(),
        ),
        other_kinds: Some(Vec::new()),
    };
    cluster.has_pod(1, &format!("{namespace}/front-1"), FRONT, "app=front")
}

pub(super) fn shop() -> Cluster {
    with_front_in("shop")
}

impl Cluster {
    /// `name` is as `shop/front-1`, of the Deployment `front`.
    pub(super) fn has_pod(self, node: u8, name: &str, ip: &str, labels: &str) -> Cluster {
        let (namespace, name) = name.split_once('/').unwrap();
        let ports = PodPorts {
            namespace: namespace.into(),
            workload: Some((
                WorkloadKind::Deployment,
                name.rsplit_once('-').unwrap().0.into(),
            )),
            labels: Some(read_labels(labels).into()),
            ..PodPorts::default()
        };
        let pod = MappedPod {
            name: name.into(),
            ip: ip.parse::<IpAddr>().ok(),
            second_ip: None,
            ports: ports.into(),
        };
        self.map(node, |map| {
            map.pods.push(pod);
            map.pods.sort_by(|a, b| a.key().cmp(&b.key()));
        })
    }

    pub(super) fn change_pod(
        &mut self,
        node: u8,
        workload: &str,
        change: impl FnOnce(&mut PodPorts),
    ) {
        let mut pods = self.stored(node).map.pods.iter_mut();
        let pod = pods.find(|it| it.party().name == workload).unwrap();
        change(Arc::make_mut(&mut pod.ports));
    }

    pub(super) fn applies(mut self, policy: NetworkPolicy) -> Cluster {
        self.0
            .policies
            .all
            .get_or_insert_default()
            .insert(policy.object.key(), policy);
        self
    }

    pub(super) fn with_ciliums_kinds(mut self) -> Cluster {
        self.0.policies.other_kinds = Some(vec!["ciliumnetworkpolicies.cilium.io".into()]);
        self
    }
}
