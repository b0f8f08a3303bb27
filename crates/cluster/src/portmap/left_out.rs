//! What was cut, by namespace, to and from its stored form.

use portwatch_model::{HistoryCuts, LeftOut, Part, Whose};

use super::stored;
use super::text::text;
use crate::time::Stamp;

fn write_whose(whose: &Whose) -> stored::Whose {
    stored::Whose {
        namespace: match whose {
            Whose::Namespace(name) => Some(name.clone()),
            Whose::Node | Whose::Anyone => None,
        },
        node: *whose == Whose::Node,
    }
}

fn read_whose(stored: stored::Whose) -> Whose {
    match stored.namespace {
        Some(name) => Whose::Namespace(text(name)),
        None if stored.node => Whose::Node,
        None => Whose::Anyone,
    }
}

pub(super) fn write(left_out: &LeftOut) -> Vec<stored::LeftOut> {
    let entries = left_out.0.iter().map(|(whose, counts)| stored::LeftOut {
        whose: write_whose(whose),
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
        let whose = read_whose(entry.whose);
        for part in Part::ALL {
            let count = entry.counts.get(part.as_str()).copied();
            left_out.add(whose.clone(), part, count.unwrap_or(0));
        }
    }
    left_out
}

pub(super) fn write_history_cuts(cuts: &HistoryCuts) -> Vec<stored::HistoryCut> {
    let entries = cuts.iter().map(|(whose, until)| stored::HistoryCut {
        whose: write_whose(whose),
        until: Stamp(until),
    });
    entries.collect()
}

/// A cut that names no namespace may be anyone's.
pub(super) fn read_history_cuts(
    cuts: Vec<stored::HistoryCut>,
    latest: Option<Stamp>,
) -> HistoryCuts {
    let unnamed = latest.filter(|_| cuts.is_empty());
    let named = cuts
        .into_iter()
        .map(|it| (read_whose(it.whose), it.until.0));
    named
        .chain(unnamed.map(|it| (Whose::Anyone, it.0)))
        .collect()
}
