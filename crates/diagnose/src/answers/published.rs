//! What one namespace's Events tell of its findings. No Event says that a finding has closed, so that has to be worked out.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Published};
use portwatch_model::{Finding, ObjectKind, Owner, Pod, Reason, Severity};

use super::listed::{ListedFinding, silence, sort};
use crate::{ClusterDraft, Draft};

/// For a renewal that has had to wait.
const LATE: Duration = Duration::from_secs(120);

/// `view` has the namespace's Services and workloads. `pods` is None if they may not be listed.
pub fn published_findings(
    events: &[Published],
    view: &ClusterView,
    pods: Option<&[Pod]>,
) -> Vec<ListedFinding> {
    let pods = pods.map(|all| BTreeMap::from_iter(all.iter().map(|it| (it.id.uid.0.as_str(), it))));
    let place = |it: &Finding| Some((it.on.uid.clone()?, it.protocol?, it.port?));
    let mut resolved = BTreeMap::new();
    for event in events
        .iter()
        .filter(|it| it.finding.reason == Reason::PortConflictResolved)
    {
        if let Some(place) = place(&event.finding) {
            let last = resolved.entry(place).or_insert(event.last);
            *last = event.last.max(*last);
        }
    }
    let fault = |event: &Published| {
        let (finding, on) = (&event.finding, &event.finding.on);
        let pod = pods.as_ref().and_then(|all| all.get(on.uid.as_deref()?));
        let is_gone = match on.kind {
            ObjectKind::Pod => pods.is_some() && pod.is_none(),
            ObjectKind::Service => {
                !view.coverage.lacks_services() && !view.services.contains_key(&on.key())
            }
            _ => false,
        };
        let is_placed =
            finding.reason == Reason::HostPortBlocked && pod.is_some_and(|it| !it.node.is_empty());
        let has_lapsed = finding.reason.is_renewed()
            && view.now.since(event.written) > Published::RENEWAL + LATE;
        let won = place(finding)
            .filter(|_| finding.reason == Reason::PortConflict)
            .and_then(|place| resolved.get(&place).copied())
            .filter(|at| *at >= event.last);
        let with_owner = Finding {
            owner: pod.map_or_else(|| finding.owner.clone(), |it| Owner::in_pod(&it.id, None)),
            ..finding.clone()
        };
        ListedFinding {
            closed: won.or((is_gone || is_placed || has_lapsed).then_some(event.last)),
            ..ListedFinding::from(ClusterDraft::from(
                Draft::from(&with_owner).since(event.first),
            ))
        }
    };
    let findings = events
        .iter()
        .filter(|it| it.finding.reason.severity() != Severity::Notice);
    let mut all = Vec::from_iter(findings.map(fault));
    silence(view, &mut all);
    sort(&mut all);
    all
}
