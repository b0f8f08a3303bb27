//! Which changes of a map are written at once, which once a minute, and which only with the next write.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use portwatch_model::{
    AgentState, Binding, CallerFate, Claim, Ephemeral, FailingCall, FindingKey, Flow, Listener,
    LossPhase, NodeMap, Owner, OwnerKey, PacketDrop, Part, PodUid, Translation,
};
use tokio::time::Instant;

/// What has come or gone within this time is no news when it does so again.
const FAMILIAR: Duration = Duration::from_secs(3600);
/// Of those changes. Beyond that, the older half is forgotten.
const MAX_FAMILIAR: usize = 16_384;

/// How soon a map is to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    Prompt,
    Slow,
    Heartbeat,
}

/// Something whose coming or going a reader should soon know of.
#[derive(Hash)]
enum Fact<'a> {
    Listener(&'a Listener),
    Claim(&'a Claim),
    Pool(&'a Owner),
    Cut(OwnerKey),
    Refusal(Option<&'a PodUid>, Binding),
    Failing(
        Flow,
        Option<PacketDrop>,
        Translation,
        Option<CallerFate>,
        bool,
    ),
    Loss(&'a PodUid, LossPhase),
    Silenced(FindingKey),
    Node(&'a AgentState, &'a Ephemeral),
}

/// Strangers keep failing at a public node all day, and so may a scraper whose list is cut.
fn failing(map: &NodeMap) -> impl Iterator<Item = Fact<'_>> {
    let is_whole =
        |it: &FailingCall| map.left_out.count(it.namespace(), &[Part::FailingCalls]) == 0;
    let calls = map.failing_calls().iter();
    let news = calls.filter(move |it| !it.is_from_network && is_whole(it));
    news.map(|it| {
        let harm = it.fate.filter(|it| *it != CallerFate::CarriesOn);
        Fact::Failing(it.flow, it.drop, it.translation, harm, it.has_other_way)
    })
}

fn facts(map: &NodeMap) -> impl Iterator<Item = Fact<'_>> {
    let chosen = map.listeners.iter().filter(|it| it.fixed);
    let refusals = map
        .refusals
        .iter()
        .map(|it| Fact::Refusal(it.pod.as_ref().map(|pod| &pod.uid), it.called));
    let silenced = map.silenced.iter().flat_map(|it| &it.findings);
    chosen
        .map(Fact::Listener)
        .chain(map.claims.iter().map(Fact::Claim))
        .chain(map.pools.iter().map(|it| Fact::Pool(&it.owner)))
        .chain(map.cuts.iter().map(|it| Fact::Cut(it.owner.key())))
        .chain(refusals)
        .chain(failing(map))
        .chain(
            map.losses
                .iter()
                .map(|it| Fact::Loss(&it.pod.uid, it.phase)),
        )
        .chain(silenced.map(|it| Fact::Silenced(it.open.finding.key())))
        .chain([Fact::Node(&map.agent, &map.ephemeral)])
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Turn {
    Came,
    Went,
}

/// Follows a node's maps. It keeps only hashes of what they have.
#[derive(Default)]
pub(super) struct News {
    hasher: RandomState,
    facts: HashSet<u64>,
    findings: HashSet<u64>,
    /// When each fact last came, and last went.
    familiar: HashMap<(u64, Turn), Instant>,
    is_unwritten: bool,
}

impl News {
    /// Each finding that opens or closes is news. Any other fact is news the first time that it comes, and that it goes.
    pub(super) fn hear(&mut self, map: &NodeMap, now: Instant) {
        let findings = map
            .findings
            .iter()
            .map(|it| self.hasher.hash_one(it.finding.key()));
        let findings = HashSet::from_iter(findings);
        self.is_unwritten |= findings != self.findings;

        let facts = HashSet::from_iter(facts(map).map(|it| self.hasher.hash_one(it)));
        let came = facts.difference(&self.facts).map(|it| (*it, Turn::Came));
        for change in came.chain(self.facts.difference(&facts).map(|it| (*it, Turn::Went))) {
            let last = self.familiar.insert(change, now);
            self.is_unwritten |= last.is_none_or(|at| now - at > FAMILIAR);
        }
        (self.facts, self.findings) = (facts, findings);

        if self.familiar.len() > MAX_FAMILIAR {
            let mut times = Vec::from_iter(self.familiar.values().copied());
            let middle = *times.select_nth_unstable(self.familiar.len() / 2).1;
            self.familiar.retain(|_, at| *at > middle);
        }
    }

    /// The map that was last heard has been written.
    pub(super) fn note_write(&mut self) {
        self.is_unwritten = false;
    }

    /// Of the map that was last heard.
    pub(super) fn urgency(&self, map: &NodeMap, written: &NodeMap) -> Urgency {
        if !map.is_worth_writing_over(written) {
            Urgency::Heartbeat
        } else if self.is_unwritten {
            Urgency::Prompt
        } else {
            Urgency::Slow
        }
    }
}
