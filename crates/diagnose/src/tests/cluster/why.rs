//! The answers of `why`.

use super::fleet::{address_on, headless, web};
use super::*;
use crate::answers::{Evidence, Health, Walk, WalkCause, why};

/// The fleet's pods, as the API server has them.
pub(super) fn pods(cluster: &Cluster) -> Vec<Pod> {
    let main = Container {
        name: "main".into(),
        kind: ContainerKind::Regular,
        ports: vec![DeclaredPort {
            name: String::new(),
            protocol: Protocol::Tcp,
            container_port: port(7300),
            host_port: None,
            host_ip: None,
        }],
        probes: Vec::new(),
        id: None,
        running_since: Some(Time(0)),
        started: true,
        ready: true,
        restarts: 0,
        restarts_always: true,
        runs_once: false,
        last_run: None,
    };
    let on = |node: u8| Pod {
        node: format!("node-{node}"),
        ips: vec![address_on(node)],
        containers: vec![main.clone()],
        ..Pod::named(pod("Deployment", &format!("web-{node}")))
    };
    (1..=cluster.0.nodes.len() as u8).map(on).collect()
}

pub(super) fn ask(cluster: &Cluster, pods: &[Pod], object: &ObjectRef) -> Option<Vec<Walk>> {
    why(&Evidence::new(&cluster.0, "shop", pods), object).map(|it| it.walks)
}

pub(super) fn of_service(cluster: &Cluster, pods: &[Pod]) -> Vec<Walk> {
    ask(
        cluster,
        pods,
        &cluster.0.services.values().next().unwrap().object,
    )
    .unwrap()
}

pub(super) fn verdict(walks: &[Walk]) -> (Health, String) {
    walks
        .iter()
        .map(|it| (it.health, it.cause.map_or("", WalkCause::as_str).to_owned()))
        .max()
        .unwrap()
}

#[test]
fn a_wrong_target_is_walked_from_the_endpoints_to_the_fix() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:7301"][..]; 3])
        .behind(web("7300"))
        .refuse(&[2], 7300);
    let [walk] = &of_service(&cluster, &pods(&cluster))[..] else {
        panic!()
    };
    assert_eq!(
        (walk.title.as_str(), walk.health),
        ("port 80/tcp -> 7300", Health::Broken)
    );
    assert_eq!(
        walk.facts,
        [
            "3 of 3 endpoints are Ready",
            "0 of 3 listen on 7300. They listen on tcp 0.0.0.0:7301 (container main, process java).",
            "Callers have been turned away since 02:46:20 UTC, among them node node-1."
        ]
    );
    assert_eq!(
        walk.fix.as_deref(),
        Some("Set targetPort to 7301, or listen on 7300.")
    );
}

#[test]
fn a_service_is_well_only_if_every_endpoint_is_seen_to_serve() {
    let (right, wrong) = (&["0.0.0.0:7300"][..], &["0.0.0.0:7301"][..]);
    let healthy = Cluster::fleet(&[right, right]).behind(web("7300"));
    let mut old_role = healthy.clone();
    old_role.0.slices = None;
    for (cluster, health, cause) in [
        (healthy.clone(), Health::Well, ""),
        (healthy.clone().stale(2), Health::Unknown, "unseen"),
        (
            healthy.map(2, |map| map.pods.clear()),
            Health::Unknown,
            "unseen",
        ),
        (old_role, Health::Unknown, "unseen"),
        (
            Cluster::fleet(&[right, wrong]).behind(web("7300")),
            Health::Broken,
            "no-listener",
        ),
        (
            Cluster::fleet(&[wrong, right]).behind(web("7300")).stale(2),
            Health::Broken,
            "no-listener",
        ),
        (
            Cluster::fleet(&[right, wrong]).behind(headless("7300")),
            Health::Well,
            "",
        ),
        (
            Cluster::fleet(&[right]).behind(web("http")),
            Health::Broken,
            "port-name",
        ),
    ] {
        assert_eq!(
            verdict(&of_service(&cluster, &pods(&cluster))),
            (health, cause.into())
        );
    }
}

#[test]
fn a_selector_that_matches_nothing_or_nothing_ready_is_a_break() {
    let cluster = Cluster::fleet(&[&[]]).serves(web("7300"));
    assert_eq!(
        of_service(&cluster, &[])[0].facts,
        ["Its selector app=web matches no pod."]
    );
    let mut unready = pods(&cluster);
    unready[0].containers[0].ready = false;
    assert_eq!(
        verdict(&of_service(&cluster, &unready)),
        (Health::Broken, "none-ready".into())
    );
}

#[test]
fn a_pod_that_was_starting_when_its_map_was_written_cannot_be_judged_yet() {
    let cluster = Cluster::fleet(&[&["=none:7300"]]).behind(web("7300"));
    let mut young = pods(&cluster);
    assert_eq!(verdict(&of_service(&cluster, &young)).0, Health::Broken);
    young[0].containers[0].running_since = Some(Time(NOW.0 - 20_000));
    assert_eq!(verdict(&of_service(&cluster, &young)).0, Health::Unknown);
}

#[test]
fn a_warning_on_the_target_port_is_a_break_and_one_on_another_port_is_not() {
    for (number, expected) in [(7300, Health::Broken), (9090, Health::Well)] {
        let mut cluster = Cluster::fleet(&[&["0.0.0.0:7300"]]).behind(web("7300"));
        cluster = cluster.risks(
            1,
            Reason::AcceptQueueFull,
            number,
            in_pod("Deployment", "web-1"),
        );

        assert_eq!(verdict(&of_service(&cluster, &pods(&cluster))).0, expected);
    }
}

#[test]
fn a_pod_answers_for_itself_and_a_closed_port_matters_only_if_something_leads_there() {
    let idle = Cluster::fleet(&[&["=0.0.0.0:7300"], &["=127.0.0.1:7300"]]);
    let health = |cluster: &Cluster, kind, name| {
        let walks = ask(cluster, &pods(cluster), &object(kind, name));
        walks.map(|walks| verdict(&walks).0)
    };
    assert_eq!(health(&idle, "Deployment", "web"), Some(Health::Well));
    assert_eq!(
        health(&idle.clone().stale(1), "Pod", "web-1"),
        Some(Health::Unknown)
    );
    assert_eq!(health(&idle, "Deployment", "wbe"), None);
    for cluster in [idle.clone().behind(web("7300")), idle.refuse(&[2], 7300)] {
        let all = [("Pod", "web-1"), ("Pod", "web-2"), ("Deployment", "web")]
            .map(|(kind, name)| health(&cluster, kind, name));
        assert_eq!(
            all,
            [Health::Well, Health::Broken, Health::Broken].map(Some)
        );
    }
}

#[test]
fn a_standby_that_is_called_is_well_only_while_its_leader_serves() {
    let (leader, standby) = (&["=0.0.0.0:7300"][..], &["=none:7300", "0.0.0.0:9090"][..]);
    for (first, expected) in [(leader, Health::Well), (standby, Health::Broken)] {
        let cluster = Cluster::fleet(&[first, standby])
            .behind(headless("7300"))
            .refuse(&[2], 7300);
        let walks = ask(&cluster, &pods(&cluster), &object("Pod", "web-2"));
        assert_eq!(verdict(&walks.unwrap()).0, expected);
    }
}

#[test]
fn the_fix_does_not_point_at_a_listener_that_another_port_of_the_service_leads_to() {
    let mut service = web("7300");
    service.ports.push(ServicePort {
        name: "status".into(),
        port: port(81),
        target: TargetPort::Name("status".into()),
        ..service.ports[0].clone()
    });
    for (open, expected) in [
        (
            &["status=0.0.0.0:9090"][..],
            "Listen on 7300, or remove port 80/tcp from the Service.",
        ),
        (
            &["status=0.0.0.0:9090", "0.0.0.0:7301"],
            "Set targetPort to 7301, or listen on 7300.",
        ),
    ] {
        let cluster = Cluster::fleet(&[open]).behind(service.clone());
        let walks = of_service(&cluster, &pods(&cluster));
        assert_eq!(walks[0].fix.as_deref(), Some(expected));
    }
}

#[test]
fn a_pod_that_names_no_port_is_well_only_once_its_map_tells_of_it() {
    let cluster = Cluster::fleet(&[&["0.0.0.0:7300"]]);
    let mut known = pods(&cluster);
    known[0].containers[0].ports.clear();
    let newer = Pod {
        id: Pod::named(pod("Deployment", "web-9")).id,
        ..known[0].clone()
    };
    let both = [known[0].clone(), newer];
    let answer = |cluster: &Cluster, kind, name| {
        let walks = ask(cluster, &both, &object(kind, name)).unwrap();
        (verdict(&walks).0, walks[0].facts.last().unwrap().clone())
    };
    assert_eq!(answer(&cluster, "Pod", "web-1").0, Health::Well);
    for (kind, name) in [("Pod", "web-9"), ("Deployment", "web")] {
        let (health, fact) = answer(&cluster, kind, name);
        assert_eq!(health, Health::Unknown);
        assert!(fact.contains("pod web-9 is new or sandboxed"), "{fact}");
    }
    let old_agent = cluster.map(1, |map| map.pods.clear());
    let (health, fact) = answer(&old_agent, "Pod", "web-1");
    assert_eq!(health, Health::Unknown);
    assert!(fact.contains("no agent reports the pods on"), "{fact}");
}

#[test]
fn the_fix_names_a_port_if_only_one_could_be_the_target() {
    for (other, expected) in [
        ("127.0.0.1:6060", "7301"),
        ("[::1]:6060", "7301"),
        ("debug=0.0.0.0:6060", "one of 6060 (debug) and 7301"),
    ] {
        let cluster = Cluster::fleet(&[&[other, "0.0.0.0:7301"]]).behind(web("7300"));
        assert_eq!(
            of_service(&cluster, &pods(&cluster))[0].fix,
            Some(format!("Set targetPort to {expected}, or listen on 7300."))
        );
    }
}
