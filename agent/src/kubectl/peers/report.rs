//! The answer of `peers` as a table, as JSON and as a drawing.

use portwatch_diagnose::answers::{Asking, CallState, Peer, PeerName, Peers, Unread};
use portwatch_diagnose::span;
use portwatch_model::{Direction, ObjectKey, Outcome, Remote, Time};
use serde_json::{Value, json};

use crate::output::json::{object_json, timestamp};
use crate::output::mermaid::{Arrow, flowchart};
use crate::output::table::Table;
use crate::output::terminal::Terminal;
use crate::output::{joined, nothing, port_name};

/// One answer, with its question.
pub(super) struct Report<'a> {
    pub(super) answer: &'a Peers,
    /// None for the whole namespace.
    pub(super) object: Option<ObjectKey>,
    pub(super) namespace: &'a str,
    pub(super) asking: Asking,
    pub(super) now: Time,
}

fn network(ip: std::net::IpAddr) -> String {
    format!("{ip}/{}", Remote::prefix(ip))
}

fn name(peer: &PeerName) -> String {
    match peer {
        PeerName::Object(party) => party.to_string(),
        PeerName::Node(name) => format!("node {name}"),
        PeerName::Address(ip) => ip.to_string(),
        PeerName::Network(ip) => network(*ip),
        PeerName::Within => "the pod itself or its mesh proxy".into(),
        PeerName::Others => "others".into(),
    }
}

fn state(state: CallState) -> String {
    let failure = match state {
        CallState::Worked => return "ok".into(),
        CallState::Unproven => return "unknown".into(),
        CallState::Failed(failure) => failure,
    };
    let verb = if failure.is_lasting {
        "failing"
    } else {
        "failed"
    };
    let drop = failure.drop.map(|it| format!(" ({})", it.cause.as_str()));
    format!(
        "{verb}: {}{}",
        failure.outcome.as_str(),
        drop.unwrap_or_default()
    )
}

fn peer_json(peer: &Peer) -> Value {
    let (kind, namespace, name) = match &peer.name {
        PeerName::Object(it) => (it.kind.as_str(), it.namespace.clone(), it.name.clone()),
        PeerName::Node(name) => ("Node", None, Some(name.clone())),
        PeerName::Address(ip) => ("Address", None, Some(ip.to_string())),
        PeerName::Network(ip) => ("Network", None, Some(network(*ip))),
        PeerName::Within => ("Self", None, None),
        PeerName::Others => ("Others", None, None),
    };
    let (outcome, failure) = match peer.state {
        CallState::Worked => (Some(Outcome::Connected), None),
        CallState::Unproven => (None, None),
        CallState::Failed(failure) => (Some(failure.outcome), Some(failure)),
    };
    let mut row = json!({
        "direction": peer.direction.as_str(),
        "port": peer.port.get(),
        "protocol": peer.protocol.as_str(),
        "peer": {"kind": kind, "namespace": namespace, "name": name},
        "connections": peer.connections,
        "pods": peer.pods,
        "last": timestamp(peer.last),
        "outcome": outcome.map(Outcome::as_str),
        "failing": failure.is_some_and(|it| it.is_lasting),
        "drop": failure.and_then(|it| it.drop).map(|it| it.cause.as_str()),
    });
    if let Some(own) = &peer.own {
        row["object"] = json!({"kind": own.kind, "namespace": own.namespace, "name": own.name});
    }
    row
}

impl Report<'_> {
    /// Why the answer is not complete.
    pub(super) fn gaps(&self) -> impl Iterator<Item = String> {
        self.answer.coverage.gaps(self.now).map(|(_, it)| it)
    }

    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        let paused = self.answer.coverage.pause();
        let lacks_udp =
            self.asking.direction != Some(Direction::Incoming) && self.asking.protocol.is_none();
        let udp = lacks_udp.then(|| {
            "Outgoing UDP calls, such as those to DNS, are listed only where they are dropped."
                .into()
        });
        paused.into_iter().chain(udp)
    }

    fn since(&self) -> Time {
        self.answer.coverage.since.unwrap_or(self.now)
    }

    pub(super) fn json(&self, read: Time) -> Value {
        let namespace = || json!({"kind": "Namespace", "namespace": null, "name": self.namespace});
        let unread = &self.answer.coverage.unread;
        json!({
            "object": self.object.as_ref().map_or_else(namespace, object_json),
            "read": timestamp(read),
            "since": timestamp(self.since()),
            "complete": self.answer.is_complete(),
            "sample": unread.contains_key(&Unread::Sample) || unread.contains_key(&Unread::Udp),
            "peers": Value::from_iter(self.answer.peers.iter().map(peer_json)),
        })
    }

    pub(super) fn text(&self, read: Time, is_wide: bool) -> String {
        let age = span(self.now.since(read));
        let watched = read.since(self.since());
        let watched = match self.asking.since {
            _ if self.answer.coverage.unread.contains_key(&Unread::Sample) => {
                "That is a sample.".into()
            }
            Some(asked) if asked < watched => format!("This covers the preceding {}.", span(asked)),
            _ => format!(
                "Calls had been watched for {} by then, since {}.",
                span(watched),
                self.since().of_day()
            ),
        };
        match self.answer.peers[..] {
            [] if self.answer.is_complete() => {
                nothing(&format!("No connections, as of {age} ago. {watched}"))
            }
            [] => nothing(&format!(
                "No connections among those that were seen, as of {age} ago. {watched}"
            )),
            _ => {
                let footer = format!("\nAs of {age} ago. {watched}\n");
                self.table(is_wide) + &Terminal::stdout().wrap(&footer)
            }
        }
    }

    /// The caller and the callee.
    fn ends(&self, peer: &Peer) -> (String, String) {
        let own = match (&peer.own, &self.object) {
            (Some(party), _) => party.to_string(),
            (None, Some(it)) if it.namespace.is_empty() => format!("node {}", it.name),
            (None, Some(it)) => format!(
                "{} {}/{}",
                it.kind.as_str().to_lowercase(),
                it.namespace,
                it.name
            ),
            (None, None) => String::new(),
        };
        let other = match peer.name {
            PeerName::Within => own.clone(),
            _ => name(&peer.name),
        };
        match peer.direction {
            Direction::Incoming => (other, own),
            Direction::Outgoing => (own, other),
        }
    }

    fn table(&self, is_wide: bool) -> String {
        let mut table = Table::new([
            "FROM",
            "TO",
            "PORT",
            "PEER",
            "CONNECTIONS",
            "PODS",
            "LAST",
            "STATE",
        ])
        .hide_unless(self.object.is_none(), &["FROM", "TO"])
        .hide_unless(self.object.is_some(), &["PEER", "PODS"]);
        for peer in &self.answer.peers {
            let pods = match peer.pods.len() {
                count @ 1.. if !is_wide => count.to_string(),
                _ => joined(&peer.pods, ","),
            };
            let last = match peer.connections {
                0 => format!("{} ago", span(self.now.since(peer.last))),
                _ => "open".into(),
            };
            let ((from, to), port) = (self.ends(peer), port_name(peer.port, peer.protocol));
            let connections = peer.connections.to_string();
            table.add(
                [
                    from,
                    to,
                    port,
                    name(&peer.name),
                    connections,
                    pods,
                    last,
                    state(peer.state),
                ],
                None,
            );
        }
        table.render()
    }

    pub(super) fn drawing(&self) -> String {
        let arrow = |peer: &Peer| {
            let ((from, to), port) = (self.ends(peer), port_name(peer.port, peer.protocol));
            let (label, is_dashed) = match peer.state {
                CallState::Failed(failure) => {
                    (format!("{port}, {}", failure.outcome.as_str()), true)
                }
                _ => (port, false),
            };
            Arrow {
                from,
                to,
                label,
                is_dashed,
            }
        };
        flowchart(&Vec::from_iter(self.answer.peers.iter().map(arrow)))
    }
}
