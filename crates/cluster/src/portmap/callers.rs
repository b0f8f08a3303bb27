//! Callers and peers, to and from their stored form.

use portwatch_model::{Caller, Peers, PodName, Port, Served};

use super::stored;
use super::text::text;
use crate::time::Stamp;

pub(super) fn write_caller(caller: &Caller) -> String {
    match caller {
        Caller::Within => "within".into(),
        Caller::Node => "node".into(),
        Caller::Address(ip) => ip.to_string(),
    }
}

pub(super) fn read_caller(word: &str) -> Option<Caller> {
    match word {
        "within" => Some(Caller::Within),
        "node" => Some(Caller::Node),
        address => address.parse().ok().map(Caller::Address),
    }
}

pub(super) fn write_peers(peers: &Peers) -> stored::Peers {
    let pod = |pod: &PodName| format!("{}/{}", pod.namespace, pod.name);
    let caller = |(caller, count): &(Caller, u32)| format!("{} {count}", write_caller(caller));
    let served = |it: &Served| stored::Served {
        pod: it.pod.as_ref().map(pod),
        port: it.port.get(),
        callers: it.callers.iter().map(caller).collect(),
        others: it.others,
    };
    stored::Peers {
        read: Stamp(peers.read),
        served: peers.served.iter().map(served).collect(),
        unread: peers.unread.iter().map(pod).collect(),
        host_unread: peers.is_host_unread,
    }
}

pub(super) fn read_peers(peers: stored::Peers) -> Peers {
    let pod = |word: String| {
        let word = text(word);
        let (namespace, name) = word.split_once('/').unwrap_or(("", &word));
        PodName {
            namespace: namespace.into(),
            name: name.into(),
        }
    };
    let served = |it: stored::Served| {
        let (mut callers, mut others) = (Vec::new(), it.others);
        for entry in &it.callers {
            let mut words = entry.split(' ');
            let caller = words.next().and_then(read_caller);
            let count = words.next().and_then(|it| it.parse().ok()).unwrap_or(1);
            match caller {
                Some(caller) => callers.push((caller, count)),
                // A later release may write a form that this one does not know.
                None => others = others.saturating_add(count),
            }
        }
        Some(Served {
            pod: it.pod.map(pod),
            port: Port::new(it.port)?,
            callers,
            others,
        })
    };
    Peers {
        read: peers.read.0,
        served: peers.served.into_iter().filter_map(served).collect(),
        unread: peers.unread.into_iter().map(pod).collect(),
        is_host_unread: peers.host_unread,
        revision: 0,
    }
}
