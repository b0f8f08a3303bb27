//! Which losses make RolloutDropsCalls.

use super::failing_scenes::{ago, deployment, sound};
use super::*;
use crate::cluster_findings;

const HOUR: u64 = 3600;

fn loss(revision: &str, phase: LossPhase, age: u64) -> Loss {
    let mut pod = (*pod("Deployment", "web-1")).clone();
    Arc::make_mut(&mut pod.labels).insert(DEPLOYMENT_REVISION_LABEL.into(), revision.into());
    Loss {
        pod: pod.into(),
        pod_created: ago(age + 10),
        phase,
        protocol: Protocol::Tcp,
        port: port(7300),
        port_name: String::new(),
        was_guarded: false,
        at: ago(age),
    }
}

/// One loss is on each of two nodes.
fn causes(losses: [Loss; 2], change: impl FnOnce(&mut Servers, &mut Service)) -> Vec<String> {
    let (mut cluster, mut workload) = (sound(2), deployment("web", 2));
    change(
        workload.servers.as_mut().unwrap(),
        cluster.0.services.values_mut().next().unwrap(),
    );
    let cluster = (1..)
        .zip(losses)
        .fold(cluster.runs(workload), |it, (node, loss)| {
            it.map(node, |map| map.losses.push(loss))
        });
    Vec::from_iter(
        cluster_findings(&cluster.0)
            .iter()
            .map(|it| format!("{} {}", it.draft.on.name, it.draft.cause)),
    )
}

#[test]
fn it_takes_two_rollouts_that_lose_calls_alike_at_a_port_behind_a_cluster_ip() {
    use LossPhase::*;
    let two = |phase| [loss("a", phase, HOUR), loss("b", phase, 60)];
    assert_eq!(causes(two(Start), |_, _| {}), ["web ready-too-soon"]);
    assert_eq!(causes(two(Stop), |_, _| {}), ["web closes-too-soon"]);
    assert_eq!(
        causes([loss("a", Start, HOUR), loss("a", Start, 60)], |_, _| {}),
        NONE
    );
    assert_eq!(
        causes([loss("a", Start, HOUR), loss("b", Stop, 60)], |_, _| {}),
        NONE
    );
    assert_eq!(
        causes(two(Start), |_, service| service.is_headless = true),
        NONE
    );
    assert_eq!(
        causes(two(Start), |_, service| service.selector =
            labels("app", "other")),
        NONE
    );
    assert_eq!(
        causes(two(Start), |servers, _| servers.created = ago(HOUR + 11)),
        NONE,
        "the first install is no rollout"
    );
}

#[test]
fn it_closes_once_the_template_has_what_was_asked_for() {
    let two = || {
        [
            loss("a", LossPhase::Start, HOUR),
            loss("b", LossPhase::Start, 60),
        ]
    };
    assert_eq!(
        causes(two(), |servers, _| servers.guards.has_pre_stop = true).len(),
        1
    );
    assert_eq!(
        causes(two(), |servers, _| servers.guards.has_readiness_probe =
            true),
        NONE
    );
    let with_wrong_probe = two().map(|it| Loss {
        was_guarded: true,
        ..it
    });
    assert_eq!(
        causes(with_wrong_probe, |servers, _| servers
            .guards
            .has_readiness_probe =
            true)
        .len(),
        1
    );
}
