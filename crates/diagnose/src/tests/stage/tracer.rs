//! Lets through the records that `tracer.bpf.c` would write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use portwatch_model::*;

const BURST: u32 = 40;
const REFILL: Duration = Duration::from_millis(100);
const REPEAT: Duration = Duration::from_millis(400);
const FOLLOW_UPS: u8 = 8;

#[derive(Default)]
pub(super) struct Tracer {
    losers: BTreeMap<u32, (FailedBind, u8)>,
    unix_losers: BTreeSet<u32>,
    allowances: HashMap<Origin, Moment>,
}

impl Tracer {
    pub(super) fn reports(&mut self, trace: &Trace) -> bool {
        match trace {
            Trace::Failed(failure) => self.reports_failure(failure),
            Trace::Bound { pid, success } => {
                self.losers
                    .get_mut(pid)
                    .is_some_and(|(failure, follow_ups)| {
                        let is_for_lost_udp = (success.binding.protocol, failure.attempt.protocol)
                            == (Protocol::Udp, Protocol::Udp);
                        let is_reported = *follow_ups > 0
                            && (success.fixed || success.listening || is_for_lost_udp);
                        *follow_ups -= u8::from(is_reported);
                        is_reported
                    })
            }
            Trace::Exited { pid, .. } => {
                self.losers.remove(pid).is_some() | self.unix_losers.remove(pid)
            }
            Trace::UnixFailed(failure) => {
                self.unix_losers.insert(failure.process.pid);
                true
            }
            Trace::UnixBound { pid, .. } => self.unix_losers.contains(pid),
        }
    }

    fn reports_failure(&mut self, failure: &FailedBind) -> bool {
        let call = |it: &FailedBind| {
            (
                it.attempt.protocol,
                it.attempt.port,
                it.attempt.address,
                it.error,
            )
        };
        let last = self.losers.get(&failure.process.pid);
        if last.is_some_and(|(last, _)| {
            call(last) == call(failure) && failure.at.since(last.at) < REPEAT
        }) {
            return false;
        }
        let whole = self
            .allowances
            .entry(failure.process.origin.clone())
            .or_default();
        if whole.since(failure.at) >= BURST * REFILL {
            return false;
        }
        *whole = failure.at.max(*whole) + REFILL;
        self.losers
            .insert(failure.process.pid, (failure.clone(), FOLLOW_UPS));
        true
    }
}
