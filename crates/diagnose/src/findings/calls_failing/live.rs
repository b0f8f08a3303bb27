//! The calls that are seen to fail.

use std::net::IpAddr;

use portwatch_model::{CallerFate, CauseName, Outcome, Reason, Time};

use super::cause::Cause;
use crate::facts::networks::public_network;
use crate::facts::way::{Fault, Harm, Way};
use crate::findings::common::failing::{Callers, Dialled, fared, found, nodes_of};
use crate::findings::common::missing_port::{call_another, port_numbers};
use crate::views::failures::{Failures, Group};
use crate::{Audience, ClusterDraft, Draft, Problem};

struct Failing {
    cause: Cause,
    callers: Callers,
    dialled: Dialled,
    outcome: Outcome,
    detail: Detail,
}

enum Detail {
    /// What the Service has, and what to do. That fix may tell of its pods, so it is for their namespace alone.
    Ports {
        ports: String,
        fix: String,
        namespace: Option<String>,
    },
    /// Those that drop the calls.
    Nodes(String),
    Harm {
        harm: Harm,
        worked: Option<Time>,
        may_be_a_pods: bool,
    },
}

/// None for a fault of another reason.
pub(crate) fn cause(way: &Way, fault: Fault) -> Option<Cause> {
    Some(match (fault, way.call.outcome) {
        (Fault::NoSuchPort, _) => Cause::NoSuchPort,
        (Fault::NatFull, _) => Cause::NatFull,
        (Fault::ConntrackFull, _) => Cause::ConntrackFull,
        (Fault::Harms(_), Outcome::Refused) => Cause::Refused,
        (Fault::Harms(_), Outcome::Unreachable) => Cause::Unreachable,
        (Fault::Harms(_), _) => Cause::Unanswered,
        _ => return None,
    })
}

pub(super) fn in_calls(failures: &Failures) -> Vec<ClusterDraft> {
    let groups = failures.grouped(|way, fault| {
        let (cause, flow) = (cause(way, fault)?, way.call.flow);
        // A full table fails calls to any port.
        let port = (cause != Cause::ConntrackFull).then_some((flow.protocol, flow.port));
        Some((
            way.caller.pod()?.family(),
            CauseName::from(cause).in_key(),
            port,
        ))
    });
    let drafts = groups.filter_map(|((_, _, port), group)| {
        let (on, owner) = group.first.caller.pod()?.for_events(failures.view)?;
        let problem = Failing {
            cause: cause(group.first, group.fault)?,
            callers: Callers::of(&group.ways),
            dialled: Dialled::of(group.first),
            outcome: group.first.call.outcome,
            detail: detail(failures, &group),
        };
        let draft = port
            .into_iter()
            .fold(Draft::new(on, owner, problem), |it, (protocol, port)| {
                it.port(protocol, port)
            });
        Some(found(draft, &group))
    });
    drafts.collect()
}

fn detail(failures: &Failures, group: &Group) -> Detail {
    let (way, flow) = (group.first, group.first.call.flow);
    match (group.fault, way.callee.service()) {
        (Fault::Harms(harm), _) => Detail::Harm {
            harm,
            worked: way.call.worked,
            may_be_a_pods: public_network(flow.called, [flow.caller].into_iter()).is_none(),
        },
        (Fault::NoSuchPort, Some(service)) => Detail::Ports {
            ports: port_numbers(service),
            fix: call_another(failures.view, service, flow.protocol, flow.port),
            namespace: service.object.namespace.clone(),
        },
        _ => Detail::Nodes(nodes_of(&group.ways, |it| Some(it.dropped?.node))),
    }
}

impl Problem for Failing {
    fn reason(&self) -> Reason {
        Reason::CallsFailing
    }

    fn cause(&self) -> CauseName {
        self.cause.into()
    }

    /// A map lacks a pod that is starting or terminating.
    fn unnamed_callers(&self) -> Vec<IpAddr> {
        let may_be_a_pods = matches!(
            self.detail,
            Detail::Harm {
                may_be_a_pods: true,
                ..
            }
        );
        Vec::from_iter(
            (may_be_a_pods && self.dialled.is_nobodys()).then(|| self.dialled.address.ip()),
        )
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let (callers, dialled, since) = (
            self.callers.names(to),
            self.dialled.name(to),
            self.callers.since().of_day(),
        );
        let calls = format!("Calls from {callers} to {dialled}");
        match &self.detail {
            Detail::Ports {
                ports,
                fix,
                namespace,
            } => {
                let advice = match to.may_name(namespace.as_deref()) {
                    true => format!("It has only {ports}. {fix}"),
                    false if to.is_redacting() => "Call one of its ports.".into(),
                    false => format!("It has only {ports}. Call one of those."),
                };
                format!("{calls} have failed since {since}: the Service has no such port. {advice}")
            }
            Detail::Nodes(nodes) if self.cause == Cause::NatFull => format!(
                "{calls} have been dropped again and again since {since}: source NAT on {nodes} finds no free port. Reuse connections. On the node, widen the port range of the SNAT or MASQUERADE rule, or give it more addresses."
            ),
            Detail::Nodes(nodes) => format!(
                "{calls} have been dropped again and again since {since}: the conntrack table of {nodes} is full. Raise net.netfilter.nf_conntrack_max there, which kube-proxy sets from conntrack.maxPerCore."
            ),
            Detail::Harm {
                harm,
                worked,
                may_be_a_pods,
            } => {
                let harm = match harm {
                    Harm::Caller(CallerFate::Crashes) => {
                        "The caller's container crashes right \
                        after these calls."
                    }
                    Harm::Caller(_) => "The pod has not been Ready for 5 minutes.",
                    Harm::NoOtherWay => "The caller has no other connection on that port.",
                };
                let worked = worked.map_or("They have not been seen to work.".into(), |it| {
                    format!("They last worked at {}.", it.of_day())
                });
                let fix = match (self.dialled.is_nobodys(), may_be_a_pods, self.outcome) {
                    (true, true, _) => {
                        "No known pod or Service has that address. If it was a pod's, call a Service in its place, or look the name up again. If not, check the server."
                    }
                    (true, false, _) => {
                        "No known pod or Service has that address. Check the address, the server, and the firewalls on the way."
                    }
                    (false, _, Outcome::Refused) => {
                        "Nothing listens there. Correct the port, or start the server."
                    }
                    (false, ..) => {
                        "No node is seen to filter them. Check the network between the nodes."
                    }
                };
                format!(
                    "{calls} have {} since {since}. {harm} {worked} {fix}",
                    fared(self.outcome)
                )
            }
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use portwatch_model::Outcome;

    use crate::tests::incidents::Scene;

    pub(in crate::findings) fn incident(
        Scene {
            stage,
            victim,
            app,
            other,
            ..
        }: Scene,
    ) {
        let called = format!("tcp {}:5432", other.ip);
        stage.dial(app, victim.address(), &called, Outcome::Connected);
        stage.pass(5.0);
        for _ in 0..3 {
            stage.pass(60.0);
            stage.dial(app, victim.address(), &called, Outcome::Unanswered);
        }
    }
}
