//! The calls of one pod, of one workload's pods that have left, or of the node's own processes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::cluster::{Labels, SLOW_WRITE_GAP};
use portwatch_model::{
    Call, CallFailure, CallKey, CallList, CallParty, Caller, Calls, Direction, Lease, Moment,
    Outcome, Owner, PodUid, Port, Protocol, Remote, Time,
};

/// A list that was cut takes no more calls than it kept for this long. A scan would otherwise cause a cut at each tick.
const FULL_FOR: Duration = Duration::from_secs(600);
/// An open connection counts as held once its row has been still for this long.
const HELD_AFTER: Duration = Duration::from_secs(10);
/// A new call is written once more if it is still made so much later, when its first write is surely over. By the two the
/// controller sees that it goes on, also where a NetworkPolicy denies it.
const GOING_ON: Duration = SLOW_WRITE_GAP.saturating_add(Duration::from_secs(15));
/// A port that strangers call all day has no news beyond so many networks.
const NEWSWORTHY_NETWORKS: usize = 32;

/// Whose log it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Who {
    Node,
    Pod(Arc<PodUid>),
    Departed(Arc<CallParty>),
}

impl Who {
    pub(crate) fn pod(&self) -> Option<&PodUid> {
        match self {
            Who::Pod(uid) => Some(uid),
            _ => None,
        }
    }
}

/// The changes of a row that are news only the first time.
#[derive(Clone, Copy)]
enum Turn {
    Held = 1,
    LetGo = 2,
    Recovered = 4,
    WentOn = 8,
}

/// All calls with one other end, on one port.
#[derive(Default)]
pub(crate) struct Row {
    open: u32,
    last: Time,
    pub(super) worked: Option<Time>,
    /// When it first did, in seconds. A node has thousands of rows, so this is kept small.
    began: u32,
    failure: Option<Box<CallFailure>>,
    /// A connection has outlived a reading, as those of short calls never do.
    is_held: bool,
    turns: u8,
}

impl Row {
    /// Of a stored call. Its connections are counted again by a walk.
    pub(super) fn recalled(call: &Call) -> Row {
        Row {
            last: call.last,
            worked: call
                .failure
                .as_ref()
                .map_or(Some(call.tried), |it| it.worked),
            failure: call.failure.clone(),
            ..Row::default()
        }
    }

    /// Whether more than drops tell of it.
    pub(super) fn has_dialled(&self) -> bool {
        self.worked.is_some()
            || self
                .failure
                .as_ref()
                .is_some_and(|it| it.outcome != Outcome::Dropped)
    }

    /// Whether it has a connection that is open, or was made after that time.
    pub(super) fn is_in_use(&self, since: Time) -> bool {
        self.open > 0 || self.worked > Some(since)
    }

    /// The end of a connection is no try.
    fn tried(&self) -> Time {
        let worked = self.worked.filter(|_| self.failure.is_none());
        worked.map_or(self.last, |it| it.min(self.last))
    }

    /// True once, for a call that has just worked, and first did a while ago.
    pub(super) fn goes_on(&mut self, now: Time) -> bool {
        let second = now.since(Time(0)).as_secs() as u32;
        if self.began == 0 {
            self.began = second;
        }
        u64::from(second.wrapping_sub(self.began)) >= GOING_ON.as_secs()
            && self.is_first(Turn::WentOn)
    }

    fn is_first(&mut self, turn: Turn) -> bool {
        let before = self.turns;
        self.turns |= turn as u8;
        self.turns != before
    }

    fn hold(&mut self, is_held: bool) -> bool {
        let was_held = std::mem::replace(&mut self.is_held, is_held);
        was_held != is_held && self.is_first(if is_held { Turn::Held } else { Turn::LetGo })
    }

    /// True if that is news, as for each method below.
    pub(super) fn connect(&mut self, calls: u32, closed: u32, last: Time) -> bool {
        let (has_survivors, had_none) = (self.open > closed, self.worked.is_none());
        self.open = self.open.saturating_add(calls).saturating_sub(closed);
        self.last = self.last.max(last);
        // A new row is written with what it has open, so the end of that is news too.
        let is_held = has_survivors || self.open > 0 && (self.is_held || closed == 0 && had_none);
        let is_news = self.hold(is_held);
        if calls == 0 {
            return is_news;
        }
        self.worked = Some(last);
        let failure = self.failure.take();
        is_news | failure.is_some_and(|it| self.is_first(Turn::Recovered) || it.is_lasting)
    }

    /// As a walk has counted them.
    pub(super) fn set_open(&mut self, open: u32, now: Time) -> bool {
        if open > 0 && self.worked.is_none() || open == 0 && self.open > 0 {
            (self.last, self.worked) = (now, self.worked.or(Some(now)));
        }
        self.open = open;
        self.hold(open > 0)
    }

    pub(super) fn fail(&mut self, failure: CallFailure, last: Time) -> bool {
        let before = self.failure.as_deref().copied();
        let since = before.map_or(failure.since, |it| it.since.min(failure.since));
        // Of a network's addresses, one may keep failing while another has only begun to.
        let was_lasting = before.is_some_and(|it| it.is_lasting);
        self.failure = Some(Box::new(CallFailure {
            since: since.whole_seconds(),
            worked: self.worked.map(Time::whole_seconds),
            is_lasting: was_lasting || failure.is_lasting,
            ..failure
        }));
        self.last = self.last.max(last);
        failure.is_lasting && !was_lasting
    }

    pub(super) fn stop_failing(&mut self) -> bool {
        let failure = self.failure.as_mut();
        failure.is_some_and(|it| std::mem::take(&mut it.is_lasting))
    }

    fn absorb(&mut self, other: Row) {
        self.worked = self.worked.max(other.worked);
        if other.last > self.last {
            (self.last, self.failure) = (other.last, other.failure);
        }
    }
}

/// The calls of one direction.
#[derive(Default)]
pub(crate) struct Rows {
    pub(super) all: BTreeMap<CallKey, Row>,
    pub(super) cut_until: Option<Time>,
    /// After a cut: how many it may have, and until when.
    room: Option<(usize, Moment)>,
}

impl Rows {
    pub(super) fn is_full(&self, now: Moment) -> bool {
        self.room
            .is_some_and(|(room, until)| now < until && self.all.len() >= room)
    }

    pub(super) fn on_port(
        &self,
        port: Port,
        protocol: Protocol,
    ) -> impl Iterator<Item = (Remote, &Row)> {
        let at = |remote| CallKey {
            port,
            protocol,
            remote,
        };
        let rows = self
            .all
            .range(at(Remote::One(Caller::Within))..=at(Remote::Unnamed));
        rows.map(|(key, row)| (key.remote, row))
    }

    /// Whether a new row with this key is worth a write.
    pub(super) fn is_news(&self, key: CallKey, now: Time) -> bool {
        let is_network = |key: &&CallKey| matches!(key.remote, Remote::Network(_));
        let is_crowded = || {
            self.all
                .keys()
                .filter(is_network)
                .nth(NEWSWORTHY_NETWORKS)
                .is_some()
        };
        !(self.was_cut_lately(now) || (is_network(&&key) && is_crowded()))
    }

    fn was_cut_lately(&self, now: Time) -> bool {
        self.cut_until
            .is_some_and(|until| now.since(until) < 6 * FULL_FOR)
    }

    /// True if that is news.
    pub(super) fn note_cut(&mut self, last: Time) -> bool {
        let is_news = !self.was_cut_lately(last);
        self.cut_until = self.cut_until.max(Some(last));
        is_news
    }

    /// Keeps so many: the open ones, those that have worked, and then the latest. True if that is news.
    pub(super) fn cut_to(&mut self, room: usize, now: Moment, time: Time) -> bool {
        let worth = |(key, it): (&CallKey, &Row)| {
            (Reverse((it.open > 0, it.worked.is_some(), it.last)), *key)
        };
        let mut order = Vec::from_iter(self.all.iter().map(worth));
        order.sort_unstable();
        let cut = order
            .iter()
            .skip(room)
            .filter_map(|(_, key)| self.all.remove(key));
        let latest = cut.map(|it| if it.open > 0 { time } else { it.last }).max();
        self.room = Some((room, now + FULL_FOR));
        latest.is_some_and(|latest| self.note_cut(latest))
    }

    /// A connection that stays open raises no event. True if there is news.
    pub(super) fn note_held(&mut self, now: Time) -> bool {
        let held = self
            .all
            .values_mut()
            .filter(|it| it.open > 0 && now.since(it.last) >= HELD_AFTER);
        let mut is_news = false;
        for row in held {
            is_news |= row.hold(true);
        }
        is_news
    }

    pub(super) fn forget_old(&mut self, now: Time) {
        let is_kept = |last: Time| now.apart_from(last) <= Calls::SPAN;
        self.all.retain(|_, it| it.open > 0 || is_kept(it.last));
        self.cut_until = self.cut_until.filter(|it| is_kept(*it));
    }

    /// Takes over the rows of a pod that has left, or of the last agent. Their connections are no longer counted.
    pub(super) fn absorb(
        &mut self,
        rows: impl IntoIterator<Item = (CallKey, Row)>,
        cut_until: Option<Time>,
    ) {
        for (key, row) in rows {
            self.all.entry(key).or_default().absorb(row);
        }
        self.cut_until = self.cut_until.max(cut_until);
    }

    /// `name` gives each other end as the map has it.
    pub(crate) fn list(&self, name: impl Fn(Remote) -> Remote) -> CallList {
        let mut calls = Vec::from_iter(self.all.iter().map(|(key, row)| Call {
            key: CallKey {
                remote: name(key.remote),
                ..*key
            },
            open: row.open,
            last: row.last.whole_seconds(),
            tried: row.tried().whole_seconds(),
            failure: row.failure.clone(),
        }));
        calls.sort_by_key(|it| it.key);
        calls.dedup_by(|next, kept| {
            let is_same = next.key == kept.key;
            if is_same {
                kept.absorb(next.clone());
            }
            is_same
        });
        CallList {
            calls,
            cut_until: self.cut_until.map(Time::whole_seconds),
        }
    }
}

/// What the API server has said of a log's pods.
#[derive(Clone, PartialEq)]
pub(crate) struct Identity {
    pub(crate) party: Arc<CallParty>,
    /// Empty for those that have left.
    pub(crate) pod: String,
    pub(crate) labels: Option<Arc<Labels>>,
    pub(crate) host_network: bool,
}

/// One owner's calls.
#[derive(Default)]
pub(crate) struct Log {
    /// None for the node, and for a pod that is not listed.
    pub(crate) identity: Option<Identity>,
    /// Whom its calls count for in the metrics. None until that is first asked.
    pub(super) counts_for: Option<Arc<Owner>>,
    pub(crate) has_nat: bool,
    pub(crate) leases: Vec<Lease>,
    pub(super) used: Moment,
    pub(super) rows: [Rows; 2],
}

impl Log {
    pub(crate) fn rows(&self, direction: Direction) -> &Rows {
        &self.rows[direction as usize]
    }

    pub(super) fn rows_mut(&mut self, direction: Direction) -> &mut Rows {
        &mut self.rows[direction as usize]
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        Some(&self.identity.as_ref()?.party.namespace)
    }

    /// Of those that it has, or has lost.
    pub(super) fn last_call(&self) -> Option<Time> {
        let lasts = self
            .rows
            .iter()
            .flat_map(|rows| rows.all.values().map(|it| it.last).chain(rows.cut_until));
        lasts.max()
    }

    /// Of each address it keeps the last lease alone.
    pub(super) fn add_leases(&mut self, leases: impl IntoIterator<Item = Lease>) {
        self.leases.extend(leases);
        self.leases.sort_by_key(|it| (it.ip, Reverse(it.until)));
        self.leases.dedup_by_key(|it| it.ip);
    }
}
