use std::sync::Arc;

use portwatch_model::cluster::{Template, WorkloadSpec};

use super::stage::*;
use crate::{Settings, Silence};

const WANTED: &str = "tcp 0.0.0.0:8888";

fn spec(kind: &str, ignore: Option<&str>) -> WorkloadSpec {
    let object = ObjectRef {
        api_version: "apps/v1".into(),
        kind: kind.into(),
        namespace: Some("ns".into()),
        name: "web".into(),
        uid: None,
    };
    WorkloadSpec {
        ignore: ignore.map(Into::into),
        ..WorkloadSpec::single(object, Some(Template::default()))
    }
}

/// A pod of the DaemonSet `web` loses its port once, and lives on without it.
fn lose(stage: &mut Stage) {
    let holder = stage.daemon("holder", None);
    let loser = stage.pod("web-1", of("DaemonSet", "a"));
    stage.listen(&holder, WANTED);
    stage.fail(&loser, WANTED);
    stage.pass(3.0);
}

fn rules(stage: &Stage) -> Vec<String> {
    let silenced = stage.map().silenced.unwrap().findings;
    silenced.iter().map(|it| it.by.to_string()).collect()
}

#[test]
fn a_workloads_annotation_silences_its_pods_conflict_before_any_event_and_across_a_restart() {
    let mut in_template = spec("DaemonSet", None);
    in_template.template.as_mut().unwrap().ignore = Some("8888".into());
    for (workloads, rule) in [
        (
            vec![spec("DaemonSet", Some("80, all"))],
            "all on DaemonSet ns/web",
        ),
        (
            vec![in_template],
            "8888 in the pod template of DaemonSet ns/web",
        ),
        (
            vec![spec("Job", None), spec("CronJob", Some("PortConflict"))],
            "PortConflict on CronJob ns/web",
        ),
    ] {
        let mut stage = Stage::new();
        stage.workloads = Some(workloads);
        lose(&mut stage);
        for _ in 0..2 {
            assert_eq!(rules(&stage), [format!("portwatch.kube/ignore={rule}")]);
            assert!(stage.events.is_empty() && stage.changes.iter().all(|it| it.silenced));
            stage.restart_agent(settings(), Vec::new());
            stage.pass(60.0);
        }
        assert!(stage.map().history.unwrap().closed.is_empty());
    }
}

#[test]
fn an_annotation_counts_within_two_minutes_of_its_coming_and_going() {
    let mut stage = Stage::new();
    lose(&mut stage);
    for (ignore, open) in [(None, 1), (Some("all"), 0), (Some("80"), 1)] {
        stage.workloads = Some(vec![spec("DaemonSet", ignore)]);
        stage.pass(125.0);
        assert_eq!(stage.open(Reason::PortConflict), open, "{ignore:?}");
        stage.pass(3600.0);
    }
    assert!((90..110).contains(&stage.lookups), "{}", stage.lookups);
}

#[test]
fn a_node_with_no_finding_reads_no_workload() {
    let mut stage = Stage::new();
    let server = stage.pod("web-1", of("DaemonSet", "a"));
    stage.listen(&server, WANTED);
    stage.pass(600.0);
    assert_eq!((stage.map().listeners.len(), stage.lookups), (1, 0));
}

#[test]
fn a_workload_that_is_never_read_delays_its_event_by_five_seconds() {
    let mut stage = Stage::new();
    stage.workloads = None;
    lose(&mut stage);
    assert!(stage.events.is_empty());
    stage.pass(4.5);
    assert_eq!(stage.events.len(), 1);
}

#[test]
fn a_conflict_that_a_setting_silenced_is_reported_once_the_setting_is_gone() {
    let silence = Silence {
        everywhere: "8888".parse().unwrap(),
        ..Silence::default()
    };
    let mut stage = Stage::with(Settings {
        silence,
        ..settings()
    });
    lose(&mut stage);
    assert_eq!(rules(&stage), ["ignore=8888"]);
    stage.restart_agent(settings(), Vec::new());
    stage.pass(10.0);
    assert_eq!(
        (stage.said(Reason::PortConflict).len(), stage.events.len()),
        (1, 1)
    );
}

#[test]
fn a_risk_quotes_the_range_that_is_set_now() {
    let mut stage = Stage::new();
    let server = stage.daemon("server", None);
    stage.listen(&server, "tcp 0.0.0.0:31000");
    stage.pass(10.0);
    let before = stage.map().findings;
    let node_ports = "20000-32000".parse().unwrap();
    stage.restart_agent(
        Settings {
            node_ports,
            ..settings()
        },
        before.clone(),
    );
    stage.pass(10.0);
    let after = &stage.map().findings[0];
    assert_eq!(after.since, before[0].since);
    assert!(after.finding.problem.message.contains("20000-32000"));
}

#[test]
fn a_pod_hears_that_it_takes_anothers_traffic_and_can_silence_only_its_own_event() {
    let (shadowed, shadowing) = (Reason::PortShadowed, Reason::PortShadowing);
    for (of_victim, of_taker, expected) in [
        ("", "", &[shadowed, shadowing][..]),
        ("", "PortShadowed", &[shadowed]),
        ("PortShadowed", "", &[]),
    ] {
        let mut stage = Stage::new();
        let victim = stage.pod("victim", |pod| {
            on_host(pod);
            let id = Arc::make_mut(&mut pod.id);
            (id.namespace, id.ignore) = ("other".into(), Some(of_victim.into()));
        });
        stage.listen(&victim, "tcp 0.0.0.0:8081");
        let taker = stage.pod("balancer", |pod| {
            declare(pod, 80, Some(8081));
            Arc::make_mut(&mut pod.id).ignore = Some(of_taker.into());
        });
        stage.pass(10.0);
        let reasons = Vec::from_iter(stage.events.iter().map(|it| it.finding.reason));
        assert_eq!((&reasons[..], stage.open(shadowing)), (expected, 0));
        let Some(notice) = stage.events.get(1).map(|it| it.finding.clone()) else {
            continue;
        };
        let sentence = |victim| {
            format!(
                "Container main has the tcp hostPort 8081 on node-a, a NAT rule that takes the traffic of {victim}, \
                 which listens on that port. Move one of them to another port."
            )
        };
        assert_eq!(notice.on.name, "balancer");
        assert_eq!(
            notice.problem.message,
            sentence("pod other/victim (process app, pid 101)")
        );
        assert_eq!(
            notice.problem.redacted,
            sentence("a pod in another namespace")
        );
        stage.delete(&taker);
        let last = stage.events.last().unwrap();
        assert_eq!(
            (last.finding.reason, last.kind),
            (shadowing, ChangeKind::Closed)
        );
    }
}
