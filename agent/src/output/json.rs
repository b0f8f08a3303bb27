//! The JSON that several commands share. Programs rely on these fields: add to them, and change none.

use portwatch_diagnose::Audience;
use portwatch_diagnose::answers::Party;
use portwatch_model::{Finding, ObjectKey, Port, Protocol, Time};
use serde_json::{Value, json};

pub(crate) fn timestamp(time: Time) -> Option<String> {
    jiff::Timestamp::from_second((time.0 / 1000).try_into().ok()?)
        .ok()
        .map(|time| time.to_string())
}

pub(crate) fn finding_json(finding: &Finding) -> Value {
    json!({
        "severity": finding.reason.severity().as_str(),
        "reason": finding.reason.as_str(),
        "object": {"kind": finding.on.kind.as_str(), "namespace": finding.on.namespace, "name": finding.on.name},
        "protocol": finding.protocol.map(Protocol::as_str),
        "port": finding.port.map(Port::get),
        "cause": finding.cause.as_str(),
        "holder": finding.holder.as_ref().map(|holder| Audience::EVERYTHING.owner(holder)),
        "message": finding.problem.message,
    })
}

pub(crate) fn object_json(object: &ObjectKey) -> Value {
    let namespace = Some(&object.namespace).filter(|it| !it.is_empty());
    json!({"kind": object.kind.as_str(), "namespace": namespace, "name": object.name})
}

pub(crate) fn party_json(party: &Party) -> Value {
    json!({
        "kind": party.kind,
        "namespace": party.namespace,
        "name": party.name,
        "container": party.container,
        "process": party.process,
    })
}
