//! Which of the rules' findings reach the ledger: those that have lasted, and few for each owner.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use portwatch_model::{FindingKey, Reason, Severity};

use crate::findings::bind_failed::missing_address;
use crate::{Audience, Draft, Problem};

/// The most findings of one reason for one pod, unit or program. The last stands for all the rest.
pub(crate) const MAX_PER_OWNER: usize = 10;

/// Findings within the cap.
#[derive(Default)]
pub(crate) struct Capped {
    pub(crate) drafts: Vec<Draft>,
    /// How many have no finding of their own.
    pub(crate) cut: u32,
}

/// Silenced findings have a cap of their own, so they take no room from the others.
pub(crate) fn apply(
    drafts: impl IntoIterator<Item = Draft>,
    is_open: impl Fn(&FindingKey) -> bool,
    is_silenced: impl Fn(&Draft) -> bool,
) -> Capped {
    let mut groups = BTreeMap::<_, BTreeMap<FindingKey, Draft>>::new();
    for draft in drafts {
        let group = groups
            .entry((draft.reason, draft.owner.key(), is_silenced(&draft)))
            .or_default();
        match group.entry(draft.key()) {
            Entry::Vacant(place) => _ = place.insert(draft),
            Entry::Occupied(mut twin) => {
                let rank = |it: &Draft| (it.is_pool, !it.is_early, it.occurred);
                if rank(&draft) > rank(twin.get()) {
                    twin.insert(draft);
                }
            }
        }
    }
    let mut capped = Capped::default();
    for ((_, _, is_silenced), mut group) in groups {
        let is_summed_up = group.len() >= MAX_PER_OWNER
            && group.values().take(1).any(|it| is_open(&summary(it).key()));
        group.retain(|key, draft| !draft.is_early || is_summed_up || is_open(key));
        let mut group: Vec<_> = group.into_iter().collect();
        // Those that are open keep their place.
        group.sort_by_cached_key(|(key, _)| !is_open(key));
        let mut addresses = BTreeSet::new();
        let group = group
            .into_iter()
            .map(|(_, draft)| draft)
            .filter(|draft| missing_address(draft).is_none_or(|ip| addresses.insert(ip)));
        if is_silenced {
            capped.drafts.extend(group.take(MAX_PER_OWNER));
        } else {
            capped.add(group.collect());
        }
    }
    capped
}

impl Capped {
    fn add(&mut self, mut group: Vec<Draft>) {
        if let Some(pool) = group.iter().find(|draft| draft.is_pool) {
            return self.drafts.push(pool.for_many(pool.problem.clone()));
        }
        if group.len() >= MAX_PER_OWNER {
            // Each Warning has a victim of its own. So many risks are one fact about their owner.
            let is_risk = group
                .iter()
                .all(|draft| draft.reason.severity() == Severity::Risk);
            let rest = group.split_off(if is_risk { 0 } else { MAX_PER_OWNER - 1 });
            self.cut += rest.len() as u32 - 1;
            group.extend(
                rest.iter()
                    .rev()
                    .max_by_key(|draft| draft.occurred)
                    .map(summary),
            );
        }
        self.drafts.extend(group);
    }
}

fn summary(example: &Draft) -> Draft {
    example.for_many(Rc::new(Many(example.clone())))
}

/// One of an owner's many findings, as an example of them.
struct Many(Draft);

impl Problem for Many {
    fn reason(&self) -> Reason {
        self.0.reason
    }

    fn is_among_rivals(&self) -> bool {
        self.0.problem.is_among_rivals()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        format!(
            "{} It has at least {MAX_PER_OWNER} such ports, and this finding stands for those with none of their own.",
            self.0.problem.sentence(&self.0, to)
        )
    }
}
