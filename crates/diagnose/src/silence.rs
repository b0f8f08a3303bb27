//! What operators have said that they know: the annotation, `--ignore` and `--ignore-process`.

use std::str::FromStr;

use portwatch_model::{
    Finding, Invalid, Owner, Port, PortRange, Program, Protocol, Reason, printable,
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
pub struct Ignore(Vec<Entry>);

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
        // Whoever silenced a conflict does not want to hear that it ended.
        let also = (topic.reason == Reason::PortConflictResolved).then_some(Reason::PortConflict);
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
        list(text, Entry::parse).map(Ignore)
    }
}

impl Ignore {
    pub fn covers(&self, topic: Topic) -> bool {
        self.0.iter().any(|entry| entry.covers(topic))
    }

    /// Whether an annotation silences the topic. A malformed one silences nothing.
    pub fn annotation_covers(annotation: Option<&str>, topic: Topic) -> bool {
        annotation
            .and_then(|text| text.parse::<Ignore>().ok())
            .is_some_and(|ignore| ignore.covers(topic))
    }
}

/// A comma-separated list of host processes or units, each alone or with an entry: `dnsmasq, chronyd:PortShared`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IgnoreProcess(Vec<(String, Entry)>);

impl FromStr for IgnoreProcess {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<IgnoreProcess, Invalid> {
        let parse = |item: &str| match item.split_once(':') {
            None => Ok((item.to_owned(), Entry::default())),
            Some(("", _)) => Err(Invalid("it names no process".into())),
            Some((name, entry)) => Ok((name.trim().to_owned(), Entry::parse(entry.trim())?)),
        };
        list(text, parse).map(IgnoreProcess)
    }
}

/// The settings that silence findings.
#[derive(Clone, Debug, Default)]
pub struct Silence {
    pub everywhere: Ignore,
    pub processes: IgnoreProcess,
}

impl Silence {
    /// Only the affected party can silence a finding: a holder cannot hide what it does to others.
    pub fn covers(&self, topic: Topic) -> bool {
        self.everywhere.covers(topic)
            || match topic.owner {
                Owner::Pod { pod, .. } => Ignore::annotation_covers(pod.ignore.as_deref(), topic),
                Owner::Host { unit, program } => self.processes.0.iter().any(|(name, entry)| {
                    let is_unit =
                        |unit: &str| unit == name || unit.strip_suffix(".service") == Some(name);
                    let is_program =
                        program.name == *name || program.name == Program::cut_name(name);
                    (is_program || unit.as_deref().is_some_and(is_unit)) && entry.covers(topic)
                }),
                _ => false,
            }
    }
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
        assert!(!Ignore::annotation_covers(
            Some("PortShared, PortShard"),
            shared
        ));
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
            assert_eq!(silence.covers(shared), expected, "{text}");
        }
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
