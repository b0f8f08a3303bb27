//! What one look at a machine shows, for `scan`.

use std::sync::Arc;

use portwatch_model::{Answer, Clocks, Finding, Pod, PodChange, PodRef, Port, PortRange};

use crate::findings::{Needs, rules};
use crate::runners::cap;
use crate::views::node::NodeView;
use crate::{Silence, Topic};

/// A machine with no history, and of its pods only their names.
pub struct Snapshot(NodeView);

impl Snapshot {
    pub fn new(
        node: &str,
        node_ports: PortRange,
        pods: &[Arc<PodRef>],
        answers: Vec<Answer>,
    ) -> Snapshot {
        let mut view = NodeView::new(node.into(), node_ports, Clocks::default());
        view.is_snapshot = true;
        for id in pods {
            view.pods
                .apply(PodChange::Applied(Pod::named(id.clone())), view.now.moment);
        }
        answers.into_iter().for_each(|answer| view.learn(answer));
        Snapshot(view)
    }

    /// Those on `port`, if one is given. Warnings come first.
    pub fn findings(&self, port: Option<Port>, silence: &Silence) -> Vec<Finding> {
        let rules = rules().filter(|rule| rule.needs == Needs::SocketsAndSpecs);
        let drafts = rules.flat_map(|rule| (rule.on_node)(&self.0));
        let wanted = drafts.filter(|draft| {
            (port.is_none() || draft.port == port) && silence.rule(Topic::of(draft)).is_none()
        });
        cap::apply(wanted, |_| false, |_| false)
            .iter()
            .map(|draft| draft.worded())
            .collect()
    }
}
