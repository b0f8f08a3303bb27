//! Failing calls and losses, to and from their stored form.

use std::sync::Arc;

use portwatch_model::{
    CallerFate, Direction, FailingCall, Flow, Loss, LossPhase, PodRef, Port, Translation,
};

use super::calls::{read_drop, read_outcome};
use super::pods::{Mentioned, Need};
use super::stored;
use super::text::text;
use crate::time::Stamp;

pub(super) fn write_call(call: &FailingCall, pods: &mut Mentioned) -> stored::FailingCall {
    let leads_to = match call.translation {
        Translation::Unknown => None,
        Translation::Untranslated => Some(call.flow.destination()),
        Translation::To(address) => Some(address),
    };
    stored::FailingCall {
        pod_uid: call.pod.as_ref().map(|it| pods.add(it, Need::Annotation)),
        incoming: call.direction == Direction::Incoming,
        from: call.flow.caller,
        network: call.is_from_network,
        to: call.flow.called,
        port: call.flow.port.get(),
        protocol: call.flow.protocol.to_string(),
        outcome: call.outcome.as_str().into(),
        drop: call.drop.map(|it| it.cause.as_str().into()),
        in_pod: call.drop.is_some_and(|it| it.is_in_pod),
        leads_to: leads_to.map(|it| it.to_string()),
        since: Stamp(call.since),
        last: Stamp(call.last),
        worked: call.worked.map(Stamp),
        intermittent: call.is_intermittent,
        other_way: call.has_other_way,
        nat: call.has_own_nat,
        caller: call.fate.map(|it| it.as_str().into()),
    }
}

/// None for what only a later release knows. `pod` looks up a uid.
pub(super) fn read_call(
    call: stored::FailingCall,
    pod: impl Fn(&str) -> Option<Arc<PodRef>>,
) -> Option<FailingCall> {
    let flow = Flow {
        caller: call.from,
        called: call.to,
        port: Port::new(call.port)?,
        protocol: call.protocol.parse().ok()?,
    };
    let leads_to = call.leads_to.and_then(|it| it.parse().ok());
    let is_its = |it: &CallerFate| call.caller.as_deref() == Some(it.as_str());
    Some(FailingCall {
        pod: match &call.pod_uid {
            Some(uid) => Some(pod(uid)?),
            None => None,
        },
        direction: if call.incoming {
            Direction::Incoming
        } else {
            Direction::Outgoing
        },
        flow,
        is_from_network: call.network,
        outcome: read_outcome(&call.outcome)?,
        drop: call.drop.map(|it| read_drop(&it, call.in_pod)),
        translation: leads_to.map_or(Translation::Unknown, |it| {
            Translation::of(flow.destination(), it)
        }),
        since: call.since.0,
        last: call.last.0,
        worked: call.worked.map(|it| it.0),
        is_intermittent: call.intermittent,
        has_other_way: call.other_way,
        has_own_nat: call.nat,
        fate: CallerFate::ALL.into_iter().find(is_its),
        confirmations: 0,
    })
}

pub(super) fn write_loss(loss: &Loss, pods: &mut Mentioned) -> stored::Loss {
    stored::Loss {
        pod_uid: pods.add(&loss.pod, Need::Annotation),
        pod_created: Stamp(loss.pod_created),
        phase: loss.phase.as_str().into(),
        port: loss.port.get(),
        protocol: loss.protocol.to_string(),
        port_name: loss.port_name.clone(),
        guarded: loss.was_guarded,
        at: Stamp(loss.at),
    }
}

pub(super) fn read_loss(
    loss: stored::Loss,
    pod: impl Fn(&str) -> Option<Arc<PodRef>>,
) -> Option<Loss> {
    Some(Loss {
        pod: pod(&loss.pod_uid)?,
        pod_created: loss.pod_created.0,
        phase: LossPhase::BOTH
            .into_iter()
            .find(|it| it.as_str() == loss.phase)?,
        protocol: loss.protocol.parse().ok()?,
        port: Port::new(loss.port)?,
        port_name: text(loss.port_name),
        was_guarded: loss.guarded,
        at: loss.at.0,
    })
}
