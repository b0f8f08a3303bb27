//! The scheduler keeps host-network replicas apart only by the ports that their spec declares.

use portwatch_model::cluster::{Aspect, Repels};
use portwatch_model::{Binding, HostPort, ObjectKey, Reason, WorkloadKind};

use super::Rule;
use super::common::advice;
use super::common::risks;
use crate::facts::declared::claims;
use crate::facts::scheduling::may_stack;
use crate::views::node::{Listening, NodeView};
use crate::views::plan::{Crowding, Plan, Subject};
use crate::views::survey::Survey;
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    in_cluster,
    reads: &[Aspect::AgentFindings, Aspect::Workloads, Aspect::Exposure],
    in_plan,
    ..Rule::new(
        "Two replicas can land on one node.",
        "Declare the containerPort.",
    )
};

enum Undeclared {
    Listening {
        binding: Binding,
        workload: ObjectKey,
        kind: WorkloadKind,
    },
    Planned {
        port: HostPort,
        runs_alone: bool,
    },
    /// No port of it is known.
    Crowded(Crowding),
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    node.fixed_host_listeners()
        .filter_map(|listener| of_listener(node, listener))
        .collect()
}

fn of_listener(node: &NodeView, listener: &Listening) -> Option<Draft> {
    let pod = node
        .pods
        .get(listener.pod()?)
        .filter(|pod| pod.host_network && !pod.has_ports_cut)?;
    let (workload, kind) = (pod.id.workload_key()?, pod.id.workload_kind()?.clone());
    if !may_stack(&kind, claims(pod).next().is_some(), pod.repels_siblings)
        || listener.has_reuse_port()
    {
        return None;
    }
    let binding = listener.socket.binding;
    let draft = Draft::on_node(
        &node.name,
        node.owner(listener),
        Undeclared::Listening {
            binding,
            workload,
            kind,
        },
    );
    Some(draft.binding(binding).once(node.is_settled(listener)))
}

fn in_cluster(survey: &Survey) -> Vec<ClusterDraft> {
    risks::gather(survey, Reason::HostPortUndeclared, |risk| {
        risks::is_for_a_service(survey, risk)
    })
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    plan.subjects()
        .filter_map(|subject| of_subject(plan, subject))
        .collect()
}

fn of_subject(plan: &Plan, subject: &Subject) -> Option<Draft> {
    let (object, template) = (&subject.workload.object, subject.template);
    if !may_stack(
        object.kind.workload()?,
        !template.claims.is_empty(),
        template.repels == Repels::Siblings,
    ) {
        return None;
    }
    match (plan.undeclared_port(subject), subject.crowding()) {
        (Some(port), None)
            if !plan
                .service_ports
                .account_for(port.protocol, port.port, &subject.pod()) =>
        {
            let runs_alone = subject.workload.runs_alone();
            let draft = Draft::planned(subject, port, Undeclared::Planned { port, runs_alone });
            Some(draft.note_if(runs_alone))
        }
        (None, Some(crowding)) => Some(Draft::on_object(object, Undeclared::Crowded(crowding))),
        // With both, it is a PortConflict.
        _ => None,
    }
}

impl Problem for Undeclared {
    fn reason(&self) -> Reason {
        Reason::HostPortUndeclared
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        match self {
            Undeclared::Listening {
                binding,
                workload,
                kind,
            } => format!(
                "{} listens on {binding} on the host network, and its spec omits the port, so the scheduler can put \
                 another pod of {workload} on the same node. {}",
                to.subject(&about.owner),
                advice::declare(kind, binding.protocol, binding.port),
            ),
            Undeclared::Planned { port, runs_alone } => format!(
                "It listens on {port} on the host network and does not declare the port, so{} the scheduler may put \
                 two of its pods on one node. Add containerPort {} to its ports.",
                if *runs_alone {
                    " if it is ever scaled up"
                } else {
                    ""
                },
                port.port
            ),
            Undeclared::Crowded(crowding) => format!(
                "It uses the host network and declares no port, and {crowding}. If it listens on a port, some would \
                 fail to bind: declare the port, and lower the replicas."
            ),
        }
    }
}
