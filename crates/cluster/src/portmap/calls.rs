//! The record of calls, to and from its stored form. A node has thousands, so each is one short string.

use std::cmp::Reverse;
use std::fmt::Write;
use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::Labels;
use portwatch_model::{
    Call, CallFailure, CallKey, CallList, CallLog, CallParty, Calls, Direction, DropCause, Lease,
    LogOwner, MappedPod, Outcome, PacketDrop, Pause, Protocol, Remote, Time,
};

use super::callers::{read_caller, write_caller};
use super::pods::read_labels;
use super::text::text;
use super::{left_out, stored};
use crate::time::Stamp;

/// `peers` names so many callers of a port, and counts the rest as others.
const MAX_PEERS_PER_PORT: usize = 32;

/// In whole seconds. What a sample saw after its oldest part is negative.
fn age(time: Time, read: Time) -> i128 {
    (i128::from(read.0) - i128::from(time.0)) / 1000
}

fn time_of(age: &str, read: Time) -> Option<Time> {
    let millis = age.parse::<i64>().ok()?.checked_mul(-1000)?;
    Some(Time(read.0.saturating_add_signed(millis)))
}

pub(super) fn write_call(call: &Call, read: Time) -> String {
    let CallKey {
        port,
        protocol,
        remote,
    } = call.key;
    let mut words = match remote {
        Remote::One(caller) => write_caller(&caller),
        Remote::Network(ip) => format!("{ip}/{}", Remote::prefix(ip)),
        Remote::Unnamed => "others".into(),
    };
    let mut add = |word: std::fmt::Arguments| _ = words.write_fmt(word);
    add(format_args!(" {port}"));
    if protocol != Protocol::Tcp {
        add(format_args!("/{protocol}"));
    }
    add(format_args!(" {}", age(call.last, read)));
    if call.open > 0 {
        add(format_args!(" open={}", call.open));
    }
    if call.tried < call.last {
        add(format_args!(" tried={}", age(call.tried, read)));
    }
    if let Some(failure) = &call.failure {
        let (outcome, since) = (failure.outcome.as_str(), age(failure.since, read));
        add(format_args!(" failed={outcome} since={since}"));
        if let Some(worked) = failure.worked {
            add(format_args!(" worked={}", age(worked, read)));
        }
        if let Some(drop) = failure.drop {
            let place = if drop.is_in_pod { " in-pod" } else { "" };
            add(format_args!(" drop={}{place}", drop.cause.as_str()));
        }
        if failure.is_lasting {
            add(format_args!(" lasting"));
        }
    }
    words
}

pub(super) fn read_outcome(name: &str) -> Option<Outcome> {
    Outcome::ALL.into_iter().find(|it| it.as_str() == name)
}

pub(super) fn read_drop(name: &str, is_in_pod: bool) -> PacketDrop {
    let cause = DropCause::ALL.into_iter().find(|it| it.as_str() == name);
    PacketDrop {
        cause: cause.unwrap_or(DropCause::Unspecified),
        is_in_pod,
    }
}

/// Words that a later release has added are passed over.
fn read_call(entry: &str, read: Time) -> Option<Call> {
    let mut words = entry.split(' ');
    let (remote, port, last) = (words.next()?, words.next()?, time_of(words.next()?, read)?);
    let remote = match remote.split_once('/') {
        Some((ip, _)) => Remote::Network(ip.parse().ok()?),
        None if remote == "others" => Remote::Unnamed,
        None => Remote::One(read_caller(remote)?),
    };
    let (port, protocol) = port.split_once('/').unwrap_or((port, "tcp"));
    let has = |flag| words.clone().any(|it| it == flag);
    let value = |name| {
        words
            .clone()
            .find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    };
    let failure = |outcome: &str| {
        Some(Box::new(CallFailure {
            outcome: read_outcome(outcome)?,
            drop: value("drop").map(|it| read_drop(it, has("in-pod"))),
            since: time_of(value("since")?, read)?,
            worked: value("worked").and_then(|it| time_of(it, read)),
            is_lasting: has("lasting"),
        }))
    };
    Some(Call {
        key: CallKey {
            port: port.parse().ok()?,
            protocol: protocol.parse().ok()?,
            remote,
        },
        open: value("open").map_or(Ok(0), str::parse).ok()?,
        last,
        tried: value("tried").map_or(Some(last), |it| time_of(it, read))?,
        failure: match value("failed") {
            Some(outcome) => Some(failure(outcome)?),
            None => None,
        },
    })
}

pub(super) fn write_lease(lease: &Lease, read: Time) -> String {
    let until = lease.until.map(|it| format!(" {}", age(it, read)));
    format!(
        "{} {}{}",
        lease.ip,
        age(lease.from, read),
        until.unwrap_or_default()
    )
}

fn read_lease(entry: &str, read: Time) -> Option<Lease> {
    let mut words = entry.split(' ');
    Some(Lease {
        ip: words.next()?.parse::<IpAddr>().ok()?,
        from: time_of(words.next()?, read)?,
        until: words.next().and_then(|it| time_of(it, read)),
    })
}

/// Without its labels, addresses and calls.
pub(super) fn heading(log: &CallLog) -> stored::CallLog {
    let party = log.owner.party();
    let bare = party
        .filter(|it| it.kind.is_none())
        .map(|it| it.name.as_str());
    stored::CallLog {
        namespace: party.map(|it| it.namespace.clone()),
        workload: party.and_then(|it| Some(format!("{}/{}", it.kind.as_ref()?, it.name))),
        pod: log.owner.pod().or(bare).map(String::from),
        labels: None,
        departed: matches!(log.owner, LogOwner::Departed(_)),
        host_network: log.host_network,
        nat: log.has_nat,
        unread: log.is_unread,
        addresses: Vec::new(),
        incoming: Vec::new(),
        outgoing: Vec::new(),
        incoming_cut: log.incoming.cut_until.map(Stamp),
        outgoing_cut: log.outgoing.cut_until.map(Stamp),
    }
}

/// The labels that `podPorts` has of a log's pod.
fn mapped_labels<'a>(owner: &LogOwner, pods: &'a [MappedPod]) -> Option<&'a Arc<Labels>> {
    let key = owner.namespace().zip(owner.pod())?;
    let index = pods.binary_search_by(|it| it.key().cmp(&key)).ok()?;
    pods[index].ports.labels.as_ref()
}

pub(super) fn write(calls: &Calls, pods: &[MappedPod]) -> stored::Calls {
    let list = |list: &CallList| {
        list.calls
            .iter()
            .map(|it| write_call(it, calls.read))
            .collect()
    };
    let log = |log: &CallLog| stored::CallLog {
        labels: log
            .labels
            .as_ref()
            .filter(|it| mapped_labels(&log.owner, pods) != Some(it))
            .map(|it| Labels::clone(it)),
        addresses: log
            .leases
            .iter()
            .map(|it| write_lease(it, calls.read))
            .collect(),
        incoming: list(&log.incoming),
        outgoing: list(&log.outgoing),
        ..heading(log)
    };
    let pause = |it: &Pause| stored::Pause {
        from: Stamp(it.from),
        until: Stamp(it.until),
    };
    stored::Calls {
        since: Stamp(calls.since),
        read: Stamp(calls.read),
        sample: calls.is_sample,
        pauses: calls.pauses.iter().map(pause).collect(),
        cuts: left_out::write_history_cuts(&calls.cuts),
        logs: calls.logs.iter().map(log).collect(),
    }
}

fn read_owner(log: &mut stored::CallLog) -> LogOwner {
    let Some(namespace) = log.namespace.take().map(text) else {
        return LogOwner::Node;
    };
    let (pod, workload) = (log.pod.take().map(text), log.workload.take().map(text));
    let (kind, name) = match workload.as_deref().and_then(|it| it.split_once('/')) {
        Some((kind, name)) => (Some(kind.into()), name.into()),
        None => (None, pod.clone().unwrap_or_default()),
    };
    let party = CallParty {
        namespace,
        kind,
        name,
    };
    match pod.filter(|_| !log.departed) {
        Some(pod) => LogOwner::Pod(party, pod),
        None => LogOwner::Departed(party),
    }
}

pub(super) fn read(calls: stored::Calls, pods: &[MappedPod]) -> Calls {
    let read = calls.read.0;
    let list = |entries: &[String], cut: Option<Stamp>| {
        let mut calls = Vec::with_capacity(entries.len());
        calls.extend(entries.iter().filter_map(|it| read_call(it, read)));
        calls.sort_by_key(|it| it.key);
        // A later release may write a form that this one does not know.
        let unknown = (calls.len() < entries.len()).then_some(read);
        CallList {
            cut_until: cut.map(|it| it.0).max(unknown),
            calls,
        }
    };
    let log = |mut log: stored::CallLog| {
        let (owner, labels) = (read_owner(&mut log), log.labels.map(read_labels));
        CallLog {
            labels: labels.or_else(|| mapped_labels(&owner, pods).cloned()),
            owner,
            host_network: log.host_network,
            has_nat: log.nat,
            is_unread: log.unread,
            leases: log
                .addresses
                .iter()
                .filter_map(|it| read_lease(it, read))
                .collect(),
            incoming: list(&log.incoming, log.incoming_cut),
            outgoing: list(&log.outgoing, log.outgoing_cut),
        }
    };
    let mut logs = Vec::from_iter(calls.logs.into_iter().map(log));
    logs.sort_by(|a, b| a.owner.cmp(&b.owner));
    let pause = |it: &stored::Pause| Pause {
        from: it.from.0,
        until: it.until.0,
    };
    Calls {
        since: calls.since.0,
        read,
        is_sample: calls.sample,
        pauses: calls.pauses.iter().map(pause).collect(),
        logs,
        cuts: left_out::read_history_cuts(calls.cuts, None),
        revision: 0,
    }
}

/// The connections that are open now, by their callees.
pub(super) fn write_peers(calls: &Calls) -> stored::Peers {
    let mut peers = stored::Peers {
        read: Stamp(calls.read),
        served: Vec::new(),
        unread: Vec::new(),
        host_unread: false,
    };
    for log in calls
        .logs
        .iter()
        .filter(|it| !matches!(it.owner, LogOwner::Departed(_)))
    {
        let pod = log.owner.namespace().zip(log.owner.pod());
        let pod = pod.map(|(namespace, name)| format!("{namespace}/{name}"));
        let list = log.list(Direction::Incoming);
        match &pod {
            _ if !log.is_unread && list.cut_until.is_none() => {}
            Some(pod) => peers.unread.push(pod.clone()),
            None => peers.host_unread = true,
        }
        let mut open = Vec::from_iter(list.calls.iter().filter(|it| it.open > 0));
        open.sort_by_key(|it| (it.key.port, Reverse(it.open)));
        for on_port in open.chunk_by(|a, b| a.key.port == b.key.port) {
            let mut served = stored::Served {
                pod: pod.clone(),
                port: on_port[0].key.port.get(),
                callers: Vec::new(),
                others: 0,
            };
            for call in on_port {
                match call.key.remote {
                    Remote::One(caller) if served.callers.len() < MAX_PEERS_PER_PORT => served
                        .callers
                        .push(format!("{} {}", write_caller(&caller), call.open)),
                    _ => served.others = served.others.saturating_add(call.open),
                }
            }
            peers.served.push(served);
        }
    }
    peers
}
