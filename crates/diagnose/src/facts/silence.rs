//! What operators have said that they know: the annotation, `--ignore` and `--ignore-process`.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use portwatch_model::cluster::WorkloadSpec;
use portwatch_model::{
    Finding, Invalid, MAX_IGNORE_BYTES, Owner, Port, PortRange, Program, Protocol, Reason,
    SilenceSource, Silenced, Silencer, printable,
};

/// The parts of a finding that decide whether it is silenced.
#[derive(Clone, Copy, Debug)]
pub struct Topic<'a> {
    pub reason: Reason,
    pub owner: &'a Owner,
    pub protocol: Option<Protocol>,
    pub port: Option<Port>,
}

impl<'a> Topic<'a> {
    pub fn of<P>(finding: &'a Finding<P>) -> Topic<'a> {
        Topic {
            reason: finding.reason,
            owner: &finding.owner,
            protocol: finding.protocol,
            port: finding.port,
        }
    }
}

/// A comma-separated list such as `PortShared, 53/udp, PortConflict:9000-9100`, or `all`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ignore(Arc<[Entry]>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Entry {
    reason: Option<Reason>,
    ports: Option<PortRange>,
    protocol: Option<Protocol>,
}

impl Entry {
    fn parse(text: &str) -> Result<Entry, Invalid> {
        let (reason, ports) = match text.split_once(':') {
            Some((reason, ports)) => (Some(reason.trim()), Some(ports.trim())),
            None if text.eq_ignore_ascii_case("all") => (None, None),
            None if text.starts_with(|first: char| first.is_ascii_digit()) => (None, Some(text)),
            None => (Some(text), None),
        };
        let (ports, protocol) = ports
            .and_then(|text| text.split_once('/'))
            .map_or((ports, None), |(a, b)| (Some(a), Some(b)));
        Ok(Entry {
            reason: reason.map(str::parse).transpose()?,
            ports: ports.map(str::parse).transpose()?,
            protocol: protocol.map(|text| text.trim().parse()).transpose()?,
        })
    }

    fn covers(&self, topic: Topic) -> bool {
        let also = topic.reason.notice_of();
        self.reason
            .is_none_or(|reason| reason == topic.reason || Some(reason) == also)
            && self
                .ports
                .is_none_or(|ports| topic.port.is_some_and(|port| ports.contains(port)))
            && self
                .protocol
                .is_none_or(|protocol| topic.protocol == Some(protocol))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.reason, self.ports) {
            (None, None) => f.write_str("all"),
            (Some(reason), None) => write!(f, "{reason}"),
            (None, Some(ports)) => write!(f, "{ports}"),
            (Some(reason), Some(ports)) => write!(f, "{reason}:{ports}"),
        }?;
        self.protocol.map_or(Ok(()), |it| write!(f, "/{it}"))
    }
}

/// Parses each item of a list. An error quotes its item.
fn list<T>(text: &str, parse: impl Fn(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Invalid> {
    let items = text
        .split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty());
    let quote = |item: &str| printable(item.chars().take(60).collect::<String>().as_bytes());
    items
        .map(|item| {
            parse(item).map_err(|why| Invalid(format!("cannot read \"{}\": {why}", quote(item))))
        })
        .collect()
}

impl FromStr for Ignore {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Ignore, Invalid> {
        list(text, Entry::parse).map(|entries| Ignore(entries.into()))
    }
}

impl Ignore {
    /// Each finding of an object asks for its annotation in turn, and that can have thousands of entries. So the last is kept.
    pub(crate) fn of_annotation(text: &str) -> Result<Ignore, Invalid> {
        thread_local! {
            static LAST: RefCell<(String, Result<Ignore, Invalid>)> = RefCell::new((String::new(), "".parse()));
        }
        if text.len() > MAX_IGNORE_BYTES {
            let limit = MAX_IGNORE_BYTES / 1024;
            return Err(Invalid(format!("it is longer than {limit} KiB")));
        }
        LAST.with_borrow_mut(|last| {
            if last.0 != text {
                *last = (text.into(), text.parse());
            }
            last.1.clone()
        })
    }

    pub fn covers(&self, topic: Topic) -> bool {
        self.0.iter().any(|entry| entry.covers(topic))
    }

    /// The first entry that covers the topic, as a rule of that source.
    pub fn rule(&self, topic: Topic, source: impl FnOnce() -> SilenceSource) -> Option<Silencer> {
        let entry = self.0.iter().find(|entry| entry.covers(topic))?;
        Some(Silencer {
            source: source(),
            entry: entry.to_string(),
        })
    }
}

/// A malformed annotation silences nothing.
pub(crate) fn by_annotation(
    annotation: Option<&str>,
    topic: Topic,
    source: impl FnOnce() -> SilenceSource,
) -> Option<Silencer> {
    Ignore::of_annotation(annotation?).ok()?.rule(topic, source)
}

/// By the workload's own annotation, or the one in its pod template, which its older pods may lack.
pub(crate) fn by_workload(workload: &WorkloadSpec, topic: Topic) -> Option<Silencer> {
    let key = || workload.object.key();
    let of_pods = workload
        .template
        .as_ref()
        .and_then(|it| it.ignore.as_deref());
    by_annotation(workload.ignore.as_deref(), topic, || {
        SilenceSource::Annotation(key())
    })
    .or_else(|| by_annotation(of_pods, topic, || SilenceSource::Template(key())))
}

/// A comma-separated list of host processes or units, each alone or with an entry: `dnsmasq, chronyd:PortShared`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IgnoreProcess(Vec<ProcessEntry>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct ProcessEntry {
    name: String,
    entry: Entry,
}

impl ProcessEntry {
    fn parse(item: &str) -> Result<ProcessEntry, Invalid> {
        let (name, entry) = match item.split_once(':') {
            None => (item, Entry::default()),
            Some(("", _)) => return Err(Invalid("it names no process".into())),
            Some((name, entry)) => (name.trim(), Entry::parse(entry.trim())?),
        };
        let name = name.into();
        Ok(ProcessEntry { name, entry })
    }

    fn covers(&self, topic: Topic) -> bool {
        let (Owner::Host { unit, program }, name) = (topic.owner, self.name.as_str()) else {
            return false;
        };
        let is_unit = |unit: &str| unit == name || unit.strip_suffix(".service") == Some(name);
        let is_program = program.name == name || program.name == Program::cut_name(name);
        (is_program || unit.as_deref().is_some_and(is_unit)) && self.entry.covers(topic)
    }
}

impl fmt::Display for ProcessEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&printable(self.name.as_bytes()))?;
        if self.entry != Entry::default() {
            write!(f, ":{}", self.entry)?;
        }
        Ok(())
    }
}

impl FromStr for IgnoreProcess {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<IgnoreProcess, Invalid> {
        list(text, ProcessEntry::parse).map(IgnoreProcess)
    }
}

/// The settings that silence findings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Silence {
    pub everywhere: Ignore,
    pub processes: IgnoreProcess,
}

impl Silence {
    /// As a map records them. An entry that only a later release can read is passed over.
    pub(crate) fn of_entries(everywhere: &[String], processes: &[String]) -> Silence {
        Silence {
            everywhere: Ignore(everywhere.iter().flat_map(|it| Entry::parse(it)).collect()),
            processes: IgnoreProcess(
                processes
                    .iter()
                    .flat_map(|it| ProcessEntry::parse(it))
                    .collect(),
            ),
        }
    }

    /// The settings for a map, with no findings yet.
    pub(crate) fn recorded(&self) -> Silenced {
        Silenced {
            ignore: self.everywhere.0.iter().map(Entry::to_string).collect(),
            ignore_processes: self.processes.0.iter().map(ToString::to_string).collect(),
            ..Silenced::default()
        }
    }

    /// By these, or by the annotation of the affected pod. A holder cannot hide what it does to others.
    pub fn rule(&self, topic: Topic) -> Option<Silencer> {
        let by_process = || {
            let entry = self.processes.0.iter().find(|it| it.covers(topic))?;
            Some(Silencer {
                source: SilenceSource::IgnoreProcesses,
                entry: entry.to_string(),
            })
        };
        let everywhere = self.everywhere.rule(topic, || SilenceSource::Ignore);
        everywhere.or_else(by_process).or_else(|| by_pod(topic))
    }
}

pub(crate) fn by_pod(topic: Topic) -> Option<Silencer> {
    let pod = topic.owner.pod()?;
    by_annotation(pod.ignore.as_deref(), topic, || {
        SilenceSource::Annotation(pod.object().key())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use portwatch_model::{ObjectRef, Program};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    static RESOLVER: LazyLock<Owner> = LazyLock::new(|| Owner::Host {
        unit: Some("dns.service".into()),
        program: Program::named("systemd-resolve"),
    });

    fn finding(reason: Reason, protocol: Protocol, port: u16) -> Topic<'static> {
        Topic {
            reason,
            owner: &RESOLVER,
            protocol: Some(protocol),
            port: Port::new(port),
        }
    }

    #[test]
    fn entries_cover_what_they_name() {
        let shared = finding(Reason::PortShared, Protocol::Udp, 53);
        for (text, expected) in [
            ("all", true),
            ("portshared", true),
            (" 80 ,\n53, ", true),
            ("53/UDP", true),
            ("PortShared: 50-60/udp", true),
            ("", false),
            ("53/tcp", false),
            ("PortConflict", false),
            ("PortConflict:53", false),
            ("PortShared:54", false),
        ] {
            assert_eq!(
                text.parse::<Ignore>().unwrap().covers(shared),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn one_bad_entry_makes_the_annotation_silence_nothing() {
        let shared = finding(Reason::PortShared, Protocol::Udp, 53);
        let by = |text| by_annotation(Some(text), shared, || SilenceSource::Flag);
        assert!(by("PortShared").is_some() && by("PortShared, PortShard").is_none());
        let complaint = crate::complaint(
            "PortShared, Port\x1bShard",
            ObjectRef::node("node-a"),
            Owner::Unknown,
        )
        .unwrap();
        assert_eq!(
            complaint.worded().problem.message,
            "The annotation portwatch.kube/ignore silences nothing: cannot read \"Port\\x1bShard\": it is not a reason \
             that portwatch reports. List reasons and ports with commas, as in \"PortShared, 53/udp, PortConflict:9000-9100\"."
        );
    }

    #[test]
    fn a_host_process_is_named_by_its_program_or_unit() {
        let shared = finding(Reason::PortShared, Protocol::Udp, 53);
        for (text, expected) in [
            ("systemd-resolved", true),
            ("dns", true),
            ("dns.service:PortShared:53", true),
            ("dns:54", false),
            ("systemd", false),
        ] {
            let silence = Silence {
                processes: text.parse().unwrap(),
                ..Silence::default()
            };
            assert_eq!(silence.rule(shared).is_some(), expected, "{text}");
        }
    }

    #[test]
    fn an_annotation_over_the_limit_is_malformed_even_if_each_entry_is_right() {
        let shared = finding(Reason::PortShared, Protocol::Udp, 53);
        for (extra, is_read) in [(0, true), (1, false)] {
            let text = format!("53{}", ",".repeat(MAX_IGNORE_BYTES - 2 + extra));
            let rule = by_annotation(Some(&text), shared, || SilenceSource::Flag);
            let complaint = crate::complaint(&text, ObjectRef::node("node-a"), Owner::Unknown);
            assert_eq!((rule.is_some(), complaint.is_none()), (is_read, is_read));
        }
    }

    #[test]
    fn settings_are_read_from_a_map_as_they_were_given() {
        let given = Silence {
            everywhere: "ALL, 53/UDP, portshared, PortConflict: 9000-9100/tcp"
                .parse()
                .unwrap(),
            processes: "dnsmasq, dns.service:PortShared:53, chronyd:123/udp"
                .parse()
                .unwrap(),
        };
        let mut recorded = given.recorded();
        recorded.ignore.push("PortHaunted".into());
        assert_eq!(
            Silence::of_entries(&recorded.ignore, &recorded.ignore_processes),
            given
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_error_is_short_printable_text(text in r"[0-9a-zA-Z:,/\- \n\x00-\x1fé\u{202e}]{0,200}") {
            if let Err(Invalid(why)) = text.parse::<Ignore>() {
                prop_assert_eq!(printable(why.as_bytes()), why.as_str());
                prop_assert!(why.len() < 850);
            }
        }

        #[test]
        fn a_range_covers_its_ports_alone(first in 1u16.., last in 1u16.., port in 1u16..) {
            let covers = format!("PortShared:{first}-{last}/tcp").parse::<Ignore>()
                .map(|ignore| ignore.covers(finding(Reason::PortShared, Protocol::Tcp, port)));
            prop_assert_eq!(covers.ok(), (first <= last).then_some(first <= port && port <= last));
        }
    }
}
