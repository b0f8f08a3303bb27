use super::*;
use crate::answers::{Named, open_findings, published_findings};
use crate::lost_without_maps;

fn listed(cluster: &Cluster) -> Vec<String> {
    let all = open_findings(&cluster.0).into_iter().map(|fault| {
        let (finding, rule) = (
            fault.found.draft,
            fault.silenced.map(|it| format!(" by {it}")),
        );
        format!(
            "{} {}{}",
            finding.reason,
            finding.on.key(),
            rule.unwrap_or_default()
        )
    });
    all.collect()
}

fn told(ignore: &[&str]) -> impl FnOnce(&mut NodeMap) {
    let ignore = ignore.iter().map(ToString::to_string).collect();
    |map| {
        map.silenced = Some(Silenced {
            ignore,
            ..Silenced::default()
        })
    }
}

#[test]
fn a_cron_jobs_annotation_silences_its_jobs() {
    let job = WorkloadSpec {
        parent: Some(object("CronJob", "nightly")),
        ..workload("Job", "tonight", 1, &[])
    };
    let cron_job = WorkloadSpec {
        ignore: Some("49601".into()),
        ..workload("CronJob", "nightly", 1, &[])
    };
    let cluster = Cluster::of(1).runs(job).risks(
        1,
        Reason::PortInEphemeralRange,
        49601,
        in_pod("Job", "tonight-1"),
    );
    assert_eq!(
        listed(&cluster),
        ["PortInEphemeralRange CronJob shop/nightly"]
    );
    assert_eq!(
        listed(&cluster.runs(cron_job)),
        [
            "PortInEphemeralRange CronJob shop/nightly by portwatch.kube/ignore=49601 on CronJob shop/nightly"
        ]
    );
}

#[test]
fn the_agents_setting_silences_the_controllers_findings_once_every_agent_has_it() {
    let cluster = Cluster::of(2).runs(workload("Deployment", "web", 2, &[tcp(80)]));
    let cluster = cluster.map(1, told(&["RolloutWillConflict"]));
    assert_eq!(
        listed(&cluster),
        ["RolloutWillConflict Deployment shop/web"]
    );
    for cluster in [
        cluster.clone().map(2, told(&["53", "RolloutWillConflict"])),
        cluster.stale(2),
    ] {
        assert_eq!(
            listed(&cluster),
            ["RolloutWillConflict Deployment shop/web by ignore=RolloutWillConflict"]
        );
    }
}

#[test]
fn a_reason_of_a_later_release_is_listed() {
    for (severity, on) in [
        (Severity::Warning, "Pod shop/web-1"),
        (Severity::Risk, "DaemonSet shop/web"),
    ] {
        let reason = Reason::Later {
            name: "PortHaunted",
            severity,
        };
        let cluster = Cluster::of(1).risks(1, reason, 80, in_pod("DaemonSet", "web-1"));
        assert_eq!(listed(&cluster), [format!("PortHaunted {on}")]);
    }
}

#[test]
fn a_deployment_whose_name_its_pods_have_cut_gets_its_own_events() {
    let name = |end: &str| format!("{}{end}", "a".repeat(245));
    let deployment = |end: &str| WorkloadSpec {
        rollout: None,
        ..with(workload("Deployment", &name(end), 1, &[]), |it| {
            it.labels = labels("app", end)
        })
    };
    let mut cut = (*pod("Deployment", &format!("{}-1", "a".repeat(243)))).clone();
    cut.labels = labels("app", "second").into();
    let owner = Owner::in_pod(&Arc::new(cut), None);
    let cluster = Cluster::of(1)
        .runs(deployment("first"))
        .runs(deployment("second"));
    let cluster = cluster.risks(1, Reason::PortInEphemeralRange, 49601, owner);
    let faults = open_findings(&cluster.0);
    assert_eq!(
        faults[0].found.draft.on,
        object("Deployment", &name("second"))
    );
    let named = Named::find(&cluster.0, &[], &[], |it| it.name == name("second"));
    assert!(named.are_concerned_by(&faults[0].found));
}

#[test]
fn the_manual_names_all_that_a_trial_cannot_judge() {
    let manual = include_str!("../../../../../docs/install.md");
    let lost = Vec::from_iter(lost_without_maps());
    assert_eq!(lost.len(), 10);
    for reason in lost {
        assert!(manual.contains(&format!("- {reason}")), "{reason}");
    }
}

#[test]
fn events_tell_which_findings_are_still_open() {
    let minutes_ago = |minutes: u64| Time(NOW.0 - minutes * 60_000);
    let event = |reason, name: &str, number, minutes| {
        let mut cluster = Cluster::of(1).risks(1, reason, number, in_pod("", name));
        let at = minutes_ago(minutes);
        Published {
            id: String::new(),
            finding: (*cluster.stored(1).map.findings[0].finding).clone(),
            first: at,
            last: at,
            written: at,
        }
    };
    let events = [
        event(Reason::PortConflict, "open", 80, 29),
        event(Reason::PortConflictResolved, "open", 81, 1),
        event(Reason::PortConflict, "won", 80, 2),
        event(Reason::PortConflictResolved, "won", 80, 1),
        event(Reason::PortConflict, "lost-again", 80, 1),
        event(Reason::PortConflictResolved, "lost-again", 80, 2),
        event(Reason::PortShared, "lapsed", 80, 33),
        event(Reason::PortInEphemeralRange, "at-risk", 80, 50),
        event(Reason::PortConflict, "deleted", 80, 1),
    ];
    let pods =
        ["open", "won", "lost-again", "lapsed", "at-risk"].map(|name| Pod::named(pod("", name)));
    let open = |pods| {
        let faults = published_findings(&events, &Cluster::of(0).0, pods).into_iter();
        Vec::from_iter(
            faults
                .filter(|it| it.closed.is_none())
                .map(|it| it.found.draft.on.name.clone()),
        )
    };
    assert_eq!(open(Some(&pods)), ["lost-again", "open", "at-risk"]);
    assert_eq!(open(None), ["deleted", "lost-again", "open", "at-risk"]);
}
