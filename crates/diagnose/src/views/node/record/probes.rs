//! Takes the kubelet's probes out of the counts.
//!
//! A probe shows as one at its caller's socket alone. At the pod it looks like any call from the node, such as one from
//! outside whose address the node has replaced. So as many are taken off there as the kubelet has made.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::{Counted, DropCause, Flow, Moment, Outcome, Sighting};

/// A flow that has had no probe for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(600);

/// Probes that the callee's counts have yet to show.
#[derive(Clone, Copy, Default)]
struct Credit {
    accepted: u32,
    closed: u32,
    refused: u32,
}

impl Credit {
    fn pay(&mut self, counted: &mut Counted) {
        let calls = match counted.sighting {
            Sighting::Accepted => &mut self.accepted,
            _ => &mut self.refused,
        };
        for (credit, count) in [
            (calls, &mut counted.calls),
            (&mut self.closed, &mut counted.closed),
        ] {
            let paid = (*credit).min(*count);
            (*credit, *count) = (*credit - paid, *count - paid);
        }
    }
}

/// The two ends of a probe can fall into different readings. So what is left over at either waits for one more.
#[derive(Default)]
struct Balance {
    carried: Credit,
    fresh: Credit,
    held: Vec<Counted>,
    probed: Moment,
}

impl Balance {
    /// None if all were probes.
    fn without_probes(&mut self, mut counted: Counted) -> Option<Counted> {
        self.carried.pay(&mut counted);
        self.fresh.pay(&mut counted);
        (counted.calls > 0 || counted.closed > 0).then_some(counted)
    }
}

/// The flows that are probed.
#[derive(Default)]
pub(crate) struct Probes(BTreeMap<Flow, Balance>);

impl Probes {
    /// Gives the counts that are of calls.
    pub(crate) fn sift(
        &mut self,
        mut all: Vec<Counted>,
        is_probe: impl Fn(&Counted) -> bool,
        now: Moment,
    ) -> Vec<Counted> {
        for probe in all.extract_if(.., |it| is_probe(it)) {
            let balance = self.0.entry(probe.flow).or_default();
            let credit = &mut balance.fresh;
            match probe.sighting {
                Sighting::Made {
                    outcome: Outcome::Connected,
                    ..
                } => (credit.accepted, credit.closed) = (probe.calls, probe.closed),
                Sighting::Made {
                    outcome: Outcome::Refused,
                    ..
                } => credit.refused = probe.calls,
                _ => {}
            }
            balance.probed = now;
        }
        let mut calls = Vec::with_capacity(all.len());
        for balance in self.0.values_mut() {
            let held = std::mem::take(&mut balance.held).into_iter();
            calls.extend(held.filter_map(|it| balance.without_probes(it)));
        }
        for counted in all {
            let is_at_callee = matches!(
                counted.sighting,
                Sighting::Accepted
                    | Sighting::Dropped {
                        cause: DropCause::NoSocket,
                        ..
                    }
            );
            match self.0.get_mut(&counted.flow) {
                Some(balance) if is_at_callee => {
                    let rest = balance.without_probes(counted);
                    balance.held.extend(rest);
                }
                _ => calls.push(counted),
            }
        }
        self.0.retain(|_, it| {
            it.carried = std::mem::take(&mut it.fresh);
            now.since(it.probed) < MEMORY || !it.held.is_empty()
        });
        calls
    }
}
