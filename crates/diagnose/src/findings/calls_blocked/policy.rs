//! NetworkPolicies deny calls that are seen to fail.

use std::rc::Rc;

use portwatch_model::{CauseName, Direction, Protocol, Reason};

use super::cause::Cause;
use crate::facts::policy::Denial;
use crate::facts::way::Fault;
use crate::findings::common::denial::unread_kinds;
use crate::findings::common::failing::{
    Callers, Dialled, finding_port, found, subject, subject_for_events,
};
use crate::views::failures::Failures;
use crate::{Audience, ClusterDraft, Draft, Problem};

struct Denied {
    denial: Rc<Denial>,
    callers: Callers,
    dialled: Dialled,
    unread_kinds: String,
}

/// The Event goes to the namespace whose policies deny the call.
pub(super) fn in_calls(failures: &Failures) -> Vec<ClusterDraft> {
    let groups = failures.grouped(|way, fault| {
        let on = match fault {
            Fault::Policy(Direction::Outgoing) => way.caller.pod()?.family(),
            Fault::Policy(Direction::Incoming) => subject(way)?,
            _ => return None,
        };
        let denial = way.denial()?;
        // A resolver that gets no answer over UDP may try TCP.
        let protocol = if denial.is_dns {
            Protocol::Udp
        } else {
            denial.protocol
        };
        Some((on, denial.direction, protocol, finding_port(way)))
    });
    let drafts = groups.filter_map(|((_, direction, protocol, port), group)| {
        let way = group.first;
        let (on, owner) = match direction {
            Direction::Incoming => subject_for_events(failures.view, way)?,
            Direction::Outgoing => way.caller.pod()?.for_events(failures.view)?,
        };
        let problem = Denied {
            denial: way.denial()?.clone(),
            callers: Callers::of(&group.ways),
            dialled: Dialled::of(way),
            unread_kinds: unread_kinds(failures.view),
        };
        Some(found(
            Draft::new(on, owner, problem).port(protocol, port),
            &group,
        ))
    });
    drafts.collect()
}

impl Problem for Denied {
    fn reason(&self) -> Reason {
        Reason::CallsBlocked
    }

    fn cause(&self) -> CauseName {
        Cause::of_policy(self.denial.direction).into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (dialled, callers) = (self.dialled.name(to), self.callers.sentence(to));
        // A Service with no selector, or an address that NAT translates, may lead to another namespace's pods.
        if about.on.namespace.as_ref() != Some(&self.denial.namespace) && !to.may_name_anyone() {
            return format!(
                "A NetworkPolicy in another namespace denies calls to {dialled}. {callers} `kubectl portwatch why` names it."
            );
        }
        format!(
            "{} calls to {dialled}. {callers} {}{}",
            self.denial.subject(),
            self.denial.advice(to),
            self.unread_kinds
        )
    }
}
