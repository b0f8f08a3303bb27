//! The accept queues that have dropped connections, and the UDP sockets in which datagrams wait.

use std::collections::BTreeMap;

use portwatch_model::{AcceptQueue, AcceptQueues, Binding, Protocol};

use crate::sockets::Entry;
use crate::visit::Visit;

/// The most that are read of one namespace.
const MAX_QUEUES: usize = 256;

/// None, at no cost, if no listener has dropped any.
pub(crate) fn read(visit: &Visit, listeners: &[Entry]) -> Option<AcceptQueues> {
    let mut dropping: Vec<_> = listeners.iter().filter(|it| it.queue.drops > 0).collect();
    dropping.first()?;
    dropping.sort_by_key(|it| std::cmp::Reverse(it.queue.waiting));
    let mut all = AcceptQueues {
        overflows: overflows(&visit.read("net/netstat").ok()?)?,
        somaxconn: visit
            .sysctl("core/somaxconn")
            .and_then(|text| text.trim().parse().ok()),
        ..AcceptQueues::default()
    };
    for Entry { binding, queue, .. } in dropping {
        if all.queues.len() < MAX_QUEUES || all.queues.contains_key(binding) {
            let fullest = all
                .queues
                .entry(*binding)
                .or_insert(AcceptQueue { drops: 0, ..*queue });
            fullest.drops = fullest.drops.wrapping_add(queue.drops);
        }
    }
    Some(all)
}

/// Of several sockets on one binding, the fullest.
pub(crate) fn unread(listeners: &[Entry]) -> BTreeMap<Binding, u32> {
    let is_behind = |it: &&Entry| it.binding.protocol == Protocol::Udp && it.queue.waiting > 0;
    let mut behind = Vec::from_iter(listeners.iter().filter(is_behind));
    behind.sort_by_key(|it| std::cmp::Reverse(it.queue.waiting));
    let fullest = behind.into_iter().take(MAX_QUEUES).rev();
    fullest.map(|it| (it.binding, it.queue.waiting)).collect()
}

/// The file has a line of names, and then one of their values.
fn overflows(netstat: &str) -> Option<u64> {
    let mut lines = netstat.lines().filter(|line| line.starts_with("TcpExt:"));
    let mut pairs = lines.next()?.split(' ').zip(lines.next()?.split(' '));
    pairs
        .find(|(name, _)| *name == "ListenOverflows")?
        .1
        .parse()
        .ok()
}
