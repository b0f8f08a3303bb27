//! A port of a node that no pod or Service has, and an address that nothing has.

use portwatch_model::cluster::Node;
use portwatch_model::{Listener, ObjectKey, Port, Protocol};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::target::Focus;
use super::walk::{Health, Walk};
use crate::Audience;
use crate::answers::sight::blindness;
use crate::wording::phrases::{capitalised, listed};

fn step(object: &ObjectKey, protocol: Protocol, port: Option<Port>) -> Walk {
    let title = port.map(|it| format!("port {it}/{protocol}"));
    Walk::of(
        object,
        title.unwrap_or_default(),
        port.map(|it| (protocol, it)),
    )
}

pub(super) fn of_address(object: &ObjectKey, focus: &Focus) -> Walk {
    let mut walk = step(object, focus.protocol(), focus.ports.port);
    walk.conclude(Health::Unknown, WalkCause::UnknownAddress, None);
    walk
}

pub(super) fn walks(evidence: &Evidence, object: &ObjectKey, focus: &Focus) -> Option<Vec<Walk>> {
    let node = evidence.view.nodes.get(&object.name)?;
    let mut walks = vec![of_port(evidence, object, node, focus)?];
    evidence.add_warnings(&mut walks, |it| {
        it.on.key() == *object && it.port.is_some() && it.port == focus.ports.port
    });
    Some(walks)
}

fn of_port(evidence: &Evidence, object: &ObjectKey, node: &Node, focus: &Focus) -> Option<Walk> {
    let (view, ip, port) = (evidence.view, focus.address?, focus.ports.port?);
    let unknown = |why: &str| {
        let fact = format!("It cannot be judged: {why}.");
        step(object, focus.protocol(), Some(port)).with(
            fact,
            Health::Unknown,
            WalkCause::Unseen,
            None,
        )
    };
    let Some(map) = view.live_map(&node.name) else {
        return Some(unknown("the node has no current port map"));
    };
    let listeners = map.listeners.iter();
    let on_port = Vec::from_iter(
        listeners.filter(|it| focus.ports.takes(it.binding.port, it.binding.protocol)),
    );
    let describe = |it: &Listener| {
        format!(
            "{} listens on {}",
            Audience::EVERYTHING.owner(&it.owner),
            it.binding
        )
    };
    if let Some(listener) = on_port.iter().find(|it| it.binding.address.covers(ip)) {
        let mut walk = step(object, listener.binding.protocol, Some(port));
        walk.facts
            .push(format!("{}.", capitalised(&describe(listener))));
        return Some(walk);
    }
    let is_pooled =
        focus.protocol() == Protocol::Udp && map.pools.iter().any(|it| it.ports.contains(port));
    if is_pooled || focus.protocol() == Protocol::Sctp || blindness(view, node).is_some() {
        return Some(unknown(
            "the node's port map does not have all such sockets",
        ));
    }
    if view.coverage.lacks_services() {
        return Some(unknown(
            "the Services cannot be listed, and one may have this port",
        ));
    }
    let walk = step(object, focus.protocol(), Some(port));
    let Some(nearest) = on_port.first().map(|it| it.binding.address.ip()) else {
        let fact = "Nothing listens on this port there, and it is no hostPort or NodePort.".into();
        let fix = format!(
            "Start the server, or call another port. `kubectl portwatch who {port}` shows which nodes have this one."
        );
        return Some(walk.with(fact, Health::Broken, WalkCause::NoListener, Some(fix)));
    };
    let cause = match nearest {
        _ if nearest.is_loopback() => WalkCause::Loopback,
        _ if nearest.is_ipv4() != ip.is_ipv4() => WalkCause::OtherFamily,
        _ => WalkCause::NoListener,
    };
    let fact = format!(
        "The port is open only at another address: {}.",
        listed(on_port.into_iter().map(describe))
    );
    let fix =
        format!("Listen on {ip} too, if it is safe to expose the port on the node's network.");
    Some(walk.with(fact, Health::Broken, cause, Some(fix)))
}
