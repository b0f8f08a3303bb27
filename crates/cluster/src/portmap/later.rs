//! The reasons that a later release has written.

use std::collections::BTreeSet;
use std::sync::Mutex;

use portwatch_model::{Reason, Severity};

use super::stored::{Counts, Finding};
use super::text::text;
use crate::lock::lock;

/// Each name is kept for good, so that a reason stays a small value.
static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
const MAX_NAMES: usize = 256;
/// What an Event's reason can hold.
const NAME_BYTES: usize = 128;

/// The reason of this name. One that this release does not know has that severity.
pub(crate) fn reason(name: &str, severity: Severity) -> Reason {
    name.parse().unwrap_or_else(|_| Reason::Later {
        name: kept(text(name[..name.floor_char_boundary(NAME_BYTES)].into())),
        severity,
    })
}

fn kept(name: String) -> &'static str {
    let mut names = lock(&NAMES);
    match names.get(name.as_str()) {
        Some(known) => known,
        None if names.len() >= MAX_NAMES => "Unknown",
        None => {
            let name = name.leak();
            names.insert(name);
            name
        }
    }
}

/// Of a map's unknown reasons. They are Warnings, unless its counts show that all of them are risks.
pub(super) fn severity(findings: &[Finding], counts: &Counts) -> Severity {
    let is_warning = |it: &&Finding| {
        let reason = it.reason.parse::<Reason>();
        reason.is_ok_and(|reason| reason.severity() == Severity::Warning)
    };
    let known = findings.iter().filter(is_warning).count();
    if (counts.warnings, counts.risks) == (known, findings.len() - known) {
        Severity::Risk
    } else {
        Severity::Warning
    }
}
