//! A tenant chooses how large its objects are, up to a megabyte each. This is what a watch keeps of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::{NetworkPolicy, Template, WorkloadSpec};
use crate::pod::REVISION_LABELS;
use crate::{Container, Pod, PodRef};

/// A longer ignore annotation is malformed.
pub const MAX_IGNORE_BYTES: usize = 16 * 1024;
/// Of one pod in a map, as JSON.
const LABEL_BYTES: usize = 2048;
/// The longest label: a prefix of 253 bytes, a slash, a name and a value of 63 each, and their quotes.
const LONGEST_LABEL: usize = 253 + 1 + 63 + 63 + QUOTES;
const QUOTES: usize = r#""":"","#.len();
/// No object or host has a longer name. The API server does not check that where one is referred to.
const NAME_BYTES: usize = 253;
const MAX_CONTAINERS: usize = 64;
const MAX_DECLARED_PORTS: usize = 1000;
/// The words of all a pod's exec probes. No program's name is known beyond that many bytes.
const MAX_PROBE_WORDS: usize = 256;
const WORD_BYTES: usize = 64;

fn shorten(text: &mut String, bytes: usize) {
    text.truncate(text.ceil_char_boundary(bytes));
    text.shrink_to_fit();
}

/// One that was too long still is.
fn trim_ignore(annotation: &mut Option<String>) {
    annotation
        .iter_mut()
        .for_each(|text| shorten(text, MAX_IGNORE_BYTES + 1));
}

fn first_labels(labels: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut bytes = 0;
    let first = labels.iter().take_while(|(key, value)| {
        bytes += key.len() + value.len() + QUOTES;
        bytes <= LABEL_BYTES
    });
    first.map(|(key, it)| (key.clone(), it.clone())).collect()
}

/// Whether a label that a map or a watch lacks of a pod may have been cut. They are cut from the end of their order.
pub fn may_have_lost(labels: &BTreeMap<String, String>, key: &str) -> bool {
    let bytes: usize = labels
        .iter()
        .map(|(key, value)| key.len() + value.len() + QUOTES)
        .sum();
    let mut in_order = labels
        .keys()
        .filter(|it| !REVISION_LABELS.contains(&it.as_str()));
    bytes + LONGEST_LABEL > LABEL_BYTES
        && in_order.next_back().is_none_or(|last| last.as_str() < key)
}

/// Keeps so many items, in their order, and takes that off `room`.
fn keep<T>(items: &mut Vec<T>, room: &mut usize) {
    items.truncate(*room);
    items.shrink_to_fit();
    *room -= items.len();
}

impl PodRef {
    /// Those that a map has room for, and its revision.
    pub fn mapped_labels(&self) -> BTreeMap<String, String> {
        let revisions = REVISION_LABELS
            .iter()
            .filter_map(|key| self.labels.get_key_value(*key));
        let mut kept = first_labels(&self.labels);
        kept.extend(revisions.map(|(key, value)| (key.clone(), value.clone())));
        kept
    }

    /// Whether it has the label, or may have had it before its labels were cut.
    pub fn may_have_label(&self, key: &str, value: &str) -> bool {
        match self.labels.get(key) {
            Some(own) => own == value,
            None => may_have_lost(&self.labels, key),
        }
    }

    /// Drops what a watch neither reads nor publishes.
    pub fn trim(&mut self) {
        self.labels = self.mapped_labels().into();
        if let Some(text) = &mut self.ignore {
            *text = text[..text.ceil_char_boundary(MAX_IGNORE_BYTES + 1)].into();
        }
        shorten(&mut self.uid.0, NAME_BYTES);
        if let Some(workload) = &mut self.workload {
            let mut kind = workload.kind.as_str().to_string();
            let names = [&mut kind, &mut workload.name, &mut workload.api_version];
            for name in names.into_iter().chain(&mut workload.uid) {
                shorten(name, NAME_BYTES);
            }
            workload.kind = kind.as_str().into();
        }
    }
}

impl Pod {
    /// Fits it to the caps, and notes the ports that this leaves out.
    pub fn trim(&mut self) {
        Arc::make_mut(&mut self.id).trim();
        let (ports, host_ports) = self.count_ports();
        self.trim_containers();
        let mut room_on_host = MAX_DECLARED_PORTS;
        let mut room_inside = MAX_DECLARED_PORTS.saturating_sub(host_ports);
        let mut words = MAX_PROBE_WORDS;
        for container in &mut self.containers {
            container.ports.retain(|port| {
                let room = match port.host_port {
                    Some(_) => &mut room_on_host,
                    None => &mut room_inside,
                };
                room.checked_sub(1).inspect(|left| *room = *left).is_some()
            });
            container.ports.shrink_to_fit();
            for probe in &mut container.probes {
                keep(&mut probe.command, &mut words);
                probe
                    .command
                    .iter_mut()
                    .for_each(|it| shorten(it, WORD_BYTES));
                probe.host.iter_mut().for_each(|it| shorten(it, NAME_BYTES));
            }
        }
        let (kept, kept_on_host) = self.count_ports();
        self.has_ports_cut = kept < ports;
        self.host_ports_cut = (host_ports - kept_on_host) as u32;
    }

    /// All, and those on the host.
    fn count_ports(&self) -> (usize, usize) {
        let ports = || self.containers.iter().flat_map(|it| &it.ports);
        let on_host = ports().filter(|it| it.host_port.is_some());
        (ports().count(), on_host.count())
    }

    /// Those that run are kept first, and then those that will.
    fn trim_containers(&mut self) {
        if self.containers.len() > MAX_CONTAINERS {
            let rank = |it: &Container| (it.running_since.is_none(), !it.kind.is_lasting());
            self.containers.sort_by_key(rank);
            let mut rest = self.containers.drain(MAX_CONTAINERS..);
            self.is_marked_unready |= rest.any(|it| it.kind.is_lasting() && !it.ready);
        }
        self.containers.shrink_to_fit();
    }
}

impl Template {
    /// Its labels are compared only with those that a map has of a pod.
    pub fn trim(&mut self) {
        self.labels = first_labels(&self.labels);
        trim_ignore(&mut self.ignore);
    }
}

impl NetworkPolicy {
    pub fn trimmed(mut self) -> NetworkPolicy {
        trim_ignore(&mut self.ignore);
        self.spec.trim();
        self
    }
}

impl WorkloadSpec {
    pub fn trimmed(mut self) -> WorkloadSpec {
        trim_ignore(&mut self.ignore);
        self.template.iter_mut().for_each(|it| it.trim());
        if let Some(servers) = &mut self.servers {
            servers.labels = first_labels(&servers.labels);
        }
        self
    }

    /// With its annotations, its parent and nothing else.
    pub fn for_silencing(self) -> WorkloadSpec {
        let template = Template {
            ignore: self.template.and_then(|it| it.ignore),
            ..Template::default()
        };
        let bare = WorkloadSpec {
            parent: self.parent,
            ignore: self.ignore,
            ..WorkloadSpec::single(self.object, Some(template))
        };
        bare.trimmed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        ContainerKind, DEPLOYMENT_REVISION_LABEL, DeclaredPort, Port, Protocol, Time, Workload,
    };

    #[test]
    fn a_trimmed_pod_is_small_and_keeps_its_revision_and_all_that_its_map_had() {
        let many = (0..10_000).map(|it| (format!("label-{it}"), "value".into()));
        let revision = (DEPLOYMENT_REVISION_LABEL.into(), "5d8f".into());
        let long = "é".repeat(100_000);
        let mut pod = PodRef {
            labels: Arc::new(many.chain([revision]).collect()),
            ignore: Some(long.as_str().into()),
            workload: Some(Workload {
                kind: long.as_str().into(),
                name: long.clone(),
                api_version: long.clone(),
                uid: Some(long),
            }),
            ..PodRef::default()
        };
        let mapped = pod.mapped_labels();
        pod.trim();
        assert_eq!(pod.revision(), Some("5d8f"));
        assert!((2..200).contains(&mapped.len()) && *pod.labels == mapped);
        assert_eq!(pod.ignore.unwrap().len(), MAX_IGNORE_BYTES + 2);
        assert!(format!("{:?}", pod.workload).len() < 5 * NAME_BYTES);
    }

    #[test]
    fn only_a_label_that_sorts_after_a_full_set_may_have_been_cut() {
        let with = |count| {
            let labels = (0..count).map(|it| (format!("label-{it:03}"), "value".into()));
            let mut pod = PodRef {
                labels: Arc::new(labels.collect()),
                ..PodRef::default()
            };
            pod.trim();
            [
                ("label-000", "value"),
                ("label-000", "other"),
                ("app", "web"),
                ("name", "web"),
            ]
            .map(|(key, value)| pod.may_have_label(key, value))
        };
        assert_eq!(with(10), [true, false, false, false]);
        assert_eq!(with(500), [true, false, false, true]);
    }

    fn container(ports: std::ops::Range<u16>, is_on_host: bool) -> Container {
        let declared = |port| DeclaredPort {
            name: String::new(),
            protocol: Protocol::Tcp,
            container_port: port,
            host_port: is_on_host.then_some(port),
            host_ip: None,
        };
        Container {
            name: String::new(),
            kind: ContainerKind::Regular,
            ports: ports.filter_map(Port::new).map(declared).collect(),
            probes: Vec::new(),
            id: None,
            running_since: None,
            started: true,
            ready: true,
            restarts: 0,
            restarts_always: true,
            runs_once: false,
            last_run: None,
        }
    }

    fn trimmed(containers: Vec<Container>) -> Pod {
        let mut pod = Pod::named(Default::default());
        pod.containers = containers;
        pod.trim();
        pod
    }

    #[test]
    fn host_ports_are_kept_before_others_and_those_left_out_are_counted() {
        for (inside, on_host, kept, has_ports_cut, cut) in [
            (990, 10, (1000, 10), false, 0),
            (30_000, 10, (1000, 10), true, 0),
            (10, 30_000, (1000, 1000), true, 29_000),
        ] {
            let pod = trimmed(vec![
                container(1..inside + 1, false),
                container(1..on_host + 1, true),
            ]);
            let seen = (pod.count_ports(), pod.has_ports_cut, pod.host_ports_cut);
            assert_eq!(seen, (kept, has_ports_cut, cut));
        }
    }

    #[test]
    fn a_container_that_runs_is_kept_and_one_that_is_left_out_still_makes_its_pod_unready() {
        let mut all = vec![container(80..81, true); 100];
        (all[98].ready, all[99].running_since) = (false, Some(Time(1)));
        let pod = trimmed(all);
        assert_eq!((pod.containers.len(), pod.host_ports_cut), (64, 36));
        assert!(pod.containers[0].running_since.is_some() && !pod.is_ready());
    }
}
