//! Keeps the record within its totals. Whoever has most is cut first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use portwatch_model::{CallList, Clocks, Demand, Direction, granted, share_out};

use super::Record;
use super::log::Who;

/// Of all logs. No stored map has room for many more.
const MAX_ROWS: usize = 8192;
/// The logs of workloads whose pods have left, and the addresses that those had.
const MAX_DEPARTED: usize = 512;
const MAX_LEASES: usize = 2048;
const MAX_STREAKS: usize = 4096;

/// A cut leaves some room, so that the next is not due at once.
fn after_cut(total: usize) -> usize {
    total - total / 8
}

impl Record {
    pub(crate) fn fit(&mut self, now: Clocks) {
        if self.most_rows > MAX_ROWS {
            self.fit_rows(now);
        }
        if self.streaks.len() > MAX_STREAKS {
            self.fit_streaks();
        }
        self.counters.trim();
    }

    fn fit_rows(&mut self, now: Clocks) {
        let lists = || {
            self.logs
                .iter()
                .flat_map(|(who, log)| Direction::BOTH.map(|it| (who, log, it)))
        };
        let mut demands = Vec::new();
        for (who, log, direction) in lists() {
            let of_list = Demand::one(log.namespace(), (who, direction));
            let places = 0..log.rows(direction).all.len();
            demands.extend(places.map(|place| CallList::demand(of_list, place)));
        }
        if demands.len() <= MAX_ROWS {
            self.most_rows = demands.len();
            return;
        }
        let mut granted = granted(&demands, after_cut(MAX_ROWS)).into_iter();
        for rows in self.logs.values_mut().flat_map(|log| &mut log.rows) {
            let room = granted
                .by_ref()
                .take(rows.all.len())
                .filter(|it| *it)
                .count();
            if room < rows.all.len() {
                self.revision += u64::from(rows.cut_to(room, now.moment, now.time));
            }
        }
        self.most_rows = after_cut(MAX_ROWS);
    }

    /// Of an owner's, those with most tries stay.
    fn fit_streaks(&mut self) {
        let mut order = Vec::from_iter(self.streaks.iter().enumerate());
        order.sort_by_key(|(_, (_, it))| Reverse((it.is_lasting, it.tries)));
        let demands = order.iter().map(|(_, (key, _))| {
            let namespace = self.logs.get(&key.who).and_then(|it| it.namespace());
            Demand::one(namespace, (&key.who, key.direction))
        });
        let mut is_kept = vec![false; order.len()];
        for ((place, _), is_granted) in order
            .iter()
            .zip(granted(&Vec::from_iter(demands), after_cut(MAX_STREAKS)))
        {
            is_kept[*place] = is_granted;
        }
        let mut is_kept = is_kept.into_iter();
        self.end_streaks(|_, _| is_kept.next() == Some(false));
    }

    /// For when pods have left. Of a namespace's logs and addresses, the latest stay.
    pub(crate) fn fit_departed(&mut self) {
        let departed = self.logs.iter().filter_map(|(who, log)| match who {
            Who::Departed(party) => Some((party.clone(), log)),
            _ => None,
        });
        let mut logs = Vec::from_iter(
            departed
                .clone()
                .map(|(party, log)| (party, log.last_call())),
        );
        let leases =
            departed.flat_map(|(party, log)| log.leases.iter().map(move |it| (party.clone(), *it)));
        let mut leases = Vec::from_iter(leases);

        leases.sort_by_key(|(_, it)| Reverse(it.until));
        let mut cut = BTreeMap::<_, Vec<_>>::new();
        for (party, lease) in share_out(&mut leases, MAX_LEASES, |(party, _)| {
            Demand::one(Some(&party.namespace), party)
        }) {
            cut.entry(Who::Departed(party)).or_default().push(lease);
        }
        for (who, cut) in cut {
            self.logs
                .entry(who)
                .and_modify(|log| log.leases.retain(|it| !cut.contains(it)));
        }

        logs.sort_by_key(|(_, last)| Reverse(*last));
        for (party, last) in share_out(&mut logs, MAX_DEPARTED, |(party, _)| {
            Demand::one(Some(&party.namespace), ())
        }) {
            if let Some(last) = last {
                self.cuts
                    .add(Some(party.namespace.as_str()).into(), last.whole_seconds());
            }
            self.logs.remove(&Who::Departed(party));
        }
    }
}
