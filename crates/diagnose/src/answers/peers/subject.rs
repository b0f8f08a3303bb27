//! What `peers` is asked about, as pods and workloads.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Labels, Selector, Service, ServicePort};
use portwatch_model::{CallLog, CallParty, LogOwner, ObjectKind, ObjectRef, Pod, Port, Protocol};

use crate::facts::addresses::{Holder, NodeCalls};
use crate::facts::ownership::{call_party, runs};
use crate::facts::policy::End;

/// The ports that are asked about. None for all.
pub(super) type Ports = Option<BTreeSet<(Protocol, Port)>>;

/// What kind of thing it is.
#[derive(Clone, Copy)]
pub(super) enum Kind<'a> {
    Pod,
    Workload,
    Service(&'a Service),
    /// Its own processes, and its pods on the host network.
    Node(&'a str),
    Namespace,
}

/// A Service, a workload, a pod, a node or a namespace.
pub struct Subject<'a> {
    pub(super) kind: Kind<'a>,
    pub(super) namespace: &'a str,
    /// All that run in the namespace.
    pub(super) neighbours: Vec<&'a Pod>,
    /// Its own, by name. Those of a Service have the ports that it leads to.
    pub(super) pods: BTreeMap<&'a str, (&'a Pod, Ports)>,
    /// Whose pods count also after they have left.
    parties: BTreeMap<CallParty, Ports>,
}

/// The port of a pod to which a Service's port leads.
pub(super) fn target_in(port: &ServicePort, pod: Option<&Pod>) -> Option<Port> {
    let member = pod.and_then(|it| End::listed(it).pod);
    member.map_or(port.target.number(), |it| it.target_of(port))
}

impl<'a> Subject<'a> {
    fn new(
        kind: Kind<'a>,
        namespace: &'a str,
        listed: &'a [Pod],
        own: impl Fn(&Pod) -> Option<Ports>,
    ) -> Subject<'a> {
        let is_running =
            |pod: &&Pod| !pod.finished && !pod.node.is_empty() && pod.id.namespace == namespace;
        let neighbours = Vec::from_iter(listed.iter().filter(is_running));
        let pods = neighbours
            .iter()
            .filter_map(|pod| Some((pod.id.name.as_str(), (*pod, own(pod)?))));
        let pods = BTreeMap::from_iter(pods);
        let parties = pods
            .values()
            .map(|(pod, ports)| (call_party(pod), ports.clone()));
        // One pod of a workload does not answer for the others.
        let parties = parties.filter(|(it, _)| it.kind.is_none() || !matches!(kind, Kind::Pod));
        Subject {
            kind,
            namespace,
            neighbours,
            parties: parties.collect(),
            pods,
        }
    }

    pub fn node(name: &'a str) -> Subject<'a> {
        Subject::new(Kind::Node(name), "", &[], |_| None)
    }

    pub fn namespace(name: &'a str, listed: &'a [Pod]) -> Subject<'a> {
        Subject::new(Kind::Namespace, name, listed, |_| Some(None))
    }

    /// `port` is the Service's own, its NodePort or its target. None if it is none of them.
    pub fn service(
        service: &'a Service,
        listed: &'a [Pod],
        port: Option<Port>,
    ) -> Option<Subject<'a>> {
        let chosen = |pod: Option<&Pod>| {
            let all = service.ports.iter().map(|it| (it, target_in(it, pod)));
            let chosen = all.filter(|(it, target)| {
                port.is_none() || [Some(it.port), it.node_port, *target].contains(&port)
            });
            Vec::from_iter(chosen.map(|(it, target)| Some((it.protocol, target?))))
        };
        let own = |pod: &Pod| {
            let is_selected = service.selects(&pod.id.namespace, &pod.id.labels);
            is_selected.then(|| Some(chosen(Some(pod)).into_iter().flatten().collect()))
        };
        let namespace = service.object.namespace.as_deref().unwrap_or_default();
        let subject = Subject::new(Kind::Service(service), namespace, listed, own);
        let mut pods = subject
            .pods
            .values()
            .map(|(pod, _)| Some(*pod))
            .chain([None]);
        let has_port = port.is_none() || pods.any(|pod| !chosen(pod).is_empty());
        has_port.then_some(subject)
    }

    /// The pods that any of the selectors selects, or would if they still ran.
    pub(crate) fn selected(
        namespace: &'a str,
        view: &ClusterView,
        listed: &'a [Pod],
        selectors: &[&Selector],
    ) -> Subject<'a> {
        let is_selected = |labels: &Labels| selectors.iter().any(|it| it.matches(labels));
        let mut subject = Subject::new(Kind::Workload, namespace, listed, |pod| {
            is_selected(&pod.id.labels).then_some(None)
        });
        let logs = NodeCalls::all(view).flat_map(|it| &it.calls.logs);
        let own = logs.filter(|it| {
            it.owner.namespace() == Some(namespace) && it.labels.as_deref().is_some_and(is_selected)
        });
        subject
            .parties
            .extend(own.filter_map(|it| Some((it.owner.party()?.clone(), None))));
        subject
    }

    /// A pod or a workload. None if it neither runs nor has left any calls.
    pub fn object(
        object: &'a ObjectRef,
        view: &ClusterView,
        listed: &'a [Pod],
    ) -> Option<Subject<'a>> {
        let (kind, workload) = match &object.kind {
            ObjectKind::Pod => (Kind::Pod, None),
            ObjectKind::Workload(kind) => (Kind::Workload, Some(kind)),
            _ => return None,
        };
        let namespace = object.namespace.as_deref()?;
        let mut subject = Subject::new(kind, namespace, listed, |pod| {
            runs(object, &pod.id).then_some(None)
        });
        let party = CallParty {
            namespace: namespace.into(),
            kind: workload.cloned(),
            name: workload
                .map_or(object.name.as_str(), |it| it.stem(&object.name))
                .into(),
        };
        let mut logs = NodeCalls::all(view).flat_map(|it| &it.calls.logs);
        let is_known = !subject.pods.is_empty() || logs.any(|it| it.owner.party() == Some(&party));
        // One run of a CronJob does not answer for the others either.
        subject.parties = [(party, None)].into();
        is_known.then_some(subject)
    }

    /// The ports that are asked about, if the pod is or was the subject's.
    pub(super) fn ports_of(&self, holder: Holder) -> Option<&Ports> {
        if holder.party.namespace != self.namespace {
            return None;
        }
        if let Some((_, ports)) = holder.pod.and_then(|name| self.pods.get(name)) {
            return Some(ports);
        }
        let is_a_neighbour = |name| self.neighbours.iter().any(|it| it.id.name == name);
        match self.kind {
            Kind::Namespace => Some(&None),
            // A map can take a minute to say that a pod has left.
            _ => self
                .parties
                .get(holder.party)
                .filter(|_| !holder.pod.is_some_and(is_a_neighbour)),
        }
    }

    /// The same for a log on that node.
    pub(super) fn ports_of_log(&self, node: &str, log: &CallLog) -> Option<&Ports> {
        match self.kind {
            Kind::Node(own) => {
                (own == node && (log.host_network || log.owner == LogOwner::Node)).then_some(&None)
            }
            _ => self.ports_of(Holder::of(log)?),
        }
    }
}
