//! One namespace has all that the API server takes, beside a small one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::sample::select;

use super::fleet::web;
use super::*;
use crate::answers::{Asked, PortFilter, Sight, uses};
use crate::tests::drawn::holds_for;
use crate::{Judge, Silence, cluster_findings};

const LARGE: &str = "large";

fn in_large(kind: &str, name: &str) -> ObjectRef {
    ObjectRef {
        namespace: Some(LARGE.into()),
        ..object(kind, name)
    }
}

fn addresses(count: u16) -> Vec<IpAddr> {
    Vec::from_iter((0..count).map(|it| [198, 18, (it >> 8) as u8, it as u8].into()))
}

/// Its ports are 10000 and up, and lead to the same numbers.
fn wide(name: &str, ports: u16, external_ips: u16) -> Service {
    let port = |offset: u16| ServicePort {
        name: format!("p{offset}"),
        protocol: Protocol::Tcp,
        port: port(10_000 + offset),
        node_port: None,
        target: TargetPort::Number(port(10_000 + offset)),
    };
    Service {
        ports: (0..ports).map(port).collect(),
        external_ips: addresses(external_ips),
        ..service(name, 0)
    }
}

#[derive(Clone, Debug)]
struct Load {
    services: u16,
    ports: u16,
    external_ips: u16,
    endpoints: u16,
    malformed: u16,
    bare_pods: u16,
}

impl Load {
    fn put_in(&self, mut cluster: Cluster) -> Cluster {
        let endpoint = |ip| Endpoint {
            ip,
            pod: "hog".into(),
            node: "node-1".into(),
            state: EndpointState::Ready,
        };
        for name in (0..self.services).map(|it| format!("wide-{it}")) {
            let service = Service {
                object: in_large("Service", &name),
                ..wide(&name, self.ports, self.external_ips)
            };
            let target = |it: &ServicePort| SlicePort {
                name: it.name.clone(),
                protocol: it.protocol,
                port: it.port,
            };
            let slice = EndpointSlice {
                changed: Time(0),
                ports: service.ports.iter().map(target).collect(),
                endpoints: addresses(self.endpoints)
                    .into_iter()
                    .map(endpoint)
                    .collect(),
            };
            cluster.0.slices.get_or_insert_default().insert(
                SliceKey {
                    service: service.object.key(),
                    name,
                },
                slice,
            );
            cluster = cluster.serves(service);
        }
        for number in 0..self.malformed {
            let object = in_large("Service", &format!("slip-{number}"));
            cluster = cluster.serves(Service {
                ignore: Some("true".into()),
                ..Service::named(object)
            });
        }
        for number in 0..self.bare_pods {
            let bare = PodRef {
                namespace: LARGE.into(),
                ..PodRef::clone(&pod("", &format!("bare-{number}")))
            };
            cluster = cluster.risks(
                1,
                Reason::PortInEphemeralRange,
                49_000,
                Owner::in_pod(&bare.into(), None),
            );
        }
        let ports = PodPorts {
            namespace: LARGE.into(),
            ..PodPorts::clone(&cluster.stored(1).map.pods[0].ports)
        };
        let hog = MappedPod {
            name: "hog".into(),
            ip: None,
            second_ip: None,
            ports: ports.into(),
        };
        cluster.map(1, |map| map.pods.insert(0, hog))
    }
}

fn judged(cluster: &Cluster) -> Judge {
    let mut judge = Judge::new(Silence::default());
    judge.inherit(None, NOW);
    judge.find(&cluster.0, Touched::everything());
    judge.pass(&cluster.0);
    judge
}

fn of_small<'a>(all: impl IntoIterator<Item = &'a OpenFinding>) -> Vec<&'a OpenFinding> {
    all.into_iter()
        .filter(|it| it.finding.on.namespace.as_deref() != Some(LARGE))
        .collect()
}

#[test]
fn a_small_namespace_keeps_its_findings_and_their_ages_whatever_a_large_one_has() {
    let loads = (
        select(&[1, 2, 3][..]),
        select(&[1, 300, 10_000][..]),
        select(&[0, 2, 10_000][..]),
        select(&[0, 3, 1000][..]),
        select(&[0, 0, 300, 11_000][..]),
        select(&[0, 500][..]),
    );
    let loads = loads.prop_map(
        |(services, ports, external_ips, endpoints, malformed, bare_pods)| Load {
            services,
            ports,
            external_ips,
            endpoints,
            malformed,
            bare_pods,
        },
    );
    holds_for(30, (loads, any::<bool>()), |(load, is_called)| {
        let small = Cluster::fleet(&[&["0.0.0.0:7301"]])
            .behind(web("7300"))
            .refuse(if is_called { &[1] } else { &[] }, 7300)
            .listens(1, "0.0.0.0:31000", in_pod("", "config"))
            .serves(service("front", 31000))
            .risks(1, Reason::PortInEphemeralRange, 49_500, in_pod("", "agent"));
        let (alone, crowded) = (judged(&small), judged(&load.put_in(small)));
        let expected = Vec::from_iter(alone.ledger().open());
        prop_assert_eq!(expected.len(), 3);
        prop_assert_eq!(of_small(crowded.ledger().open()), expected);
        let logs = [&alone, &crowded].map(|it| it.log().unwrap());
        prop_assert_eq!(of_small(&logs[1].open), of_small(&logs[0].open));
        let mut counts = BTreeMap::<_, usize>::new();
        for it in crowded.ledger().open() {
            *counts
                .entry((&it.finding.on, it.finding.reason))
                .or_default() += 1;
        }
        prop_assert!(
            counts.values().all(|count| *count <= 10) && counts.values().sum::<usize>() <= 10_000
        );
        Ok(crowded.findings_cut() > 0)
    });
}

#[test]
fn two_wide_services_on_the_same_addresses_get_ten_findings_each_and_the_last_counts_the_rest() {
    let cluster = Cluster::of(1)
        .serves(wide("a", 2200, 2200))
        .serves(wide("b", 2200, 2200));
    let found = cluster_findings(&cluster.0);
    let last = found[9].draft.worded();
    assert_eq!((found.len(), last.port), (20, None));
    assert!(
        last.problem
            .message
            .ends_with("This finding also stands for at least 2190 more such ports."),
        "{last:?}"
    );
}

#[test]
fn a_wide_service_is_listed_by_its_ports_and_on_one_port_by_its_addresses() {
    let cluster = Cluster::of(1).serves(wide("a", 300, 200));
    let counts = |port| {
        let all = uses(
            &cluster.0,
            PortFilter {
                port,
                ..PortFilter::default()
            },
        );
        (all.len(), all[0].addresses.len())
    };
    assert_eq!(
        [counts(None), counts(Port::new(10_007))],
        [(300, 0), (1, 200)]
    );
}

#[test]
fn the_last_port_of_a_wide_service_is_judged_once_callers_are_refused_there() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:10000"]]).behind(wide("web", 2000, 0));
    assert!(cluster_findings(&cluster.0).is_empty());
    assert!(!Sight::of(&cluster.0, Asked::Findings(None)).is_whole());
    let found = cluster_findings(&cluster.refuse(&[1], 11_999).0);
    let told = Vec::from_iter(found.iter().map(|it| (it.draft.reason, it.draft.port)));
    assert_eq!(told, [(Reason::ServiceUnreachable, Port::new(11_999))]);
}

#[test]
fn one_slip_on_the_pods_of_many_nodes_is_one_finding() {
    let mut cluster = Cluster::of(3);
    for node in 1..=3 {
        let annotated = PodRef {
            ignore: Some("true".into()),
            ..PodRef::clone(&pod("", &format!("job-{node}")))
        };
        cluster = cluster.risks(
            node,
            Reason::InvalidIgnore,
            0,
            Owner::in_pod(&annotated.into(), None),
        );
        Arc::make_mut(&mut cluster.stored(node).map.findings[0].finding).others = 9;
        cluster = cluster.risks(
            node,
            Reason::PortInEphemeralRange,
            49_000,
            in_pod("", &format!("job-{node}")),
        );
    }
    let found = crate::answers::open_findings(&cluster.0);
    let told = Vec::from_iter(
        found
            .iter()
            .map(|it| (it.found.draft.others, it.found.nodes.len())),
    );
    assert_eq!(told, [(29, 3), (2, 3)]);
    let mut sight = Sight::default();
    sight.note_joined(&found, &BTreeSet::from([object("Pod", "job-3").key()]));
    assert!(!sight.is_whole());
}
