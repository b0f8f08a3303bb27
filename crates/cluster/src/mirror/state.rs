//! Applies the watches' changes to the view, and notes what they touch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::cluster::{
    Aspect, ClusterView, EndpointSlice, Labels, NetworkPolicy, Node, PendingPod, Promises,
    Selection, Service, SliceKey, StoredMap, Touched, WorkloadSpec,
};
use portwatch_model::{NodeMap, ObjectKey, Pod, PodUid, Port, Protocol, Time, WorkloadKind};

use crate::portmap::NamedMap;
use crate::resources::WorkloadResource;
use crate::watch::Update;

/// Maps lag behind the API server, and pods outlive their workload. So long is what was deleted remembered.
const REMEMBER_DELETED: Duration = Duration::from_secs(5 * 60);

/// The other kinds of policy are read this often, and this soon again once a NetworkPolicy changes.
const KINDS_LIFE: Duration = Duration::from_secs(60);
const KINDS_GAP: Duration = Duration::from_secs(10);

/// What one watch reports.
pub(super) enum Change {
    Nodes(Update<Node>),
    Maps(Box<Update<NamedMap>>),
    Services(Update<Service>),
    Slices(Update<(SliceKey, EndpointSlice)>),
    Policies(Update<NetworkPolicy>),
    Namespaces(Update<(String, Labels)>),
    Kinds(Vec<String>),
    Pods(Update<(PodUid, Option<PendingPod>)>),
    Placed(Update<(PodUid, Option<Box<Pod>>)>),
    Workloads(WorkloadResource, Update<WorkloadSpec>),
    /// Of a namespace.
    Promises(String, Promises),
    /// Of a Service.
    Selection(ObjectKey, Selection),
}

/// The view, and how far it can be trusted.
#[derive(Default)]
pub(super) struct State {
    pub(super) view: ClusterView,
    /// Since the view was last judged.
    pub(super) touched: Touched,
    /// Their watch was lost. They are most of the view, and the next list would be in memory beside them.
    pub(super) has_dropped_maps: bool,
    /// No agent is to write a map.
    pub(super) is_trial: bool,
    /// By resource, once the server has answered or failed to.
    pub(super) is_live: BTreeMap<&'static str, bool>,
    /// The namespaces whose promises are being read.
    pub(super) asked: BTreeSet<String>,
    /// The Services whose selections are.
    pub(super) selecting: BTreeSet<ObjectKey>,
    /// When the other kinds of policy were last asked for, and whether a policy has changed since.
    kinds_asked: Option<Time>,
    has_new_policy: bool,
    deleted_workloads: BTreeMap<ObjectKey, Time>,
    node_ports_seen: BTreeMap<(Protocol, Port), Time>,
}

/// An entry of a table that has changed, with what it was.
struct Difference<K, V> {
    key: K,
    before: Option<V>,
}

/// Applies an update to a table, and gives what it changed of one entry. `entry` gives None for an object not to keep.
fn apply<T, K: Ord + Clone, V: PartialEq>(
    table: &mut BTreeMap<K, V>,
    update: Update<T>,
    entry: impl Fn(T) -> (K, Option<V>),
) -> Option<Difference<K, V>> {
    let (key, value) = match update {
        Update::Listed(all) => {
            let entries = all.into_iter().map(entry);
            *table = entries
                .filter_map(|(key, value)| Some((key, value?)))
                .collect();
            return None;
        }
        Update::Applied(object) => entry(object),
        Update::Deleted(object) => (entry(object).0, None),
        Update::Lost => return None,
    };
    if table.get(&key) == value.as_ref() {
        return None;
    }
    let before = match value {
        Some(value) => table.insert(key.clone(), value),
        None => table.remove(&key),
    };
    Some(Difference { key, before })
}

/// The same for a table that the controller can do without. It is None until it has been listed.
fn apply_optional<T, K: Ord + Clone, V: PartialEq>(
    table: &mut Option<BTreeMap<K, V>>,
    update: Update<T>,
    entry: impl Fn(T) -> (K, V),
) -> Option<Difference<K, V>> {
    if matches!(update, Update::Lost) {
        return None;
    }
    apply(table.get_or_insert_default(), update, |object| {
        let (key, value) = entry(object);
        (key, Some(value))
    })
}

fn readable(map: &Option<Result<StoredMap, String>>) -> Option<&NodeMap> {
    Some(&map.as_ref()?.as_ref().ok()?.map)
}

impl State {
    pub(super) fn new(is_trial: bool) -> State {
        State {
            is_trial,
            ..State::default()
        }
    }

    /// True if the update is a whole list, or the loss of one.
    fn note<T>(&mut self, resource: &'static str, update: &Update<T>) -> bool {
        self.is_live
            .insert(resource, !matches!(update, Update::Lost));
        let is_whole = matches!(update, Update::Listed(_) | Update::Lost);
        self.touched.is_everything |= is_whole;
        is_whole
    }

    /// True if that changed the view.
    pub(super) fn apply(&mut self, change: Change, now: Time) -> bool {
        match change {
            Change::Nodes(update) => {
                self.note("nodes", &update) | self.apply_nodes(update).is_some()
            }
            Change::Maps(update) => {
                self.note("portmaps", &update) | self.apply_maps(*update).is_some()
            }
            Change::Services(update) => {
                self.note("services", &update) | self.apply_services(update, now).is_some()
            }
            Change::Slices(update) => {
                self.note("endpointslices", &update) | self.apply_slices(update).is_some()
            }
            Change::Policies(update) => {
                self.note("networkpolicies", &update) | self.apply_policies(update).is_some()
            }
            Change::Namespaces(update) => {
                let is_whole = self.note("namespaces", &update);
                let namespaces = &mut self.view.policies.namespaces;
                let has_changed = apply_optional(namespaces, update, |it| it).is_some();
                is_whole | self.touch_if(has_changed, Aspect::Policies)
            }
            Change::Kinds(kinds) => {
                let has_changed = self.view.policies.other_kinds.as_ref() != Some(&kinds);
                self.view.policies.other_kinds = Some(kinds);
                self.touch_if(has_changed, Aspect::Policies)
            }
            Change::Workloads(kind, update) => {
                self.note(kind.resource, &update) | self.apply_workloads(&kind.kind(), update, now)
            }
            Change::Pods(update) => {
                let is_whole = self.note("pods", &update);
                let has_changed = apply(&mut self.view.pending, update, |pod| pod).is_some();
                is_whole | self.touch_if(has_changed, Aspect::Pending)
            }
            Change::Placed(update) => {
                let is_whole = self.note("placed pods", &update);
                let has_changed =
                    apply(self.view.placed.get_or_insert_default(), update, |pod| pod).is_some();
                is_whole | self.touch_if(has_changed, Aspect::HostPorts)
            }
            Change::Promises(namespace, promises) => {
                self.asked.remove(&namespace);
                self.view.promises.insert(namespace, promises);
                self.touch_if(true, Aspect::Pending)
            }
            Change::Selection(service, selection) => {
                self.selecting.remove(&service);
                self.view.selections.insert(service, selection);
                self.touch_if(true, Aspect::FailingCalls)
            }
        }
    }

    fn touch_if(&mut self, has_changed: bool, aspect: Aspect) -> bool {
        self.touched.aspects.extend(has_changed.then_some(aspect));
        has_changed
    }

    fn apply_nodes(&mut self, update: Update<Node>) -> Option<()> {
        let view = &mut self.view;
        let Difference { key, before } = apply(&mut view.nodes, update, |node| {
            (node.name.clone(), Some(node))
        })?;
        self.touched
            .node(before.as_ref(), view.nodes.get(&key), view.last_map(&key));
        Some(())
    }

    fn apply_maps(&mut self, update: Update<NamedMap>) -> Option<()> {
        self.has_dropped_maps =
            matches!(update, Update::Lost) && !std::mem::take(&mut self.view.maps).is_empty();
        let Difference { key, before } = apply(&mut self.view.maps, update, |(node, mut map)| {
            if let Ok(stored) = &mut map {
                // An upgrade with a slow image pull must not close findings, and open them again.
                stored.has_stopped &= self.is_trial;
            }
            (node, Some(map))
        })?;
        self.touched
            .map(readable(&before), self.view.last_map(&key));
        Some(())
    }

    fn apply_services(&mut self, update: Update<Service>, now: Time) -> Option<()> {
        let services = &mut self.view.services;
        let mut remember = |service: &Service| {
            self.node_ports_seen
                .extend(service.node_ports().map(|port| (port, now)))
        };
        if matches!(update, Update::Listed(_)) {
            services.values().for_each(&mut remember);
        }
        let Difference { key, before } = apply(services, update, |it| (it.object.key(), Some(it)))?;
        before.iter().for_each(remember);
        self.touched.service(before.as_ref(), services.get(&key));
        Some(())
    }

    fn apply_slices(&mut self, update: Update<(SliceKey, EndpointSlice)>) -> Option<()> {
        let Difference { key, before } = apply_optional(&mut self.view.slices, update, |it| it)?;
        let after = self.view.slices.as_ref()?.get(&key);
        self.touched.slice(&self.view, &key, before.as_ref(), after);
        Some(())
    }

    fn apply_policies(&mut self, update: Update<NetworkPolicy>) -> Option<()> {
        let all = &mut self.view.policies.all;
        let Difference { key, before } = apply_optional(all, update, |it| (it.object.key(), it))?;
        let mut both = before.iter().chain(all.as_ref()?.get(&key));
        let may_silence = both.any(|it| it.ignore.is_some());
        self.touch_if(may_silence, Aspect::Silencing);
        self.touched.aspects.insert(Aspect::Policies);
        self.has_new_policy = true;
        Some(())
    }

    /// True if the other kinds of policy are to be read now.
    pub(super) fn take_turn_for_kinds(&mut self) -> bool {
        let now = self.view.now;
        let life = if self.has_new_policy {
            KINDS_GAP
        } else {
            KINDS_LIFE
        };
        let is_due = self.view.policies.all.is_some()
            && self.kinds_asked.is_none_or(|at| now.apart_from(at) >= life);
        if is_due {
            (self.kinds_asked, self.has_new_policy) = (Some(now), false);
        }
        is_due
    }

    fn apply_workloads(
        &mut self,
        kind: &WorkloadKind,
        update: Update<WorkloadSpec>,
        now: Time,
    ) -> bool {
        let (gone, present): (Vec<ObjectKey>, _) = match update {
            Update::Listed(all) => (
                self.view
                    .workloads
                    .keys()
                    .filter(|name| name.kind.workload() == Some(kind))
                    .cloned()
                    .collect(),
                all,
            ),
            Update::Applied(workload)
                if self.view.workloads.get(&workload.object.key()) == Some(&workload) =>
            {
                return false;
            }
            Update::Applied(workload) => (Vec::new(), vec![workload]),
            Update::Deleted(workload) => (vec![workload.object.key()], Vec::new()),
            Update::Lost => return true,
        };
        for name in gone {
            if let Some(workload) = self.view.workloads.get_mut(&name) {
                workload.is_deleted = true;
                self.touched.workload(workload);
                self.deleted_workloads.entry(name).or_insert(now);
            }
        }
        for workload in present {
            let name = workload.object.key();
            self.deleted_workloads.remove(&name);
            self.touched.workload(&workload);
            let before = self.view.workloads.insert(name, workload);
            before.iter().for_each(|it| self.touched.workload(it));
        }
        true
    }

    pub(super) fn at(&mut self, now: Time) -> &ClusterView {
        for (name, _) in self
            .deleted_workloads
            .extract_if(.., |_, at| now.since(*at) > REMEMBER_DELETED)
        {
            let gone = self.view.workloads.remove(&name);
            gone.iter().for_each(|it| self.touched.workload(it));
        }
        self.node_ports_seen
            .retain(|_, at| now.since(*at) <= REMEMBER_DELETED);
        let mut former = BTreeSet::from_iter(self.node_ports_seen.keys().copied());
        if !former.is_empty() {
            for port in self.view.services.values().flat_map(Service::node_ports) {
                former.remove(&port);
            }
        }
        self.touch_if(former != self.view.former_node_ports, Aspect::Exposure);
        self.view.former_node_ports = former;
        // A namespace begins with promises as of long ago, so that its pods wait for a reading.
        let (mut known, pending) = (
            std::mem::take(&mut self.view.promises),
            self.view.pending.values(),
        );
        for namespace in pending.map(|it| &it.pod.namespace) {
            let promises = self.view.promises.entry(namespace.clone());
            promises.or_insert_with(|| known.remove(namespace).unwrap_or_default());
        }
        self.view.now = now;
        &self.view
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects;

    #[test]
    fn a_health_check_port_is_remembered_for_a_while_after_its_service() {
        let json = json!({"metadata": {"name": "shop"}, "spec": {"healthCheckNodePort": 31555}});
        let service = serde_json::from_value::<objects::Service>(json)
            .unwrap()
            .into_model();
        let mut state = State::default();
        assert!(state.apply(Change::Services(Update::Applied(service.clone())), Time(0)));
        assert!(!state.apply(Change::Services(Update::Applied(service.clone())), Time(0)));
        assert!(state.at(Time(0)).former_node_ports.is_empty());
        state.apply(Change::Services(Update::Deleted(service)), Time(0));
        assert_eq!(state.at(Time(1000)).former_node_ports.len(), 1);
        assert!(state.at(Time(301_000)).former_node_ports.is_empty());
    }

    #[test]
    fn a_stopped_agents_map_counts_for_as_long_as_any_other() {
        let mut json: serde_json::Value =
            serde_json::from_str(include_str!("../../samples/portmap-1.json")).unwrap();
        json["status"]["agent"]["stopped"] = json!(true);
        let (node, map) = crate::portmap::read_object(json.to_string().as_bytes()).unwrap();
        let stored = map.clone().unwrap();
        assert!(stored.has_stopped);
        let mut state = State::default();
        let update = Update::Applied((node.clone(), map));
        state.apply(Change::Maps(Box::new(update)), Time(0));
        let mut is_live = |minutes: u64| {
            let now = Time(stored.heartbeat.0 + minutes * 60_000);
            state.at(now).live_map(&node).is_some()
        };
        assert!(is_live(14) && !is_live(16));
    }

    #[test]
    fn a_list_ends_only_the_workloads_of_its_kind_that_it_lacks() {
        let workload = |kind, name| {
            let json = json!({"metadata": {"name": name}});
            serde_json::from_value::<objects::Workload>(json)
                .unwrap()
                .into_model("apps/v1", kind, "")
        };
        let mut state = State::default();
        state.apply_workloads(
            &WorkloadKind::Job,
            Update::Listed(vec![workload("Job", "job")]),
            Time(0),
        );
        let both = vec![
            workload("Deployment", "gone"),
            workload("Deployment", "kept"),
        ];
        state.apply_workloads(&WorkloadKind::Deployment, Update::Listed(both), Time(0));
        state.apply_workloads(
            &WorkloadKind::Deployment,
            Update::Listed(vec![workload("Deployment", "kept")]),
            Time(0),
        );
        let mut deleted = |now| {
            state
                .at(now)
                .workloads
                .values()
                .map(|it| it.is_deleted)
                .collect::<Vec<_>>()
        };
        assert_eq!(deleted(Time(1000)), [true, false, false]);
        assert_eq!(deleted(Time(301_000)), [false, false]);
    }
}
