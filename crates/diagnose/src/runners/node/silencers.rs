//! All that can silence a finding on a node.

use portwatch_model::{Owner, Silencer};

use super::workloads::Workloads;
use crate::views::node::NodeView;
use crate::{Draft, Ledger, Silence, Topic};

/// The agent's settings, and the annotations of pods and of their workloads.
pub(super) struct Silencers {
    pub(super) settings: Silence,
    pub(super) workloads: Workloads,
}

impl Silencers {
    /// A conflict's parties are older than its pod's latest annotation.
    pub(super) fn rule(&self, node: &NodeView, topic: Topic) -> Option<Silencer> {
        let pod = topic.owner.pod_uid().and_then(|uid| node.pods.get(uid));
        let latest = pod.map(|pod| Owner::in_pod(&pod.id, None));
        let topic = Topic {
            owner: latest.as_ref().unwrap_or(topic.owner),
            ..topic
        };
        let by_workload = || self.workloads.rule(topic);
        self.settings.rule(topic).or_else(by_workload)
    }

    pub(super) fn cover(&self, node: &NodeView, draft: &Draft) -> bool {
        self.rule(node, Topic::of(draft)).is_some()
    }

    /// Takes out the new findings whose workloads have yet to be read. While the API server is out of reach, none waits.
    pub(super) fn hold_back(&mut self, drafts: &mut Vec<Draft>, node: &NodeView, ledger: &Ledger) {
        let (now, may_wait) = (node.now.moment, node.pods.live_since.is_some());
        drafts.retain(|draft| {
            !self.workloads.want(&draft.owner, now, may_wait) || ledger.is_open(&draft.key())
        });
    }
}
