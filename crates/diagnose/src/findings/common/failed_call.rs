//! How PortConflict and BindFailed begin: who cannot bind what.

use portwatch_model::{Attempt, Network, Owner, ProbeKind};

use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::binds::tries::Loser;
use crate::views::node::NodeView;
use crate::{Audience, Draft, Problem};

/// The loser's side of a failed bind.
pub(crate) struct FailedCall {
    pub(crate) attempt: Attempt,
    pub(crate) is_on_host: bool,
    pub(crate) binder: Binder,
}

/// What the loser is to its container.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binder {
    Workload,
    /// Nobody saw the call.
    Inferred,
    Probe(ProbeKind),
    Exec,
}

impl FailedCall {
    pub(crate) fn of(failure: &Failure, harm: Harm) -> FailedCall {
        let binder = match (&failure.loser, harm) {
            (Loser::Inferred { .. }, _) => Binder::Inferred,
            (_, Harm::IsFailingProbe(kind)) => Binder::Probe(kind),
            (loser, _) if loser.exec_starter().is_some() => Binder::Exec,
            _ => Binder::Workload,
        };
        FailedCall {
            attempt: failure.attempt,
            is_on_host: failure.scene.network == Some(Network::Host),
            binder,
        }
    }

    /// `Container recorder cannot bind tcp [::]:8888 on node-a`
    pub(crate) fn opening(&self, about: &Draft, to: &Audience) -> String {
        let (attempt, subject) = (&self.attempt, self.subject(&about.owner, to));
        let place = if self.is_on_host {
            format!(" on {}", about.node_name())
        } else {
            String::new()
        };
        match attempt.binding() {
            None => format!("{subject} cannot bind any {} port{place}", attempt.protocol),
            Some(wanted) if self.binder == Binder::Inferred => {
                format!(
                    "{subject} probably cannot bind {} port {}{place}",
                    wanted.protocol, wanted.port
                )
            }
            Some(wanted) => format!("{subject} cannot bind {wanted}{place}"),
        }
    }

    fn subject(&self, owner: &Owner, to: &Audience) -> String {
        let Some((container, program)) = owner.container().zip(owner.program()) else {
            return to.subject(owner);
        };
        let program = program.whole_name();
        match self.binder {
            Binder::Workload | Binder::Inferred => to.subject(owner),
            Binder::Probe(kind) => format!(
                "The {} probe of container {container} (process {program})",
                kind.as_str()
            ),
            Binder::Exec => format!("Process {program}, started by exec in container {container},"),
        }
    }
}

/// The finding for a failure. A guess knows no address.
pub(crate) fn draft(node: &NodeView, failure: &Failure, problem: impl Problem + 'static) -> Draft {
    let draft =
        Draft::on_node(&node.name, failure.loser.owner(node), problem).occurred(failure.first.time);
    match (failure.attempt.binding(), &failure.loser) {
        (Some(binding), Loser::Traced { .. }) => draft.binding(binding),
        _ => draft.port(failure.attempt.protocol, failure.attempt.port),
    }
}
