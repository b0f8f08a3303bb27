//! The agent, the controller and `check` say the same wherever they have the same facts.

use std::collections::BTreeSet;

use portwatch_model::cluster::*;
use proptest::prelude::*;
use proptest::sample::select;

use super::drawn::*;
use super::stage::*;
use crate::answers::check;
use crate::{blockers, cluster_findings};

fn of_agent(stage: &Stage) -> Vec<Finding> {
    stage
        .map()
        .findings
        .iter()
        .map(|open| Finding::clone(&open.finding))
        .collect()
}

fn of_controller(view: &ClusterView) -> Vec<Finding> {
    cluster_findings(view)
        .iter()
        .map(|found| found.draft.worded())
        .collect()
}

fn of_check(planned: Planned, view: &ClusterView) -> Vec<Finding> {
    check(&[crate::answers::Given { planned, folder: 0 }], view, None)
        .unwrap()
        .into_iter()
        .map(|it| it.finding)
        .collect()
}

fn owners(findings: &[Finding], reason: Reason) -> BTreeSet<OwnerKey> {
    findings
        .iter()
        .filter(|it| it.reason == reason)
        .map(|it| it.owner.key())
        .collect()
}

fn holders(findings: &[Finding], reason: Reason) -> BTreeSet<OwnerKey> {
    findings
        .iter()
        .filter(|it| it.reason == reason)
        .filter_map(|it| Some(it.holder.as_ref()?.key()))
        .collect()
}

/// The reasons of one severity that are about the StatefulSet or its pod.
fn about_web(findings: &[Finding], severity: Severity) -> BTreeSet<Reason> {
    let own = findings
        .iter()
        .filter(|it| it.on.name.starts_with("web") && it.reason.severity() == severity);
    own.map(|it| it.reason).collect()
}

#[test]
fn check_foresees_the_listeners_that_the_agent_finds_shadowed_by_a_host_port() {
    holds(
        (
            drawn(),
            newcomers(&[ClaimKind::Mapped, ClaimKind::Mapped, ClaimKind::Unmapped]),
        ),
        |(drawn, newcomer)| {
            let mut stage = drawn.stage();
            let foreseen = of_check(drawn.manifest(newcomer), &drawn.view(&stage, None));
            drawn.start(&mut stage, newcomer);
            let shadowed = owners(&of_agent(&stage), Reason::PortShadowed);
            prop_assert_eq!(&holders(&foreseen, Reason::PortShadowed), &shadowed);
            Ok(!shadowed.is_empty())
        },
    );
}

#[test]
fn check_foresees_the_listeners_that_the_controller_finds_shadowed_by_a_service() {
    holds(
        (
            drawn(),
            any::<bool>(),
            prop::bool::weighted(0.9),
            any::<(bool, bool)>(),
        ),
        |(drawn, is_node_port, has_selector, families)| {
            let (stage, service) = (
                drawn.stage(),
                service(&drawn, is_node_port, has_selector, families),
            );
            let shadowed = owners(
                &of_controller(&drawn.view(&stage, Some(&service))),
                Reason::PortShadowed,
            );
            let foreseen = of_check(Planned::Service(service), &drawn.view(&stage, None));
            prop_assert_eq!(&holders(&foreseen, Reason::PortShadowed), &shadowed);
            Ok(!shadowed.is_empty())
        },
    );
}

#[test]
fn check_foresees_the_conflict_that_the_kernels_rule_gives_and_the_agent_reports() {
    holds(
        (drawn(), newcomers(&[ClaimKind::HostNetwork])),
        |(drawn, newcomer)| {
            let mut stage = drawn.stage();
            let foreseen = holders(
                &of_check(drawn.manifest(newcomer), &drawn.view(&stage, None)),
                Reason::PortConflict,
            );
            let loser = drawn.start(&mut stage, newcomer);
            let attempt = stage
                .failure(&loser, &drawn.binding_text(), BindError::InUse)
                .attempt;
            let sockets: Vec<_> = stage
                .kernel
                .sockets
                .iter()
                .map(|(_, socket)| socket.clone())
                .collect();
            if !blockers(&attempt, &sockets).is_empty() {
                stage.lose(&loser, &drawn.binding_text());
            }
            let named = holders(&of_agent(&stage), Reason::PortConflict);
            prop_assert!(
                named.is_subset(&foreseen) && named.is_empty() == foreseen.is_empty(),
                "{named:?} {foreseen:?}"
            );
            Ok(!named.is_empty())
        },
    );
}

#[test]
fn check_foresees_what_the_controller_says_of_a_new_pod_beside_a_service() {
    let kinds = &[
        ClaimKind::HostNetwork,
        ClaimKind::Mapped,
        ClaimKind::Unmapped,
    ];
    holds(
        (
            drawn(),
            newcomers(kinds),
            any::<[bool; 3]>(),
            any::<(bool, bool)>(),
        ),
        |(drawn, newcomer, flags, families)| {
            let [has_service, is_node_port, has_selector] = flags;
            let service =
                has_service.then(|| service(&drawn, is_node_port, has_selector, families));
            let mut stage = Stage::new();
            let foreseen = of_check(
                drawn.manifest(newcomer),
                &drawn.view(&stage, service.as_ref()),
            );
            let pod = drawn.start(&mut stage, newcomer);
            stage.listen(&pod, &drawn.binding_text());
            stage.pass(5.0);
            let said = of_controller(&drawn.view(&stage, service.as_ref()));
            prop_assert_eq!(
                about_web(&foreseen, Severity::Risk),
                about_web(&said, Severity::Risk)
            );
            // Which of two NAT rules comes first is not known, so only `check` warns of a hostPort beside a Service's port.
            if newcomer.kind != ClaimKind::Mapped {
                prop_assert_eq!(
                    about_web(&foreseen, Severity::Warning),
                    about_web(&said, Severity::Warning)
                );
            }
            Ok(!said.is_empty())
        },
    );
}

#[test]
fn all_three_agree_on_a_running_workload_that_may_not_declare_its_port() {
    let kinds = select(
        &[
            "Deployment",
            "DaemonSet",
            "StatefulSet",
            "Job",
            "ReplicaSet",
        ][..],
    );
    let repels = select(&[Repels::Nobody, Repels::OwnRevision, Repels::Siblings][..]);
    holds(
        (kinds, repels, any::<[bool; 3]>()),
        |(kind, repels, [declares, reuse_port, surges])| {
            let mut stage = Stage::new();
            let pod = stage.pod("web-0", |pod| {
                of(kind, "a")(pod);
                pod.repels_siblings = repels == Repels::Siblings;
                declares.then(|| declare(pod, 9402, None));
            });
            stage
                .listen(&pod, "tcp 0.0.0.0:9402")
                .options
                .as_mut()
                .unwrap()
                .reuse_port = reuse_port;
            stage.pass(5.0);
            let wanted = HostPort {
                port: port(9402),
                protocol: Protocol::Tcp,
                host_ip: None,
            };
            let claims = declares.then_some(wanted).into_iter().collect();
            let workload = WorkloadSpec {
                object: object(kind, "web"),
                replicas: if kind == "DaemonSet" {
                    Replicas::EveryNode
                } else {
                    Replicas::Count(1)
                },
                rollout: surges.then_some(RollingUpdate {
                    surge: 1,
                    unavailable: 0,
                }),
                ..set(Template {
                    host_network: true,
                    claims,
                    repels,
                    ..Template::default()
                })
            };
            let mut view = Drawn {
                node_ips: Vec::new(),
                listeners: Vec::new(),
                wanted,
            }
            .view(&stage, None);
            let checked = about_web(
                &of_check(Planned::Workload(workload.clone()), &view),
                Severity::Risk,
            );
            view.workloads.insert(workload.object.key(), workload);
            prop_assert_eq!(&checked, &about_web(&of_controller(&view), Severity::Risk));
            prop_assert_eq!(
                checked.contains(&Reason::HostPortUndeclared),
                stage.open(Reason::HostPortUndeclared) == 1
            );
            Ok(!checked.is_empty())
        },
    );
}
