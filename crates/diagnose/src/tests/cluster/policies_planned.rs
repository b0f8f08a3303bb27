//! Policies that `check` tries on the day's calls, and those that are drafted from them.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::failing_scenes::ago;
use super::peers::{call, failing};
use super::policy_scenes::*;
use super::why::pods;
use super::*;
use crate::answers::{Drafted, Given, Sight, Weight, check, draft_policy};
use crate::tests::drawn::holds_for;
use crate::{Attempt, End, Evaluator};

/// `front` has called the Service, as its own node and that of `web-2` tell.
fn called_from(namespace: &str) -> Cluster {
    let mut cluster = with_front_in(namespace).watched();
    cluster
        .log(1, Some("front"))
        .outgoing
        .calls
        .push(call("10.96.0.7", 80, 0));
    cluster
        .log(2, Some("web"))
        .incoming
        .calls
        .push(call(FRONT, 7300, 0));
    cluster
}

fn given(planned: impl IntoIterator<Item = Planned>) -> Vec<Given> {
    planned
        .into_iter()
        .map(|planned| Given { planned, folder: 0 })
        .collect()
}

impl Cluster {
    /// Each as `CAUSE: MESSAGE`, with `note ` before one that fails nothing.
    fn tries(&self, planned: impl IntoIterator<Item = Planned>) -> Vec<String> {
        let said = check(&given(planned), &self.0, None).unwrap().into_iter();
        let line = |it: crate::answers::Objected| {
            let note = if it.is_note { "note " } else { "" };
            format!("{note}{}: {}", it.finding.cause, it.finding.problem.message)
        };
        said.map(line).collect()
    }

    #[track_caller]
    fn assert_tries(&self, policy: NetworkPolicy, starts: &[&str]) {
        let lines = self.tries([Planned::Policy(policy)]);
        let are_those = lines.len() == starts.len()
            && lines
                .iter()
                .zip(starts)
                .all(|(it, start)| it.starts_with(start));
        assert!(are_those, "{lines:#?}");
    }

    fn drafts(&self, workload: &str, direction: Direction) -> Drafted {
        draft_policy(&self.0, &object("Deployment", workload), &[], direction)
            .unwrap()
            .unwrap()
    }

    /// A CronJob whose pod has called the Service, and has left.
    fn had_run(&mut self, labels: &str) {
        let party = CallParty {
            namespace: "shop".into(),
            kind: Some(WorkloadKind::CronJob),
            name: "nightly".into(),
        };
        let mut log = CallLog {
            labels: Some(read_labels(labels).into()),
            ..CallLog::empty(LogOwner::Departed(party))
        };
        log.outgoing.calls.push(Call {
            last: ago(7200),
            ..call("10.96.0.7", 80, 0)
        });
        self.calls(1).logs.push(log);
    }
}

const CUTS_FRONT: &str = "ingress: It would cut off the calls from Deployment shop/front to port 7300/tcp of Deployment shop/web, last seen at 02:46:30 UTC, 10s ago.";

#[test]
fn a_new_or_changed_policy_fails_where_it_would_cut_off_a_call_that_worked() {
    let cluster = called_from("shop");
    cluster.assert_tries(ingress(&["app=db"]), &[CUTS_FRONT]);
    cluster.assert_tries(ingress(&["app=front on 80"]), &[CUTS_FRONT]);
    cluster.assert_tries(ingress(&["app=front on http"]), &[]);
    cluster.assert_tries(
        ingress(&["10.244.0.0/16"]),
        &["note ingress: It may cut off"],
    );
    let admitting = cluster.clone().applies(ingress(&["app=front"]));
    admitting.assert_tries(ingress(&["app=db"]), &[CUTS_FRONT]);

    let mut deny_all = ingress(&[]);
    deny_all.object.name = "deny-all".into();
    admitting.assert_tries(deny_all.clone(), &[]);
    // It no longer selects the pods, which another still isolates.
    let mut moved = ingress(&["app=front"]);
    moved.spec.pods = Some(Selector::exactly(labels("app", "db")).into());
    admitting
        .applies(deny_all.clone())
        .assert_tries(moved, &[CUTS_FRONT]);
    cluster
        .applies(deny_all)
        .assert_tries(ingress(&["app=db"]), &[]);
}

#[test]
fn a_job_that_is_gone_counts_and_a_call_that_never_worked_does_not() {
    let mut cluster = shop().watched();
    cluster
        .log(2, Some("web"))
        .incoming
        .calls
        .push(failing(call(FRONT, 7300, 0)));
    cluster.had_run("app=nightly");
    cluster.assert_tries(ingress(&[]), &["ingress: It would cut off the calls from CronJob shop/nightly to port 7300/tcp of Deployment shop/web, last seen at 00:46:40 UTC, 2h ago."]);
}

#[test]
fn an_egress_policy_is_tried_on_the_pods_behind_a_service_and_gets_a_note_where_it_forgets_dns() {
    let cluster = called_from("shop");
    cluster.assert_tries(egress(&["app=web on 7300", "on 53/udp"]), &[]);
    cluster.assert_tries(
        egress(&["app=web on 7300"]),
        &["note dns: It would deny DNS to Deployment shop/front."],
    );
    cluster.assert_tries(
        egress(&["on 80 53/udp"]),
        &["egress: It would cut off the calls from Deployment shop/front"],
    );
}

#[test]
fn the_labels_and_ports_that_the_same_manifests_give_count() {
    let planned = |name: &str, labels: &str| {
        let outline = Outline {
            labels: read_labels(labels),
            containers: vec![OutlinedContainer {
                ports: vec![DeclaredPort {
                    name: String::new(),
                    protocol: Protocol::Tcp,
                    container_port: port(9000),
                    host_port: None,
                    host_ip: None,
                }],
                ..OutlinedContainer::default()
            }],
        };
        Planned::Workload(WorkloadSpec {
            outline: Some(outline.into()),
            ..WorkloadSpec::single(object("Deployment", name), None)
        })
    };
    let policy = |rule| Planned::Policy(ingress(&[rule]));
    let namespace = Planned::Namespace(object("Namespace", "bank"), labels("client", "yes"));
    for (caller, rule, beside) in [
        ("shop", "client=yes", planned("front", "client=yes")),
        ("bank", "client=yes/", namespace),
        ("shop", "on 9000", planned("web", "app=web")),
    ] {
        assert_eq!(called_from(caller).tries([policy(rule)]).len(), 1);
        assert_eq!(called_from(caller).tries([policy(rule), beside]), NONE);
    }
    // A pod need not declare the port that it goes on serving.
    let Planned::Workload(mut undeclared) = planned("web", "app=web") else {
        panic!()
    };
    undeclared.outline.as_mut().unwrap().containers[0]
        .ports
        .clear();
    let said = called_from("shop").tries([policy("on 9000"), Planned::Workload(undeclared)]);
    assert_eq!(said.len(), 1);
}

#[test]
fn a_call_with_a_nodes_address_is_the_nodes_own_unless_a_service_lets_outsiders_in_there() {
    let mut cluster = shop().watched();
    cluster
        .log(2, Some("web"))
        .incoming
        .calls
        .push(call("node", 7300, 0));
    cluster.assert_tries(ingress(&[]), &[]);
    assert_eq!(
        cluster
            .drafts("web", Direction::Incoming)
            .policy
            .spec
            .ingress,
        Some(Vec::new())
    );

    cluster
        .0
        .services
        .values_mut()
        .for_each(|it| it.ports[0].node_port = Port::new(31000));
    cluster.assert_tries(
        ingress(&[]),
        &["ingress: It would cut off the calls from outside the cluster"],
    );
    let drafted = cluster.drafts("web", Direction::Incoming);
    assert_eq!(
        drafted.policy.spec.ingress,
        Some(vec![rule("0.0.0.0/0 on 7300")])
    );
    cluster.assert_tries(drafted.policy, &[]);
}

#[test]
fn a_record_that_is_cut_or_a_sample_is_a_gap_for_both_commands_and_so_is_a_caller_with_no_label() {
    let gaps = |sight: &Sight| Vec::from_iter(sight.notes(Weight::Gap).cloned()).join(" ");
    let input = given([Planned::Policy(ingress(&["app=front"]))]);
    type Change = fn(&mut Cluster);
    let changes: [(Change, &str); 4] = [
        (|_| {}, ""),
        (|it| it.calls(2).is_sample = true, "are a sample"),
        (
            |it| it.log(2, Some("web")).incoming.cut_until = Some(ago(60)),
            "no room for all",
        ),
        (|it| it.stored(2).map.calls = None, "agent.peers is false"),
    ];
    for (change, words) in changes {
        let mut cluster = called_from("shop");
        change(&mut cluster);
        let (view, pods) = (&cluster.0, pods(&cluster));
        let drafted = draft_policy(view, &object("Service", "web"), &pods, Direction::Incoming);
        for sight in [
            drafted.unwrap().unwrap().sight,
            Sight::of_plan(view, &input, &pods, None),
        ] {
            assert!(
                gaps(&sight).contains(words) && gaps(&sight).is_empty() == words.is_empty(),
                "{sight:?}"
            );
        }
    }
    let mut cluster = called_from("shop");
    cluster.0.coverage.unlisted.push(Coverage::SERVICES.into());
    assert!(
        gaps(&cluster.drafts("front", Direction::Outgoing).sight).contains("may not list services")
    );
    let mut cluster = called_from("shop");
    cluster.had_run("job-name=nightly-29000000");
    assert!(
        gaps(&cluster.drafts("web", Direction::Incoming).sight)
            .starts_with("No stable label of CronJob shop/nightly")
    );
}

#[test]
fn a_draft_for_egress_has_the_clusters_dns_or_else_its_port_anywhere() {
    let egress_of = |cluster: &Cluster| {
        cluster
            .drafts("front", Direction::Outgoing)
            .policy
            .spec
            .egress
            .unwrap()
    };
    assert_eq!(
        egress_of(&called_from("shop")),
        [rule("on 53/udp 53"), rule("app=web on 7300")].map(|mut it| {
            it.ports.sort();
            it
        })
    );
    let mut dns = service("kube-dns", 0);
    dns.object.namespace = Some("kube-system".into());
    (dns.ports[0].protocol, dns.ports[0].port) = (Protocol::Udp, port(53));
    dns.ports[0].target = TargetPort::Number(port(5353));
    let cluster = shop()
        .has_pod(2, "kube-system/coredns-1", "10.244.2.53", "app=kube-dns")
        .watched()
        .serves(dns);
    let [PolicyRule { peers, ports }] = &egress_of(&cluster)[..] else {
        panic!()
    };
    assert_eq!(*ports, rule("on 5353 5353/udp").ports);
    let of_system = Selector::exactly(labels(NAMESPACE_LABEL, "kube-system"));
    assert!(
        matches!(&peers[..], [PolicyPeer::Pods { namespaces, pods: Some(_) }] if namespaces.as_deref() == Some(&of_system))
    );
}

/// Workload N has the pods `appN-1` and `appN-2` on the nodes of those numbers. Some share a name, and differ only in another label.
fn workloads(in_bank: &[bool]) -> Cluster {
    let mut cluster = Cluster::of(2);
    cluster.0.policies = shop().0.policies;
    for (number, &is_in_bank) in in_bank.iter().enumerate() {
        let namespace = if is_in_bank && number > 0 {
            "bank"
        } else {
            "shop"
        };
        let labels = |node| {
            format!(
                "app=name{},track=track{number},pod-template-hash={node},app.kubernetes.io/version={node}",
                number / 2
            )
        };
        for node in [1, 2] {
            cluster = cluster.has_pod(
                node,
                &format!("{namespace}/app{number}-{node}"),
                &format!("10.244.{node}.{number}"),
                &labels(node),
            );
        }
        let mut service = Service {
            cluster_ips: vec![[10, 96, 0, number as u8].into()],
            ..service(&format!("app{number}"), 0)
        };
        (service.object.namespace, service.selector) = (
            Some(namespace.into()),
            read_labels(&format!("track=track{number}")),
        );
        service.ports[0].target = TargetPort::Number(port(8080));
        cluster = cluster.serves(service);
    }
    cluster.watched()
}

#[test]
fn a_drafted_policy_passes_check_admits_every_call_that_was_seen_and_denies_every_other() {
    const COUNT: usize = 5;
    const PORTS: [u16; 2] = [8080, 9090];
    // From a workload, to a workload, on a port, and whether through the Service.
    let calls = vec((0..COUNT, 0..COUNT, 0..PORTS.len(), any::<bool>()), 0..12);
    holds_for(
        200,
        (vec(any::<bool>(), COUNT), calls, any::<bool>()),
        |(in_bank, calls, is_egress)| {
            let record = |calls: &mut dyn Iterator<Item = &(usize, usize, usize, bool)>| {
                let mut cluster = workloads(&in_bank);
                for &(from, to, index, is_to_service) in calls {
                    let dialled = match is_to_service && index == 0 {
                        true => call(&format!("10.96.0.{to}"), 80, 0),
                        false => call(&format!("10.244.2.{to}"), PORTS[index], 0),
                    };
                    cluster
                        .log(1, Some(&format!("app{from}")))
                        .outgoing
                        .calls
                        .push(dialled);
                    cluster
                        .log(2, Some(&format!("app{to}")))
                        .incoming
                        .calls
                        .push(call(&format!("10.244.1.{from}"), PORTS[index], 0));
                }
                cluster
            };
            let (cluster, direction) = (
                record(&mut calls.iter()),
                Direction::BOTH[usize::from(is_egress)],
            );
            let drafted = cluster.drafts("app0", direction);
            prop_assert!(drafted.sight.is_whole(), "{:?}", drafted.sight);
            let again = record(&mut calls.iter().rev()).drafts("app0", direction);
            prop_assert_eq!(
                (&drafted.policy, &drafted.remarks),
                (&again.policy, &again.remarks)
            );
            prop_assert_eq!(
                cluster.tries([Planned::Policy(drafted.policy.clone())]),
                NONE
            );

            // The pods of the next rollout have other versions.
            let next = workloads(&in_bank).0.maps["node-1"]
                .clone()
                .unwrap()
                .map
                .pods;
            let next = Vec::from_iter(next.into_iter().map(|mut pod| {
                let labels = Arc::make_mut(Arc::make_mut(&mut pod.ports).labels.as_mut().unwrap());
                labels.extend(read_labels(
                    "pod-template-hash=3,app.kubernetes.io/version=3",
                ));
                pod
            }));
            let end = |number: usize| {
                let pod = next
                    .iter()
                    .find(|it| it.party().name == format!("app{number}"))
                    .unwrap();
                let mut end = End::mapped(pod, "node-1");
                end.pod.iter_mut().for_each(|it| it.name = "");
                end
            };
            let evaluator =
                Evaluator::new([&drafted.policy], cluster.0.policies.namespaces.as_ref());
            let seen =
                BTreeSet::from_iter(calls.iter().map(|&(from, to, index, _)| (from, to, index)));
            let mut has_peers = false;
            for (from, to, index) in (0..COUNT)
                .flat_map(|from| (0..COUNT).flat_map(move |to| [0, 1].map(|it| (from, to, it))))
            {
                let attempt = Attempt {
                    caller: end(from),
                    callee: end(to),
                    protocol: Protocol::Tcp,
                    port: port(PORTS[index]),
                };
                let is_isolated = 0
                    == if direction == Direction::Outgoing {
                        from
                    } else {
                        to
                    };
                let (passage, was_seen) = (
                    evaluator.passage(&attempt),
                    seen.contains(&(from, to, index)),
                );
                prop_assert_eq!(
                    passage.is_admitted(),
                    was_seen || !is_isolated,
                    "{} to {}: {:#?}",
                    from,
                    to,
                    drafted.policy
                );
                prop_assert!(passage.is_admitted() || passage.denial().is_some());
                has_peers |= is_isolated && was_seen;
            }
            Ok(has_peers)
        },
    );
}
