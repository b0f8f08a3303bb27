//! The text of a stored map.

use portwatch_model::printable;

/// A PortMap's text comes from another machine, and goes to terminals.
pub(crate) fn text(text: String) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        text
    } else {
        printable(text.as_bytes())
    }
}
