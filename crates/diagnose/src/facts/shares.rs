//! Who loses what when a list is too long.

use std::collections::BTreeMap;

/// Keeps `room` items, in their order, and gives the rest. Those who have most lose theirs first.
pub(crate) fn share_out<T, K: Ord>(
    items: &mut Vec<T>,
    room: usize,
    owner: impl Fn(&T) -> K,
) -> Vec<T> {
    if items.len() <= room {
        return Vec::new();
    }
    let mut counts = BTreeMap::<K, usize>::new();
    let mut turn = |item| {
        let count = counts.entry(owner(item)).or_default();
        *count += 1;
        *count
    };
    let turns: Vec<(usize, usize)> = items.iter().map(&mut turn).zip(0..).collect();
    let first_out = *turns.clone().select_nth_unstable(room).1;
    let mut turns = turns.into_iter();
    items
        .extract_if(.., |_| turns.next().is_some_and(|turn| turn >= first_out))
        .collect()
}
