//! What `why` is asked about, as people type it or copy it from an error message.
//!
//! The text may hold a password. So only a host and a port are kept of it, and no error quotes it.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use portwatch_diagnose::answers::{PortFilter, candidates};
use portwatch_model::{ObjectKind, Port, Protocol};

use crate::kubectl::object_name::{ObjectName, spells};

const EXPECTED: &str = "expected just an address, a host name, a URL or KIND/NAME, such as 10.96.4.7:5432, db.shop:5432 or service/db";

/// The TCP ports of URLs that name none.
const SCHEMES: [(&[&str], u16); 9] = [
    (&["http", "ws"], 80),
    (&["https", "wss"], 443),
    (&["mysql", "mariadb"], 3306),
    (&["nats"], 4222),
    (&["postgres", "postgresql"], 5432),
    (&["amqps"], 5671),
    (&["amqp"], 5672),
    (&["redis", "rediss"], 6379),
    (&["mongodb"], 27017),
];

/// What is asked about, and at which port.
#[derive(Debug)]
pub(super) struct Destination {
    pub(super) place: Place,
    pub(super) ports: PortFilter,
}

/// The forms of a [`Destination`].
#[derive(Debug)]
pub(super) enum Place {
    /// It has a kind.
    Object(ObjectName),
    Address(IpAddr),
    /// A name in DNS, or that of an object of any kind.
    Host(String),
    Ingress(String),
    /// The name of a configuration of these kinds, or of a webhook in one.
    Webhooks(Vec<ObjectKind>, String),
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Destination, String> {
        let is_around = |it: char| it.is_whitespace() || "\"'`,".contains(it);
        let text = text.trim_matches(is_around);
        // Go puts a colon after an address.
        let text = text
            .strip_suffix(':')
            .filter(|it| !it.ends_with(':'))
            .unwrap_or(text);
        let text = text.trim_matches(is_around);
        // This is a whole line of a log, or libpq's settings, which have a password too.
        let start = text.split(['/', '?', ';', ':']).next().unwrap_or_default();
        if text.contains(char::is_whitespace) || start.contains('=') {
            return Err(EXPECTED.into());
        }
        if let Some((scheme, rest)) = text.split_once("://").filter(|(it, _)| is_scheme(it)) {
            return url(scheme, rest);
        }
        let (text, protocol) = without_protocol(text);
        let mut destination = match text.split_once('/') {
            _ if text.contains('@') => host(authority(text)?)?,
            // Java writes `db.shop/10.96.4.7:5432`, and `db.shop/<unresolved>:5432`.
            Some((_, address)) if address.parse::<SocketAddr>().is_ok() => host(address)?,
            Some((name, rest)) if let Some(port) = rest.strip_prefix("<unresolved>") => {
                host(&format!("{name}{port}"))?
            }
            Some((kind, name)) if is_kind(kind) => object(kind, name)?,
            _ => host(authority(text)?)?,
        };
        destination.ports.protocol = protocol;
        Ok(destination)
    }
}

/// `53/udp` ends it.
fn without_protocol(text: &str) -> (&str, Option<Protocol>) {
    let has_port = |it: &str| {
        it.rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<Port>().is_ok())
    };
    match text.rsplit_once('/') {
        Some((rest, protocol))
            if has_port(rest)
                && let Ok(protocol) = protocol.parse() =>
        {
            (rest, Some(protocol))
        }
        _ => (text, None),
    }
}

fn is_scheme(text: &str) -> bool {
    checked(&text.trim_start_matches("jdbc:").replace('+', "")).is_ok()
}

fn url(scheme: &str, rest: &str) -> Result<Destination, String> {
    // As in `jdbc:postgresql` and `postgresql+psycopg`.
    let scheme = scheme.to_lowercase();
    let scheme = scheme.trim_start_matches("jdbc:").split('+').next();
    // gRPC writes `dns:///db.shop:5432`.
    let rest = rest
        .strip_prefix('/')
        .filter(|_| scheme == Some("dns"))
        .unwrap_or(rest);
    let mut destination = host(authority(rest)?)?;
    let usual = SCHEMES
        .iter()
        .find(|(names, _)| scheme.is_some_and(|it| names.contains(&it)));
    let PortFilter { port, protocol } = &mut destination.ports;
    *port = port.or(usual.and_then(|(_, port)| Port::new(*port)));
    *protocol = port.map(|_| {
        if scheme == Some("udp") {
            Protocol::Udp
        } else {
            Protocol::Tcp
        }
    });
    Ok(destination)
}

/// What is between the user and the path. JDBC begins its settings with a semicolon.
fn authority(text: &str) -> Result<&str, String> {
    let (authority, rest) = text.split_at(text.find(['/', '?', '#', ';']).unwrap_or(text.len()));
    if rest.contains('@') {
        return Err("there is an @ after a /, ?, # or ;, so the host cannot be told from a password; give just the host and the port".into());
    }
    Ok(authority.rsplit('@').next().unwrap_or_default())
}

fn host(text: &str) -> Result<Destination, String> {
    // Go writes `10.244.1.5:41234->10.96.4.7:5432`, and some clients take a list of servers.
    let all = text.rsplit("->").next().unwrap_or_default().split(',');
    let mut each = all.clone().map(one_host).collect::<Result<Vec<_>, _>>()?;
    match each.pop() {
        Some(only) if each.is_empty() => Ok(only),
        _ => {
            let hosts = Vec::from_iter(all.map(String::from));
            Err(format!(
                "that names several hosts; try {}",
                candidates(&hosts)
            ))
        }
    }
}

fn one_host(text: &str) -> Result<Destination, String> {
    let (name, ports) = match text.parse::<IpAddr>().is_ok() || text.ends_with(']') {
        true => (text, PortFilter::default()),
        false => with_port(text)?,
    };
    let bare = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let place = match bare.unwrap_or(name).parse::<IpAddr>() {
        Ok(ip) => Place::Address(ip.to_canonical()),
        Err(_) => Place::Host(checked(name.strip_suffix('.').unwrap_or(name))?.to_lowercase()),
    };
    Ok(Destination { place, ports })
}

fn with_port(text: &str) -> Result<(&str, PortFilter), String> {
    let Some((name, port)) = text.rsplit_once(':') else {
        return Ok((text, PortFilter::default()));
    };
    let port = port
        .parse()
        .map_err(|_| "the port after the colon must be a number from 1 to 65535")?;
    let ports = PortFilter {
        port: Some(port),
        protocol: None,
    };
    Ok((name, ports))
}

fn checked(name: &str) -> Result<&str, String> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
    let is_name = !name.is_empty() && name.chars().all(is_allowed);
    is_name.then_some(name).ok_or_else(|| EXPECTED.into())
}

fn webhook_kinds(word: &str) -> Vec<ObjectKind> {
    let is_either = ["webhook", "webhooks"].contains(&word.to_lowercase().as_str());
    let kinds = [ObjectKind::ValidatingWebhooks, ObjectKind::MutatingWebhooks];
    Vec::from_iter(kinds.into_iter().filter(|it| is_either || spells(word, it)))
}

/// A word with a dot or a port is a host that has a path, unless it is a kind with its group.
fn is_kind(word: &str) -> bool {
    let is_known = format!("{word}/name").parse::<ObjectName>().is_ok()
        || spells(word, &ObjectKind::Ingress)
        || !webhook_kinds(word).is_empty();
    checked(word).is_ok() && (is_known || !word.contains('.'))
}

fn object(kind: &str, rest: &str) -> Result<Destination, String> {
    let (name, ports) = with_port(rest)?;
    let (name, webhooks) = (checked(name)?, webhook_kinds(kind));
    let place = if spells(kind, &ObjectKind::Ingress) {
        Place::Ingress(name.into())
    } else if !webhooks.is_empty() {
        Place::Webhooks(webhooks, name.into())
    } else {
        let place = Place::Object(format!("{kind}/{name}").parse()?);
        return Ok(Destination { place, ports });
    };
    match ports.port {
        Some(_) => Err(
            "an Ingress or a webhook names its Services' ports itself; leave the port out".into(),
        ),
        None => Ok(Destination { place, ports }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let Destination { place, ports } = match text.parse() {
            Ok(destination) => destination,
            Err(error) => return error,
        };
        let place = match place {
            Place::Object(it) => format!("{} {}", it.kind.unwrap(), it.name),
            Place::Address(ip) => format!("address {ip}"),
            Place::Host(name) => format!("host {name}"),
            Place::Ingress(name) => format!("ingress {name}"),
            Place::Webhooks(kinds, name) => format!("webhooks({}) {name}", kinds.len()),
        };
        let port = ports.port.map(|it| format!(" {it}")).unwrap_or_default();
        let protocol = ports.protocol.map(|it| format!("/{it}"));
        place + &port + &protocol.unwrap_or_default()
    }

    #[test]
    fn each_form_of_an_error_message_is_read() {
        for (text, expected) in [
            ("10.96.4.7", "address 10.96.4.7"),
            ("10.96.4.7:5432:", "address 10.96.4.7 5432"),
            ("10.96.0.10:53/udp", "address 10.96.0.10 53/udp"),
            (
                "10.244.1.5:41234->10.96.4.7:5432:",
                "address 10.96.4.7 5432",
            ),
            ("[fd00::7]:5432", "address fd00::7 5432"),
            ("fd00::", "address fd00::"),
            ("[fd00::7]", "address fd00::7"),
            ("[::ffff:10.96.4.7]:80", "address 10.96.4.7 80"),
            ("db.shop/10.96.4.7:5432", "address 10.96.4.7 5432"),
            ("/[fd00:0:0:0:0:0:0:7]:5432", "address fd00::7 5432"),
            ("db.shop/<unresolved>:5432", "host db.shop 5432"),
            (
                " DB.shop.svc.cluster.local.:5432\r",
                "host db.shop.svc.cluster.local 5432",
            ),
            ("db.shop:8080/health", "host db.shop 8080"),
            (
                "\"https://hook.shop.svc:443/validate?timeout=10s\":",
                "host hook.shop.svc 443/tcp",
            ),
            ("http://web.shop", "host web.shop 80/tcp"),
            ("http://[fd00::7]/", "address fd00::7 80/tcp"),
            ("jdbc:postgresql://db.shop/orders", "host db.shop 5432/tcp"),
            ("dns:///api.shop:9000", "host api.shop 9000/tcp"),
            ("udp://statsd:8125", "host statsd 8125/udp"),
            ("other://db.shop", "host db.shop"),
            ("svc/db:5432", "Service db 5432"),
            ("svc/dns:53/UDP", "Service dns 53/udp"),
            ("svc/udp", "Service udp"),
            ("deployments.apps/web", "Deployment web"),
            ("ing/web", "ingress web"),
            ("ingresses.networking.k8s.io/web", "ingress web"),
            (
                "webhook/check.shop.example",
                "webhooks(2) check.shop.example",
            ),
            ("MutatingWebhookConfiguration/check", "webhooks(1) check"),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("", "expected just an address"),
            (
                "dial tcp 10.96.4.7:5432: i/o timeout",
                "expected just an address",
            ),
            ("db:0", "from 1 to 65535"),
            ("svc/db:http", "from 1 to 65535"),
            ("shop/db", "give a namespace with -n"),
            ("ingress/web:80", "leave the port out"),
            (
                "mongodb://u:p@db-0.db:27017,db-1.db:27017/x",
                "`why db-0.db:27017`, `why db-1.db:27017`",
            ),
        ] {
            assert!(read(text).contains(expected), "{text}: {}", read(text));
        }
    }

    #[test]
    fn nothing_of_a_password_is_kept_or_quoted() {
        let forms = [
            "postgres://app:_@db.shop:5432/orders",
            "redis://:_@db.shop",
            "app:_@db.shop:5432",
            "app:_@tcp(db.shop:3306)/orders",
            "postgres://db.shop/orders?user=app&password=_",
            "jdbc:sqlserver://db.shop:1433;password=_",
            "host=db.shop password=_",
        ];
        let marks = [
            "", "@", "/", ":", "#", "?", ";", ",", " ", "%40", "->", "://", "/tcp", "ü",
        ];
        for form in forms {
            for (first, second) in marks.iter().flat_map(|a| marks.map(|b| (a, b))) {
                for password in [
                    format!("4711{first}sesame{second}4711"),
                    format!("sesame{first}4711{second}sesame"),
                ] {
                    let text = form.replace('_', &password);
                    let kept = read(&text);
                    assert!(
                        !kept.contains("sesame") && !kept.contains("4711"),
                        "{text}: {kept}"
                    );
                }
            }
        }
        assert_eq!(
            read("postgres://app:p@ss:w%2F@db.shop/orders"),
            "host db.shop 5432/tcp"
        );
    }
}
