//! The JSON that several commands share. Programs rely on these fields: add to them, and change none.

use portwatch_diagnose::Audience;
use portwatch_model::{Finding, Port, Protocol, Time};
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
        "cause": finding.cause,
        "holder": finding.holder.as_ref().map(|holder| Audience::EVERYTHING.owner(holder)),
        "message": finding.problem.message,
    })
}
