//! What calls find at the sockets of some pods, and why that may not be known.

use std::collections::BTreeSet;

use portwatch_model::{Pod, Protocol};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::target::Focus;
use super::walk::{Health, Walk};
use crate::Audience;
use crate::facts::routes::{Backend, MAP_LAG, Outcome, SETTLING, turned_away};
use crate::facts::serving::{Gap, Miss, describe, listener_for};
use crate::wording::phrases::{listed, name_nodes};

impl Evidence<'_> {
    /// `The pods listen on tcp 0.0.0.0:7301 (container main, process java).` None if they listen nowhere that is known.
    pub(super) fn listeners(&self, pods: &[&Pod]) -> Option<String> {
        let mapped = pods.iter().filter_map(|it| {
            self.view
                .live_map(&it.node)?
                .pod(&it.id.namespace, &it.id.name)
        });
        let open = mapped
            .flat_map(|it| &it.ports.ports)
            .filter(|it| it.binding().is_some());
        let open = BTreeSet::from_iter(open.map(|it| describe(it, &Audience::EVERYTHING)));
        let who = if pods.len() == 1 {
            "The pod listens"
        } else {
            "The pods listen"
        };
        (!open.is_empty()).then(|| format!("{who} on {}.", listed(open.into_iter())))
    }

    /// Whether the pod may have opened the port since its node's map was written.
    fn may_be_outdated(&self, backend: &Backend) -> bool {
        let Some((Ok(stored), miss)) = self.view.maps.get(backend.node).zip(backend.miss()) else {
            return false;
        };
        // A pod that is not Ready says itself that it has not come up.
        let ready = self.pod(backend.pod).filter(|it| it.is_ready());
        let containers = ready.into_iter().flat_map(|it| &it.containers);
        let was_starting = containers
            .filter_map(|it| it.running_since)
            .any(|since| stored.heartbeat.since(since) < SETTLING);
        let is_expected =
            miss.gap == Gap::Nowhere || miss.gap == Gap::Elsewhere && miss.declarer.is_some();
        is_expected
            && was_starting
            && backend.refusal.is_none()
            && self.view.now.since(stored.heartbeat) < MAP_LAG
    }

    /// Adds what calls to these pods find. Gives the nearest miss, which is the caller's to judge.
    pub(super) fn follow<'b>(
        &self,
        walk: &mut Walk,
        backends: &[&'b Backend<'b>],
        focus: &Focus,
    ) -> Option<&'b Miss> {
        let ports = listed(
            BTreeSet::from_iter(backends.iter().map(|it| it.called.port.to_string())).into_iter(),
        );
        let (unsure, sure): (Vec<&Backend>, Vec<_>) = backends
            .iter()
            .partition(|it| !it.is_known() || self.may_be_outdated(it));
        let (serving, missing): (Vec<&Backend>, Vec<_>) =
            sure.iter().partition(|it| it.is_served());
        let nearest = missing
            .iter()
            .filter_map(|it| it.miss())
            .min_by_key(|it| it.gap);
        let count = format!("{} of {} listen on {ports}", serving.len(), backends.len());
        let listener = serving
            .iter()
            .find_map(|it| listener_for(it.ports?, it.called));
        match (nearest, listener) {
            (Some(miss), _) if let Some(others) = self.other_listeners(miss, &missing, focus) => {
                walk.facts.push(format!("{count}. {others}"))
            }
            (Some(miss), _) => {
                let who = match missing.len() {
                    1 => format!("Pod {} listens", missing[0].pod),
                    all if all == backends.len() => "They listen".into(),
                    _ => format!(
                        "Pods {} listen",
                        listed(missing.iter().map(|it| it.pod.into()))
                    ),
                };
                let closed = if miss.gap == Gap::Closed {
                    " The port was open, and has closed."
                } else {
                    ""
                };
                walk.facts.push(format!(
                    "{count}. {who} {}.{closed}",
                    miss.place(&Audience::EVERYTHING)
                ));
            }
            (None, Some(listener)) => walk.facts.push(format!(
                "{count}, at {}.",
                describe(listener, &Audience::EVERYTHING)
            )),
            (None, None) if !serving.is_empty() => walk.facts.push(format!("{count}.")),
            (None, None) => {}
        }
        walk.facts.extend(
            turned_away(backends.iter().copied(), &self.names)
                .map(|it| it.sentence(&Audience::EVERYTHING)),
        );
        if let Some(first) = unsure.first() {
            let (cause, why) = self.doubt(first, &unsure);
            walk.facts.push(format!(
                "{} of {} cannot be judged: {why}.",
                unsure.len(),
                backends.len()
            ));
            walk.conclude(Health::Unknown, cause, None);
        }
        nearest
    }

    /// Whoever names a closed port is told of all that is open, also where nothing comes near.
    fn other_listeners(&self, miss: &Miss, missing: &[&Backend], focus: &Focus) -> Option<String> {
        let pods = missing.iter().filter_map(|it| self.pod(it.pod));
        let pods = Vec::from_iter(
            pods.filter(|it| it.containers.iter().any(|it| it.running_since.is_some())),
        );
        self.listeners(&pods)
            .filter(|_| focus.has_port() && !miss.has_open())
    }

    fn doubt(&self, first: &Backend, all: &[&Backend]) -> (WalkCause, String) {
        let nodes = Vec::from_iter(all.iter().map(|it| it.node));
        match first.outcome {
            _ if first.called.protocol == Protocol::Sctp => (
                WalkCause::Unseen,
                "portwatch does not read SCTP sockets".into(),
            ),
            _ if nodes.iter().any(|it| self.is_silent(it)) => {
                (WalkCause::Unseen, self.unmapped(first.pod, &nodes))
            }
            _ if first.pod.is_empty() => (
                WalkCause::Unseen,
                format!("{} is no pod of this namespace", first.called.address.ip()),
            ),
            Outcome::Redirected => (
                WalkCause::Mesh,
                format!(
                    "pod {} has no listener for it, but a mesh's proxy that may pass calls on",
                    first.pod
                ),
            ),
            Outcome::Forwarded => (
                WalkCause::Nat,
                format!(
                    "pod {} has no listener for it, but NAT rules of its own that may pass calls on",
                    first.pod
                ),
            ),
            Outcome::Unseen if first.ports.is_some() => (
                WalkCause::Unseen,
                format!("pod {} has more ports than its node's map holds", first.pod),
            ),
            _ => (WalkCause::Unseen, self.unmapped(first.pod, &nodes)),
        }
    }

    /// Whether no map tells of the node's pods.
    fn is_silent(&self, node: &str) -> bool {
        let map = self.view.live_map(node);
        !node.is_empty() && map.is_none_or(|map| map.pods.is_empty())
    }

    /// Why the maps of `nodes` lack `pod` and its like.
    fn unmapped(&self, pod: &str, nodes: &[&str]) -> String {
        let silent = BTreeSet::from_iter(nodes.iter().copied().filter(|it| self.is_silent(it)));
        if let Some(node) = silent.iter().find(|it| self.view.is_down(it)) {
            format!("{node} is not Ready")
        } else if silent.is_empty() {
            format!(
                "pod {pod} is new or sandboxed. New pods appear in the port map within a \
                minute"
            )
        } else {
            let nodes = name_nodes(&Vec::from_iter(silent));
            format!("no agent reports the pods on {nodes}")
        }
    }
}
