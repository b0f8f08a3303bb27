//! What `why` makes of an address, a name, a port, an Ingress and a webhook.

use std::net::SocketAddr;

use super::failing_scenes::{OUTSIDE, SERVICE, call, sound};
use super::failing_why::with_front;
use super::fleet::{address_on, headless, web};
use super::why::verdict;
use super::*;
use crate::answers::{
    AtAddress, Evidence, Health, HostName, OneCaller, PortFilter, Referred, Target, Why, for_host,
    why, why_from,
};

fn only(number: u16) -> PortFilter {
    PortFilter {
        port: Port::new(number),
        protocol: None,
    }
}

/// Its port 80 leads to 7300, which is closed. Its port 90 leads to 7301, which is open.
fn half_broken(change: impl FnOnce(&mut Service)) -> Cluster {
    let mut service = Service {
        cluster_ips: vec![[10, 96, 0, 7].into()],
        balancer_ips: vec![[192, 0, 2, 7].into()],
        balancer_hosts: ["lb.example".into(), "192.0.2.8".into()].into(),
        is_load_balancer: true,
        ..web("7300")
    };
    service.ports[0].node_port = Some(port(30080));
    service.ports.push(ServicePort {
        name: "admin".into(),
        port: port(90),
        node_port: Some(port(30090)),
        ..web("7301").ports.remove(0)
    });
    change(&mut service);
    Cluster::fleet(&[&["0.0.0.0:7301"][..]; 2]).behind(service)
}

/// Port 0 is none.
fn at(cluster: &Cluster, pods: &[Pod], address: &str) -> Vec<Target> {
    let address: SocketAddr = address.parse().unwrap();
    let found = AtAddress::new(&cluster.0, address.ip(), only(address.port()));
    found.targets(pods).unwrap()
}

fn named(cluster: &Cluster, name: &str, number: u16) -> Vec<Target> {
    HostName::new(name, "shop").targets(&cluster.0, &with_front(cluster), only(number))
}

fn answer(cluster: &Cluster, pods: &[Pod], targets: Vec<Target>) -> Why {
    let [target] = <[Target; 1]>::try_from(targets).unwrap();
    let evidence = Evidence::new(&cluster.0, target.namespace(), pods);
    why(&evidence, target).unwrap()
}

fn dial(cluster: &Cluster, address: &str) -> Why {
    let pods = with_front(cluster);
    answer(cluster, &pods, at(cluster, &pods, address))
}

#[track_caller]
fn assert_says(answer: Why, health: Health, cause: &str, words: &str) {
    let lines = answer
        .walks
        .iter()
        .flat_map(|it| it.facts.iter().chain(&it.fix));
    let text = Vec::from_iter(lines.cloned()).join(" ");
    assert_eq!(verdict(&answer.walks), (health, cause.into()), "{text}");
    assert!(text.contains(words), "{text}");
}

#[test]
fn every_address_and_name_of_a_port_gets_that_ports_verdict_alone() {
    let cluster = half_broken(|_| {});
    let pods = with_front(&cluster);
    for (host, closed, open) in [
        ("10.96.0.7", 80, 90),
        ("192.0.2.7", 80, 90),
        ("192.0.2.8", 80, 90),
        ("10.0.0.2", 30080, 30090),
        ("10.244.2.5", 7300, 7301),
        ("web.shop", 80, 90),
        ("web.shop.svc", 80, 90),
        ("web.shop.svc.corp.example", 80, 90),
        ("lb.example", 80, 90),
        ("web-2.web", 7300, 7301),
        ("web-2.web.shop.svc.cluster.local", 7300, 7301),
    ] {
        let ask = |number| match host.parse::<std::net::IpAddr>() {
            Ok(_) => dial(&cluster, &format!("{host}:{number}")),
            Err(_) => answer(&cluster, &pods, named(&cluster, host, number)),
        };
        assert_says(
            ask(closed),
            Health::Broken,
            "no-listener",
            "on tcp 0.0.0.0:7301",
        );
        assert_says(ask(open), Health::Well, "", "listen on 7301");
    }
}

#[test]
fn a_port_that_the_service_lacks_gets_its_ports_and_the_pods() {
    let cluster = half_broken(|_| {});
    assert_says(
        dial(&cluster, "10.96.0.7:7301"),
        Health::Broken,
        "no-such-port",
        "It has only 80/tcp and 90/tcp. The pods listen on tcp 0.0.0.0:7301 (container main, process java). 7301 is the pods' own port, \
         to which the Service's port 90 leads.",
    );
    let by_name = Cluster::fleet(&[&["http=0.0.0.0:7301"]]).behind(web("http"));
    let asked = answer(&by_name, &[], named(&by_name, "web.shop", 7301));
    assert_says(asked, Health::Broken, "no-such-port", "Call port 80.");
    let alias = half_broken(|it| (it.is_external_name, it.ports) = (true, Vec::new()));
    let asked = answer(&alias, &[], named(&alias, "web.shop", 443));
    assert_says(asked, Health::Unknown, "unseen", "ExternalName");
}

#[test]
fn the_callers_of_a_headless_service_dial_the_pods_port() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:7300", "0.0.0.0:7302"]]).behind(headless("7300"));
    let ask = |number| {
        answer(
            &cluster,
            &with_front(&cluster),
            named(&cluster, "peers.shop", number),
        )
    };
    assert_says(ask(7300), Health::Well, "", "1 of 1 listen on 7300");
    assert_says(ask(7302), Health::Well, "", "1 of 1 listen on 7302");
    assert_says(ask(80), Health::Broken, "no-listener", "is headless");

    let full = cluster.clone().risks(
        1,
        Reason::AcceptQueueFull,
        7302,
        in_pod("Deployment", "web-1"),
    );
    let ask = |number| {
        answer(
            &full,
            &with_front(&full),
            named(&full, "peers.shop", number),
        )
    };
    assert_says(
        ask(7302),
        Health::Broken,
        "AcceptQueueFull",
        "1 of 1 listen",
    );
    assert_says(ask(7300), Health::Well, "", "1 of 1 listen");
}

#[test]
fn a_pods_address_is_judged_at_that_address_whatever_its_probe_or_readiness() {
    let cluster = Cluster::fleet(&[&["127.0.0.1:7300", "side 0.0.0.0:7301"]]);
    let mut pods = with_front(&cluster);
    pods[0].is_marked_unready = true;
    pods[0].containers[0].probes.push(Probe {
        kind: ProbeKind::Liveness,
        port: Some(port(7300)),
        host: Some("127.0.0.1".into()),
        command: Vec::new(),
        initial_delay: Default::default(),
        period: Default::default(),
        failure_threshold: 3,
    });
    let ask = |address| answer(&cluster, &pods, at(&cluster, &pods, address));
    assert_says(
        ask("10.244.1.5:7300"),
        Health::Broken,
        "loopback",
        "Listen on 0.0.0.0.",
    );
    assert_says(
        ask("10.244.1.5:7301"),
        Health::Well,
        "",
        "0 of 1 pod is Ready",
    );

    let silent = Cluster::fleet(&[&["=none:7300", "side 0.0.0.0:7301"]]);
    assert_says(
        dial(&silent, "10.244.1.5:7300"),
        Health::Broken,
        "no-listener",
        "The pod listens on tcp 0.0.0.0:7301 (container side",
    );
}

#[test]
fn a_nodes_port_leads_to_a_host_port_before_a_listener_and_is_closed_only_if_all_is_seen() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:7301"]])
        .listens(1, "0.0.0.0:22", on_host("sshd"))
        .listens(1, "0.0.0.0:8080", on_host("nginx"))
        .listens(1, "127.0.0.1:10248", on_host("kubelet"));
    let mut pods = with_front(&cluster);
    pods[0].containers[0].ports[0].host_port = Some(port(8080));
    let ask = |cluster: &Cluster, address| answer(cluster, &pods, at(cluster, &pods, address));
    assert_says(
        ask(&cluster, "10.0.0.1:8080"),
        Health::Broken,
        "no-listener",
        "8080 is a hostPort of this pod",
    );
    assert_says(ask(&cluster, "10.0.0.1:22"), Health::Well, "", "sshd");
    assert_says(
        ask(&cluster, "10.0.0.1:10248"),
        Health::Broken,
        "loopback",
        "127.0.0.1:10248",
    );
    assert_says(
        ask(&cluster, "10.0.0.1:23"),
        Health::Broken,
        "no-listener",
        "Nothing listens",
    );
    let limited = cluster
        .clone()
        .map(1, |map| map.agent.misses_listeners = true);
    assert_says(
        ask(&limited, "10.0.0.1:23"),
        Health::Unknown,
        "unseen",
        "cannot be judged",
    );
    assert_says(
        ask(&cluster.stale(1), "10.0.0.1:22"),
        Health::Unknown,
        "unseen",
        "no current port map",
    );
}

#[test]
fn a_traffic_policy_counts_only_for_the_way_that_is_asked_about() {
    let mut cluster = half_broken(|it| it.is_externally_local = true);
    let slices = cluster.0.slices.iter_mut().flatten();
    slices.for_each(|(_, it)| it.endpoints.truncate(1));
    assert_says(
        dial(&cluster, "10.0.0.2:30090"),
        Health::Broken,
        "no-local-pod",
        "no Ready pod on node-2",
    );
    for address in ["10.0.0.1:30090", "10.96.0.7:90", "192.0.2.7:90"] {
        assert_says(dial(&cluster, address), Health::Well, "", "1 of 1 listen");
    }
    let dual = cluster.node(1, |it| it.addresses.push("2001:db8::1".parse().unwrap()));
    assert_says(
        dial(&dual, "[2001:db8::1]:30090"),
        Health::Broken,
        "other-family",
        "does not serve IPv6",
    );
}

#[test]
fn a_shared_address_needs_its_port() {
    let other = Service {
        object: object("Service", "mail"),
        balancer_ips: vec![[192, 0, 2, 7].into()],
        ports: vec![ServicePort {
            port: port(25),
            ..web("7300").ports.remove(0)
        }],
        ..web("7300")
    };
    let cluster = half_broken(|_| {}).serves(other);
    let candidates =
        |address| Vec::from_iter(at(&cluster, &[], address).iter().map(Target::arguments));
    assert_eq!(candidates("192.0.2.7:25"), ["service/mail:25 -n shop"]);
    assert_eq!(
        candidates("192.0.2.7:0"),
        ["service/mail -n shop", "service/web -n shop"]
    );
}

#[test]
fn the_api_server_outweighs_a_map_that_still_has_the_pod() {
    let cluster = sound(1);
    let mut pods = with_front(&cluster);
    pods[0].finished = true;
    let asked = answer(&cluster, &[], at(&cluster, &pods, "10.244.1.5:7300"));
    assert_says(
        asked,
        Health::Unknown,
        "unknown-address",
        "Pod shop/web-1 had it, and has finished.",
    );
    (pods[0].finished, pods[0].terminating, pods[1].ips) = (false, true, vec![address_on(1)]);
    assert_eq!(
        at(&cluster, &pods, "10.244.1.5:7300")[0].object.name,
        "front-1"
    );
}

#[test]
fn failing_calls_count_only_at_the_port_that_is_asked_about() {
    let lacking = sound(1).with_caller().fails(1, call("10.96.0.7:81"));
    assert_says(dial(&lacking, SERVICE), Health::Well, "", "1 of 1 listen");
    assert_says(
        dial(&lacking, "10.96.0.7:81"),
        Health::Broken,
        "no-such-port",
        "front-1",
    );

    let outside = sound(1).with_caller().fails(1, call(OUTSIDE));
    assert_says(
        dial(&outside, OUTSIDE),
        Health::Broken,
        "failing-call",
        "front-1",
    );
    assert_says(
        dial(&outside, "198.51.100.14:443"),
        Health::Unknown,
        "unknown-address",
        "outside the cluster",
    );
}

#[test]
fn one_callers_failure_at_another_port_does_not_hide_the_one_that_is_asked_about() {
    let cluster = half_broken(|_| {})
        .with_caller()
        .fails(1, call("10.96.0.7:81"));
    let pods = with_front(&cluster);
    let caller = OneCaller::with_pods(&object("Deployment", "front"), &pods).unwrap();
    let ask = |address| {
        let target = at(&cluster, &pods, address).remove(0);
        why_from(
            &mut Evidence::new(&cluster.0, "shop", &pods),
            target,
            &caller,
        )
        .unwrap()
    };
    assert_says(ask("10.96.0.7:90"), Health::Well, "", "No call was seen");
    assert_says(ask(SERVICE), Health::Broken, "no-listener", "7301");
}

#[test]
fn an_ingress_is_followed_to_each_of_its_services() {
    let cluster = half_broken(|_| {});
    let rule = |host: &str, name: &str, port: TargetPort| Reference {
        source: ReferenceSource::Rule {
            host: host.into(),
            path: "/".into(),
        },
        backend: (!name.is_empty()).then(|| ServiceBackend {
            service: object("Service", name).key(),
            port,
            is_default_port: false,
        }),
    };
    let number = |it| TargetPort::Number(port(it));
    let ingress = Referrer {
        object: ObjectRef {
            kind: ObjectKind::Ingress,
            ..object("", "front")
        },
        ignore: None,
        references: vec![
            rule("closed.example", "web", number(80)),
            rule("*.example", "web", TargetPort::Name("admin".into())),
            rule("lacking.example", "web", number(7301)),
            rule("gone.example", "wbe", number(80)),
            rule("bucket.example", "", number(80)),
        ],
    };
    let ask = |host| {
        let referred = Referred::by(&cluster.0, &for_host(&ingress, host).unwrap());
        let each = referred.targets.iter();
        let answers = each.map(|it| answer(&cluster, &with_front(&cluster), vec![it.clone()]));
        let answers = answers.collect();
        Why::of_referrer(referred, answers)
    };
    assert_says(
        ask("closed.example"),
        Health::Broken,
        "no-listener",
        "Ingress shop/front leads here, by the rule for closed.example/.",
    );
    assert_says(ask("any.example"), Health::Well, "", "listen on 7301");
    assert_says(
        ask("lacking.example"),
        Health::Broken,
        "no-such-port",
        "Name port 90 there",
    );
    assert_says(
        ask("gone.example"),
        Health::Broken,
        "no-service",
        "shop/wbe, which does not exist",
    );
    assert_says(
        ask("bucket.example"),
        Health::Unknown,
        "unseen",
        "other than a Service",
    );
    assert!(for_host(&ingress, "two.labels.example").is_none());
}

#[test]
fn a_finding_that_keeps_a_pod_unready_takes_the_place_of_kubectl_describe() {
    let cluster = sound(1);
    let mut pods = with_front(&cluster);
    pods[0].is_marked_unready = true;
    let fix = |cluster: &Cluster| {
        let target = Target::from(&object("Pod", "web-1"));
        answer(cluster, &pods, vec![target]).walks.remove(0).fix
    };
    assert!(fix(&cluster).unwrap().contains("kubectl describe"));
    let owner = in_pod("Deployment", "web-1");
    assert_eq!(
        fix(&cluster.risks(1, Reason::PortConflict, 7300, owner)),
        None
    );
}
