//! One port's way to its sockets, and the steps that Services and pods share.

use std::collections::BTreeSet;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Finding, ObjectKey, Pod, Port, Protocol, Reason, Severity};

use crate::Audience;
use crate::facts::callers::CallerNames;
use crate::facts::routes::{Backend, MAP_LAG, Outcome, SETTLING, turned_away};
use crate::facts::serving::{Gap, Miss, describe, listener_for};
use crate::findings::port_unreachable::HOST_PORT;
use crate::phrases::{listed, name_nodes};

/// Whether calls get through. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Well,
    Unknown,
    Broken,
}

impl Health {
    pub fn as_str(self) -> &'static str {
        match self {
            Health::Well => "well",
            Health::Unknown => "unknown",
            Health::Broken => "broken",
        }
    }
}

/// What is true of one port, or of an object as a whole.
#[derive(Clone, Debug)]
pub struct Walk {
    pub object: ObjectKey,
    /// As `port 80/tcp -> 7300`. Empty for the object as a whole.
    pub title: String,
    pub port: Option<(Protocol, Port)>,
    pub health: Health,
    /// A stable word. Empty if it is well.
    pub cause: String,
    pub facts: Vec<String>,
    pub fix: Option<String>,
}

/// All that an answer goes by.
pub struct Evidence<'a> {
    pub(super) view: &'a ClusterView,
    /// Those of the namespace that is asked about.
    pub(super) pods: &'a [Pod],
    open: &'a [Finding],
    names: CallerNames,
}

impl Walk {
    pub(super) fn of(object: &ObjectKey, title: String, port: Option<(Protocol, Port)>) -> Walk {
        Walk {
            object: object.clone(),
            title,
            port,
            health: Health::Well,
            cause: String::new(),
            facts: Vec::new(),
            fix: None,
        }
    }

    pub fn without_pods(workload: &ObjectKey) -> Walk {
        let fix = "Scale it up, or see why its pods are not made with `kubectl describe`.".into();
        Walk::of(workload, String::new(), None).with(
            "It has no pod.".into(),
            Health::Broken,
            "no-pods",
            Some(fix),
        )
    }

    /// The worst conclusion stands, and of equals the first.
    pub(super) fn conclude(&mut self, health: Health, cause: &str, fix: Option<String>) {
        if health > self.health {
            (self.health, self.cause, self.fix) = (health, cause.into(), fix);
        }
    }

    pub(super) fn with(
        mut self,
        fact: String,
        health: Health,
        cause: &str,
        fix: Option<String>,
    ) -> Walk {
        self.facts.push(fact);
        self.conclude(health, cause, fix);
        self
    }
}

/// `3 of 3 endpoints are Ready`
pub(super) fn readiness(ready: usize, all: usize, noun: &str) -> String {
    if all == 1 {
        format!("{ready} of 1 {noun} is Ready")
    } else {
        format!("{ready} of {all} {noun}s are Ready")
    }
}

pub(super) fn look_at_unready(pod: &Pod) -> String {
    format!(
        "See why with `kubectl describe pod -n {} {}`.",
        pod.id.namespace, pod.id.name
    )
}

impl<'a> Evidence<'a> {
    /// `open` are the cluster's findings.
    pub fn new(view: &'a ClusterView, pods: &'a [Pod], open: &'a [Finding]) -> Evidence<'a> {
        Evidence {
            view,
            pods,
            open,
            names: CallerNames::of(view).knowing(pods),
        }
    }

    /// Adds callers from other namespaces that the view may not know yet.
    pub fn knowing(self, callers: &[Pod]) -> Evidence<'a> {
        let names = self.names.knowing(callers);
        Evidence { names, ..self }
    }

    /// Whether the pod may have opened the port since its node's map was written.
    fn may_be_outdated(&self, backend: &Backend) -> bool {
        let Some((Ok(stored), miss)) = self.view.maps.get(backend.node).zip(backend.miss()) else {
            return false;
        };
        let containers = self
            .pods
            .iter()
            .filter(|it| it.id.name == backend.pod)
            .flat_map(|it| &it.containers);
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

    fn doubt(&self, first: &Backend, all: &[&Backend]) -> (&'static str, String) {
        let nodes = Vec::from_iter(all.iter().map(|it| it.node));
        match first.outcome {
            _ if first.called.protocol == Protocol::Sctp => {
                ("unseen", "portwatch does not read SCTP sockets".into())
            }
            _ if nodes.iter().any(|it| self.is_silent(it)) => {
                ("unseen", self.unmapped(first.pod, &nodes))
            }
            _ if first.pod.is_empty() => (
                "unseen",
                format!("{} is no pod of this namespace", first.called.address.ip()),
            ),
            Outcome::Redirected => (
                "mesh",
                format!(
                    "pod {} has no listener for it, but a mesh's proxy that may pass calls on",
                    first.pod
                ),
            ),
            Outcome::Unseen if first.ports.is_some() => (
                "unseen",
                format!("pod {} has more ports than its node's map holds", first.pod),
            ),
            _ => ("unseen", self.unmapped(first.pod, &nodes)),
        }
    }

    /// Whether no map tells of the node's pods.
    fn is_silent(&self, node: &str) -> bool {
        let map = self.view.live_map(node);
        !node.is_empty() && map.is_none_or(|map| map.pods.is_empty())
    }

    /// Why the maps of `nodes` lack `pod` and its like.
    pub(super) fn unmapped(&self, pod: &str, nodes: &[&str]) -> String {
        let silent = BTreeSet::from_iter(nodes.iter().copied().filter(|it| self.is_silent(it)));
        if silent.is_empty() {
            format!("pod {pod} is new or sandboxed. A node's map tells of new pods within a minute")
        } else {
            let nodes = name_nodes(&Vec::from_iter(silent));
            format!("no agent tells of the pods of {nodes}")
        }
    }

    /// The open Warnings that keep calls from a socket in ways that the ports do not show. Replicas share one.
    pub(super) fn warnings(&self, is_concerned: impl Fn(&Finding) -> bool) -> Vec<Walk> {
        let is_told_by_ports = |it: &Finding| match it.reason {
            Reason::ServiceUnreachable | Reason::ReadyWithoutListener => true,
            Reason::PortUnreachable => it.cause == HOST_PORT,
            _ => false,
        };
        let is_about_calls = |reason| {
            !matches!(
                reason,
                Reason::InvalidIgnore | Reason::EphemeralPortsLow | Reason::TrafficBeforeReady
            )
        };
        let mut told = BTreeSet::new();
        let warnings = self
            .open
            .iter()
            .filter(|it| it.reason.severity() == Severity::Warning && is_about_calls(it.reason));
        let warnings = warnings.filter(|it| {
            !is_told_by_ports(it)
                && is_concerned(it)
                && told.insert((it.reason, it.port, &it.cause))
        });
        let walk = |it: &Finding| {
            let walk = Walk::of(
                &it.on.key(),
                it.reason.to_string(),
                it.protocol.zip(it.port),
            );
            walk.with(
                it.problem.message.clone(),
                Health::Broken,
                it.reason.as_str(),
                None,
            )
        };
        warnings.map(walk).collect()
    }
}
