//! A cluster's view that watches keep up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portwatch_model::cluster::{
    ClusterView, EndpointSlice, Node, PendingPod, Promises, Service, SliceKey, WorkloadSpec,
};
use portwatch_model::{LimitKind, ObjectKey, Pod, PodUid, Port, Protocol, Time, WorkloadKind};
use tokio::sync::mpsc;

use crate::clock::ServerClock;
use crate::fault::Fault;
use crate::portmap::NamedMap;
use crate::resources::{self, MapPart, NodeFilter, WORKLOAD_RESOURCES, WorkloadResource};
use crate::watch::{Update, spawn};
use crate::{Cluster, Watch};

/// Maps lag behind the API server, and pods outlive their workload. So long is what was deleted remembered.
const REMEMBER_DELETED: Duration = Duration::from_secs(5 * 60);
/// A trial has one more.
const WATCHES: usize = 5 + WORKLOAD_RESOURCES.len();

enum Change {
    Nodes(Update<Node>),
    Maps(Box<Update<NamedMap>>),
    Services(Update<Service>),
    Slices(Update<(SliceKey, EndpointSlice)>),
    Pods(Update<(PodUid, Option<PendingPod>)>),
    Placed(Update<(PodUid, Option<Box<Pod>>)>),
    Workloads(WorkloadResource, Update<WorkloadSpec>),
    /// Of a namespace.
    Promises(String, Promises),
}

/// A cluster's view, with the watches that feed it.
pub struct Mirror {
    changes: Watch<Change>,
    /// Takes the namespaces whose promises are to be read.
    questions: mpsc::UnboundedSender<String>,
    clock: ServerClock,
    state: State,
}

#[derive(Default)]
struct State {
    view: ClusterView,
    /// Their watch was lost. They are most of the view, and the next list would be in memory beside them.
    has_dropped_maps: bool,
    /// No agent is to write a map.
    is_trial: bool,
    /// By resource, once the server has answered or failed to.
    is_live: BTreeMap<&'static str, bool>,
    /// The namespaces whose promises are being read.
    asked: BTreeSet<String>,
    deleted_workloads: BTreeMap<ObjectKey, Time>,
    node_ports_seen: BTreeMap<(Protocol, Port), Time>,
}

impl Cluster {
    /// Watches nodes, PortMaps, Services, EndpointSlices, workloads and the pods that have no node.
    /// A trial has no maps to tell of the nodes' claims, so there it watches the other pods too.
    pub fn mirror(&self, is_trial: bool) -> Mirror {
        let (sender, changes) = Watch::new();
        spawn(
            self,
            resources::nodes(NodeFilter::default()),
            sender.clone(),
            Change::Nodes,
        );
        spawn(
            self,
            resources::maps(NodeFilter {
                part: MapPart::Judged,
                ..NodeFilter::default()
            }),
            sender.clone(),
            |update| Change::Maps(update.into()),
        );
        spawn(
            self,
            resources::services(),
            sender.clone(),
            Change::Services,
        );
        spawn(
            self,
            resources::unscheduled_pods(),
            sender.clone(),
            Change::Pods,
        );
        spawn(self, resources::slices(), sender.clone(), Change::Slices);
        if is_trial {
            spawn(
                self,
                resources::placed_pods(),
                sender.clone(),
                Change::Placed,
            );
        }
        for kind in WORKLOAD_RESOURCES {
            spawn(self, kind.collection(), sender.clone(), move |update| {
                Change::Workloads(kind, update)
            });
        }
        let (questions, namespaces) = mpsc::unbounded_channel();
        let fault = self.fault(LimitKind::ApiServer, "read autoscalers' Events");
        tokio::spawn(read_promises(self.clone(), fault, namespaces, sender));
        Mirror {
            changes,
            questions,
            clock: self.clock.clone(),
            state: State {
                is_trial,
                ..State::default()
            },
        }
    }
}

/// What cannot be read counts as no promise.
async fn read_promises(
    cluster: Cluster,
    fault: Fault,
    mut namespaces: mpsc::UnboundedReceiver<String>,
    changes: mpsc::Sender<Change>,
) {
    while let Some(namespace) = namespaces.recv().await {
        let promises = cluster.list_promises(&namespace).await;
        let promises = promises.inspect(|_| fault.clear()).unwrap_or_else(|error| {
            fault.raise(&error);
            Promises {
                as_of: cluster.now(),
                ..Promises::default()
            }
        });
        let _ = changes.send(Change::Promises(namespace, promises)).await;
    }
}

impl Mirror {
    /// Takes in changes, and returns after one that matters. Safe to cancel.
    pub async fn changed(&mut self) {
        while !self
            .state
            .apply(self.changes.next().await, self.clock.now())
        {}
    }

    /// Each watch has listed its objects, or has failed to.
    pub fn has_started(&self) -> bool {
        self.state.is_live.len() == WATCHES + usize::from(self.state.is_trial)
    }

    /// None while a watch is broken, since rules would take old facts for new. The manual promises that the controller
    /// works without the PortMap CRD, and without the right to read EndpointSlices.
    pub fn view(&mut self) -> Option<&ClusterView> {
        let State {
            view,
            is_live,
            has_dropped_maps,
            ..
        } = &self.state;
        let has_no_old_facts = |name| match name {
            "portmaps" => !has_dropped_maps,
            "endpointslices" => view.slices.is_none(),
            _ => false,
        };
        let is_whole = is_live
            .iter()
            .all(|(name, is_live)| *is_live || has_no_old_facts(*name));
        if !self.has_started() || !is_whole {
            return None;
        }
        self.state.at(self.clock.now());
        for namespace in self.state.view.outdated_promises() {
            if self.state.asked.insert(namespace.into()) {
                let _ = self.questions.send(namespace.into());
            }
        }
        Some(&self.state.view)
    }
}

/// Applies an update to a table, and says whether that changed it. `entry` gives None for an object not to keep.
fn apply<T, K: Ord, V: PartialEq>(
    table: &mut BTreeMap<K, V>,
    update: Update<T>,
    entry: impl Fn(T) -> (K, Option<V>),
) -> bool {
    match update {
        Update::Listed(all) => {
            *table = all
                .into_iter()
                .map(entry)
                .filter_map(|(key, value)| Some((key, value?)))
                .collect();
            true
        }
        Update::Applied(object) => match entry(object) {
            (key, value) if table.get(&key) == value.as_ref() => false,
            (key, Some(value)) => {
                table.insert(key, value);
                true
            }
            (key, None) => table.remove(&key).is_some(),
        },
        Update::Deleted(object) => table.remove(&entry(object).0).is_some(),
        Update::Lost => true,
    }
}

impl State {
    fn note<T>(&mut self, resource: &'static str, update: &Update<T>) {
        self.is_live
            .insert(resource, !matches!(update, Update::Lost));
    }

    fn apply(&mut self, change: Change, now: Time) -> bool {
        match change {
            Change::Nodes(update) => {
                self.note("nodes", &update);
                apply(&mut self.view.nodes, update, |node| {
                    (node.name.clone(), Some(node))
                })
            }
            Change::Maps(update) => {
                self.note("portmaps", &update);
                self.has_dropped_maps = matches!(*update, Update::Lost)
                    && !std::mem::take(&mut self.view.maps).is_empty();
                apply(&mut self.view.maps, *update, |(node, mut map)| {
                    if let Ok(stored) = &mut map {
                        // An upgrade with a slow image pull must not close findings, and open them again.
                        stored.has_stopped &= self.is_trial;
                    }
                    (node, Some(map))
                })
            }
            Change::Pods(update) => {
                self.note("pods", &update);
                apply(&mut self.view.pending, update, |pod| pod)
            }
            Change::Placed(update) => {
                self.note("placed pods", &update);
                apply(self.view.placed.get_or_insert_default(), update, |pod| pod)
            }
            Change::Services(update) => {
                self.note("services", &update);
                let before: Vec<&Service> = match &update {
                    Update::Applied(it) | Update::Deleted(it) => self
                        .view
                        .services
                        .get(&it.object.key())
                        .into_iter()
                        .collect(),
                    _ => self.view.services.values().collect(),
                };
                self.node_ports_seen.extend(
                    before
                        .into_iter()
                        .flat_map(Service::node_ports)
                        .map(|port| (port, now)),
                );
                apply(&mut self.view.services, update, |it| {
                    (it.object.key(), Some(it))
                })
            }
            Change::Slices(update) => {
                self.note("endpointslices", &update);
                matches!(update, Update::Lost)
                    || apply(
                        self.view.slices.get_or_insert_default(),
                        update,
                        |(key, slice)| (key, Some(slice)),
                    )
            }
            Change::Promises(namespace, promises) => {
                self.asked.remove(&namespace);
                self.view.promises.insert(namespace, promises);
                true
            }
            Change::Workloads(kind, update) => {
                self.note(kind.resource, &update);
                self.apply_workloads(&kind.kind(), update, now)
            }
        }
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
                self.deleted_workloads.entry(name).or_insert(now);
            }
        }
        for workload in present {
            let name = workload.object.key();
            self.deleted_workloads.remove(&name);
            self.view.workloads.insert(name, workload);
        }
        true
    }

    fn at(&mut self, now: Time) -> &ClusterView {
        for (name, _) in self
            .deleted_workloads
            .extract_if(.., |_, at| now.since(*at) > REMEMBER_DELETED)
        {
            self.view.workloads.remove(&name);
        }
        self.node_ports_seen
            .retain(|_, at| now.since(*at) <= REMEMBER_DELETED);
        self.view.former_node_ports = self.node_ports_seen.keys().copied().collect();
        for port in self.view.services.values().flat_map(Service::node_ports) {
            self.view.former_node_ports.remove(&port);
        }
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
    use crate::scripted::{self, Answer};

    #[tokio::test(start_paused = true)]
    async fn a_refused_list_gives_no_view_unless_the_manual_lets_the_controller_do_without() {
        for (refused, has_view) in [
            ("nothing", true),
            ("endpointslices", true),
            ("portmaps", true),
            ("cronjobs", false),
            ("services", false),
        ] {
            let (client, _) = scripted::server(move |request| {
                if request.path.ends_with(refused) {
                    return (403, json!({})).into();
                }
                Answer::watch(&[scripted::END_OF_LIST])
            });
            let mut mirror = Cluster::with(client).mirror(false);
            while !mirror.has_started() {
                mirror.changed().await;
            }
            assert_eq!(mirror.view().is_some(), has_view, "{refused}");
        }
    }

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
            serde_json::from_str(include_str!("../samples/portmap-1.json")).unwrap();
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
