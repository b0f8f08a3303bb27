//! Passes on the risks that agents find, once for each workload: a DaemonSet on 300 nodes is one finding.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::cluster::ClusterView;
use portwatch_model::{
    Finding, FindingKey, ObjectRef, OpenFinding, Owner, Reason, Time, WorkloadKind,
};

use crate::facts::ownership::workload_for_events;
use crate::views::survey::Survey;
use crate::wording::phrases::counted;
use crate::{ClusterDraft, Draft};

/// One risk on the nodes that have it.
struct Shared {
    finding: Finding,
    since: Time,
    nodes: Vec<String>,
    /// For a bare pod or a Job, of which a namespace may have thousands: its program.
    slip: Option<Arc<str>>,
}

/// The agents' risks of one reason, but for those that the cluster's facts `explain`.
pub(crate) fn gather(
    survey: &Survey,
    reason: Reason,
    explain: impl Fn(&Finding) -> bool,
) -> Vec<ClusterDraft> {
    let all = survey.view.recent_maps().flat_map(|(_, map)| &map.findings);
    let risks = all.filter(|open| open.finding.reason == reason && !explain(&open.finding));
    by_workload(survey.view, risks)
}

/// The risks of each node must come together.
pub(crate) fn by_workload<'a>(
    view: &ClusterView,
    risks: impl IntoIterator<Item = &'a OpenFinding>,
) -> Vec<ClusterDraft> {
    let mut all: BTreeMap<FindingKey, Shared> = BTreeMap::new();
    for open in risks {
        let Some(node) = &open.finding.node else {
            continue;
        };
        let Some(finding) = on_workload(view, node, &open.finding) else {
            continue;
        };
        let is_single_use = match &finding.owner {
            Owner::Pod { pod, .. } => !pod.is_static,
            _ => finding.on.kind.workload() == Some(&WorkloadKind::Job),
        };
        let program = open.finding.owner.program().map_or("", |it| &it.name);
        let is_one_port = finding.others == 0;
        let shared = all.entry(finding.key()).or_insert(Shared {
            slip: (is_single_use && is_one_port).then(|| program.into()),
            finding,
            since: open.since,
            nodes: Vec::new(),
        });
        shared.since = shared.since.min(open.since);
        if shared.nodes.last() != Some(node) {
            shared.nodes.push(node.clone());
        }
    }
    all.into_values().map(Shared::into_found).collect()
}

/// Whether the risk's port is, or just was, a Service's own.
pub(crate) fn is_for_a_service(survey: &Survey, risk: &Finding) -> bool {
    risk.protocol
        .zip(risk.port)
        .is_some_and(|(protocol, port)| {
            survey.view.former_node_ports.contains(&(protocol, port))
                || survey
                    .service_ports()
                    .account_for(protocol, port, &risk.owner)
        })
}

impl Shared {
    fn into_found(self) -> ClusterDraft {
        let Shared {
            mut finding,
            since,
            nodes,
            slip,
        } = self;
        if nodes.len() > 1 {
            let others = format!(
                " The same holds on {}.",
                counted(nodes.len() - 1, "other node")
            );
            finding.problem.message += &others;
            finding.problem.redacted += &others;
            finding
                .problem
                .without_strangers
                .iter_mut()
                .for_each(|it| *it += &others);
            finding.node = None;
        }
        ClusterDraft {
            draft: Draft::from(&finding).since(since).slip(slip),
            nodes: nodes.into(),
        }
    }
}

/// None while the risk's pod is unknown, or its workload is on its way out.
fn on_workload(view: &ClusterView, node: &str, risk: &Finding) -> Option<Finding> {
    let (on, owner) = match &risk.owner {
        Owner::Pod { pod, .. } if pod.workload.is_none() => (pod.object(), risk.owner.clone()),
        Owner::Pod { pod, .. } => {
            let (on, workload) = workload_for_events(view, pod)?;
            (on, Owner::Object(workload))
        }
        Owner::UnlistedPod { .. } => return None,
        owner => (ObjectRef::node(node), owner.clone()),
    };
    Some(Finding {
        on,
        owner,
        holder: None,
        occurred: None,
        ..risk.clone()
    })
}
