//! The open Warnings that can make a call fail, silenced or not.

use std::collections::BTreeMap;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Finding, ObjectKey, ObjectKind, Port, Reason, Severity};

/// By the object that each is on.
#[derive(Default)]
pub(crate) struct Troubles(BTreeMap<ObjectKey, Vec<(Reason, Option<Port>)>>);

impl Troubles {
    pub(crate) fn of_agents(view: &ClusterView) -> Troubles {
        let mut troubles = Troubles::default();
        for (_, map) in view.recent_maps() {
            let silenced = map
                .silenced
                .iter()
                .flat_map(|it| &it.findings)
                .map(|it| &it.open);
            map.findings
                .iter()
                .chain(silenced)
                .for_each(|it| troubles.add(&it.finding));
        }
        troubles
    }

    pub(crate) fn add<P>(&mut self, finding: &Finding<P>) {
        // One is about an annotation, and the other is over.
        let is_aside = matches!(
            finding.reason,
            Reason::InvalidIgnore | Reason::TrafficBeforeReady
        );
        if finding.reason.severity() == Severity::Warning && !is_aside {
            self.0
                .entry(finding.on.key())
                .or_default()
                .push((finding.reason, finding.port));
        }
    }

    /// With a port, only one that is about that port or about many.
    pub(super) fn on(&self, object: &ObjectKey, port: Option<Port>) -> Option<Reason> {
        let mut all = self.0.get(object)?.iter();
        let found = all.find(|(_, own)| port.is_none() || own.is_none() || *own == port);
        found.map(|(reason, _)| *reason)
    }

    pub(super) fn on_pod(&self, namespace: &str, name: &str, port: Option<Port>) -> Option<Reason> {
        if self.0.is_empty() {
            return None;
        }
        let pod = ObjectKey {
            namespace: namespace.into(),
            kind: ObjectKind::Pod,
            name: name.into(),
        };
        self.on(&pod, port)
    }
}
