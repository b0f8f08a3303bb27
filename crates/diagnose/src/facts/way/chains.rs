//! A pod that waits for its database is not Ready, and so its own Service has no endpoint. That is the database's fault.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Service};
use portwatch_model::{CallerFate, ObjectKey};

use super::course::Way;
use super::verdict::{Fault, Verdict};

fn unready_service<'a>(way: &Way<'a>) -> Option<&'a Service> {
    way.callee
        .service()
        .filter(|_| matches!(way.verdict, Verdict::Fault(Fault::NoneReady, _)))
}

/// Takes the blame off each Service whose pods suffer of another fault. Services that wait for each other keep it.
pub(super) fn pass_blame_on(view: &ClusterView, ways: &mut [Way]) {
    let suffering = ways.iter().filter(|it| {
        let has_event = matches!(it.verdict, Verdict::Fault(..) | Verdict::Explained(_));
        has_event && it.call.fate.is_some_and(|it| it != CallerFate::CarriesOn)
    });
    let mut by_pod = BTreeMap::<_, Vec<&Way>>::new();
    for (pod, way) in suffering.filter_map(|it| Some((it.caller.pod()?, it))) {
        by_pod
            .entry((pod.namespace, pod.name))
            .or_default()
            .push(way);
    }
    let mut awaited = BTreeMap::<ObjectKey, Vec<Way>>::new();
    for service in ways.iter().filter_map(unready_service) {
        let namespace = service.object.namespace.as_deref().unwrap_or_default();
        awaited.entry(service.object.key()).or_insert_with(|| {
            let endpoints = view.slices_of(service).flat_map(|it| &it.endpoints);
            endpoints
                .filter_map(|it| by_pod.get(&(namespace, &*it.pod)))
                .flatten()
                .map(|it| Way::clone(it))
                .collect()
        });
    }
    let leads_to = |start: ObjectKey, goal: &ObjectKey| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(key) = next.pop() {
            if seen.insert(key.clone()) {
                let onward = awaited
                    .get(&key)
                    .into_iter()
                    .flatten()
                    .filter_map(unready_service);
                next.extend(onward.map(|it| it.object.key()));
            }
        }
        seen.contains(goal)
    };
    let culprits = BTreeMap::from_iter(awaited.iter().filter_map(|(key, ways)| {
        let is_culprit =
            |it: &&Way| unready_service(it).is_none_or(|other| !leads_to(other.object.key(), key));
        Some((key, ways.iter().find(is_culprit)?.verdict.reason()?))
    }));
    for way in ways {
        if let Some(reason) = unready_service(way).and_then(|it| culprits.get(&it.object.key())) {
            way.verdict = Verdict::Explained(*reason);
        }
    }
}
