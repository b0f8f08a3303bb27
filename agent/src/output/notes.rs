//! What an answer leaves out.

use portwatch_diagnose::answers::{Sight, Weight};

/// An error that says what `claim` would overlook.
pub(crate) fn refuse_gaps(sight: &Sight, claim: &str) -> anyhow::Result<()> {
    let gaps = Vec::from_iter(sight.notes(Weight::Gap).map(String::as_str));
    anyhow::ensure!(
        gaps.is_empty(),
        "cannot {claim}. {} Add --allow-unseen to answer from what portwatch can see.",
        gaps.join(" ")
    );
    Ok(())
}

/// To end a sentence that says that nothing was found.
pub(crate) fn as_far_as_seen(sight: &Sight) -> &'static str {
    if sight.is_whole() {
        ""
    } else {
        ", as far as portwatch can see"
    }
}
