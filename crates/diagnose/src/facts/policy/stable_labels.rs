//! The labels by which a policy can select a workload's pods, also after its next rollout.

use portwatch_model::cluster::Labels;

/// By convention these say what a pod is.
const NAMING: [&str; 8] = [
    "app",
    "app.kubernetes.io/component",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/name",
    "component",
    "k8s-app",
    "name",
    "release",
];
/// A key with one of these words changes with each pod, run or release: `pod-template-hash`, `helm.sh/chart`.
const CHANGING: [&str; 15] = [
    "build",
    "chart",
    "checksum",
    "commit",
    "generation",
    "hash",
    "id",
    "index",
    "rev",
    "revision",
    "sha",
    "tag",
    "timestamp",
    "uid",
    "version",
];

fn is_changing(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let mut words = name.split(['-', '_', '.']);
    name == "pod-name" || words.any(|it| CHANGING.contains(&it))
}

/// Those that all these pods have alike.
pub(crate) fn common_labels<'a>(mut pods: impl Iterator<Item = &'a Labels>) -> Labels {
    let mut common = pods.next().cloned().unwrap_or_default();
    for labels in pods {
        common.retain(|key, value| labels.get(key) == Some(value));
    }
    common
}

/// The stable ones among a workload's labels: those that name it, and as many more as tell it from the `others` of its namespace.
/// Empty if it has none. A Job's name is stable, unless the Job is one run of many.
pub(crate) fn selecting_labels(labels: &Labels, is_one_run: bool, others: &[&Labels]) -> Labels {
    let is_stable = |key: &str| !(is_changing(key) || is_one_run && key.ends_with("job-name"));
    let stable = labels.iter().filter(|(key, _)| is_stable(key));
    let (naming, further): (Vec<_>, Vec<_>) =
        stable.partition(|(key, _)| NAMING.contains(&key.as_str()));
    let mut chosen = Labels::from_iter(
        naming
            .into_iter()
            .map(|(key, it)| (key.clone(), it.clone())),
    );
    let is_nameless = chosen.is_empty();
    for (key, value) in further {
        let is_selected =
            |other: &Labels| chosen.iter().all(|(key, it)| other.get(key) == Some(it));
        let tells_apart = |other: &&Labels| is_selected(other) && other.get(key) != Some(value);
        // Jobs that differ in nothing else are runs of one task, whose next run has yet another name.
        if is_nameless || !key.ends_with("job-name") && others.iter().any(tells_apart) {
            chosen.insert(key.clone(), value.clone());
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wording::phrases::selector;

    fn read(text: &str) -> Labels {
        let pairs = text.split(',').filter_map(|it| it.split_once('='));
        pairs
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    #[test]
    fn a_workload_is_selected_by_its_names_and_by_more_only_where_another_has_those_too() {
        for (labels, other, expected) in [
            (
                "app=web,pod-template-hash=5d8,team=shop",
                "app=db",
                "app=web",
            ),
            (
                "app=web,team=shop,track=stable",
                "app=web,team=shop,track=canary",
                "app=web,track=stable",
            ),
            (
                "app=web,app.kubernetes.io/version=1.2",
                "app=web",
                "app=web",
            ),
            (
                "helm.sh/chart=db-1.2,role=db,statefulset.kubernetes.io/pod-name=db-0",
                "",
                "role=db",
            ),
            (
                "batch.kubernetes.io/controller-uid=7,job-name=nightly-29",
                "",
                "",
            ),
        ] {
            let chosen = selecting_labels(&read(labels), true, &[&read(other)]);
            assert_eq!(selector(&chosen), expected);
        }
        let of_job = selecting_labels(&read("controller-uid=7,job-name=migrate"), false, &[]);
        assert_eq!(selector(&of_job), "job-name=migrate");
        let [run, earlier] = [
            "app=migrate,job-name=migrate-8",
            "app=migrate,job-name=migrate-7",
        ]
        .map(read);
        assert_eq!(
            selector(&selecting_labels(&run, false, &[&earlier])),
            "app=migrate"
        );
    }
}
