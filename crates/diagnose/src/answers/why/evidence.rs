//! What `why` goes by, and the steps that Services and pods share.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{Pod, Reason, Severity};

use super::cause::WalkCause;
use super::target::Focus;
use super::walk::{Health, Walk};
use crate::Draft;
use crate::answers::listed::{ListedFinding, open_findings};
use crate::facts::callers::CallerNames;
use crate::facts::idle_ports::IdlePorts;
use crate::facts::judged_ports::{count_unjudged_ports, judged_ports};
use crate::facts::routes::{Backend, Outcome, Route, called_routes, routes};
use crate::facts::serving::miss;
use crate::facts::way::Way;
use crate::findings::common::advice::look_at_unready;
use crate::findings::port_unreachable;
use crate::runners::cluster::calls;
use crate::views::survey::Survey;
use crate::wording::phrases::name_nodes;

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
    pub(super) names: CallerNames,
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

    pub(super) fn pod(&self, name: &str) -> Option<&'a Pod> {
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
