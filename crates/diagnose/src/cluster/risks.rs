//! The risks that agents find, once for each workload: a DaemonSet on 300 nodes is one finding.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::ClusterView;
use portwatch_model::{Finding, Key, ObjectRef, Owner, Protocol, Reason, Severity};

use super::Found;
use super::phrases::counted;
use super::shadowed::Rules;

pub(super) fn find(view: &ClusterView) -> impl Iterator<Item = Found> {
    let rules = Rules::of(view.services.values());
    let health_checks: BTreeSet<_> = view
        .services
        .values()
        .filter_map(|it| it.health_check_node_port)
        .collect();
    let is_services_own = |risk: &Finding| {
        let (Some(protocol), Some(port)) = (risk.protocol, risk.port) else {
            return false;
        };
        let mut node_ports = rules
            .on(port)
            .filter(|rule| rule.external_ip.is_none() && rule.protocol() == protocol);
        protocol == Protocol::Tcp && health_checks.contains(&port)
            || view.former_node_ports.contains(&(protocol, port))
            || node_ports.any(|rule| rule.is_meant_for(&risk.owner))
    };
    let mut found: BTreeMap<Key, Found> = BTreeMap::new();
    for (node, map) in view.live_maps() {
        for open in map
            .findings
            .iter()
            .filter(|open| open.finding.reason.severity() == Severity::Risk)
        {
            let may_be_a_proxy = matches!(
                open.finding.reason,
                Reason::PortInNodePortRange | Reason::HostPortUndeclared
            );
            if may_be_a_proxy && is_services_own(&open.finding) {
                continue;
            }
            let Some(finding) = on_workload(view, &node.name, &open.finding) else {
                continue;
            };
            let first = Found {
                finding,
                since: Some(open.since),
                nodes: Vec::new(),
            };
            let found = found.entry(first.finding.key()).or_insert(first);
            found.since = found.since.min(Some(open.since));
            if found.nodes.last() != Some(&node.name) {
                found.nodes.push(node.name.clone());
            }
        }
    }
    found.into_values().map(|mut found| {
        if found.nodes.len() > 1 {
            let others = format!(
                " The same holds on {}.",
                counted(found.nodes.len() - 1, "other node")
            );
            found.finding.message += &others;
            found.finding.redacted += &others;
            found.finding.node = None;
        }
        found
    })
}

/// None while the risk's pod is unknown, or its workload is on its way out.
fn on_workload(view: &ClusterView, node: &str, risk: &Finding) -> Option<Finding> {
    let (on, owner) = match &risk.owner {
        Owner::Pod { pod, .. } => match (&pod.workload, view.workload_of(pod)) {
            (None, _) => (ObjectRef::pod(pod), risk.owner.clone()),
            (_, Some(workload)) if workload.is_deleted => return None,
            (_, Some(workload)) => (
                workload.parent.as_ref().unwrap_or(&workload.object).clone(),
                Owner::Object(workload.object.clone()),
            ),
            // Of a kind that is not watched, only the name is known.
            (Some(workload), None) => {
                let (kind, name, namespace) = (
                    workload.kind.clone(),
                    workload.name.clone(),
                    Some(pod.namespace.clone()),
                );
                let object = ObjectRef {
                    api_version: String::new(),
                    kind,
                    namespace,
                    name,
                    uid: None,
                };
                (object.clone(), Owner::Object(object))
            }
        },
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
