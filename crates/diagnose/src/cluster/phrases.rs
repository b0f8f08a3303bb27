//! Phrases that the cluster's messages share.

use std::time::Duration;

/// `1 node`, `3 nodes`
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b, c and 4 more`
pub(super) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(3);
    let mut shown: Vec<String> = items.take(3).collect();
    let last = if more > 0 {
        format!("{more} more")
    } else {
        shown.pop().unwrap_or_default()
    };
    if shown.is_empty() {
        last
    } else {
        format!("{} and {last}", shown.join(", "))
    }
}

/// `node-a, node-b, node-c and 497 more`
pub fn nodes(names: &[impl AsRef<str>]) -> String {
    listed(names.iter().map(|name| name.as_ref().to_owned()))
}

/// As kubectl shows an age: `45s`, `12m`, `3h`, `2d`.
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
