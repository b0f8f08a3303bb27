//! The pods that manifests would make, and those that run beside them, as Services select them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Outline, Service, WorkloadSpec};
use portwatch_model::{MappedPod, PodPorts, WorkloadKind};

/// A planned workload that is no mere patch.
#[derive(Clone, Copy)]
pub(crate) struct Outlined<'a> {
    pub(crate) workload: &'a WorkloadSpec,
    pub(crate) pod: &'a Outline,
}

impl Outlined<'_> {
    /// An operator may add to its template. And the API server takes no pods without labels of a Deployment and its like, so
    /// that is a patch which sets an image.
    pub(crate) fn may_gain_ports(self) -> bool {
        match self.workload.object.kind.workload() {
            None | Some(WorkloadKind::Job | WorkloadKind::CronJob) => false,
            Some(WorkloadKind::Other(_)) => true,
            Some(_) => self.pod.labels.is_empty(),
        }
    }
}

/// The pods of a plan.
pub(crate) struct PlannedPods<'a> {
    view: &'a ClusterView,
    by_namespace: BTreeMap<&'a str, Vec<Outlined<'a>>>,
    /// By namespace, label and value.
    by_label: BTreeMap<[&'a str; 3], Vec<&'a Outline>>,
    /// Replicas count once.
    running: OnceCell<BTreeMap<&'a str, BTreeMap<&'a PodPorts, &'a MappedPod>>>,
}

fn namespace_of(service: &Service) -> &str {
    service.object.namespace.as_deref().unwrap_or_default()
}

impl<'a> PlannedPods<'a> {
    pub(super) fn of(view: &'a ClusterView, workloads: &[&'a WorkloadSpec]) -> PlannedPods<'a> {
        let mut all = PlannedPods {
            view,
            by_namespace: BTreeMap::new(),
            by_label: BTreeMap::new(),
            running: OnceCell::new(),
        };
        for &workload in workloads {
            let namespace = workload.object.namespace.as_deref();
            let Some((namespace, pod)) = namespace.zip(workload.outline.as_deref()) else {
                continue;
            };
            let beside = all.by_namespace.entry(namespace).or_default();
            beside.push(Outlined { workload, pod });
            for (key, value) in &pod.labels {
                let labelled = all.by_label.entry([namespace, key, value]).or_default();
                labelled.push(pod);
            }
        }
        all
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Outlined<'a>> {
        self.by_namespace.values().flatten().copied()
    }

    /// Those of the Service's namespace.
    pub(crate) fn beside(&self, service: &Service) -> &[Outlined<'a>] {
        let all = self.by_namespace.get(namespace_of(service));
        all.map_or(&[], Vec::as_slice)
    }

    /// Those that have the rarest label of the Service's selector.
    pub(crate) fn maybe_selected_by(&self, service: &'a Service) -> &[&'a Outline] {
        let with_label = |(key, value): (&'a String, &'a String)| {
            let labelled = self.by_label.get(&[namespace_of(service), key, value]);
            labelled.map_or(&[][..], Vec::as_slice)
        };
        let each = service.selector.iter().map(with_label);
        each.min_by_key(|it| it.len()).unwrap_or_default()
    }

    pub(crate) fn selected_by(&self, service: &'a Service) -> impl Iterator<Item = &'a Outline> {
        let candidates = self.maybe_selected_by(service).iter().copied();
        candidates.filter(move |it| service.selects(namespace_of(service), &it.labels))
    }

    /// Whether it has a selector, and that matches no planned pod.
    pub(crate) fn is_unmatched(&self, service: &'a Service) -> bool {
        !service.selector.is_empty() && self.selected_by(service).next().is_none()
    }

    /// One of each sort of pod that the maps have in the Service's namespace.
    pub(crate) fn running_beside(&self, service: &Service) -> impl Iterator<Item = &'a MappedPod> {
        let running = self.running.get_or_init(|| {
            let mut all = BTreeMap::<_, BTreeMap<_, _>>::new();
            for pod in self.view.last_maps().flat_map(|(_, map)| &map.pods) {
                let beside = all.entry(pod.ports.namespace.as_str()).or_default();
                beside.insert(&*pod.ports, pod);
            }
            all
        });
        let beside = running.get(namespace_of(service));
        beside.into_iter().flat_map(|it| it.values().copied())
    }

    /// Those of them that the Service selects.
    pub(crate) fn running_behind(&self, service: &Service) -> impl Iterator<Item = &'a MappedPod> {
        self.running_beside(service).filter(|pod| {
            let labels = pod.ports.labels.as_deref();
            labels.is_some_and(|it| service.selects(&pod.ports.namespace, it))
        })
    }

    /// Whether it selects a running pod that no planned workload replaces.
    pub(crate) fn selects_a_lasting_pod(&self, service: &Service) -> bool {
        let planned = self.beside(service).iter();
        let planned = planned.map(|it| it.workload.object.key().as_its_pods_tell());
        let planned = BTreeSet::from_iter(planned);
        self.running_behind(service)
            .any(|pod| !planned.contains(&pod.party().object().key()))
    }
}
