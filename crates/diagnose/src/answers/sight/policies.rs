//! What is not seen of the calls that policies are tried on, or drafted from.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, Coverage, NetworkPolicy, Selector};
use portwatch_model::{Direction, Pod};

use super::{Sight, Weight};
use crate::answers::peers::{Subject, Unread, Watched};
use crate::findings::common::denial::unread_kinds;
use crate::wording::phrases::span;

impl Sight {
    /// Of the calls of a namespace's pods that any of the selectors selects.
    pub(crate) fn note_calls_of_selected(
        &mut self,
        view: &ClusterView,
        pods: &[Pod],
        (namespace, direction): (&str, Direction),
        selectors: &[&Selector],
    ) -> Watched {
        let subject = Subject::selected(namespace, view, pods, selectors);
        let watched = Watched::of_direction(&subject, direction, view);
        for (why, sentence) in watched.gaps(view.now) {
            let weight = if why == Unread::Udp {
                Weight::Caveat
            } else {
                Weight::Gap
            };
            self.add(weight, sentence);
        }
        self.notes
            .extend(watched.pause().map(|it| (Weight::Remark, it)));
        watched
    }

    pub(crate) fn note_unread_kinds(&mut self, view: &ClusterView) {
        let kinds = unread_kinds(view);
        if !kinds.is_empty() {
            self.add(Weight::Caveat, kinds.trim_start().into());
        } else if view.policies.all.is_some() && view.policies.other_kinds.is_none() {
            let doubt = "The API server did not say whether it has other kinds of policy, such as a network plugin's own.";
            self.add(Weight::Caveat, doubt.into());
        }
    }

    pub(super) fn note_planned_policies(
        &mut self,
        view: &ClusterView,
        changed: &[&NetworkPolicy],
        pods: &[Pod],
        saved_as: Option<&str>,
    ) {
        if changed.is_empty() || view.nodes.is_empty() {
            return;
        }
        if let Some(name) = saved_as {
            let lack = format!(
                "{name} has no NetworkPolicies or cluster IPs, so a call that a policy would deny is only a note, and some are missed."
            );
            return self.add(Weight::Caveat, lack);
        }
        if view.coverage.lacks(Coverage::POLICIES) {
            self.add(Weight::Gap, "It is not known what the cluster's NetworkPolicies admit, so a call that a policy would deny is only a note.".into());
        }
        self.note_unread_kinds(view);
        let mut selectors = BTreeMap::<_, Vec<_>>::new();
        for policy in changed {
            let live = view
                .policies
                .all
                .as_ref()
                .and_then(|it| it.get(&policy.object.key()));
            for spec in [*policy].into_iter().chain(live).map(|it| &it.spec) {
                for direction in Direction::BOTH
                    .into_iter()
                    .filter(|it| spec.rules(*it).is_some())
                {
                    selectors
                        .entry((policy.namespace(), direction))
                        .or_default()
                        .extend(spec.pods.as_deref());
                }
            }
        }
        let mut of_part = |(part, selectors): (_, Vec<_>)| {
            self.note_calls_of_selected(view, pods, part, &selectors)
                .began()
        };
        if let Some(since) = selectors.into_iter().filter_map(&mut of_part).max() {
            let age = span(view.now.since(since));
            self.add(Weight::Caveat, format!("The policies were tried on the calls of the last {age} alone, since those pods have not been watched for longer."));
        }
        let mut told = BTreeSet::new();
        self.notes.retain(|(_, text)| told.insert(text.clone()));
    }
}
