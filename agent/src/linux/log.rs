//! Findings in the log.

use portwatch_diagnose::{Audience, Ruling};
use portwatch_model::{Change, ChangeKind, ObjectRef, Severity};
use tracing::Level;

/// `Pod/billing/recorder`
pub(crate) fn object(on: &ObjectRef) -> String {
    match &on.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", on.kind, on.name),
        None => format!("{}/{}", on.kind, on.name),
    }
}

pub(crate) fn change(change: &Change) {
    let finding = &change.finding;
    let object = object(&finding.on);
    macro_rules! line {
        ($level:expr, $state:expr, $($message:tt)+) => {
            tracing::event!(
                $level,
                reason = %finding.reason,
                state = %$state,
                %object,
                protocol = finding.protocol.map(tracing::field::display),
                port = finding.port.map(|port| port.get()),
                cause = (!finding.cause.is_empty()).then_some(tracing::field::display(&finding.cause)),
                $($message)+
            )
        };
    }
    match change.kind {
        ChangeKind::Opened if change.silenced => {
            line!(Level::DEBUG, "silenced", "{}", finding.problem.message)
        }
        _ if change.silenced => {}
        ChangeKind::Opened if finding.reason.severity() == Severity::Warning => {
            line!(Level::WARN, "opened", "{}", finding.problem.message);
        }
        ChangeKind::Opened => line!(Level::INFO, "opened", "{}", finding.problem.message),
        ChangeKind::Recurred => line!(Level::DEBUG, "recurred", "The finding recurred."),
        ChangeKind::Closed => line!(Level::INFO, "closed", "The finding closed."),
    }
}

pub(crate) fn ruling(
    Ruling {
        verdict,
        loser,
        attempt,
        error,
    }: &Ruling,
) {
    tracing::debug!(
        verdict = %verdict.kind,
        because = %verdict.name,
        error = %error.as_str(),
        protocol = %attempt.protocol,
        address = %attempt.address.ip(),
        port = attempt.port.map(|port| port.get()),
        "Judged a failed bind of {}.",
        Audience::EVERYTHING.owner(loser)
    );
}
