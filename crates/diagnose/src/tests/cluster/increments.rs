//! The controller runs only the rules that a change concerns, and must find what a fresh look would.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;

use super::fleet::{address_on, headless, web};
use super::*;
use crate::runners::cluster::continued_findings;
use crate::tests::drawn::holds_for;
use crate::{Judge, Silence, Silencing, Topic};

/// How many things about the cluster can be switched.
const SWITCHES: u32 = 27;

/// A cluster of two nodes in which each bit of `bits` switches one thing.
fn cluster(bits: u32) -> Cluster {
    let mut remaining = 0..SWITCHES;
    let mut is_on = || bits >> remaining.next().unwrap() & 1 == 1;
    let ports = |is_wrong, is_silent| match (is_wrong, is_silent) {
        (true, _) => &["0.0.0.0:7301"][..],
        (false, true) => &["=none:7300"],
        (false, false) => &["=0.0.0.0:7300"],
    };
    let mut it = Cluster::fleet(&[ports(is_on(), is_on()), ports(is_on(), is_on())]);
    let mut service = web("7300");
    service.ignore = [
        is_on().then(|| "ServicePortUnserved".into()),
        is_on().then(|| "malformed".into()),
    ]
    .into_iter()
    .flatten()
    .next();
    service.ports[0].node_port = is_on().then(|| port(31000));
    if is_on() {
        let (name, target) = ("other".into(), TargetPort::Number(port(7301)));
        service.ports.push(ServicePort {
            name,
            port: port(81),
            node_port: None,
            target,
            ..service.ports[0].clone()
        });
    }
    let mut edge = workload("Deployment", "edge", 2, &[tcp(8080)]);
    edge.ignore = is_on().then(|| "49500".into());
    edge.is_deleted = is_on();
    let pending = PendingPod {
        pod: pod("", "waiting"),
        template: *edge.template.clone().unwrap(),
        since: NOW,
        lacks_ports: true,
    };
    let edge_pod = || in_pod("Deployment", "edge-1");
    let changes: [&dyn Fn(Cluster) -> Cluster; 17] = [
        &|it| it.behind(service.clone()),
        &|it| it.behind(headless("7300")),
        &|it| it.refuse(&[1], 7300),
        &|it| it.refuse(&[2], 7300),
        &|it| {
            it.map(1, |map| {
                map.refusals
                    .iter_mut()
                    .for_each(|it| it.callers = vec![Caller::Address(address_on(9))])
            })
        },
        &|it| it.map(2, |map| map.pods.push(caller())),
        &|it| it.listens(1, "0.0.0.0:31000", on_host("config")),
        &|it| it.risks(1, Reason::PortInNodePortRange, 31000, on_host("kube-proxy")),
        &|it| it.risks(2, Reason::PortInEphemeralRange, 49500, edge_pod()),
        &|it| it.runs(edge.clone()),
        &|it| it.claims(1, tcp(8080), pod("", "squatter")),
        &|it| it.map(2, |map| map.ephemeral.range = "1024-65535".parse().unwrap()),
        &|mut it| {
            it.0.pending
                .insert(pending.pod.uid.clone(), pending.clone());
            it
        },
        &|mut it| {
            it.0.slices
                .iter_mut()
                .flatten()
                .for_each(|(_, slice)| slice.endpoints.truncate(1));
            it
        },
        &|it| {
            it.node(1, |node| {
                node.taints.push(Taint {
                    key: "busy".into(),
                    value: String::new(),
                    effect: "NoSchedule".into(),
                })
            })
        },
        &|it| it.node(2, |node| node.is_down = true),
        // It goes stale while the test runs.
        &|mut it| {
            it.stored(1).heartbeat = NOW.before(STALE_AFTER - Duration::from_secs(50));
            it
        },
    ];
    for change in changes {
        it = if is_on() { change(it) } else { it };
    }
    it
}

fn caller() -> MappedPod {
    let ports = PodPorts {
        namespace: "trade".into(),
        ..PodPorts::default()
    };
    MappedPod {
        name: "caller".into(),
        ip: Some(address_on(9)),
        second_ip: None,
        ports: ports.into(),
    }
}

fn differing<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter()
        .map(|key| (key, old.get(key), new.get(key)))
        .filter(|(_, old, new)| old != new)
}

/// As the watches report it.
fn touched(old: &ClusterView, new: &ClusterView) -> Touched {
    let mut touched = Touched::default();
    for (name, before, after) in differing(&old.nodes, &new.nodes) {
        touched.node(before, after, new.last_map(name));
    }
    for (name, ..) in differing(&old.maps, &new.maps) {
        touched.map(old.last_map(name), new.last_map(name));
    }
    differing(&old.services, &new.services)
        .for_each(|(_, before, after)| touched.service(before, after));
    for (key, before, after) in
        differing(old.slices.as_ref().unwrap(), new.slices.as_ref().unwrap())
    {
        touched.slice(new, key, before, after);
    }
    for (_, before, after) in differing(&old.workloads, &new.workloads) {
        before
            .into_iter()
            .chain(after)
            .for_each(|it| touched.workload(it));
    }
    touched
        .aspects
        .extend((old.pending != new.pending).then_some(Aspect::Pending));
    touched
}

#[test]
fn after_any_changes_the_controller_has_what_a_fresh_look_finds() {
    let steps = proptest::collection::vec((0..SWITCHES, 0..3_u64), 12);
    let reasons = std::cell::RefCell::new(BTreeSet::new());
    holds_for(300, (any::<u32>(), steps), |(mut bits, steps)| {
        let (mut judge, mut view, mut changes) =
            (Judge::new(Silence::default()), cluster(bits).0, 0);
        judge.find(&view, Touched::default());
        judge.pass(&view);
        for (switch, wait) in steps {
            bits ^= 1 << switch;
            let mut next = cluster(bits).0;
            // The Service is new when the test begins, so its risks wait for it to settle.
            next.services.values_mut().for_each(|it| it.changed = NOW);
            next.now = view.now + Duration::from_secs(5 + 10 * wait);
            judge.find(&next, touched(&view, &next));
            changes += judge.pass(&next).changes.len();
            let (fresh, silencing) = (
                continued_findings(&next, judge.ledger()),
                Silencing::of(&next),
            );
            let loud = fresh
                .iter()
                .map(|it| &it.draft)
                .filter(|it| silencing.rule(Topic::of(it)).is_none());
            let open = BTreeSet::from_iter(judge.ledger().open().map(|it| it.finding.key()));
            prop_assert_eq!(
                open,
                BTreeSet::from_iter(loud.map(|it| it.key())),
                "switch {}",
                switch
            );
            reasons
                .borrow_mut()
                .extend(fresh.iter().map(|it| it.draft.reason));
            view = next;
        }
        Ok(changes > 2)
    });
    assert_eq!(
        reasons.into_inner().len(),
        10,
        "every reason of the controller but HostPortUndeclared"
    );
}

#[test]
fn a_change_that_no_finding_depends_on_leads_to_no_work() {
    let before = Cluster::fleet(&[&["0.0.0.0:7301", "0.0.0.0:7302"]]).behind(web("7300"));
    let mut judge = Judge::new(Silence::default());
    judge.find(&before.0, Touched::default());
    assert_eq!(judge.pass(&before.0).changes.len(), 1);
    let mut after = before.clone().behind(headless("7302"));
    after.0.now = NOW + Duration::from_secs(60);
    after.stored(1).heartbeat = after.0.now;
    judge.find(&after.0, touched(&before.0, &after.0));
    assert!(!judge.pass(&after.0).has_news);
}
