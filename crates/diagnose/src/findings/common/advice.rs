//! The fixes that several reasons give. The API server takes each as it is written, and each ends the fault.

use portwatch_model::{HostPort, Port, Protocol, WorkloadKind};

use crate::facts::ownership::Runs;
use crate::facts::routes::Naming;
use crate::wording::phrases::listed;

pub(crate) const MOVE: &str = "Move one of them to another port.";

/// How to make a rollout stop old pods first.
/// Unless the port `is_declared`, a new pod can land beside any old one, so all of them must go.
pub(crate) fn stop_old_pods_first(kind: &WorkloadKind, is_declared: bool) -> &'static str {
    match (kind, is_declared) {
        (WorkloadKind::DaemonSet, _) => "Set maxSurge to 0 and maxUnavailable to 1",
        (WorkloadKind::Rollout, true) => {
            "Use the canary strategy with maxSurge 0 and maxUnavailable 1"
        }
        (WorkloadKind::Rollout, false) => {
            "Use the canary strategy with maxSurge 0 and maxUnavailable 100%"
        }
        (_, true) => {
            "Set maxSurge to 0 and maxUnavailable to 1, or use the strategy Recreate without rollingUpdate"
        }
        (_, false) => "Use the strategy Recreate, without rollingUpdate",
    }
}

/// How to tell the scheduler of a port. It goes on counting none against the pods that run now.
pub(crate) fn declare(kind: &WorkloadKind, protocol: Protocol, port: Port) -> String {
    let entry = match protocol {
        Protocol::Udp => format!("containerPort {port} with protocol UDP"),
        _ => format!("containerPort {port}"),
    };
    match kind {
        WorkloadKind::Job | WorkloadKind::CronJob => {
            format!("Declare {entry} in its CronJob, or delete the Job and create it with that.")
        }
        WorkloadKind::Deployment | WorkloadKind::Rollout => {
            format!(
                "Declare {entry}. {}, so that the pods without it stop first.",
                stop_old_pods_first(kind, false)
            )
        }
        _ => format!("Declare {entry}, and delete the pods that run without it."),
    }
}

/// For two planned workloads whose ports clash in a way that the scheduler does not see.
pub(crate) fn may_meet(ours: HostPort, other: &str, theirs: HostPort) -> String {
    format!(
        "It uses {ours} and {other} uses {theirs}, and the scheduler may put them on one node. {MOVE}"
    )
}

/// Why a `targetPort`'s name has no endpoints, to follow a colon.
pub(crate) fn lacking_name(wanted: &str, naming: &Naming) -> String {
    match naming {
        Naming::Others(_) => format!("no Ready pod has a port named {wanted}"),
        Naming::Unpublished(_) => {
            format!("its pods have a port named {wanted}, and its EndpointSlices do not")
        }
    }
}

/// The cause and the fix, for a route such as `Port 80/tcp -> http`.
pub(crate) fn without_endpoints(route: &str, wanted: &str, naming: &Naming) -> String {
    format!(
        "{route} has no endpoints, so its callers will be turned away: {}. {}",
        lacking_name(wanted, naming),
        name_the_port(wanted, naming)
    )
}

/// The fix for a `targetPort`'s name that has no endpoints.
pub(crate) fn name_the_port(wanted: &str, naming: &Naming) -> String {
    let declared = match naming {
        Naming::Others(declared) => declared,
        Naming::Unpublished(port) => {
            return format!(
                "Before Kubernetes 1.33, EndpointSlices leave out a native sidecar's named port. Set targetPort to {port}."
            );
        }
    };
    if declared.is_empty() {
        return format!(
            "They declare no port. Set targetPort to a number, or declare a port named {wanted}."
        );
    }
    format!(
        "The pods declare {}. Set targetPort to one of them, or give a containerPort the name \
         {wanted}.",
        listed(declared.iter().cloned())
    )
}

/// For a Job's pod whose port another run has. Runs share one template, so no other port can keep them apart.
pub(crate) fn wait_for_run(runs: &Runs) -> String {
    match runs {
        Runs::OfCronJob(name) => format!(
            "Both are runs of CronJob {name}, so wait for the first to finish. Setting concurrencyPolicy to Forbid keeps scheduled runs \
             from overlapping, but not runs that are started by hand."
        ),
        Runs::Alike => "Both are Jobs with the same container, so wait for the first to finish. If they are runs of one CronJob, its \
                        concurrencyPolicy can be set to Forbid to keep scheduled runs from \
                        overlapping.".into(),
    }
}

pub(crate) fn look_at_unready(pod: &portwatch_model::Pod) -> String {
    format!(
        "See why with `kubectl describe pod -n {} {}`.",
        pod.id.namespace, pod.id.name
    )
}
