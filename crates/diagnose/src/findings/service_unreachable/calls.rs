//! Calls to a Service that reach none of its pods.

use portwatch_model::{CauseName, Reason};

use super::cause::Cause;
use super::pods::{why_none_is_ready, why_there_are_none};
use crate::facts::way::Fault;
use crate::findings::common::failing::{Callers, finding_port, found, nodes_of};
use crate::views::failures::Failures;
use crate::{Audience, ClusterDraft, Draft, Problem};

struct Unreached {
    cause: Cause,
    /// Neither names anything of another namespace.
    what: String,
    fix: String,
    callers: Callers,
}

/// None for a fault of another reason.
pub(crate) fn cause(fault: Fault) -> Option<Cause> {
    Some(match fault {
        Fault::NoPods => Cause::NoPods,
        Fault::NoneReady => Cause::NoneReady,
        Fault::NoLocalPod => Cause::NoLocalPod,
        Fault::NoRule => Cause::NoRule,
        Fault::Lost => Cause::Lost,
        _ => return None,
    })
}

/// Each of these faults takes all the Service's ports, so the finding has a port only if the Service has just one.
pub(super) fn in_calls(failures: &Failures) -> Vec<ClusterDraft> {
    let groups = failures.grouped(|way, fault| {
        Some((
            way.callee.service()?.object.key(),
            CauseName::from(cause(fault)?),
        ))
    });
    let drafts = groups.filter_map(|(_, group)| {
        let (way, cause) = (group.first, cause(group.fault)?);
        let (service, nodes) = (way.callee.service()?, nodes_of(&group.ways, |it| it.caller.node()));
        let (what, fix) = match cause {
            Cause::NoPods => why_there_are_none(failures.view, service),
            Cause::NoneReady => why_none_is_ready(failures.view, service),
            Cause::NoLocalPod => (
                format!("Its internalTrafficPolicy is Local, and it has no Ready pod on {nodes}, so calls from there are dropped."),
                "Run a pod of it on each node that has callers, or set internalTrafficPolicy to Cluster.".into(),
            ),
            Cause::NoRule => (
                format!("It has Ready pods, but no rule on {nodes} leads its cluster IP to them."),
                "Look at the log of the service proxy there, such as kube-proxy, and restart it.".into(),
            ),
            _ => (
                format!("Its Ready pods listen, but calls from {nodes} never arrive, and no filter is seen to drop them."),
                "Look at the service proxy there, such as kube-proxy, and then at the network between the nodes.".into(),
            ),
        };
        let problem = Unreached { cause, what, fix, callers: Callers::of(&group.ways) };
        let mut draft = Draft::on_object(&service.object, problem);
        if service.ports.len() == 1 {
            draft = draft.port(way.call.flow.protocol, finding_port(way));
        }
        Some(found(draft, &group))
    });
    drafts.collect()
}

impl Problem for Unreached {
    fn reason(&self) -> Reason {
        Reason::ServiceUnreachable
    }

    fn cause(&self) -> CauseName {
        self.cause.into()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        format!("{} {} {}", self.what, self.callers.sentence(to), self.fix)
    }
}
