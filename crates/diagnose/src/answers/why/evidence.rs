//! What `why` goes by, and the steps that Services and pods share.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{Pod, Protocol, Reason, Severity};

use super::cause::WalkCause;
use super::target::Focus;
use super::walk::{Health, Walk};
use crate::answers::listed::{ListedFinding, open_findings};
use crate::facts::callers::CallerNames;
use crate::facts::idle_ports::IdlePorts;
use crate::facts::judged_ports::{count_unjudged_ports, judged_ports};
use crate::facts::routes::{
    Backend, MAP_LAG, Outcome, Route, SETTLING, called_routes, routes, turned_away,
};
use crate::facts::serving::{Gap, Miss, describe, listener_for, miss};
use crate::facts::way::Way;
use crate::findings::common::advice::look_at_unready;
use crate::findings::port_unreachable;
use crate::runners::cluster::calls;
use crate::views::survey::Survey;
use crate::wording::phrases::{listed, name_nodes};
use crate::{Audience, Draft};

/// All that an answer about one namespace goes by.
pub struct Evidence<'a> {
    pub(super) view: &'a ClusterView,
    /// The namespace's.
    pub(super) pods: &'a [Pod],
    /// Its open Warnings. Silencing stops an Event, and makes nothing well.
    warnings: Vec<ListedFinding>,
    /// The controller's findings of all namespaces, which may explain calls.
    troubles: Vec<Draft>,
    /// Those of the namespace, and the callers that the API server was asked about.
    listed: Vec<Pod>,
    /// With `--from`, the nodes of that caller.
    pub(super) callers_nodes: Option<BTreeSet<String>>,
    names: CallerNames,
    idle_ports: IdlePorts<'a>,
}

impl<'a> Evidence<'a> {
    /// The namespace is empty for a node, and for an address that nothing has.
    pub fn new(view: &'a ClusterView, namespace: &str, pods: &'a [Pod]) -> Evidence<'a> {
        let mut warnings = open_findings(view);
        let troubles = warnings.iter().map(|it| it.found.draft.clone()).collect();
        warnings.retain(|ListedFinding { found, .. }| {
            found.draft.reason.severity() == Severity::Warning
                && found.draft.on.key().namespace == namespace
        });
        let routes = Vec::from_iter(view.services_in(namespace).map(|it| routes(view, it)));
        Evidence {
            view,
            pods,
            warnings,
            troubles,
            listed: pods.to_vec(),
            callers_nodes: None,
            names: CallerNames::of(view).knowing(pods),
            idle_ports: IdlePorts::of(view, &routes),
        }
    }

    /// The addresses that are worth asking the API server about.
    pub fn unnamed_callers(&self) -> BTreeSet<IpAddr> {
        self.warnings
            .iter()
            .flat_map(|it| it.found.draft.problem.unnamed_callers())
            .collect()
    }

    /// Adds callers from other namespaces that the view may not know yet.
    pub fn knowing(mut self, callers: &[Pod]) -> Evidence<'a> {
        self.listed.extend_from_slice(callers);
        let names = self.names.knowing(callers);
        Evidence { names, ..self }
    }

    /// All the cluster's failing calls.
    pub(super) fn ways(&self) -> Vec<Way<'_>> {
        calls::ways(&Survey::of(self.view, &self.listed), self.troubles.iter()).all
    }

    /// The step of a finding that is open, or will be.
    pub(super) fn of_finding(&self, finding: &Draft) -> Walk {
        let walk = Walk::of(
            &finding.on.key(),
            finding.reason.to_string(),
            finding.protocol.zip(finding.port),
        );
        let mut walk = walk.with(
            finding.worded().problem.message,
            Health::Broken,
            WalkCause::Finding(finding.reason),
            None,
        );
        let listed = self
            .warnings
            .iter()
            .find(|it| it.found.draft.key() == finding.key());
        let silencer = listed.and_then(|it| it.silenced.as_ref());
        walk.facts
            .extend(silencer.map(|rule| format!("It gets no Event, because of {rule}.")));
        walk
    }

    fn pod(&self, name: &str) -> Option<&'a Pod> {
        self.pods.iter().find(|it| it.id.name == name)
    }

    /// The backend's pod, if it gets calls although it is not Ready.
    pub(super) fn unready_pod(&self, backend: &Backend) -> Option<&'a Pod> {
        self.pod(backend.pod).filter(|it| !it.is_ready())
    }

    /// Those of the Service that are followed.
    pub(super) fn ports(&self, service: &'a Service, focus: &Focus) -> Vec<&'a ServicePort> {
        if !focus.has_port() {
            return judged_ports(self.view, service);
        }
        let ports = service.ports.iter();
        ports
            .filter(|it| focus.takes(self.view, service, it))
            .collect()
    }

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

    /// Those to the pods that get calls. A pod in which no container runs listens nowhere, whatever its map has.
    pub(super) fn routes(&self, service: &'a Service, focus: &Focus) -> Vec<Route<'a>> {
        let mut routes = called_routes(self.view, service, self.ports(service, focus));
        routes.retain(|it| focus.address.is_none_or(|ip| ip.is_ipv4() == it.is_ipv4));
        for backend in routes.iter_mut().flat_map(|it| &mut it.backends) {
            let is_stopped = |pod: &Pod| pod.containers.iter().all(|it| it.running_since.is_none());
            if self.pod(backend.pod).is_some_and(is_stopped)
                && let Some(miss) = miss(&Arc::default(), backend.called)
            {
                backend.outcome = Outcome::Missed(miss.into());
            }
        }
        routes
    }

    /// For a Service with more ports than are followed.
    pub(super) fn unjudged_ports(&self, service: &Service) -> Option<Walk> {
        let (unjudged, all) = (
            count_unjudged_ports(self.view, service),
            service.ports.len(),
        );
        (unjudged > 0).then(|| {
            let fact = format!("{unjudged} of its {all} ports are not judged, since there are too many to follow to each pod.");
            Walk::of(&service.object.key(), String::new(), None).with(fact, Health::Unknown, WalkCause::Unseen, None)
        })
    }

    /// Concludes that the port may be idle on purpose, if each pod that misses has it closed among served ones, and no pod calls.
    pub(super) fn excuses_as_idle(&self, walk: &mut Walk, backends: &[&Backend]) -> bool {
        let is_idle = |it: &&Backend| match it.refusal {
            Some(_) => self.idle_ports.is_only_checked(it, &self.names),
            None => it.miss().is_none() || self.idle_ports.has(it),
        };
        let are_idle = backends.iter().all(is_idle);
        if are_idle {
            walk.facts.push("Its other ports are served, and no pod calls this one. It may be idle on purpose, with only a balancer's health checks calling.".into());
            walk.conclude(Health::Unknown, WalkCause::IdlePort, None);
        }
        are_idle
    }

    /// Concludes that none of the pods is Ready. A pod on a node that is down shows no cause of its own.
    pub(super) fn none_ready(&self, walk: &mut Walk, pods: &[&Pod]) {
        let fix = match pods.iter().find(|it| !self.view.is_down(&it.node)) {
            Some(pod) => Some(look_at_unready(pod)),
            None => pods
                .first()
                .map(|pod| format!("See why with `kubectl describe node {}`.", pod.node)),
        };
        walk.conclude(Health::Broken, WalkCause::NoneReady, fix);
    }

    /// Says which of the pods' nodes are not Ready.
    pub(super) fn down_nodes(&self, pods: &[&Pod]) -> Option<String> {
        let nodes = BTreeSet::from_iter(
            pods.iter()
                .map(|it| &it.node)
                .filter(|it| self.view.is_down(it)),
        );
        match Vec::from_iter(nodes)[..] {
            [] => None,
            [only] => Some(format!("Node {only} is not Ready.")),
            ref all => Some(format!("Nodes {} are not Ready.", name_nodes(all))),
        }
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

    /// Adds the open Warnings that concern the object, but for those whose break the ports have shown. Replicas share one.
    pub(super) fn add_warnings(
        &self,
        walks: &mut Vec<Walk>,
        is_concerned: impl Fn(&Draft) -> bool,
    ) {
        let is_broken = walks.iter().any(|it| it.health == Health::Broken);
        let is_of_ports = |it: &Draft| match it.reason {
            Reason::ServiceUnreachable | Reason::ReadyWithoutListener => true,
            Reason::PortUnreachable => {
                port_unreachable::Cause::of(it) == Some(port_unreachable::Cause::HostPort)
            }
            _ => false,
        };
        let mut told = BTreeSet::new();
        // Those about failing calls are made anew, of the calls that concern the object.
        for it in self
            .warnings
            .iter()
            .map(|it| &it.found.draft)
            .filter(|it| !it.is_of_calls)
        {
            if !(is_broken && is_of_ports(it))
                && is_concerned(it)
                && told.insert((it.reason, it.port, &it.cause))
            {
                walks.push(self.of_finding(it));
            }
        }
        // Such a finding says why the pods are not Ready, and has the fix.
        let keeps_unready = |reason| {
            matches!(
                reason,
                Reason::PortConflict
                    | Reason::BindFailed
                    | Reason::HostPortBlocked
                    | Reason::PortUnreachable
            )
        };
        if told.iter().any(|(reason, ..)| keeps_unready(*reason)) {
            let unready = walks
                .iter_mut()
                .filter(|it| it.cause == Some(WalkCause::NoneReady));
            unready.for_each(|it| it.fix = None);
        }
    }
}
