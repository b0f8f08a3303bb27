//! What an Event is called, and what it records beside its note.

use portwatch_model::Finding;
use serde::{Deserialize, Serialize};

use super::Reporter;

/// Ends the name of a redacted Event. A note cannot change, so one finding may need an Event of each form.
pub(super) const REDACTED: &str = ".redacted";

/// Ends the name of an Event that stands in for one of an earlier release, which named another namespace's pod.
pub(super) const REPLACEMENT: &str = ".2";

/// A workload chooses part of the key, so the hash must not let it pick the name of another's Event.
pub(super) fn name(reporter: Reporter, finding: &Finding) -> String {
    let hash = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{}\n{}", reporter.name(), finding.key()).as_bytes(),
    );
    hash.as_ref()
        .iter()
        .take(16)
        .fold("portwatch.".into(), |name, byte| {
            format!("{name}{byte:02x}")
        })
}

/// The annotations of an Event, for those who can read nothing else.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Facts {
    #[serde(
        rename = "portwatch.kube/protocol",
        skip_serializing_if = "Option::is_none"
    )]
    pub(super) protocol: Option<String>,
    #[serde(
        rename = "portwatch.kube/port",
        skip_serializing_if = "Option::is_none"
    )]
    pub(super) port: Option<String>,
    #[serde(
        rename = "portwatch.kube/cause",
        skip_serializing_if = "Option::is_none"
    )]
    pub(super) cause: Option<String>,
}

impl Facts {
    pub(super) fn of(finding: &Finding) -> Facts {
        Facts {
            protocol: finding.protocol.map(|it| it.to_string()),
            port: finding.port.map(|it| it.to_string()),
            cause: Some(finding.cause.to_string()).filter(|it| !it.is_empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use portwatch_model::ObjectRef;

    use crate::events::queue::tests::finding;

    /// An upgrade would otherwise give each such finding a second Event.
    #[test]
    fn the_text_that_names_an_event_on_a_node_is_that_of_earlier_releases() {
        let mut finding = finding("shop", "web", 80);
        finding.on = ObjectRef::node("node-a");
        let text = finding.key().to_string();
        assert_eq!(text.lines().nth(1), Some("Node /node-a node-a"));
    }
}
