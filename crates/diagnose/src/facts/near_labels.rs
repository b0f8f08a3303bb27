//! Whether a selector misses some labels by what looks like a slip.

use portwatch_model::cluster::Labels;

/// Two words that are so few edits apart are one, mistyped, unless they are short.
const TYPING_ERRORS: usize = 2;
const SHORT_WORD: usize = 4;

/// How a selector misses. The likeliest slip comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slip {
    Mistyped,
    /// The value is there, under another key.
    OtherKey,
    /// All else matches, and the pods have no label of that key.
    MissingLabel,
}

fn is_mistyped(a: &str, b: &str) -> bool {
    let errors = if a.len().min(b.len()) <= SHORT_WORD {
        0
    } else {
        TYPING_ERRORS
    };
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase()) <= errors
}

/// None if it matches them, or is most likely meant for others.
pub(crate) fn slip(selector: &Labels, labels: &Labels) -> Option<Slip> {
    let missed = Vec::from_iter(
        selector
            .iter()
            .filter(|(key, value)| labels.get(*key) != Some(value)),
    );
    let is_only_miss = missed.len() == 1 && selector.len() > 1;
    let of_term = |(key, value): &(&String, &String)| match labels.get(*key) {
        Some(own) if is_mistyped(own, value) => Some(Slip::Mistyped),
        Some(_) => None,
        None if labels.values().any(|it| it == *value) => Some(Slip::OtherKey),
        None => is_only_miss.then_some(Slip::MissingLabel),
    };
    let slips: Vec<Slip> = missed.iter().map(of_term).collect::<Option<_>>()?;
    slips.into_iter().max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_nearly_matches_by_a_typing_error_another_key_or_one_missing_label() {
        let read = |text: &str| {
            let pairs = text.split(',').filter_map(|it| it.split_once('='));
            Labels::from_iter(pairs.map(|(key, value)| (key.into(), value.into())))
        };
        for (selector, expected) in [
            ("app=gallery", None),
            ("app=galery", Some(Slip::Mistyped)),
            ("app=Gallery", Some(Slip::Mistyped)),
            ("component=gallery", Some(Slip::OtherKey)),
            ("app=gallery,track=stable", Some(Slip::MissingLabel)),
            ("app=ledger,tier=db", None),
            ("tier=ui", None),
            ("track=stable", None),
        ] {
            assert_eq!(
                slip(&read(selector), &read("app=gallery,tier=db")),
                expected,
                "{selector}"
            );
        }
    }
}
