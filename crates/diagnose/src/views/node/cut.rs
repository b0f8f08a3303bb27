//! The cap on one owner's listeners.

use std::collections::BTreeMap;

use portwatch_model::{Holders, Moment, OwnerKey};

use super::listening::Listening;
use super::pods::Pods;

/// The most bindings of one owner that are kept, in one namespace.
const MAX_PER_OWNER: usize = 256;

/// The bindings of one owner that are not kept.
pub(crate) struct Surplus {
    pub(crate) holders: Holders,
    pub(crate) bindings: u32,
}

/// What [`cut`] took away.
#[derive(Default)]
pub(super) struct Cuts {
    pub(super) by_owner: BTreeMap<OwnerKey, Surplus>,
    /// UDP sockets that may be clients' do not count yet. This is when the first of them does.
    pub(super) counts_from: Option<Moment>,
}

/// Keeps each owner's declared ports, and then its lowest, with one address of each port before a second of any.
/// `listeners` is sorted by binding, and stays so.
pub(super) fn cut(listeners: &mut Vec<Listening>, pods: &Pods, now: Moment) -> Cuts {
    let mut cuts = Cuts::default();
    if listeners.len() <= MAX_PER_OWNER {
        return cuts;
    }
    let mut owners = BTreeMap::<OwnerKey, Vec<Listening>>::new();
    for listener in listeners.drain(..) {
        owners
            .entry(listener.owner_key())
            .or_default()
            .push(listener);
    }
    for (owner, own) in owners {
        let turns = own
            .chunk_by(|a, b| a.socket.binding.same_port(b.socket.binding))
            .flat_map(|port| 0..port.len());
        let turns: Vec<usize> = turns.collect();
        let mut ranked: Vec<_> = own.into_iter().zip(turns).collect();
        ranked.sort_by_cached_key(|(it, turn)| {
            (*turn, !pods.holder_names(&it.socket), it.serves_from > now)
        });
        let mut ranked = ranked.into_iter().map(|(listener, _)| listener);
        listeners.extend(ranked.by_ref().take(MAX_PER_OWNER));
        let (serving, young): (Vec<_>, Vec<_>) =
            ranked.partition(|it| it.serves_from <= now || pods.holder_names(&it.socket));
        cuts.counts_from = young
            .iter()
            .map(|it| it.serves_from)
            .chain(cuts.counts_from)
            .min();
        if let Some(first) = serving.first() {
            cuts.by_owner.insert(
                owner,
                Surplus {
                    holders: first.socket.holders.clone(),
                    bindings: serving.len() as u32,
                },
            );
        }
    }
    listeners.sort_by_key(|it| (it.socket.binding, it.socket.id));
    cuts
}
