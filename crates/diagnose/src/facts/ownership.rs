//! Whether two parties are one, are kin, or are strangers.

use portwatch_model::cluster::{ClusterView, WorkloadSpec};
use portwatch_model::{
    CallParty, ObjectKey, ObjectKind, ObjectRef, Origin, Owner, OwnerKey, Pod, PodRef, Process,
    WorkloadKind,
};

/// What two owners are to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// One pod, unit or host program.
    Same,
    /// Pods of one workload, instances of one unit's template, or copies of one host program.
    Siblings,
    Strangers,
}

pub(crate) fn relation(a: &Owner, b: &Owner) -> Relation {
    // `relay@1.service` and `relay@2.service` are one service.
    let service = |unit: &str| unit.split('@').next().map(String::from);
    let are_kin = match (a, b) {
        _ if a.key() == b.key() => return Relation::Same,
        (Owner::Pod { pod: a, .. }, Owner::Pod { pod: b, .. }) => are_siblings(a, b),
        (Owner::Host { unit: Some(a), .. }, Owner::Host { unit: Some(b), .. }) => {
            service(a) == service(b)
        }
        (Owner::Host { program: a, .. }, Owner::Host { program: b, .. }) => a.name == b.name,
        _ => false,
    };
    if are_kin {
        Relation::Siblings
    } else {
        Relation::Strangers
    }
}

/// Whether one workload controls both.
pub(crate) fn are_siblings(a: &PodRef, b: &PodRef) -> bool {
    a.workload_key()
        .is_some_and(|key| b.workload_key() == Some(key))
}

/// Whether both are in one run of one container. On the host, a unit or a program stands for the container.
pub(crate) fn share_container(a: &Process, b: &Process) -> bool {
    match a.origin {
        Origin::Pod { .. } => a.origin == b.origin,
        Origin::Host { .. } => OwnerKey::from(a) == OwnerKey::from(b),
    }
}

/// The CronJob of a scheduled Job, whose name ends in the minute of its run.
pub(crate) fn cron_job_by_name(job: &str) -> Option<&str> {
    let (name, minute) = job.rsplit_once('-')?;
    (minute.len() >= 8 && minute.parse::<u64>().is_ok()).then_some(name)
}

/// Whom a pod's calls count for. A CronJob's runs are one caller, or a day of them would be a thousand.
pub(crate) fn call_party(pod: &Pod) -> CallParty {
    /// A Job may wait for its pod, and one that is made by hand may end in a date.
    const LONGEST_WAIT_IN_MINUTES: u64 = 60 * 24 * 60;
    let is_on_schedule = |job: &str| {
        let minute = job.rsplit('-').next().and_then(|it| it.parse::<u64>().ok());
        minute.is_some_and(|it| it.abs_diff(pod.created.0 / 60_000) < LONGEST_WAIT_IN_MINUTES)
    };
    let (kind, name) = match &pod.id.workload {
        None => (None, pod.id.name.as_str()),
        Some(it) => match cron_job_by_name(&it.name) {
            Some(name) if it.kind == WorkloadKind::Job && is_on_schedule(&it.name) => {
                (Some(WorkloadKind::CronJob), name)
            }
            _ => (Some(it.kind.clone()), it.kind.stem(&it.name)),
        },
    };
    CallParty {
        namespace: pod.id.namespace.clone(),
        kind,
        name: name.into(),
    }
}

/// What two Jobs of one namespace are to each other.
#[derive(Clone)]
pub(crate) enum Runs {
    OfCronJob(String),
    /// One may have been started by hand, from the other's CronJob.
    Alike,
}

/// None unless both are pods of Jobs that may have one template. `parent` gives a pod's CronJob, where its Job was read.
pub(crate) fn runs_of_one_template(
    pods: [&PodRef; 2],
    has_same_container: bool,
    parent: impl Fn(&PodRef) -> Option<Option<String>>,
) -> Option<Runs> {
    let [Some(a), Some(b)] = pods.map(|pod| {
        pod.workload
            .as_ref()
            .filter(|it| it.kind == WorkloadKind::Job)
    }) else {
        return None;
    };
    if pods[0].namespace != pods[1].namespace || a.name == b.name {
        return None;
    }
    let (read, by_name) = (
        pods.map(parent),
        [a, b].map(|it| cron_job_by_name(&it.name).map(String::from)),
    );
    match (read, by_name) {
        ([Some(a), Some(b)], _) => a.filter(|a| Some(a) == b.as_ref()).map(Runs::OfCronJob),
        (_, [Some(a), Some(b)]) => (a == b).then_some(Runs::OfCronJob(a)),
        _ => has_same_container.then_some(Runs::Alike),
    }
}

/// Whether `pod` belongs to `object`, or is it.
pub(crate) fn runs(object: &ObjectRef, pod: &PodRef) -> bool {
    let is_run = |job: &str| {
        let suffix = job
            .strip_prefix(object.name.as_str())
            .and_then(|rest| rest.strip_prefix('-'));
        suffix.is_some_and(|minutes| minutes.parse::<u64>().is_ok())
    };
    object.namespace.as_ref() == Some(&pod.namespace)
        && match (&object.kind, &pod.workload) {
            (ObjectKind::Pod, _) => pod.name == object.name,
            (ObjectKind::Workload(WorkloadKind::CronJob), Some(job)) => {
                job.kind == WorkloadKind::Job && is_run(&job.name)
            }
            (ObjectKind::Workload(kind), Some(workload)) => {
                workload.kind == *kind && kind.stem(&workload.name) == kind.stem(&object.name)
            }
            _ => false,
        }
}

/// The same for a spec. A custom kind may make its pods through objects of other kinds, so there the labels tell too.
pub(crate) fn makes(workload: &WorkloadSpec, pod: &PodRef) -> bool {
    let object = &workload.object;
    runs(object, pod)
        || matches!(object.kind, ObjectKind::Workload(WorkloadKind::Other(_)))
            && object.namespace.as_ref() == Some(&pod.namespace)
            && workload.has_labels_of(pod)
}

/// The object that an Event about all such pods goes on, and whose annotations silence it. None if that is on its way out.
pub(crate) fn workload_for_events(
    view: &ClusterView,
    pod: &PodRef,
) -> Option<(ObjectRef, ObjectRef)> {
    match view.workload_of(pod) {
        Some(workload) if workload.is_deleted => None,
        Some(workload) => Some((
            workload.parent.as_ref().unwrap_or(&workload.object).clone(),
            workload.object.clone(),
        )),
        // Of a kind that is not watched, only what its pods say is known.
        None => {
            let object = pod.workload_object().unwrap_or_else(|| pod.object());
            Some((object.clone(), object))
        }
    }
}

/// What an owner counts as across nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Family {
    Workload(ObjectKey),
    Single(OwnerKey),
}

impl From<&Owner> for Family {
    fn from(owner: &Owner) -> Family {
        let workload = owner.pod().and_then(|pod| pod.workload_key());
        workload.map_or_else(|| Family::Single(owner.key()), Family::Workload)
    }
}
