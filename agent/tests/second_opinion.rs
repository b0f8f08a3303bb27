//! What policies admit, against network-config-analyzer. `tests/policies/run` has that judge the sets, and runs this.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_cluster::{Room, read_manifests};
use portwatch_diagnose::{Attempt, Doubt, End, Evaluator, Member};
use portwatch_model::cluster::Planned;
use portwatch_model::{Port, Protocol};
use serde::Deserialize;

/// Pods and policies, with the analyzer's verdicts on the calls between all pods and addresses.
#[derive(Deserialize)]
struct Set {
    seed: u32,
    objects: serde_json::Value,
    addresses: Vec<IpAddr>,
    ports: Vec<u16>,
    admitted: BTreeSet<String>,
}

/// How the calls came out.
#[derive(Debug, Default)]
struct Tally {
    admitted: usize,
    denied: usize,
    /// An ipBlock may have the pod's address. That is up to the network plugin, and the analyzer matches no pod by one.
    left_to_the_plugin: usize,
    differences: Vec<String>,
}

#[expect(clippy::unwrap_used, reason = "a test may panic")]
fn compare(set: &Set, tally: &mut Tally) {
    let text = set.objects.to_string();
    let manifests = read_manifests(text.as_bytes(), "default", &mut Room::default()).unwrap();
    let (mut namespaces, mut policies, mut ends) = (BTreeMap::new(), Vec::new(), Vec::new());
    for it in &manifests.planned {
        match &it.planned {
            Planned::Namespace(object, labels) => {
                _ = namespaces.insert(object.name.clone(), labels.clone())
            }
            Planned::Policy(policy) => policies.push(policy),
            Planned::Workload(pod) => {
                let (namespace, outline) =
                    (pod.object.namespace.as_deref(), pod.outline.as_deref());
                let end = End {
                    pod: Some(Member::planned(namespace.unwrap(), outline.unwrap())),
                    ..End::at(IpAddr::from([10, 1, 0, 5]))
                };
                ends.push((pod.object.name.clone(), end));
            }
            Planned::Service(_) | Planned::Referrer(_) => {}
        }
    }
    ends.extend(
        set.addresses
            .iter()
            .map(|it| (it.to_string(), End::at(*it))),
    );
    let evaluator = Evaluator::new(policies, Some(&namespaces));
    let pairs = ends.iter().flat_map(|a| ends.iter().map(move |b| (a, b)));
    let pairs = pairs.filter(|(a, b)| a.0 != b.0 && (a.1.pod.is_some() || b.1.pod.is_some()));
    for ((from, caller), (to, callee)) in pairs {
        for protocol in [Protocol::Tcp, Protocol::Udp, Protocol::Sctp] {
            for port in set.ports.iter().map(|it| Port::new(*it).unwrap()) {
                let passage = evaluator.passage(&Attempt {
                    caller: *caller,
                    callee: *callee,
                    protocol,
                    port,
                });
                let call = format!("{from} {to} {port}/{protocol}");
                match (
                    passage.denial().is_some(),
                    passage.doubt(),
                    set.admitted.contains(&call),
                ) {
                    (false, None, true) => tally.admitted += 1,
                    (true, _, false) => tally.denied += 1,
                    (false, Some((_, Doubt::PodInBlock)), false) => tally.left_to_the_plugin += 1,
                    (.., theirs) => tally.differences.push(format!(
                        "set {}, {call}: the analyzer admits it: {theirs}",
                        set.seed
                    )),
                }
            }
        }
    }
}

#[test]
#[ignore = "needs the analyzer's verdicts; tests/policies/run makes them"]
fn the_analyzer_agrees_on_every_call_of_every_set() {
    let verdicts = std::fs::read_to_string(std::env::var("ANALYZED").unwrap()).unwrap();
    let mut tally = Tally::default();
    for line in verdicts.lines() {
        compare(&serde_json::from_str(line).unwrap(), &mut tally);
    }
    let (sets, differences) = (verdicts.lines().count(), tally.differences.len());
    tally
        .differences
        .dedup_by(|a, b| a.split(',').next() == b.split(',').next());
    println!(
        "{sets} sets, {differences} differences, of which the first of each set is listed: {tally:#?}"
    );
    assert!(sets >= 1000 && differences == 0);
    assert!(tally.denied > tally.admitted / 10 && tally.admitted > tally.denied / 10);
}
