//! The pods that a map's fields name by their uids. Replicas have the same labels, so those are stored once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use portwatch_model::cluster::Labels;
use portwatch_model::{PodRef, PodUid, Workload};

use super::stored;
use super::text::text;
use crate::shared::Shared;

static LABELS: Shared<Labels> = Shared::new();

/// Replicas on all nodes share one copy.
pub(super) fn read_labels(labels: Labels) -> Arc<Labels> {
    LABELS.of(labels)
}

/// How much a reader needs of a pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Name,
    /// Services select by them, and they tell of its revision.
    Labels,
    /// The reader makes findings of its own on the pod, and must know what silences those.
    Annotation,
}

/// Each pod that is mentioned, once.
#[derive(Default)]
pub(super) struct Mentioned(BTreeMap<PodUid, (Arc<PodRef>, Need)>);

impl Mentioned {
    /// Gives its uid.
    pub(super) fn add(&mut self, pod: &Arc<PodRef>, need: Need) -> String {
        let known = self
            .0
            .entry(pod.uid.clone())
            .or_insert_with(|| (pod.clone(), need));
        if need > known.1 {
            *known = (pod.clone(), need);
        }
        pod.uid.0.clone()
    }

    pub(super) fn stored(&self) -> Vec<stored::Pod> {
        self.stored_if(|_| true)
    }

    pub(super) fn stored_if(&self, mut is_wanted: impl FnMut(&PodUid) -> bool) -> Vec<stored::Pod> {
        let wanted = self.0.values().filter(|(pod, _)| is_wanted(&pod.uid));
        wanted.map(|(pod, need)| write(pod, *need)).collect()
    }
}

fn write(pod: &PodRef, need: Need) -> stored::Pod {
    stored::Pod {
        uid: pod.uid.0.clone(),
        r#static: pod.is_static,
        namespace: pod.namespace.clone(),
        name: pod.name.clone(),
        workload: pod.workload.clone().map(|it| stored::Workload {
            kind: it.kind.to_string(),
            name: it.name,
            api_version: it.api_version,
            uid: it.uid,
        }),
        labels: if need >= Need::Labels {
            pod.mapped_labels()
        } else {
            Labels::new()
        },
        like: None,
        ignore: pod
            .ignore
            .as_deref()
            .filter(|_| need >= Need::Annotation)
            .map(String::from),
    }
}

/// Takes out of each pod what an earlier one of its workload has too. Bare pods of a namespace count as one workload.
pub(super) fn drop_repeats(pods: &mut [stored::Pod]) {
    let mut firsts = BTreeMap::new();
    for index in 0..pods.len() {
        let pod = &pods[index];
        let workload = pod
            .workload
            .as_ref()
            .map(|it| (it.kind.clone(), it.name.clone()));
        let keys = Vec::from_iter(pod.labels.keys().cloned());
        let first = *firsts
            .entry((pod.namespace.clone(), workload, keys, pod.ignore.clone()))
            .or_insert(index);
        let Ok([first, pod]) = pods.get_disjoint_mut([first, index]) else {
            continue;
        };
        let count = pod.labels.len();
        pod.labels
            .retain(|key, value| first.labels.get(key) != Some(value));
        if pod.ignore.take().is_some() || pod.labels.len() < count {
            pod.like = Some(first.uid.clone());
        }
    }
}

/// By uid.
pub(super) fn read(stored: Vec<stored::Pod>) -> HashMap<String, Arc<PodRef>> {
    let mut pods = HashMap::<String, Arc<PodRef>>::with_capacity(stored.len());
    for pod in stored {
        let like = pod.like.and_then(|uid| pods.get(&uid));
        let mut labels = like.map(|it| Labels::clone(&it.labels)).unwrap_or_default();
        labels.extend(pod.labels);
        let whole = PodRef {
            namespace: text(pod.namespace),
            name: text(pod.name),
            is_static: pod.r#static,
            uid: PodUid(text(pod.uid.clone())),
            workload: pod.workload.map(|it| Workload {
                kind: text(it.kind).as_str().into(),
                name: text(it.name),
                api_version: text(it.api_version),
                uid: it.uid.map(text),
            }),
            labels: read_labels(labels),
            ignore: pod.ignore.map(Arc::from).or_else(|| like?.ignore.clone()),
        };
        pods.insert(pod.uid, whole.into());
    }
    pods
}
