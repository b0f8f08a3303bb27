//! The counts of what was cut, to and from their stored form.

use portwatch_model::{LeftOut, Part, Whose};

use super::stored;
use super::text::text;

pub(super) fn write(left_out: &LeftOut) -> Vec<stored::LeftOut> {
    let entries = left_out.0.iter().map(|(whose, counts)| stored::LeftOut {
        namespace: match whose {
            Whose::Namespace(name) => Some(name.clone()),
            Whose::Node | Whose::Anyone => None,
        },
        node: *whose == Whose::Node,
        counts: counts
            .iter()
            .map(|(part, count)| (part.as_str().into(), *count))
            .collect(),
    });
    entries.collect()
}

/// A part that a later release has added is passed over, as its entries are.
pub(super) fn read(entries: Vec<stored::LeftOut>) -> LeftOut {
    let mut left_out = LeftOut::default();
    for entry in entries {
        let whose = match entry.namespace {
            Some(name) => Whose::Namespace(text(name)),
            None if entry.node => Whose::Node,
            None => Whose::Anyone,
        };
        for part in Part::ALL {
            let count = entry.counts.get(part.as_str()).copied();
            left_out.add(whose.clone(), part, count.unwrap_or(0));
        }
    }
    left_out
}
