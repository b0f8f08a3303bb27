//! A cluster's view that watches keep up to date.

mod state;

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, Promises, Service, StoredMap, Touched};
use portwatch_model::{LimitKind, ObjectKey, Time};
use tokio::sync::mpsc;

use self::state::{Change, State};
use crate::clock::ServerClock;
use crate::fault::Fault;
use crate::resources::{self, MapPart, NodeFilter, WORKLOAD_RESOURCES};
use crate::watch::spawn;
use crate::{Cluster, Watch};

/// A trial has one more.
const WATCHES: usize = 7 + WORKLOAD_RESOURCES.len();
/// Of the calls that pods have accepted, so many stay once they are judged. That is all of them up to some hundred nodes.
/// In a larger cluster, a new policy meets a node's calls when that next writes its map.
const KEPT_CALLS: usize = 50_000;

/// A cluster's view, with the watches that feed it.
pub struct Mirror {
    changes: Watch<Change>,
    /// Takes the namespaces whose promises are to be read.
    questions: mpsc::UnboundedSender<String>,
    /// Takes the Services whose selections are.
    selectors: mpsc::UnboundedSender<Service>,
    /// Asks for the other kinds of policy.
    kind_questions: mpsc::UnboundedSender<()>,
    clock: ServerClock,
    state: State,
}

impl Cluster {
    /// Watches nodes, PortMaps, Services, EndpointSlices, NetworkPolicies, Namespaces, workloads and the pods that have no node.
    /// A trial has no maps to tell of the nodes' claims, so there it watches the other pods too.
    pub fn mirror(&self, is_trial: bool) -> Mirror {
        let (sender, changes) = Watch::new();
        spawn(
            self,
            resources::nodes(NodeFilter::default()),
            sender.clone(),
            Change::Nodes,
        );
        let mut maps = resources::maps(NodeFilter {
            part: MapPart::Judged,
            ..NodeFilter::default()
        });
        maps.thin = |all| keep_first_calls(all.iter_mut().flat_map(|(_, map)| map));
        spawn(self, maps, sender.clone(), |update| {
            Change::Maps(update.into())
        });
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
        spawn(
            self,
            resources::policies(),
            sender.clone(),
            Change::Policies,
        );
        spawn(
            self,
            resources::namespaces(),
            sender.clone(),
            Change::Namespaces,
        );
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
        tokio::spawn(read_promises(
            self.clone(),
            fault,
            namespaces,
            sender.clone(),
        ));
        let (kind_questions, asked) = mpsc::unbounded_channel();
        let fault = self.fault(
            LimitKind::ApiServer,
            "find out which kinds of policy there are",
        );
        tokio::spawn(read_kinds(self.clone(), fault, asked, sender.clone()));
        let (selectors, services) = mpsc::unbounded_channel();
        tokio::spawn(read_selections(self.clone(), services, sender));
        Mirror {
            changes,
            questions,
            selectors,
            kind_questions,
            clock: self.clock.clone(),
            state: State::new(is_trial),
        }
    }
}

fn keep_first_calls<'a>(maps: impl Iterator<Item = &'a mut StoredMap>) {
    let mut room = KEPT_CALLS;
    for StoredMap { accepted, .. } in maps {
        match room.checked_sub(accepted.len()) {
            Some(left) => room = left,
            None => *accepted = Vec::new(),
        }
    }
}

async fn read_kinds(
    cluster: Cluster,
    fault: Fault,
    mut asked: mpsc::UnboundedReceiver<()>,
    changes: mpsc::Sender<Change>,
) {
    while asked.recv().await.is_some() {
        match cluster.list_other_policy_kinds().await {
            Ok(kinds) => {
                fault.clear();
                let _ = changes.send(Change::Kinds(kinds)).await;
            }
            Err(error) => fault.raise(&error),
        }
        while asked.try_recv().is_ok() {}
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

/// One at a time, so that many broken Services are no burden to the API server.
async fn read_selections(
    cluster: Cluster,
    mut services: mpsc::UnboundedReceiver<Service>,
    changes: mpsc::Sender<Change>,
) {
    while let Some(service) = services.recv().await {
        let selection = cluster.list_selection(&service).await;
        let _ = changes
            .send(Change::Selection(service.object.key(), selection))
            .await;
    }
}

impl Mirror {
    /// Keeps the selections of these Services alone. Each is read again once its time has come, if it is from before then.
    pub fn want_selections(&mut self, wanted: &BTreeMap<ObjectKey, Time>) {
        let State {
            view, selecting, ..
        } = &mut self.state;
        view.selections.retain(|key, _| wanted.contains_key(key));
        for (key, &due) in wanted.iter().filter(|(_, due)| **due <= view.now) {
            let is_old = view.selections.get(key).is_none_or(|it| it.as_of < due);
            if let Some(service) = view.services.get(key).filter(|_| is_old)
                && selecting.insert(key.clone())
            {
                let _ = self.selectors.send(service.clone());
            }
        }
    }

    /// The calls that pods have accepted are all judged, and need not all stay.
    pub fn thin_calls(&mut self) {
        keep_first_calls(self.state.view.maps.values_mut().flatten());
    }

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

    /// The view, and what has changed since it was last given.
    ///
    /// None while a watch is broken, since rules would take old facts for new. The manual promises that the controller
    /// works without the PortMap CRD, and without the right to read EndpointSlices, NetworkPolicies or Namespaces.
    pub fn view(&mut self) -> Option<(&ClusterView, Touched)> {
        let State {
            view,
            is_live,
            has_dropped_maps,
            ..
        } = &self.state;
        let has_no_old_facts = |name| match name {
            "portmaps" => !has_dropped_maps,
            "endpointslices" => view.slices.is_none(),
            "networkpolicies" => view.policies.all.is_none(),
            "namespaces" => view.policies.namespaces.is_none(),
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
        if self.state.take_turn_for_kinds() {
            let _ = self.kind_questions.send(());
        }
        Some((&self.state.view, std::mem::take(&mut self.state.touched)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    use crate::scripted::{self, Answer};

    #[tokio::test(start_paused = true)]
    async fn a_refused_list_gives_no_view_unless_the_manual_lets_the_controller_do_without() {
        for (refused, has_view) in [
            ("nothing", true),
            ("endpointslices", true),
            ("portmaps", true),
            ("networkpolicies", true),
            ("namespaces", true),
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
}
