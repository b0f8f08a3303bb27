//! The Warnings that have closed.

use super::conflict_life::{WANTED, conflict_with};
use super::stage::*;

fn history(stage: &Stage) -> History {
    stage.map().history.unwrap()
}

fn victims(stage: &Stage) -> Vec<String> {
    Vec::from_iter(
        history(stage)
            .closed
            .iter()
            .map(|it| it.finding.on.name.clone()),
    )
}

/// A pod of `kind` loses the port, and is deleted.
fn lose_and_leave(stage: &mut Stage, name: &str, kind: &'static str) {
    let loser = stage.pod(name, |pod| {
        on_host(pod);
        of(kind, "a")(pod);
    });
    stage.lose(&loser, WANTED);
    stage.pass(10.0);
    stage.delete(&loser);
    stage.pass(10.0);
}

#[test]
fn a_closed_warning_keeps_its_times_through_a_restart_and_for_a_day() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.pass(100.0);
    let (since, began) = (stage.map().findings[0].since, history(&stage).began);
    assert_eq!(history(&stage).closed, []);
    let deleted = stage.now;
    stage.delete(&loser);
    stage.pass(3600.0);
    let kept = history(&stage);
    assert_eq!((kept.closed.len(), kept.closed[0].since), (1, since));
    assert!(kept.closed[0].closed.since(deleted).as_secs() <= 5);
    stage.restart_agent(settings(), Vec::new());
    stage.pass(22.0 * 3600.0);
    assert_eq!((history(&stage), kept.began), (kept, began));
    stage.pass(3700.0);
    assert_eq!(history(&stage).closed, []);
}

#[test]
fn what_ended_while_no_agent_ran_closes_when_the_next_starts() {
    let (mut stage, _, loser) = conflict_with(settings());
    stage.pass(10.0);
    let open = stage.map().findings;
    stage.start_agent(settings());
    stage.delete(&loser);
    stage.restart_agent(settings(), open);
    let started = stage.now;
    stage.pass(60.0);
    assert_eq!(
        Vec::from_iter(history(&stage).closed.iter().map(|it| it.closed)),
        [started]
    );
}

#[test]
fn a_risk_and_a_silenced_warning_leave_no_history() {
    let mut stage = Stage::new();
    let risky = stage.daemon("risky", None);
    stage.listen(&risky, "tcp 0.0.0.0:49500");
    stage.pass(30.0);
    assert_eq!(stage.open(Reason::PortInEphemeralRange), 1);
    stage.close(&risky);
    stage.pass(30.0);
    assert_eq!((stage.map().findings.len(), victims(&stage).len()), (0, 0));

    let mut silenced = settings();
    silenced.silence.everywhere = "8888".parse().unwrap();
    let (mut stage, _, loser) = conflict_with(silenced);
    stage.pass(10.0);
    stage.delete(&loser);
    stage.pass(10.0);
    assert!(stage.changes.iter().any(|it| it.kind == ChangeKind::Closed));
    assert_eq!(victims(&stage).len(), 0);
}

#[test]
fn a_workload_that_flaps_loses_its_own_oldest_and_the_history_says_so() {
    let mut stage = Stage::new();
    let holder = stage.daemon("holder", None);
    stage.listen(&holder, WANTED);
    lose_and_leave(&mut stage, "rare", "StatefulSet");
    assert_eq!(history(&stage).cuts.until(None), None);
    (0..60).for_each(|index| lose_and_leave(&mut stage, &format!("run-{index}"), "DaemonSet"));
    let names = victims(&stage);
    assert_eq!(
        (names.len(), &*names[0], &*names[1]),
        (History::MAX_CLOSED, "rare", "run-11")
    );
    let is_cut = |stage: &Stage, namespace| history(stage).cuts.until(Some(namespace)).is_some();
    assert!(is_cut(&stage, "ns") && !is_cut(&stage, "other"));
}
