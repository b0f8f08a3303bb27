//! Which of the rules' findings are reported: those that have lasted, one for each slip, and few for each owner.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use portwatch_model::{CauseName, FindingKey, LeftOut, Part, Reason, Severity, granted};

use crate::findings::bind_failed::missing_address;
use crate::wording::phrases::counted;
use crate::{Audience, ClusterDraft, Draft, Problem};

/// The most findings of one reason for one object, unit or program. The last stands for all the rest.
pub(crate) const MAX_PER_OWNER: usize = 10;

/// A draft, with whatever its runner keeps beside it.
pub(crate) trait Drafted: Sized {
    fn draft(&self) -> &Draft;

    /// One that takes the place of all these.
    fn in_place_of(all: &[Self], draft: Draft) -> Self;
}

impl Drafted for Draft {
    fn draft(&self) -> &Draft {
        self
    }

    fn in_place_of(_: &[Draft], draft: Draft) -> Draft {
        draft
    }
}

impl Drafted for ClusterDraft {
    fn draft(&self) -> &Draft {
        &self.draft
    }

    fn in_place_of(all: &[ClusterDraft], draft: Draft) -> ClusterDraft {
        let nodes = BTreeSet::from_iter(all.iter().flat_map(|it| it.nodes.iter()));
        ClusterDraft {
            draft,
            nodes: nodes.into_iter().cloned().collect(),
        }
    }
}

/// Silenced findings have a cap of their own, so they take no room from the others.
pub(crate) fn apply<T: Drafted>(
    drafts: impl IntoIterator<Item = T>,
    is_open: impl Fn(&FindingKey) -> bool,
    is_silenced: impl Fn(&Draft) -> bool,
) -> Vec<T> {
    let mut groups = BTreeMap::<_, BTreeMap<FindingKey, T>>::new();
    for it in join_slips(drafts, &is_open, &is_silenced) {
        let draft = it.draft();
        let group = groups
            .entry((draft.reason, draft.owner.key(), is_silenced(draft)))
            .or_default();
        match group.entry(draft.key()) {
            Entry::Vacant(place) => _ = place.insert(it),
            Entry::Occupied(mut twin) => {
                let rank = |it: &Draft| (it.is_pool, !it.is_early, it.occurred);
                if rank(draft) > rank(twin.get().draft()) {
                    twin.insert(it);
                }
            }
        }
    }
    let mut kept = Vec::new();
    for ((_, _, is_silenced), mut group) in groups {
        let is_summed_up = group.len() >= MAX_PER_OWNER
            && group
                .values()
                .take(1)
                .any(|it| is_open(&summary(it.draft(), 0).key()));
        group.retain(|key, it| !it.draft().is_early || is_summed_up || is_open(key));
        let mut group: Vec<_> = group.into_iter().collect();
        // Those that are open keep their place.
        group.sort_by_cached_key(|(key, _)| !is_open(key));
        let mut addresses = BTreeSet::new();
        let group = group
            .into_iter()
            .map(|(_, it)| it)
            .filter(|it| missing_address(it.draft()).is_none_or(|ip| addresses.insert(ip)));
        if is_silenced {
            kept.extend(group.take(MAX_PER_OWNER));
        } else {
            kept.extend(summed_up(group.collect()));
        }
    }
    kept
}

/// Makes one finding of each slip that several pods or Jobs of a namespace have. It stays on the one that it is open on.
fn join_slips<T: Drafted>(
    drafts: impl IntoIterator<Item = T>,
    is_open: impl Fn(&FindingKey) -> bool,
    is_silenced: impl Fn(&Draft) -> bool,
) -> Vec<T> {
    let (mut joined, mut slips) = (Vec::new(), BTreeMap::<_, Vec<T>>::new());
    for it in drafts {
        let draft = it.draft();
        let Some(slip) = draft.slip.clone() else {
            joined.push(it);
            continue;
        };
        let place = (draft.on.namespace.clone(), draft.on.kind.clone());
        let fault = (
            draft.reason,
            draft.cause.clone(),
            draft.protocol,
            draft.port,
            slip,
        );
        slips
            .entry((place, fault, is_silenced(draft)))
            .or_default()
            .push(it);
    }
    for alike in slips.into_values() {
        let drafts = alike.iter().map(T::draft);
        let Some(example) = drafts.min_by_key(|it| (!is_open(&it.key()), it.key())) else {
            continue;
        };
        let draft = match count_others(&alike) {
            0 => example.clone(),
            others => example.standing_for(others, Rc::new(Alike(example.clone()))),
        };
        joined.push(T::in_place_of(&alike, draft));
    }
    joined
}

/// How many findings these are and stand for, besides one.
fn count_others<T: Drafted>(all: &[T]) -> u32 {
    let counts = all.iter().map(|it| it.draft().others.saturating_add(1));
    counts.fold(0, u32::saturating_add).saturating_sub(1)
}

fn summed_up<T: Drafted>(mut group: Vec<T>) -> Vec<T> {
    if let Some(pool) = group.iter().map(T::draft).find(|draft| draft.is_pool) {
        return vec![T::in_place_of(
            &group,
            pool.for_many(0, pool.problem.clone()),
        )];
    }
    if group.len() < MAX_PER_OWNER {
        return group;
    }
    // Each Warning has a victim of its own. So many risks are one fact about their owner.
    let is_risk = group
        .iter()
        .all(|it| it.draft().reason.severity() == Severity::Risk);
    group.sort_by_key(|it| it.draft().others > 0);
    let rest = group.split_off(if is_risk { 0 } else { MAX_PER_OWNER - 1 });
    let examples = rest
        .iter()
        .map(T::draft)
        .filter(|it| it.cause != CauseName::MANY_PORTS);
    let example = examples.rev().max_by_key(|draft| draft.occurred);
    group.extend(example.map(|it| T::in_place_of(&rest, summary(it, count_others(&rest)))));
    group
}

fn summary(example: &Draft, others: u32) -> Draft {
    example.for_many(others, Rc::new(Many(example.clone())))
}

/// Keeps `room` findings, and counts the rest. Within an owner's share, those that are open keep their place.
pub(crate) fn within_total<'a>(
    drafts: impl Iterator<Item = &'a Draft>,
    room: usize,
    is_open: impl Fn(&FindingKey) -> bool,
    is_silenced: impl Fn(&Draft) -> bool,
) -> (Vec<&'a Draft>, LeftOut) {
    let (mut drafts, mut left_out) = (Vec::from_iter(drafts), LeftOut::default());
    if drafts.len() <= room {
        return (drafts, left_out);
    }
    drafts.sort_by_cached_key(|it| !is_open(&it.key()));
    let part = |it: &Draft| {
        if is_silenced(it) {
            Part::Silenced
        } else {
            Part::of(it.reason)
        }
    };
    let demands = drafts.iter().map(|it| it.demand().ranked(part(it).rank()));
    let mut granted = granted(&Vec::from_iter(demands), room).into_iter();
    for draft in drafts.extract_if(.., |_| granted.next() == Some(false)) {
        left_out.add(draft.on.namespace.as_deref(), part(draft), 1);
    }
    (drafts, left_out)
}

/// One of an owner's many findings, as an example of them.
struct Many(Draft);

/// The slip of one of several pods or Jobs.
struct Alike(Draft);

impl Problem for Many {
    fn reason(&self) -> Reason {
        self.0.reason
    }

    fn is_among_rivals(&self) -> bool {
        self.0.problem.is_among_rivals()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let example = self.0.problem.sentence(&self.0, to);
        match about.others {
            0 => format!(
                "{example} It has {MAX_PER_OWNER} such ports, and any more get no findings of their own."
            ),
            others => format!(
                "{example} This finding also stands for at least {}.",
                counted(others as usize, "more such port")
            ),
        }
    }
}

impl Problem for Alike {
    fn reason(&self) -> Reason {
        self.0.reason
    }

    fn is_among_rivals(&self) -> bool {
        self.0.problem.is_among_rivals()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let kind = about.on.kind.workload().map_or("pod", |kind| kind.as_str());
        format!(
            "{} The same holds for at least {} of this namespace.",
            self.0.problem.sentence(&self.0, to),
            counted(about.others as usize, &format!("other {kind}"))
        )
    }
}
