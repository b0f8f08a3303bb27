//! Runs the rules on the calls that keep failing. Those cross namespaces, so all are judged together.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use portwatch_model::cluster::{Aspect, Touched};
use portwatch_model::{CauseName, FailingSeries, Flow, ObjectKey, ObjectRef, Time};

use crate::facts::way::{Callee, Fault, Origin, Troubles, Verdict, Way, Ways, follow};
use crate::findings::{calls_blocked, calls_failing, rules, service_unreachable};
use crate::views::failures::Failures;
use crate::views::survey::Survey;
use crate::{ClusterDraft, Draft};

/// The calls rest this long for each that was judged, and for each node that was read. That is about 100 times the work.
const REST_PER_CALL: Duration = Duration::from_micros(300);
const REST_PER_NODE: Duration = Duration::from_micros(1000);
/// The work is not done more seldom than this, however much it is.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// The failing calls of a survey. `others` are the controller's findings by its other rules.
pub(crate) fn ways<'a, 'd>(
    survey: &Survey<'a>,
    others: impl Iterator<Item = &'d Draft>,
) -> Ways<'a> {
    follow(survey.view, survey.callers, || {
        let mut troubles = Troubles::of_agents(survey.view);
        others
            .filter(|it| !it.is_of_calls)
            .for_each(|it| troubles.add(it));
        troubles
    })
}

/// What the rules make of some ways.
pub(crate) fn drafts(failures: &Failures) -> Vec<ClusterDraft> {
    rules().flat_map(|rule| (rule.in_calls)(failures)).collect()
}

/// When the failing calls were judged, and what came of it beside the drafts.
#[derive(Default)]
pub(super) struct CallsPass {
    has_calls: bool,
    /// They are to be judged again, once they have rested.
    pub(super) is_touched: bool,
    judged: Time,
    rested: Time,
    /// When time alone next changes a verdict.
    next_due: Option<Time>,
    /// The failing calls that policies deny, or have denied, each with when it was first seen that they no longer do.
    denied: HashMap<Flow, Option<Time>>,
    pub(super) wanted: BTreeMap<ObjectKey, Time>,
    pub(super) series: BTreeMap<FailingSeries, u32>,
}

impl CallsPass {
    /// Nearly any change can bear on a failing call, and none does while no call fails.
    pub(super) fn is_due(&mut self, touched: &Touched, has_new_drafts: bool, now: Time) -> bool {
        let has_waited = self.next_due.is_some_and(|it| it <= now);
        self.is_touched |= touched.has(Aspect::FailingCalls)
            || self.has_calls && (has_new_drafts || has_waited || !touched.is_empty());
        // A clock that is set back must not keep them resting.
        self.is_touched && (now >= self.rested || now < self.judged)
    }

    pub(super) fn judge<'d>(
        &mut self,
        survey: &Survey,
        others: impl Iterator<Item = &'d Draft>,
    ) -> Vec<ClusterDraft> {
        let (view, Ways { mut all, wanted }) = (survey.view, ways(survey, others));
        let denied = self.note_mended(&mut all, view.now);
        let rest = REST_PER_CALL * all.len() as u32 + REST_PER_NODE * view.nodes.len() as u32;
        let mut series = BTreeMap::new();
        for one in all.iter().filter_map(series_of) {
            *series.entry(one).or_default() += 1;
        }
        *self = CallsPass {
            has_calls: !all.is_empty(),
            is_touched: false,
            judged: view.now,
            rested: if all.is_empty() {
                view.now
            } else {
                view.now + rest.min(LONGEST_REST)
            },
            next_due: all
                .iter()
                .filter_map(|it| it.verdict.due())
                .filter(|it| *it > view.now)
                .min(),
            denied,
            wanted,
            series,
        };
        drafts(&Failures { view, ways: &all })
    }

    /// A policy that is deleted, and a label that is added, leave no time behind. Gives what `denied` is to be.
    fn note_mended(&self, ways: &mut [Way], now: Time) -> HashMap<Flow, Option<Time>> {
        let mut denied = HashMap::new();
        for way in ways {
            let flow = way.call.flow;
            if way.denial().is_some() {
                denied.insert(flow, None);
            } else if let Some(mended) = self.denied.get(&flow).map(|it| it.unwrap_or(now)) {
                way.wait_for_try_after(mended);
                denied.entry(flow).or_insert(Some(mended));
            }
        }
        denied
    }
}

/// None for a call on loopback, which says nothing of the cluster.
fn series_of(way: &Way) -> Option<FailingSeries> {
    let node = |name| Some(ObjectRef::node(name).key());
    Some(FailingSeries {
        caller: match way.caller {
            Origin::Pod(pod) => Some(pod.family()),
            Origin::Node(name) | Origin::Via(name) => node(name),
            Origin::Outside => None,
        },
        callee: match way.callee {
            Callee::Service(service, _) => Some(service.object.key()),
            Callee::Pod(pod) => Some(pod.family()),
            Callee::Node(name) => node(name),
            Callee::Address => None,
            Callee::Loopback => return None,
        },
        cause: match way.verdict {
            Verdict::Fault(Fault::Policy(direction), _) => {
                calls_blocked::Cause::of_policy(direction).into()
            }
            Verdict::Fault(Fault::Filter, _) => calls_blocked::Cause::Filter.into(),
            Verdict::Fault(fault, _) => calls_failing::cause(way, fault)
                .map(CauseName::from)
                .or_else(|| Some(service_unreachable::cause(fault)?.into()))?,
            Verdict::Explained(reason) => CauseName::new(reason.as_str()),
            Verdict::Optional(excuse) => excuse.name(),
            Verdict::Outdated | Verdict::Unexplained => CauseName::new("unknown"),
        },
    })
}
