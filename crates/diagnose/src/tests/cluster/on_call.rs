//! Names, one row for a fault, and what has changed.

use std::collections::BTreeSet;

use super::fleet::web;
use super::*;
use crate::answers::*;
use crate::{ClusterDraft, Draft};

fn found(node: u8, owner: Owner, holder: Option<Owner>) -> ClusterDraft {
    let on = match &owner {
        Owner::Object(object) => object.clone(),
        _ => owner
            .pod()
            .map_or(ObjectRef::node(&format!("node-{node}")), |pod| pod.object()),
    };
    let finding = Finding {
        reason: Reason::PortConflict,
        node: Some(format!("node-{node}")),
        on,
        owner,
        holder,
        protocol: Some(Protocol::Tcp),
        address: None,
        port: Port::new(80),
        cause: Default::default(),
        occurred: None,
        others: 0,
        problem: Words::default(),
    };
    Draft::from(&finding).into()
}

#[test]
fn a_name_stands_for_what_it_makes_and_what_leads_to_it() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:80"], &["0.0.0.0:80"]]).behind(web("80"));
    let cluster = cluster.listens(2, "0.0.0.0:80", in_pod("Job", "backup-29000000-x"));
    let findings = [
        found(1, in_pod("Deployment", "web-1"), None),
        found(2, on_host("sshd"), Some(in_pod("Job", "backup-29000000-x"))),
        found(9, Owner::Object(object("Deployment", "web")), None),
        found(9, Owner::Object(object("Service", "web")), None),
    ];
    let concerning = |kind: &str, name: &str| {
        let named = Named::find(&cluster.0, &[], &[], |it| {
            it.kind.as_str() == kind && it.name == name
        });
        let indexes = (0..findings.len()).filter(|index| named.are_concerned_by(&findings[*index]));
        (!named.objects.is_empty()).then(|| Vec::from_iter(indexes))
    };
    assert_eq!(concerning("Deployment", "web"), Some(vec![0, 2, 3]));
    assert_eq!(concerning("Pod", "web-2"), Some(vec![2, 3]));
    assert_eq!(concerning("Service", "web"), Some(vec![0, 3]));
    assert_eq!(concerning("CronJob", "backup"), Some(vec![1]));
    assert_eq!(concerning("Node", "node-2"), Some(vec![1]));
    assert_eq!(concerning("DaemonSet", "web"), None);
}

#[test]
fn findings_are_one_fault_if_only_their_pods_and_nodes_differ() {
    let key = |node, victim: &str, holder: &str| {
        let victim = in_pod("DaemonSet", &format!("{victim}-{node}"));
        ListedFinding {
            silenced: None,
            found: found(node, victim, Some(on_host(holder))),
            closed: None,
        }
        .key()
    };
    assert_eq!(key(1, "exporter", "sshd"), key(2, "exporter", "sshd"));
    assert_ne!(key(1, "exporter", "sshd"), key(2, "exporter", "nginx"));
    assert_ne!(key(1, "exporter", "sshd"), key(2, "recorder", "sshd"));
}

#[test]
fn a_node_whose_agent_misses_listeners_is_unseen() {
    let cluster = Cluster::of(2).map(2, |map| map.agent.misses_listeners = true);
    assert_eq!(
        unseen(&cluster.0),
        [Unseen {
            node: "node-2".into(),
            why: Blindness::Limited
        }]
    );
}

fn changes(then: &Cluster, now: &Cluster, unseen: &[&str]) -> Vec<String> {
    let unseen = BTreeSet::from_iter(unseen.iter().map(|it| it.to_string()));
    let line = |it: &Difference| format!("{} {} {:?}", it.as_str(), it.used.port, it.used.nodes);
    differences(&then.0, &now.0, &unseen)
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_change_is_one_row_for_all_its_nodes_and_a_new_pod_or_drawn_port_is_none() {
    let cluster = |pod: &str, drawn: u16, [first, second]: [&str; 2]| {
        (1..=2).fold(Cluster::of(2), |it, node| {
            it.listens(
                node,
                &format!("10.0.0.{node}:9100"),
                in_pod("DaemonSet", pod),
            )
            .listens(node, "0.0.0.0:80", on_host(first))
            .listens(node, second, on_host("redis"))
            .listens(node, &format!("127.0.0.1:{drawn}"), on_host("containerd"))
            .map(node, |map| map.listeners[3].fixed = false)
        })
    };
    let then = cluster("exporter-a", 40001, ["nginx", "127.0.0.1:6379"]);
    assert_eq!(
        changes(
            &then,
            &cluster("exporter-b", 40002, ["nginx", "127.0.0.1:6379"]),
            &[]
        ),
        NONE
    );
    let now = cluster("exporter-a", 40001, ["apache", "0.0.0.0:6379"]);
    let both = r#"{"node-1", "node-2"}"#;
    assert_eq!(
        changes(&then, &now, &[]),
        [
            format!("owner 80 {both}"),
            format!("opened 6379 {both}"),
            format!("closed 6379 {both}")
        ]
    );
    assert_eq!(changes(&then, &now, &["node-1", "node-2"]), NONE);
}

#[test]
fn a_node_that_joins_or_leaves_counts_only_with_what_no_other_has() {
    let one = Cluster::of(1).listens(1, "0.0.0.0:22", on_host("sshd"));
    let two = (1..=2).fold(Cluster::of(2), |it, node| {
        it.listens(node, "0.0.0.0:22", on_host("sshd"))
    });
    let two = two.listens(2, "0.0.0.0:23", on_host("telnetd"));
    assert_eq!(changes(&one, &two, &[]), [r#"opened 23 {"node-2"}"#]);
    assert_eq!(changes(&two, &one, &[]), [r#"closed 23 {"node-2"}"#]);
}

#[test]
fn what_is_exposed_is_what_a_caller_outside_can_reach() {
    let mut cluster = Cluster::of(1)
        .listens(1, "127.0.0.1:1", on_host("local"))
        .listens(1, "169.254.20.10:2", on_host("cache"))
        .listens(1, "10.0.0.1:3", on_host("own"))
        .claims(1, tcp(4), pod("", "unbound"))
        .claims(1, tcp(5), pod("", "mapped"))
        .map(1, |map| map.claims[1].kind = ClaimKind::Mapped)
        .serves(service("web", 31000));
    narrow(&mut cluster.0, None, true);
    let ports = uses(&cluster.0, PortFilter::default())
        .into_iter()
        .map(|it| it.port.get());
    assert_eq!(Vec::from_iter(ports), [3, 5, 31000]);
}

#[test]
fn agents_are_wanted_where_their_daemon_set_may_run() {
    let cluster = Cluster::of(3)
        .node(1, |node| node.labels = labels("pool", "watched"))
        .node(3, |node| {
            node.labels = labels("kubernetes.io/os", "windows")
        });
    assert_eq!(agents_wanted(&cluster.0), 2);
    let agent = with(workload("DaemonSet", "portwatch-agent", 0, &[]), |it| {
        it.labels = labels("app.kubernetes.io/name", "portwatch");
        it.labels
            .extend(labels("app.kubernetes.io/component", "agent"));
        it.placement.node_selector = Selector::exactly(labels("pool", "watched"));
    });
    assert_eq!(agents_wanted(&cluster.runs(agent).0), 1);
}
