//! Cuts what is to be stored down to a number of bytes.

use std::borrow::Cow;
use std::io::{self, Write};

use portwatch_model::{Demand, keeping_order};
use serde::Serialize;

/// Whether an entry stays. It is told whose the entry is, and can ask about how many bytes the entry takes.
pub(super) type Keep<'k> = dyn FnMut(Demand, &mut dyn FnMut() -> usize) -> bool + 'k;

/// The size as the API server's JSON, in which each of `&`, `<` and `>` takes six bytes.
pub(super) fn bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl Write for Counter {
        fn write(&mut self, text: &[u8]) -> io::Result<usize> {
            let escaped = text.iter().filter(|byte| b"&<>".contains(byte)).count();
            // U+2028 and U+2029 take six in place of three, and begin with this byte.
            let separators = text.iter().filter(|byte| **byte == 0xe2).count();
            self.0 += text.len() + 5 * escaped + 3 * separators;
            Ok(text.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// As much of `whole` as has room. `sift` must ask of the same entries each time, in the same order.
///
/// The entries' own sizes only decide whose turn it is. What they share, such as a pod's labels, makes the sum inexact, so
/// each candidate is measured whole.
pub(super) fn fit<T: Clone>(
    whole: &T,
    room: usize,
    size: impl Fn(&T) -> usize,
    sift: impl Fn(&mut T, &mut Keep),
) -> Cow<'_, T> {
    if size(whole) <= room {
        return Cow::Borrowed(whole);
    }
    let mut entries = Vec::new();
    sift(&mut whole.clone(), &mut |demand, size| {
        entries.push((
            demand.tenant.map(String::from),
            demand.owner,
            demand.rank,
            size(),
        ));
        true
    });
    let demands = entries.iter().map(|(tenant, owner, rank, size)| Demand {
        tenant: tenant.as_deref(),
        owner: *owner,
        rank: *rank,
        size: *size,
    });
    let mut places = vec![0; entries.len()];
    for (place, index) in keeping_order(&Vec::from_iter(demands), room)
        .into_iter()
        .enumerate()
    {
        places[index] = place;
    }
    let with_first = |count: usize| {
        let (mut part, mut places) = (whole.clone(), places.iter());
        sift(&mut part, &mut |_, _| {
            places.next().is_some_and(|place| *place < count)
        });
        part
    };
    let (mut fitting, mut too_many) = (0, entries.len());
    while too_many - fitting > 1 {
        let count = fitting.midpoint(too_many);
        if size(&with_first(count)) <= room {
            fitting = count;
        } else {
            too_many = count;
        }
    }
    Cow::Owned(with_first(fitting))
}
