//! What silences a finding in a cluster. The controller and the commands both go by this.

use std::collections::BTreeSet;

use portwatch_model::cluster::{ClusterView, Service, WorkloadSpec};
use portwatch_model::{ObjectKind, ObjectRef, Owner, SilenceSource, Silencer};

use super::silence::{by_annotation, by_pod, by_workload};
use crate::{Silence, Topic};

/// The annotations in a view, and the settings that its agents record.
pub struct Silencing<'a> {
    view: &'a ClusterView,
    /// Each that some agent has, once. They differ while a new setting rolls out.
    of_agents: Vec<Silence>,
}

impl<'a> Silencing<'a> {
    pub fn of(view: &'a ClusterView) -> Silencing<'a> {
        let recorded = view.recent_maps().map(|(_, map)| map.silenced.as_ref());
        let lists = recorded.map(|it| it.map(|it| (&it.ignore, &it.ignore_processes)));
        let of_agents = BTreeSet::from_iter(lists).into_iter().map(|lists| {
            lists.map_or_else(Silence::default, |(ignore, processes)| {
                Silence::of_entries(ignore, processes)
            })
        });
        Silencing {
            view,
            of_agents: of_agents.collect(),
        }
    }

    pub fn rule(&self, topic: Topic) -> Option<Silencer> {
        self.by_agents(topic)
            .or_else(|| by_pod(topic))
            .or_else(|| self.by_object(topic))
    }

    /// A setting counts only once every agent has it, so that no one node can silence the cluster.
    fn by_agents(&self, topic: Topic) -> Option<Silencer> {
        let mut rules = self.of_agents.iter().map(|it| it.rule(topic));
        let first = rules.next()??;
        rules.all(|it| it.is_some()).then_some(first)
    }

    fn by_object(&self, topic: Topic) -> Option<Silencer> {
        let workload = match topic.owner {
            Owner::Pod { pod, .. } => self.view.workload_of(pod)?,
            Owner::Object(object) if object.kind == ObjectKind::NetworkPolicy => {
                let policy = self.view.policies.all.as_ref()?.get(&object.key())?;
                return by_own_annotation(object, policy.ignore.as_deref(), topic);
            }
            Owner::Object(object) => match self.view.services.get(&object.key()) {
                Some(service) => return by_service(service, topic),
                None => self.view.workloads.get(&object.key())?,
            },
            _ => return None,
        };
        let parent = || -> Option<&WorkloadSpec> {
            self.view.workloads.get(&workload.parent.as_ref()?.key())
        };
        by_workload(workload, topic).or_else(|| by_workload(parent()?, topic))
    }
}

/// For an object that has no pods, and no ports of its own.
pub(crate) fn by_own_annotation(
    object: &ObjectRef,
    ignore: Option<&str>,
    topic: Topic,
) -> Option<Silencer> {
    by_annotation(ignore, topic, || SilenceSource::Annotation(object.key()))
}

/// A finding has the target's number, and the annotation may give the Service's own.
pub(crate) fn by_service(service: &Service, topic: Topic) -> Option<Silencer> {
    let leading_there = service
        .ports
        .iter()
        .filter(|it| topic.port.is_some() && it.target.number() == topic.port);
    let mut ports = leading_there.map(|it| Some(it.port)).chain([topic.port]);
    let source = || SilenceSource::Annotation(service.object.key());
    ports.find_map(|port| by_annotation(service.ignore.as_deref(), Topic { port, ..topic }, source))
}
