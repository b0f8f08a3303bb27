//! One namespace does all that it may on a node, beside a small one.

use std::collections::BTreeSet;
use std::sync::Arc;

use portwatch_cluster::{load_snapshot, stored_status};
use portwatch_model::cluster::ClusterView;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::drawn::holds_for;
use super::incidents::{Incident, Party, play};
use super::stage::*;
use crate::answers::{Asked, Sight, open_findings};

const LARGE: &str = "large";
const MAP_BYTES: usize = 256 * 1024;

/// What the large namespace has. Each count but the first two is for one pod.
#[derive(Clone, Debug, Default)]
struct Load {
    running: u16,
    finished: u16,
    name_bytes: usize,
    labels: usize,
    annotation_bytes: usize,
    /// Whether its pods differ in their labels, annotations and ports.
    is_varied: bool,
    declared: u16,
    host_ports: u16,
    listeners: u16,
    failed_binds: u16,
    closed_ports: u16,
}

/// Up to what the API server takes: names of 253 bytes, annotations of 256 KiB, and objects of about a megabyte.
fn loads() -> impl Strategy<Value = Load> {
    let of_objects = (
        select(&[1, 10, 30][..]),
        select(&[0, 0, 300][..]),
        select(&[8, 253][..]),
        select(&[1, 26, 26, 10_000][..]),
        select(&[0, 1024, 256 * 1024][..]),
        any::<bool>(),
    );
    let of_ports = (
        select(&[0, 0, 30_000][..]),
        select(&[0, 0, 200][..]),
        select(&[0, 70, 300][..]),
        select(&[0, 11][..]),
        select(&[0, 7][..]),
    );
    (of_objects, of_ports).prop_map(|(objects, ports)| {
        let (running, finished, name_bytes, labels, annotation_bytes, is_varied) = objects;
        let (declared, host_ports, listeners, failed_binds, closed_ports) = ports;
        Load {
            running,
            finished,
            name_bytes,
            labels,
            annotation_bytes,
            is_varied,
            declared,
            host_ports,
            listeners,
            failed_binds,
            closed_ports,
        }
    })
}

impl Load {
    /// As the watch gives it. Only the first pod is as large as it can be before it is trimmed, since that is slow to make.
    fn shape(&self, pod: &mut Pod, number: u16) {
        let variant = if self.is_varied { number } else { 0 };
        let most = |count: usize, after_trimming: usize| {
            if number == 0 {
                count
            } else {
                count.min(after_trimming)
            }
        };
        let id = Arc::make_mut(&mut pod.id);
        (id.namespace, id.name) = (LARGE.into(), format!("{number:x<0$}", self.name_bytes));
        let labels =
            (0..most(self.labels, 40)).map(|it| (format!("label-{it}"), format!("{variant:v<63}")));
        id.labels = Arc::new(labels.collect());
        id.ignore = (self.annotation_bytes > 0)
            .then(|| format!("{variant}{}", "&".repeat(self.annotation_bytes - 3)).into());
        pod.ips = vec![[10, 245, (number >> 8) as u8, number as u8].into()];
        if !pod.finished {
            let first = 11_000 + number * self.host_ports;
            (first..first + self.host_ports).for_each(|port| declare(pod, port, Some(port)));
            (0..most(self.declared.into(), 1100))
                .for_each(|it| declare(pod, 30_000 + variant + it as u16, None));
        }
        pod.trim();
    }

    /// It takes the same time whatever the load is.
    fn put_on(&self, stage: &mut Stage) {
        let mut actors = Vec::new();
        stage.all_at_once(|stage| {
            for number in 0..self.running + self.finished {
                let actor = stage.pod(&format!("large-{number}"), |pod| {
                    pod.finished = number >= self.running;
                    pod.containers[0].running_since.take_if(|_| pod.finished);
                    self.shape(pod, number);
                });
                match number < self.running {
                    true => actors.push(actor),
                    false => _ = stage.kernel.networks.remove(&actor.netns),
                }
            }
        });
        for (number, actor) in (0..).zip(&actors) {
            let first = 1000 + if self.is_varied { number } else { 0 };
            for port in first..first + self.listeners {
                stage.listen(actor, &format!("tcp 0.0.0.0:{port}"));
            }
            let loser = stage.child(actor);
            for port in 1..=self.failed_binds {
                stage.refuse(&loser, &format!("tcp 0.0.0.0:{port}"), BindError::Denied);
            }
            stage.exit(&loser, Exit::Failed);
        }
        for _ in 0..4 {
            for (number, actor) in actors.iter().enumerate() {
                for port in 900..900 + self.closed_ports {
                    stage.call(
                        actor.netns,
                        &format!("tcp 10.245.0.{number}:{port}"),
                        "10.245.0.0",
                    );
                }
            }
            stage.pass(5.0);
        }
    }
}

/// Puts the map in the view as a reader gets it, and gives its bytes in the API server.
fn store(view: &mut ClusterView) -> usize {
    let status = json!(stored_status(
        view.last_map("node-a").unwrap(),
        view.now,
        false
    ));
    let saved = json!({"format": 1, "savedAt": status["heartbeat"], "nodes": [{"name": "node-a", "portMap": status}]});
    view.maps = load_snapshot(saved.to_string().as_bytes()).unwrap().maps;
    status.to_string().replace('&', "\\u0026").len()
}

/// The cluster after the incident, the bytes of its map, and the findings and Events that are not the large namespace's.
fn beside(load: &Load, incident: Incident) -> (ClusterView, usize, BTreeSet<FindingKey>) {
    let mut stage = Stage::new();
    stage.stores_maps = false;
    load.put_on(&mut stage);
    let mut view = play(incident, &mut stage, &Party::VICTIM, &Party::OTHER);
    let bytes = store(&mut view);
    let open = open_findings(&view)
        .into_iter()
        .map(|it| it.found.draft.worded());
    let all = open.chain(stage.events.iter().map(|it| Finding::clone(&it.finding)));
    let small = all.filter(|it| it.on.namespace.as_deref() != Some(LARGE));
    let small = small.map(|it| it.key()).collect();
    (view, bytes, small)
}

#[test]
fn the_map_keeps_its_size_and_a_small_namespace_its_findings_whatever_a_large_one_does() {
    holds_for(
        16,
        (loads(), select(Incident::all())),
        |(load, incident)| {
            let (crowded, bytes, small) = beside(&load, incident);
            prop_assert!(bytes <= MAP_BYTES, "{bytes}");
            prop_assert!(!small.is_empty());
            prop_assert_eq!(small, beside(&Load::default(), incident).2);
            let map = crowded.last_map("node-a").unwrap();
            prop_assert_eq!(
                map.left_out
                    .count(Some(Party::VICTIM.namespace), &Part::ALL),
                0
            );
            Ok(bytes > MAP_BYTES - 16 * 1024)
        },
    );
}

#[test]
fn what_is_cut_gives_no_all_clear_but_only_in_its_own_namespace() {
    let load = Load {
        finished: 250,
        name_bytes: 253,
        labels: 26,
        annotation_bytes: 1024,
        is_varied: true,
        ..Load::default()
    };
    let (mut view, ..) = beside(&load, Incident::LostPort);
    for (namespace, is_whole) in [
        (None, false),
        (Some(LARGE), false),
        (Some(Party::VICTIM.namespace), true),
    ] {
        view.coverage.namespace = namespace.map(String::from);
        assert_eq!(
            Sight::of(&view, Asked::Findings(None)).is_whole(),
            is_whole,
            "{namespace:?}"
        );
    }
}

#[test]
fn one_slip_on_many_pods_is_one_finding_that_stays_on_its_pod() {
    let mut stage = Stage::new();
    let mut run = |name: &str, namespace: &str, annotation: &str| {
        stage.pod(name, |pod| {
            let id = Arc::make_mut(&mut pod.id);
            (id.namespace, id.ignore) = (namespace.into(), Some(annotation.into()));
        })
    };
    (0..30)
        .rev()
        .for_each(|number| _ = run(&format!("job-{number:02}"), "ci", "true"));
    run("other-slip", "ci", "yes");
    run("other-namespace", "shop", "true");
    assert_eq!(stage.said(Reason::InvalidIgnore).len(), 3);
    let findings = stage.map().findings;
    let [joined] = Vec::from_iter(
        findings
            .iter()
            .map(|it| &it.finding)
            .filter(|it| it.others > 0),
    )[..] else {
        panic!("{findings:?}")
    };
    assert_eq!(joined.on.name, "job-29");
    assert!(
        joined
            .problem
            .message
            .ends_with("The same holds for at least 29 other pods of this namespace.")
    );
}

#[test]
fn the_listeners_that_are_read_have_a_total_and_a_small_pod_is_read_whole() {
    let mut stage = Stage::new();
    let small = stage.pod("small", |_| {});
    (1..=200).for_each(|port| _ = stage.listen(&small, &format!("tcp 0.0.0.0:{port}")));
    // They come one after another, so the first had room for all of theirs.
    for number in 0..12 {
        let hoarder = stage.pod(&format!("hoarder-{number}"), |pod| {
            Arc::make_mut(&mut pod.id).namespace = LARGE.into()
        });
        (1..=4000).for_each(|port| _ = stage.listen(&hoarder, &format!("tcp 0.0.0.0:{port}")));
        stage.pass(if number % 4 == 3 { 5.0 } else { 0.0 });
    }
    stage.pass(5.0);
    assert!(
        (16_384..=32_768).contains(&stage.kernel.sockets_read()),
        "{}",
        stage.kernel.sockets_read()
    );
    let map = stage.map();
    let ports = &map.pod("ns", "small").unwrap().ports;
    assert_eq!((ports.is_partial, ports.ports.len()), (false, 200));
    assert_eq!(
        map.left_out.count(Some(LARGE), &[Part::PodPorts]),
        12 * (4000 - 256)
    );
}

#[test]
fn a_namespace_that_fills_the_room_for_conflicts_leaves_some_for_another() {
    let mut stage = Stage::new();
    Load {
        running: 60,
        name_bytes: 8,
        failed_binds: 10,
        ..Load::default()
    }
    .put_on(&mut stage);
    assert!(stage.tracker.stats().reports_dropped > 0 && stage.open(Reason::BindFailed) > 500);
    play(
        Incident::LostPort,
        &mut stage,
        &Party::VICTIM,
        &Party::OTHER,
    );
    assert_eq!(stage.said(Reason::PortConflict).len(), 1);
}
