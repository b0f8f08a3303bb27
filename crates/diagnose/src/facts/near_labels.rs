//! Whether a selector misses some labels by what looks like a slip.

use portwatch_model::cluster::{Labels, Service};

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

/// The keys under which pods are given their program's name. No controller sets one as a pod runs.
const NAMING_KEYS: [&str; 6] = [
    "app",
    "app.kubernetes.io/name",
    "application",
    "k8s-app",
    "name",
    "run",
];

fn is_mistyped(a: &str, b: &str) -> bool {
    if a.len().abs_diff(b.len()) > TYPING_ERRORS {
        return false;
    }
    let errors = if a.len().min(b.len()) <= SHORT_WORD {
        0
    } else {
        TYPING_ERRORS
    };
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase()) <= errors
}

/// None if it matches them, or is most likely meant for others.
pub(crate) fn slip(selector: &Labels, labels: &Labels) -> Option<Slip> {
    let missed = Vec::from_iter(missed(selector, labels));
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

/// How near a workload comes to being the one that the Service means. The least is nearest, and None is not near at all.
/// A workload that has the Service's name is most likely meant, whatever its labels.
pub(crate) fn nearness(
    service: &Service,
    name: &str,
    labels: &Labels,
) -> Option<impl Ord + Copy + use<>> {
    let (slip, is_namesake) = (slip(&service.selector, labels), name == service.object.name);
    (slip.is_some() || is_namesake).then_some((slip.is_none(), slip, !is_namesake))
}

/// Whether one slip of a finger turns one word into the other. Words that differ in a digit, in their first letter or in one of
/// two letters are siblings as a rule, such as `v1` and `v2`, `leader` and `reader`, or `ro` and `rw`.
fn is_one_key_off(a: &[u8], b: &[u8]) -> bool {
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let (rest_a, rest_b) = (&a[start..], &b[start..]);
    let ends = rest_a.iter().rev().zip(rest_b.iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let (rest_a, rest_b) = (&rest_a[..rest_a.len() - end], &rest_b[..rest_b.len() - end]);
    match (rest_a, rest_b) {
        _ if rest_a.iter().chain(rest_b).any(u8::is_ascii_digit) => false,
        ([a1, a2], [b1, b2]) => (a1, a2) == (b2, b1),
        ([_], [_]) => start > 0 && a.len() > 2,
        ([_], []) | ([], [_]) => a.len().max(b.len()) > 2,
        _ => false,
    }
}

/// Stricter than [`Slip::Mistyped`]: they differ only in case and punctuation, or by one key in one word.
fn is_typo(a: &str, b: &str) -> bool {
    let (a, b) = (a.to_lowercase(), b.to_lowercase());
    let [a, b] = [&a, &b].map(|it| Vec::from_iter(it.split(['-', '_', '.', '/'])));
    let differing = Vec::from_iter(a.iter().zip(&b).filter(|(a, b)| a != b));
    match differing[..] {
        _ if a.concat() == b.concat() => true,
        [(one, other)] => a.len() == b.len() && is_one_key_off(one.as_bytes(), other.as_bytes()),
        _ => false,
    }
}

/// The selector's terms that the labels lack.
pub(crate) fn missed<'a>(
    selector: &'a Labels,
    labels: &Labels,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    selector
        .iter()
        .filter(|(key, value)| labels.get(*key) != Some(value))
}

/// The label that a term of the selector is a plain misspelling of: in its value, in its key, or by another key for a name.
pub(crate) fn misspelt_label<'a>(
    (key, value): (&String, &String),
    selector: &Labels,
    labels: &'a Labels,
) -> Option<(&'a String, &'a String)> {
    if let Some(label) = labels.get_key_value(key) {
        return is_typo(label.1, value).then_some(label);
    }
    let is_naming = |key: &str| NAMING_KEYS.contains(&key);
    labels.iter().find(|(own_key, own_value)| {
        *own_value == value
            && !selector.contains_key(*own_key)
            && (is_naming(own_key) && is_naming(key) || is_typo(own_key, key))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_is_one_key_or_punctuation_and_never_a_siblings_name() {
        let typos = "shop=shpo shop=Shop shop=shp shop=shoq shop=shops db=bd web-app=webapp web-app=web_app \
                     demo-gallery=demo-galery app.kubernetes.io/name=app.kubernetes.io/nmae";
        let siblings = "v1=v2 web=web2 shard-a=shard-b shop=shop-b db-ro=db-rw leader=reader active=inactive \
                        blue=green querier=query node-12=node-21 shop=shop-db";
        for (pairs, expected) in [(typos, true), (siblings, false)] {
            for (a, b) in pairs.split(' ').filter_map(|it| it.split_once('=')) {
                assert_eq!([is_typo(a, b), is_typo(b, a)], [expected; 2], "{a} {b}");
            }
        }
    }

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
