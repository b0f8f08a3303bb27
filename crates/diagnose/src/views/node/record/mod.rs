//! The record of a node's calls: who called what within a day, which calls are failing, and how many there were.
//!
//! `intake.rs` beside it says whose each count is, and `summary.rs` makes the map's part of it.

mod counters;
mod failing;
mod log;
mod probes;
mod refusals;
mod runs;
mod streak;
mod totals;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    CallFailure, CallKey, CallLog, CallSeries, Calls, Clocks, Direction, HistoryCuts, Lease,
    Moment, Outcome, Owner, Protocol, Remote, Time,
};

use self::counters::Counters;
use self::log::Row;
pub(crate) use self::log::{Identity, Log, Who};
use self::probes::Probes;
use self::refusals::Refusals;
pub(crate) use self::refusals::{LASTING, Lasting, Ports, RefusedPort, take_scans};
use self::streak::Streak;
pub(crate) use self::streak::{Failed, Pace, StreakKey};

/// The log of a pod that the API server does not list is kept while its namespace is, and for this long after its last call.
const UNLISTED_LIFE: Duration = Duration::from_secs(600);

/// One call, as the streaks and the logs each tell it from others.
pub(crate) struct Placed {
    pub(crate) key: StreakKey,
    pub(crate) remote: Remote,
}

impl Placed {
    fn row(&self) -> CallKey {
        CallKey {
            port: self.key.port,
            protocol: self.key.protocol,
            remote: self.remote,
        }
    }
}

/// One node's calls.
#[derive(Default)]
pub(crate) struct Record {
    /// If not, the logs get no rows. The rules and the metrics need none.
    pub(crate) keeps_rows: bool,
    pub(crate) logs: BTreeMap<Who, Log>,
    streaks: BTreeMap<StreakKey, Streak>,
    pub(crate) refusals: Refusals,
    pub(crate) probes: Probes,
    pub(crate) counters: Counters,
    /// Of calls that no log answers for.
    pub(crate) cuts: HistoryCuts,
    /// Rises with each change that is worth a write.
    pub(crate) revision: u64,
    /// No fewer than the rows of all logs.
    most_rows: usize,
}

impl Record {
    pub(crate) fn note_news(&mut self, is_news: bool) {
        self.revision += u64::from(is_news);
    }

    pub(crate) fn log(&mut self, who: &Who, now: Moment) -> &mut Log {
        let log = self.logs.entry(who.clone()).or_default();
        log.used = now;
        log
    }

    /// Changes the call's row, which is made if `may_add` and there is room. False if it has none.
    fn change_row(
        &mut self,
        call: &Placed,
        may_add: bool,
        now: Clocks,
        change: impl FnOnce(&mut Row) -> bool,
    ) -> bool {
        if !self.keeps_rows {
            return false;
        }
        let log = self.log(&call.key.who, now.moment);
        let is_shown = log.identity.is_some() || call.key.who == Who::Node;
        let (rows, key) = (log.rows_mut(call.key.direction), call.row());
        let is_full = rows.is_full(now.moment);
        let (has_row, is_news) = match rows.all.get_mut(&key) {
            Some(row) => (true, change(row)),
            None if !may_add => (false, false),
            None if is_full => (false, rows.note_cut(now.time)),
            None => {
                let is_news = rows.is_news(key, now.time);
                change(rows.all.entry(key).or_default());
                self.most_rows += 1;
                (true, is_news)
            }
        };
        self.note_news(is_news && is_shown);
        has_row
    }

    /// So many connections were made, and so many have ended.
    pub(crate) fn connect(
        &mut self,
        call: &Placed,
        calls: u32,
        closed: u32,
        last: Moment,
        now: Clocks,
    ) {
        let last = now.at(last).time;
        let is_to_pod = call.key.direction == Direction::Incoming && call.key.who != Who::Node;
        let is_confirmed = calls > 0 && is_to_pod && call.remote.address().is_some();
        self.change_row(call, true, now, |row| {
            row.connect(calls, closed, last) | (is_confirmed && row.goes_on(last))
        });
        if calls > 0 {
            self.streaks.remove(&call.key);
        }
    }

    pub(crate) fn fail(&mut self, call: &Placed, failed: &Failed, now: Clocks) {
        let is_outgoing = call.key.direction == Direction::Outgoing;
        let mut failed = *failed;
        // A try may have begun before another that worked, and a streak does not.
        let note_success = |row: &mut Row| {
            if let Some(worked) = row.worked.filter(|it| *it > failed.first.time) {
                failed.first = now.at(now.moment_of(worked).min(failed.last));
            }
            false
        };
        // An outgoing call is followed only for its row.
        if is_outgoing && !self.change_row(call, true, now, note_success) {
            return;
        }
        let streak = self.streaks.entry(call.key.clone());
        let streak = streak.or_insert_with(|| Streak::new(call.remote, &failed));
        streak.add(&failed);
        if let Some(port) = RefusedPort::of(&call.key, streak) {
            self.refusals.hear(&port, &failed);
        }
        let failure = CallFailure {
            outcome: streak.outcome,
            drop: streak.drop,
            since: streak.since,
            worked: None,
            is_lasting: streak.is_lasting,
        };
        // Scanners and strangers try a port once or twice, and would fill the callee's log.
        let last = now.at(failed.last).time;
        self.change_row(call, failure.is_lasting, now, |row| row.fail(failure, last));
    }

    /// Follows drops that matter even while other tries of the call work. `to` is their address after NAT.
    pub(crate) fn fail_in_part(&mut self, call: &Placed, to: IpAddr, failed: &Failed) {
        if self.keeps_rows {
            let key = StreakKey {
                drops_to: Some(to),
                ..call.key.clone()
            };
            let streak = self.streaks.entry(key);
            streak
                .or_insert_with(|| Streak::new(call.remote, failed))
                .add(failed);
        }
    }

    /// Takes a walk's counts of open connections in place of those that the owners have.
    pub(crate) fn set_open(&mut self, owners: &[Who], walked: Vec<(Placed, u32)>, now: Clocks) {
        let mut open = BTreeMap::<(Who, Direction, CallKey), u32>::new();
        for (call, count) in walked {
            if self.change_row(&call, true, now, |_| false) {
                let key = (call.key.who.clone(), call.key.direction, call.row());
                *open.entry(key).or_default() += count;
            }
        }
        let mut is_news = false;
        for (who, log) in &mut self.logs {
            for direction in Direction::BOTH.into_iter().filter(|_| owners.contains(who)) {
                for (key, row) in &mut log.rows_mut(direction).all {
                    let count = open.get(&(who.clone(), direction, *key)).copied();
                    is_news |= row.set_open(count.unwrap_or(0), now.time);
                }
            }
        }
        self.note_news(is_news);
    }

    /// Some of the owner's calls are in no row.
    pub(crate) fn lose(&mut self, who: &Who, direction: Direction, now: Clocks) {
        let is_news = self
            .log(who, now.moment)
            .rows_mut(direction)
            .note_cut(now.time);
        self.note_news(is_news);
    }

    /// For the metrics. `owner` gives whom the log's calls count for.
    pub(crate) fn count(
        &mut self,
        call: (&Who, Direction, Protocol),
        outcome: Outcome,
        calls: u32,
        owner: impl FnOnce(&Log) -> Owner,
        now: Moment,
    ) {
        let (who, direction, protocol) = call;
        let log = self.log(who, now);
        let owner = log.counts_for.clone().unwrap_or_else(|| owner(log).into());
        log.counts_for = Some(owner.clone());
        let series = CallSeries {
            owner,
            direction,
            protocol,
            outcome,
        };
        self.counters.add(series, calls, now);
    }

    /// Says who a running pod is, and which addresses it has.
    pub(crate) fn identify(
        &mut self,
        who: &Who,
        identity: Identity,
        leases: Vec<Lease>,
        now: Moment,
    ) {
        let log = self.logs.entry(who.clone()).or_insert_with(|| Log {
            used: now,
            ..Log::default()
        });
        let mut is_news = log.identity.as_ref() != Some(&identity);
        if is_news {
            (log.identity, log.counts_for) = (Some(identity), None);
        }
        // A finished pod's status may have lost its addresses.
        if !leases.is_empty() && log.leases != leases {
            (log.leases, is_news) = (leases, true);
        }
        self.note_news(is_news);
    }

    /// `last` is the pod that has left.
    fn departed_log(&mut self, last: Identity) -> &mut Log {
        let who = Who::Departed(last.party.clone());
        let log = self.logs.entry(who).or_default();
        log.identity = Some(Identity {
            pod: String::new(),
            ..last
        });
        log
    }

    /// Moves the calls of a pod that has left to its workload's log.
    pub(crate) fn depart(&mut self, who: &Who, left: Time) {
        self.end_streaks(|key, _| key.who == *who);
        let Some(Log {
            identity: Some(identity),
            leases,
            rows,
            has_nat,
            ..
        }) = self.logs.remove(who)
        else {
            return;
        };
        let log = self.departed_log(identity);
        log.has_nat = has_nat;
        log.add_leases(leases.into_iter().map(|it| Lease {
            until: Some(left),
            ..it
        }));
        for (own, mut rows) in log.rows.iter_mut().zip(rows) {
            rows.all
                .values_mut()
                .for_each(|row| _ = row.set_open(0, left));
            own.absorb(rows.all, rows.cut_until);
        }
        self.revision += 1;
    }

    /// Takes over a log that the last agent stored at `read`. With no `who`, its pods have left.
    pub(crate) fn recall(&mut self, who: Option<Who>, stored: &CallLog, read: Time, now: Clocks) {
        let log = match (&who, stored.owner.party()) {
            (Some(who), _) => self.log(who, now.moment),
            (None, Some(party)) => {
                let log = self.departed_log(Identity {
                    party: party.clone().into(),
                    pod: String::new(),
                    labels: stored.labels.clone(),
                    host_network: stored.host_network,
                });
                let until = |it: &Lease| it.until.or(Some(read));
                log.add_leases(stored.leases.iter().map(|it| Lease {
                    until: until(it),
                    ..*it
                }));
                log.has_nat = stored.has_nat;
                log
            }
            (None, None) => return,
        };
        for direction in Direction::BOTH {
            let list = stored.list(direction);
            let rows = list
                .calls
                .iter()
                .filter(|it| it.key.remote != Remote::Unnamed)
                .map(|call| {
                    let mut row = Row::recalled(call);
                    if call.open > 0 {
                        row.connect(0, 0, read);
                    }
                    // Those whose streaks go on are marked again.
                    row.stop_failing();
                    (call.key, row)
                });
            log.rows_mut(direction).absorb(rows, list.cut_until);
        }
        self.most_rows += stored.incoming.calls.len() + stored.outgoing.calls.len();
        self.revision += 1;
    }

    fn end_streaks(&mut self, mut has_ended: impl FnMut(&StreakKey, &Streak) -> bool) {
        for (key, streak) in self.streaks.extract_if(.., |key, it| has_ended(key, it)) {
            if !streak.is_lasting || key.drops_to.is_some() {
                continue;
            }
            let call = Placed {
                key,
                remote: streak.remote,
            };
            let rows = self
                .logs
                .get_mut(&call.key.who)
                .map(|it| it.rows_mut(call.key.direction));
            let row = rows.and_then(|it| it.all.get_mut(&call.row()));
            self.revision += u64::from(row.is_some_and(Row::stop_failing));
        }
    }

    /// Whether a port may soon be found to turn callers away.
    pub(crate) fn has_returning_callers(&self) -> bool {
        let mut streaks = self.streaks.iter();
        streaks.any(|(key, it)| key.caller.is_some() && it.tries > 1 && !it.is_lasting)
    }

    /// Ends the streaks that are over, and judges which ports turn callers away.
    pub(crate) fn review(&mut self, node: &impl Ports, now: Moment) {
        self.end_streaks(|_, it| it.is_over(now));
        let ended = self.refusals.review(&self.streaks, node, now);
        if !ended.is_empty() {
            let is_ended = |port| ended.binary_search(&port).is_ok();
            self.end_streaks(|key, it| RefusedPort::of(key, it).is_some_and(is_ended));
        }
    }

    /// `runs` tells whether a pod that is not listed is still there.
    pub(crate) fn forget_old(&mut self, runs: impl Fn(&Who) -> bool, now: Clocks) {
        let is_kept = |time: Time| now.time.apart_from(time) <= Calls::SPAN;
        self.logs.retain(|who, log| {
            for rows in &mut log.rows {
                rows.forget_old(now.time);
                self.revision += u64::from(
                    rows.note_held(now.time) && (log.identity.is_some() || *who == Who::Node),
                );
            }
            log.leases.retain(|it| it.until.is_none_or(is_kept));
            let has_calls = log
                .rows
                .iter()
                .any(|it| !it.all.is_empty() || it.cut_until.is_some());
            match (who, &log.identity) {
                (Who::Departed(_), _) => has_calls || !log.leases.is_empty(),
                (Who::Pod(_), None) => runs(who) || now.moment.since(log.used) < UNLISTED_LIFE,
                _ => true,
            }
        });
        let cuts = self.cuts.iter().filter(|(_, until)| is_kept(*until));
        self.cuts = cuts.map(|(whose, until)| (whose.clone(), until)).collect();
        self.counters.forget_old(now.moment);
    }
}
