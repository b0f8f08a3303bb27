//! Calls that a NetworkPolicy denies go on succeeding. A network plugin that lacks policies ignores them in silence.

use std::collections::BTreeSet;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Direction, Reason};

use super::Rule;
use super::common::denial::field_names;
use crate::facts::policy::{Breach, Breaches};
use crate::{Audience, ClusterDraft, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    needs_maps: Some("PolicyNotEnforced"),
    ..Rule::new(
        "Calls that a NetworkPolicy denies go on succeeding.",
        "Make the network plugin enforce policies.",
    )
};

struct Breached(Breach);

/// The node whose plugin should have stopped the call.
fn node_of(breach: &Breach) -> &str {
    match breach.direction {
        Direction::Incoming => &breach.callee.node,
        Direction::Outgoing => &breach.caller.node,
    }
}

/// This rule goes by what was seen at earlier passes, so its runner keeps that for it.
pub(crate) fn of_breaches(view: &ClusterView, breaches: &Breaches) -> Vec<ClusterDraft> {
    let drafts = breaches.by_policy.iter().filter_map(|(key, all)| {
        let policy = view.policies.all.as_ref()?.get(key)?;
        let is_due = |it: &&Breach| it.due().is_some_and(|due| due <= view.now);
        let first = all.iter().find(is_due).or(all.first())?;
        let nodes = BTreeSet::from_iter(all.iter().map(node_of));
        Some(ClusterDraft {
            draft: Draft::on_object(&policy.object, Breached(first.clone())).once(is_due(&first)),
            nodes: nodes.into_iter().map(String::from).collect(),
        })
    });
    drafts.collect()
}

impl Problem for Breached {
    fn reason(&self) -> Reason {
        Reason::PolicyNotEnforced
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let Breach {
            caller,
            callee,
            call,
            direction,
            ..
        } = &self.0;
        let [caller, callee] =
            [caller, callee].map(|it| to.pod_named(it.pod.key().0, it.pod.key().1));
        format!(
            "Its {} rules deny calls that go on succeeding: {caller} connected to port {}/tcp of {callee} at {}. \
             So the network plugin does not enforce it on {}. Check that the plugin supports NetworkPolicies, and has them turned on. \
             Before you turn them on, `kubectl portwatch peers` shows who would be cut off.",
            field_names(*direction).0,
            call.port,
            call.made.of_day(),
            node_of(&self.0),
        )
    }
}
