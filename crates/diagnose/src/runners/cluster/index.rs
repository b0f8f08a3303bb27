//! The rules' drafts for a cluster, of which only those are made again that a change can have touched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::cluster::{Aspect, ClusterView, PendingPod, StoredMap, Touched};
use portwatch_model::{ObjectKey, Time};

use super::calls::CallsPass;
use super::enforcement::EnforcementPass;
use crate::ClusterDraft;
use crate::facts::routes::{MAP_LAG, SETTLING};
use crate::findings::rules;
use crate::views::routing::{Routing, is_troubled};
use crate::views::survey::Survey;

/// How often a namespace is judged while its Services settle, or while its callers' addresses change hands.
const WHILE_IN_FLUX: Duration = Duration::from_secs(5);
/// How often the losses are judged for their age alone.
const LOSSES_AGE: Duration = Duration::from_secs(600);
/// A namespace rests this long for each backend that judging it took. That is about 50 times the work.
const REST_PER_BACKEND: Duration = Duration::from_micros(50);

/// Reduces a rule's drafts to those that are reported.
pub(super) type Admit<'a> = &'a dyn Fn(Vec<ClusterDraft>) -> Vec<ClusterDraft>;

/// What some rules last gave.
#[derive(Default)]
struct Drafts {
    admitted: Vec<ClusterDraft>,
    /// Some were left out, so another annotation could bring others forward.
    is_reduced: bool,
}

impl Drafts {
    /// True unless there were none, and are none.
    fn replace(&mut self, drafts: Vec<ClusterDraft>, admit: Admit) -> bool {
        let (count, had_any) = (drafts.len(), !self.admitted.is_empty());
        self.admitted = admit(drafts);
        self.is_reduced = self.admitted.len() < count;
        had_any || !self.admitted.is_empty()
    }
}

/// A namespace that has troubled Services, refusals or drafts.
#[derive(Default)]
struct Namespace {
    troubled: BTreeSet<ObjectKey>,
    drafts: Drafts,
    /// It is to be judged again, once it has rested.
    is_touched: bool,
    has_callers: bool,
    /// An address has changed hands since it was judged.
    may_misname: bool,
    judged: Time,
    rested: Time,
    /// Until then time alone can change what its routes mean.
    settled: Time,
}

impl Namespace {
    fn is_in_flux(&self) -> bool {
        self.may_misname || self.judged <= self.settled
    }

    fn is_due(&self, now: Time) -> bool {
        let has_waited = now.apart_from(self.judged) >= WHILE_IN_FLUX;
        // A clock that is set back must not keep it resting.
        let has_rested = now >= self.rested || now < self.judged;
        has_rested && (self.is_touched || self.is_in_flux() && has_waited)
    }

    /// True if its drafts may have changed.
    fn judge(&mut self, name: &str, survey: &Survey, admit: Admit) -> bool {
        let view = survey.view;
        let routing = Routing::of(
            survey,
            name,
            self.troubled
                .iter()
                .filter_map(|key| view.services.get(key)),
        );
        let drafts = rules()
            .flat_map(|rule| (rule.in_namespace)(&routing))
            .collect();
        let backends: usize = routing
            .troubled_routes()
            .map(|it| it.backends.len() + it.nameless.len())
            .sum();
        let changed = routing.troubled_routes().map(|it| it.changed).max();
        self.settled = changed.map_or(Time(0), |at| at + SETTLING + MAP_LAG);
        (self.judged, self.rested) = (view.now, view.now + REST_PER_BACKEND * backends as u32);
        (self.is_touched, self.may_misname, self.has_callers) = (false, false, routing.has_callers);
        self.drafts.replace(drafts, admit)
    }
}

/// All that holds in a cluster.
#[derive(Default)]
pub(super) struct Index {
    /// In the order of the rules.
    of_cluster: Vec<Drafts>,
    namespaces: BTreeMap<String, Namespace>,
    of_calls: Drafts,
    pub(super) calls: CallsPass,
    of_enforcement: Drafts,
    pub(super) enforcement: EnforcementPass,
    /// The nodes whose maps were too old at the last update.
    stale: BTreeSet<String>,
    updated: Time,
}

impl Index {
    /// True if the drafts may have changed.
    pub(super) fn update(&mut self, survey: &Survey, mut touched: Touched, admit: Admit) -> bool {
        let view = survey.view;
        self.note_time(view, &mut touched);
        let has_new_silence = touched.has(Aspect::Silencing);
        let mut has_changed = has_new_silence;
        self.of_cluster
            .resize_with(rules().count(), Drafts::default);
        for (rule, drafts) in rules().zip(&mut self.of_cluster) {
            if rule.reads.iter().any(|it| touched.has(*it)) || has_new_silence && drafts.is_reduced
            {
                has_changed |= drafts.replace((rule.in_cluster)(survey), admit);
            }
        }
        self.note_services(view, &touched);
        self.note_refusals(survey, &touched);
        for (name, namespace) in &mut self.namespaces {
            namespace.is_touched |= has_new_silence && namespace.drafts.is_reduced;
            namespace.may_misname |= namespace.has_callers && touched.has(Aspect::Addresses);
            if namespace.is_due(view.now) {
                has_changed |= namespace.judge(name, survey, admit);
            }
        }
        self.namespaces
            .retain(|_, it| it.is_touched || it.has_callers || !it.troubled.is_empty());
        if self.calls.is_due(&touched, has_changed, view.now) {
            has_changed |= self.judge_calls(survey, admit);
        }
        if let Some(drafts) = self.enforcement.judge(view, &touched) {
            has_changed |= self.of_enforcement.replace(drafts, admit);
        }
        has_changed
    }

    /// The other rules go first, since their findings explain calls. True if the drafts may have changed.
    fn judge_calls(&mut self, survey: &Survey, admit: Admit) -> bool {
        let of_namespaces = self.namespaces.values().map(|it| &it.drafts);
        let others = self
            .of_cluster
            .iter()
            .chain(of_namespaces)
            .flat_map(|it| &it.admitted);
        let drafts = self.calls.judge(survey, others.map(|it| &it.draft));
        self.of_calls.replace(drafts, admit)
    }

    /// Makes the drafts of these namespaces again, for a survey that knows more callers.
    pub(super) fn name_callers(&mut self, survey: &Survey, names: &BTreeSet<String>, admit: Admit) {
        for (name, namespace) in self
            .namespaces
            .iter_mut()
            .filter(|(name, _)| names.contains(*name))
        {
            namespace.judge(name, survey, admit);
        }
        if !survey.callers.is_empty() {
            self.judge_calls(survey, admit);
        }
    }

    pub(super) fn drafts(&self) -> impl Iterator<Item = &ClusterDraft> {
        let of_namespaces = self.namespaces.values().map(|it| &it.drafts);
        self.of_cluster
            .iter()
            .chain(of_namespaces)
            .chain([&self.of_calls, &self.of_enforcement])
            .flat_map(|it| &it.admitted)
    }

    /// Whether a change waits for a rest to end.
    pub(super) fn is_behind(&self) -> bool {
        self.calls.is_touched || self.namespaces.values().any(|it| it.is_touched)
    }

    /// Adds what time alone has changed: a map has gone stale, a Pending pod has waited long enough, or losses have aged.
    fn note_time(&mut self, view: &ClusterView, touched: &mut Touched) {
        let is_stale = |map: &Result<_, _>| matches!(map, Ok(stored) if !StoredMap::is_recent(stored, view.now));
        let stale = view.maps.iter().filter(|(_, map)| is_stale(map));
        let stale = BTreeSet::from_iter(stale.map(|(node, _)| node.clone()));
        for map in stale
            .symmetric_difference(&self.stale)
            .filter_map(|node| view.last_map(node))
        {
            touched.whole_map(map);
        }
        let has_passed_mark = |pending: &PendingPod| {
            let marks = [PendingPod::PATIENCE, PendingPod::PATIENCE_WITH_PROMISE];
            marks.iter().any(|mark| {
                (self.updated.since(pending.since) >= *mark)
                    != (view.now.since(pending.since) >= *mark)
            })
        };
        if view.pending.values().any(has_passed_mark) {
            touched.aspects.insert(Aspect::Pending);
        }
        let period = |time: Time| time.since(Time(0)).as_secs() / LOSSES_AGE.as_secs();
        if period(self.updated) != period(view.now) {
            touched.aspects.insert(Aspect::Losses);
        }
        (self.stale, self.updated) = (stale, view.now);
    }

    /// Follows the routes of the Services that have changed, and of those that have pods on a node whose map has.
    fn note_services(&mut self, view: &ClusterView, touched: &Touched) {
        let mut changed = BTreeSet::from_iter(&touched.services);
        if touched.is_everything {
            for namespace in self.namespaces.values_mut() {
                (namespace.troubled, namespace.is_touched) = (BTreeSet::new(), true);
            }
            changed.extend(view.services.keys());
        }
        for (namespace, nodes) in &touched.pods {
            let slices = view.slices_in(namespace);
            let on_nodes = slices
                .filter(|(_, slice)| slice.endpoints.iter().any(|it| nodes.contains(&*it.node)));
            changed.extend(on_nodes.map(|(key, _)| &key.service));
        }
        for key in changed {
            if view
                .services
                .get(key)
                .is_some_and(|it| is_troubled(view, it))
            {
                let namespace = self.namespaces.entry(key.namespace.clone()).or_default();
                namespace.troubled.insert(key.clone());
                namespace.is_touched = true;
            } else if let Some(namespace) = self.namespaces.get_mut(&key.namespace) {
                namespace.is_touched |= namespace.troubled.remove(key);
            }
        }
    }

    /// A pod that turns callers away can have a finding with no Service.
    fn note_refusals(&mut self, survey: &Survey, touched: &Touched) {
        let mut changed = BTreeSet::from_iter(touched.pods.keys().map(String::as_str));
        if touched.is_everything {
            changed.extend(survey.refusals().keys());
        }
        for name in changed {
            let had_callers = self.namespaces.get(name).is_some_and(|it| it.has_callers);
            if had_callers || survey.refusals().contains_key(name) {
                self.namespaces.entry(name.into()).or_default().is_touched = true;
            }
        }
    }
}
