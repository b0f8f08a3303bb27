//! What `check` must pass and must not, for a pipeline to keep it.

use super::check::set;
use super::*;
use crate::answers::{Given, Offer, Safety, check};
use crate::idle_workloads;

fn daemon(name: &str, number: u16) -> WorkloadSpec {
    workload("DaemonSet", name, 0, &[tcp(number)])
}

/// Each finding as its object's index, and its holder.
fn in_folders(input: &[(usize, WorkloadSpec)]) -> Vec<(usize, String)> {
    let given = input.iter().cloned().map(|(folder, it)| Given {
        planned: Planned::Workload(it),
        folder,
    });
    let found = check(&Vec::from_iter(given), &Cluster::of(0).0, None).unwrap();
    let holder = |finding: &Finding| match &finding.holder {
        Some(Owner::Object(object)) => object.name.clone(),
        _ => String::new(),
    };
    found
        .iter()
        .map(|it| (it.index, holder(&it.finding)))
        .collect()
}

#[test]
fn what_the_specs_own_strategy_rules_out_is_a_note() {
    let probed = |replicas, surge| WorkloadSpec {
        rollout: Some(RollingUpdate {
            surge,
            unavailable: 1,
        }),
        ..with(workload("Deployment", "web", replicas, &[]), |it| {
            it.probed.push(tcp(5000))
        })
    };
    for nodes in [0, 3] {
        let reasons = |workload| Cluster::of(nodes).reasons(&[workload]);
        assert_eq!(reasons(probed(1, 0)), "note:HostPortUndeclared");
        assert_eq!(reasons(probed(1, 1)), "HostPortUndeclared");
        assert_eq!(reasons(probed(2, 0)), "HostPortUndeclared");
    }
}

#[test]
fn what_no_number_of_nodes_can_mend_stays_a_finding_with_no_cluster() {
    let pinned = |it| with(it, |it| it.placement.node_name = Some("edge".into()));
    let reasons = |workloads: &[WorkloadSpec]| Cluster::of(0).reasons(workloads);
    let web = workload("Deployment", "web", 1, &[tcp(80)]);
    let surging = WorkloadSpec {
        rollout: web.rollout,
        ..daemon("edge", 80)
    };
    assert_eq!(reasons(&[surging]), "RolloutWillConflict");
    assert_eq!(reasons(&[pinned(web)]), "RolloutWillConflict");
    assert_eq!(
        reasons(&[pinned(set("a", 1, 80)), pinned(set("b", 1, 80))]),
        "HostPortBlocked"
    );
    assert_eq!(
        reasons(&[pinned(set("a", 1, 80)), set("b", 1, 80)]),
        "note:HostPortBlocked"
    );
}

#[test]
fn a_copy_meets_its_own_folder_and_what_is_defined_once() {
    let (edge, admin) = (|port| daemon("edge", port), |port| daemon("admin", port));
    let overlays = [(1, edge(80)), (1, admin(80)), (2, edge(80)), (2, admin(81))];
    assert_eq!(in_folders(&overlays), [(1, "edge".into())]);
    let swapped = [(1, edge(80)), (1, admin(81)), (2, edge(81)), (2, admin(80))];
    assert_eq!(in_folders(&swapped), []);
    assert_eq!(
        in_folders(&swapped.map(|(_, it)| (1, it))),
        [],
        "prod.yaml beside test.yaml"
    );
    let shared = [
        (1, edge(80)),
        (2, edge(81)),
        (3, admin(80)),
        (3, daemon("log", 49500)),
    ];
    assert_eq!(
        in_folders(&shared),
        [(0, "admin".into()), (3, String::new())]
    );
}

#[test]
fn too_many_overlays_of_too_many_objects_are_refused() {
    let given = (0..3000).map(|index| Given {
        planned: Planned::Service(service(&format!("s{}", index.min(1500)), 0)),
        folder: index,
    });
    assert!(check(&Vec::from_iter(given), &Cluster::of(0).0, None).is_err());
}

#[test]
fn with_no_map_a_port_that_every_node_uses_is_taken() {
    assert_eq!(
        Cluster::of(0).checks(&[daemon("meter", 10250)], &[]),
        [
            "PortConflict DaemonSet/meter: It would fail to bind tcp 0.0.0.0:10250 on every node: [::]:10250 is held by \
          host process kubelet. Move one of them to another port."
        ]
    );
    let reasons = |it| Cluster::of(0).reasons(&[it]);
    let mapped = |it: &mut Template| (it.host_network, it.mapped) = (false, it.claims.clone());
    assert_eq!(reasons(with(daemon("git", 22), mapped)), "PortShadowed");
    assert_eq!(reasons(daemon("meter", 10256)), "PortConflict");
    assert_eq!(
        reasons(daemon("kube-proxy", 10256)) + &reasons(daemon("cilium", 10256)),
        ""
    );
    let on_own_address = |it: &mut Template| it.claims[0].host_ip = Some([10, 0, 0, 1].into());
    assert_eq!(reasons(with(daemon("meter", 10248), on_own_address)), "");
    let watching = with(workload("DaemonSet", "doctor", 0, &[]), |it| {
        it.probed.push(tcp(10248))
    });
    assert_eq!(reasons(watching), "");
    assert_eq!(
        Cluster::of(1).reasons(&[daemon("meter", 10256)]),
        "",
        "a map knows better"
    );
}

#[test]
fn an_init_container_binds_its_port_though_the_scheduler_does_not_count_it() {
    let wanting = |number| {
        with(workload("Job", "new", 1, &[]), |it| {
            it.at_start.push(tcp(number))
        })
    };
    let cluster = Cluster::of(1).listens(1, "0.0.0.0:7713", in_pod("", "tenant"));
    assert_eq!(cluster.reasons(&[wanting(7713)]), "PortConflict");
    assert_eq!(cluster.reasons(&[wanting(7714)]), "");
    assert_eq!(
        cluster.reasons(&[daemon("edge", 7714), wanting(7714)]),
        "PortConflict"
    );
}

#[test]
fn a_running_workload_is_judged_by_the_address_that_it_binds() {
    let running = Cluster::of(2)
        .listens(1, "10.0.0.1:53", in_pod("DaemonSet", "cache-1"))
        .listens(1, "127.0.0.53:53", on_host("resolver"));
    let beside = |address| {
        let cluster = running.clone().listens(2, address, on_host("other"));
        cluster.reasons(&[daemon("cache", 53)])
    };
    assert_eq!(beside("127.0.0.53:53"), "");
    assert_eq!(beside("10.0.0.2:53"), "PortConflict");
    assert_eq!(beside("0.0.0.0:53"), "PortConflict");
    let moved = with(daemon("cache", 53), |it| {
        it.claims[0].host_ip = Some([127, 0, 0, 53].into())
    });
    assert_eq!(running.reasons(&[moved]), "PortConflict");
}

#[test]
fn a_custom_kind_knows_its_running_pods_by_their_labels() {
    let cluster = Cluster::of(1).claims(1, tcp(7777), pod("GameServer", "arena-x"));
    assert_eq!(
        cluster.reasons(&[workload("Fleet", "arena", 1, &[tcp(7777)])]),
        ""
    );
    assert_eq!(
        cluster.reasons(&[workload("Fleet", "lobby", 1, &[tcp(7777)])]),
        "HostPortBlocked"
    );
}

#[test]
fn a_target_port_needs_a_selected_container_with_its_name_and_protocol() {
    let declaring = |app: &str, name: &str, protocol| {
        let ports = vec![DeclaredPort {
            name: name.into(),
            protocol,
            container_port: port(8080),
            host_port: None,
            host_ip: None,
        }];
        WorkloadSpec {
            outline: Some(
                Outline {
                    labels: labels("app", app),
                    containers: vec![OutlinedContainer {
                        ports,
                        ..OutlinedContainer::default()
                    }],
                }
                .into(),
            ),
            ..WorkloadSpec::single(object("Deployment", name), None)
        }
    };
    let said = |workloads: &[WorkloadSpec]| Cluster::of(0).checks(workloads, &[service("wiki", 0)]);
    let site = declaring("wiki", "site", Protocol::Tcp);
    assert_eq!(
        said(std::slice::from_ref(&site)),
        [
            "ServicePortUnserved Service/wiki: Port 80/tcp -> http has no endpoints, so its callers will be turned away: \
          no Ready pod has a port named http. The pods declare site (8080/tcp). Set targetPort to one of them, or give a containerPort the name http."
        ]
    );
    assert_eq!(said(&[declaring("wiki", "http", Protocol::Udp)]).len(), 1);
    assert_eq!(
        said(&[site, declaring("wiki", "http", Protocol::Tcp)]),
        NONE
    );
    assert_eq!(said(&[declaring("blog", "site", Protocol::Tcp)]), NONE);

    // EndpointSlices have a native sidecar's named ports from Kubernetes 1.33 on.
    let mut proxied = declaring("wiki", "http", Protocol::Tcp);
    let outline = proxied.outline.as_mut().unwrap();
    outline.containers[0].is_sidecar = true;
    for (minor, notes) in [(None, 1), (Some(32), 1), (Some(33), 0)] {
        let cluster = Cluster::of(1).node(1, |node| node.kubelet_minor = minor);
        let said = cluster.checks(std::slice::from_ref(&proxied), &[service("wiki", 0)]);
        assert_eq!(said.len(), notes, "{said:?}");
        assert!(
            said.iter()
                .all(|it| it.starts_with("note:") && it.contains("1.33")),
            "{said:?}"
        );
    }
}

impl Cluster {
    fn idling(mut self, workloads: &[WorkloadSpec], waiting: &[(Arc<PodRef>, u16)]) -> Cluster {
        let waiting = waiting
            .iter()
            .map(|(pod, number)| (PodRef::clone(pod), *set("", 1, *number).template.unwrap()));
        self.0.idle = idle_workloads(&self.0, workloads.into(), waiting.collect());
        self
    }
}

#[test]
fn a_port_is_idle_while_its_workload_has_no_pod_on_it() {
    let backup = workload("CronJob", "backup", 1, &[tcp(20000)]);
    let run = WorkloadSpec {
        parent: Some(backup.object.clone()),
        ..workload("Job", "backup-2900", 1, &[tcp(20000)])
    };
    let ended = WorkloadSpec {
        is_finished: true,
        ..workload("Job", "once", 1, &[tcp(20005)])
    };
    let cluster = Cluster::of(1)
        .claims(1, tcp(20004), pod("StatefulSet", "live-0"))
        .idling(
            &[
                backup,
                run,
                ended,
                set("off", 0, 20001),
                set("live", 1, 20004),
            ],
            &[
                (pod("", "gated"), 20002),
                (pod("StatefulSet", "off-0"), 20001),
            ],
        );
    let names = Vec::from_iter(cluster.0.idle.iter().map(|it| it.object.name.as_str()));
    assert_eq!(names, ["backup", "off", "gated"]);
    let safety = Safety::new(&cluster.0, None, None);
    assert_eq!(
        safety.offer(2, None),
        Offer::Ports(vec![port(20003), port(20005)])
    );
    assert_eq!(
        safety.objections(port(20000))[0].message,
        "It is declared (tcp) by cronjob shop/backup, which has no running pod with this port now."
    );
    assert_eq!(
        Safety::new(&cluster.0, Some(Protocol::Udp), None).objections(port(20000)),
        []
    );
}

#[test]
fn an_idle_workload_needs_a_node_for_its_next_run() {
    let backup = || workload("CronJob", "backup", 1, &[tcp(31000)]);
    let idling = |nodes| Cluster::of(nodes).idling(&[backup()], &[]);
    assert_eq!(
        idling(1).checks(&[set("web", 1, 31000)], &[])[0],
        "HostPortBlocked StatefulSet/web: It claims host port tcp 0.0.0.0:31000, as CronJob shop/backup does whenever it \
         runs, so 2 pods need a node each, and they may use only 1 node. Move one of them to another port, or to other nodes."
    );
    assert_eq!(
        idling(2).reasons(&[set("web", 1, 31000)]),
        "PortInNodePortRange"
    );
    assert_eq!(
        idling(2).reasons(&[daemon("web", 31000)]),
        "HostPortBlocked PortInNodePortRange"
    );
    assert_eq!(
        idling(1).reasons(&[backup()]),
        "PortInNodePortRange",
        "it replaces itself"
    );
    let running = idling(1).claims(1, tcp(31000), pod("DaemonSet", "web-x"));
    assert_eq!(
        running.reasons(&[daemon("web", 31000)]),
        "note:HostPortBlocked PortInNodePortRange"
    );
    assert!(
        idling(1).checks(&[], &[service("web", 31000)])[0].starts_with("PortShadowed Service/web")
    );
    assert_eq!(idling(1).checks(&[], &[service("web", 31001)]), NONE);
}
