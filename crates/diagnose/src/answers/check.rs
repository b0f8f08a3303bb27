//! What manifests would collide with once applied.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{ClusterView, NetworkPolicy, Planned};
use portwatch_model::{Finding, Invalid, Owner, PortRange};

use super::effort::Effort;
use super::overlays::Overlays;
use crate::Topic;
use crate::facts::addresses::OtherPods;
use crate::facts::policy::Traffic;
use crate::facts::silence::by_workload;
use crate::facts::silencing::{by_own_annotation, by_service};
use crate::findings::rules;
use crate::views::plan::Plan;

/// The most objects that are judged, counting each once for every overlay that it is in.
const MAX_JUDGED: usize = 2_000_000;

/// An object of the input.
pub struct Given {
    pub planned: Planned,
    /// Equal for the files of one folder.
    pub folder: usize,
}

/// What `check` says of one object.
pub struct Objected {
    /// Of the object in the input.
    pub index: usize,
    pub finding: Finding,
    /// Applying the manifests need not bring it about, so it fails nothing.
    pub is_note: bool,
}

/// The input's policies that are new, or differ from the cluster's.
pub(super) fn changed_policies<'a>(
    input: &'a [Given],
    view: &ClusterView,
) -> impl Iterator<Item = &'a NetworkPolicy> {
    input.iter().filter_map(|it| match &it.planned {
        Planned::Policy(policy) if view.policies.would_change(policy) => Some(policy),
        _ => None,
    })
}

/// The namespaces of those.
pub fn changed_namespaces<'a>(input: &'a [Given], view: &ClusterView) -> BTreeSet<&'a str> {
    changed_policies(input, view)
        .map(NetworkPolicy::namespace)
        .collect()
}

/// With no nodes in `view`, only the checks that need no cluster run. `node_ports` overrides the maps' range.
pub fn check(
    input: &[Given],
    view: &ClusterView,
    node_ports: Option<PortRange>,
) -> Result<Vec<Objected>, Invalid> {
    let key = |index: usize| input[index].planned.object().key();
    let overlays = Overlays::of((0..input.len()).map(|index| (key(index), input[index].folder)));
    if overlays.work() > MAX_JUDGED {
        return Err(Invalid(
            "the overlays times their objects are over two million; check them in parts".into(),
        ));
    }
    let replacing = Vec::from_iter(input.iter().filter_map(|it| match &it.planned {
        Planned::Workload(workload) => Some(workload),
        _ => None,
    }));
    let (others, namespaces) = (
        OtherPods::of(view, &view.unmapped),
        changed_namespaces(input, view),
    );
    let traffic = match namespaces.is_empty() {
        true => Traffic::default(),
        false => Traffic::of(view, &others, &namespaces),
    };
    let (mut all, mut said) = (Vec::new(), BTreeSet::new());
    let mut effort = Effort::new(input.iter().map(|it| it.planned.object()));
    for copies in overlays.sets() {
        // Of two objects that collide the later gets the finding, so a copy gets it in its own file.
        let members = || overlays.common.iter().chain(&copies).copied();
        let indexes: BTreeMap<_, _> = members().map(|index| (key(index), index)).collect();
        let planned = members().map(|index| &input[index].planned);
        effort.plan(view, planned.clone())?;
        let plan = Plan::new(view, planned, &replacing, &traffic, node_ports);
        effort.judge(&plan)?;
        for draft in rules().flat_map(|rule| (rule.in_plan)(&plan)) {
            let Owner::Object(object) = &draft.owner else {
                continue;
            };
            let Some(&index) = indexes.get(&object.key()) else {
                continue;
            };
            let silencer = match &input[index].planned {
                Planned::Workload(it) => by_workload(it, Topic::of(&draft)),
                Planned::Service(it) => by_service(it, Topic::of(&draft)),
                Planned::Policy(it) => {
                    by_own_annotation(&it.object, it.ignore.as_deref(), Topic::of(&draft))
                }
                Planned::Referrer(it) => {
                    by_own_annotation(&it.object, it.ignore.as_deref(), Topic::of(&draft))
                }
                Planned::Namespace(..) => None,
            };
            if silencer.is_none() && said.insert((index, draft.key(), draft.is_note)) {
                all.push(Objected {
                    index,
                    finding: draft.worded(),
                    is_note: draft.is_note,
                });
            }
            effort.report(all.len())?;
        }
    }
    all.sort_by_key(|it| (it.index, it.finding.reason.severity()));
    Ok(all)
}
