//! The objects that a name stands for, and the findings that concern them.

use std::collections::BTreeSet;

use portwatch_model::cluster::{ClusterView, Service};
use portwatch_model::{
    Finding, ObjectKey, ObjectKind, ObjectRef, Owner, PodRef, Workload, WorkloadKind,
};

use crate::ClusterDraft;
use crate::facts::ownership::cron_job_by_name;

/// What a name has matched.
pub struct Named<'a> {
    view: &'a ClusterView,
    pub objects: BTreeSet<ObjectKey>,
    /// The workloads of their pods, and the Services that lead to those.
    in_front: BTreeSet<ObjectKey>,
    services: Vec<&'a Service>,
}

/// A pod, and then what makes it.
type Lineage = Vec<ObjectKey>;

fn lineage(
    view: &ClusterView,
    namespace: &str,
    name: &str,
    workload: Option<(&WorkloadKind, &str)>,
) -> Lineage {
    let key = |kind, name: &str| ObjectKey {
        namespace: namespace.into(),
        kind,
        name: name.into(),
    };
    let mut all = vec![key(ObjectKind::Pod, name)];
    if let Some((kind, workload)) = workload {
        // A ReplicaSet's pods are named after it.
        if let (WorkloadKind::Deployment | WorkloadKind::Rollout, Some((set, _))) =
            (kind, name.rsplit_once('-'))
        {
            all.push(key(ObjectKind::Workload(WorkloadKind::ReplicaSet), set));
        }
        let told = PodRef {
            namespace: namespace.into(),
            workload: Some(Workload {
                kind: kind.clone(),
                name: workload.into(),
                api_version: String::new(),
                uid: None,
            }),
            ..PodRef::default()
        };
        let whole = view
            .workload_of(&told)
            .map_or(workload, |it| &it.object.name);
        all.extend(with_parent(
            view,
            key(ObjectKind::Workload(kind.clone()), whole),
        ));
    }
    all
}

/// A Job that is gone tells of its CronJob by its name.
fn with_parent(view: &ClusterView, object: ObjectKey) -> Lineage {
    let by_name = || {
        let name = cron_job_by_name(&object.name)?;
        let is_run = object.kind.workload() == Some(&WorkloadKind::Job);
        is_run.then(|| ObjectKey {
            namespace: object.namespace.clone(),
            kind: ObjectKind::Workload(WorkloadKind::CronJob),
            name: name.into(),
        })
    };
    let parent = view
        .workloads
        .get(&object)
        .map_or_else(by_name, |it| it.parent.as_ref().map(ObjectRef::key));
    [object].into_iter().chain(parent).collect()
}

fn of_pod(view: &ClusterView, pod: &PodRef) -> Lineage {
    let workload = pod.workload.as_ref().map(|it| (&it.kind, it.name.as_str()));
    lineage(view, &pod.namespace, &pod.name, workload)
}

fn parties<P>(finding: &Finding<P>) -> impl Iterator<Item = &Owner> {
    [&finding.owner].into_iter().chain(&finding.holder)
}

/// Every pod that the view knows, also those that are gone and had a finding.
fn pods(view: &ClusterView) -> impl Iterator<Item = Lineage> {
    let maps = || view.last_maps().map(|(_, map)| map);
    let mapped = maps().flat_map(|map| &map.pods).map(|pod| {
        let workload = pod
            .ports
            .workload
            .as_ref()
            .map(|(kind, name)| (kind, name.as_str()));
        lineage(view, &pod.ports.namespace, &pod.name, workload)
    });
    let mentioned = maps().flat_map(|map| {
        let closed = map
            .history
            .iter()
            .flat_map(|it| &it.closed)
            .map(|it| &*it.finding);
        let findings = map.findings.iter().map(|it| &*it.finding).chain(closed);
        let owners = findings
            .flat_map(parties)
            .chain(map.listeners.iter().map(|it| &it.owner));
        owners
            .filter_map(Owner::pod)
            .chain(map.claims.iter().map(|it| &it.pod))
    });
    let pending = view.pending.values().map(|it| &it.pod);
    mapped.chain(mentioned.chain(pending).map(|pod| of_pod(view, pod)))
}

impl<'a> Named<'a> {
    /// `other_pods` and `other_objects` are what the view may lack.
    pub fn find(
        view: &'a ClusterView,
        other_pods: &[&PodRef],
        other_objects: &[ObjectKey],
        is_it: impl Fn(&ObjectKey) -> bool,
    ) -> Named<'a> {
        let nodes = view.nodes.keys().map(|name| ObjectRef::node(name).key());
        let workloads = view
            .workloads
            .keys()
            .flat_map(|key| with_parent(view, key.clone()));
        let listed = view
            .services
            .keys()
            .chain(view.policies.all.iter().flat_map(|it| it.keys()))
            .chain(other_objects)
            .cloned()
            .chain(nodes)
            .chain(workloads);
        let mut objects = BTreeSet::from_iter(listed.filter(&is_it));
        let (mut in_front, mut own_pods) = (BTreeSet::new(), BTreeSet::new());
        for lineage in pods(view).chain(other_pods.iter().map(|pod| of_pod(view, pod))) {
            if let Some(first) = lineage.iter().position(&is_it) {
                own_pods.insert((lineage[0].namespace.clone(), lineage[0].name.clone()));
                objects.extend(lineage.iter().filter(|it| is_it(it)).cloned());
                in_front.extend(lineage.into_iter().skip(first + 1));
            }
        }
        for (key, slice) in view.slices.iter().flatten() {
            let is_own =
                |pod: &str| own_pods.contains(&(key.service.namespace.clone(), pod.into()));
            if slice.endpoints.iter().any(|endpoint| is_own(&endpoint.pod)) {
                in_front.insert(key.service.clone());
            }
        }
        Named {
            view,
            services: objects
                .iter()
                .filter_map(|key| view.services.get(key))
                .collect(),
            objects,
            in_front,
        }
    }

    /// Whether it affects one of the objects, is their doing, or holds on one of the nodes.
    pub fn are_concerned_by(&self, ClusterDraft { draft, nodes, .. }: &ClusterDraft) -> bool {
        let is_named = |lineage: Lineage| lineage.iter().any(|key| self.objects.contains(key));
        let is_party = |owner: &Owner| match owner {
            Owner::Pod { pod, .. } => {
                is_named(of_pod(self.view, pod))
                    || self.services.iter().any(|it| it.may_select(pod))
            }
            Owner::Object(object) => is_named(with_parent(self.view, object.key())),
            _ => false,
        };
        parties(draft).any(is_party)
            || matches!(&draft.owner, Owner::Object(object) if self.in_front.contains(&object.key()))
            || self.objects.contains(&draft.on.key())
            || nodes
                .iter()
                .any(|node| self.objects.contains(&ObjectRef::node(node).key()))
    }
}
