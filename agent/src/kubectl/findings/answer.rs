//! One look at the cluster's findings.

use std::collections::BTreeSet;

use anyhow::bail;
use portwatch_cluster::{Cluster, MapPart, NodeFilter};
use portwatch_diagnose::answers::{
    Asked, ListedFinding, Named, Sight, Weight, closed_findings, open_findings,
};
use portwatch_diagnose::name_nodes;
use portwatch_model::cluster::ClusterView;
use portwatch_model::{ObjectKey, ObjectKind, Time};

use super::question::Question;
use super::rows::Row;
use super::tenant::{self, Tenancy};
use crate::kubectl::source::{Forbidden, explain, read_for_findings, read_ports};
use crate::output::as_far_as_seen;

/// What an answer goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    PortMaps,
    Events,
}

impl Basis {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Basis::PortMaps => "portmaps",
            Basis::Events => "events",
        }
    }
}

/// The answer to a [`Question`].
pub(super) struct Answer {
    pub(super) basis: Basis,
    pub(super) rows: Vec<Row>,
    pub(super) sight: Sight,
    pub(super) now: Time,
    /// What the name stands for, if one was given.
    pub(super) matched: Option<BTreeSet<ObjectKey>>,
    /// Says that the name or the namespace is of nothing.
    pub(super) miss: Option<String>,
    /// The nodes whose findings are known.
    pub(super) seen: BTreeSet<String>,
}

impl Answer {
    pub(super) async fn take(cluster: &Cluster, question: &Question<'_>) -> anyhow::Result<Answer> {
        // Whether a rollout or a Pending pod has room depends on every node, so the selector applies afterwards.
        match (
            read_ports(
                cluster,
                NodeFilter {
                    part: MapPart::Accepted,
                    ..NodeFilter::default()
                },
            )
            .await,
            &question.scope.namespace,
        ) {
            (Ok(view), _) => Answer::of_maps(cluster, question, view).await,
            (Err(error), Some(namespace)) if error.is::<Forbidden>() => {
                Answer::of_events(cluster, question, namespace).await
            }
            (Err(error), _) => Err(error),
        }
    }

    async fn of_events(
        cluster: &Cluster,
        question: &Question<'_>,
        namespace: &str,
    ) -> anyhow::Result<Answer> {
        if question.is_of_silenced || question.source.selector.is_some() {
            bail!(
                "--silenced and --selector need the port maps and the nodes, which you may not list"
            );
        }
        let mut sight = Sight::default();
        let Tenancy {
            view,
            pods,
            mut faults,
        } = tenant::read(cluster, namespace, &mut sight).await?;
        let start = question.since.map(|since| view.now.before(since));
        faults.retain(|it| {
            it.closed
                .is_none_or(|closed| start.is_some_and(|start| closed >= start))
        });
        if start.is_some() {
            sight.add(
                Weight::Remark,
                "Events last about an hour, and so does this history.".into(),
            );
        }
        question.choose(&mut faults);
        let (mut matched, mut miss) = (None, None);
        if question.name.is_some() {
            let pods = Vec::from_iter(pods.iter().map(|pod| &*pod.id));
            let objects = Vec::from_iter(faults.iter().map(|it| it.found.draft.on.key()));
            let named = Named::find(&view, &pods, &objects, |it| question.names(it));
            faults.retain(|it| named.are_concerned_by(&it.found));
            (miss, matched) = (question.miss(&named), Some(named.objects));
        }
        note_miss(miss.as_deref(), &mut sight);
        Ok(Answer {
            basis: Basis::Events,
            rows: faults.into_iter().map(Row::from).collect(),
            sight,
            now: view.now,
            matched,
            miss,
            seen: BTreeSet::new(),
        })
    }

    async fn of_maps(
        cluster: &Cluster,
        question: &Question<'_>,
        mut view: ClusterView,
    ) -> anyhow::Result<Answer> {
        read_for_findings(cluster, None, &mut view).await?;
        let mut faults = open_findings(&view);
        if let Some(since) = question.since {
            faults.extend(closed_findings(&view, view.now.before(since)));
        }
        question.choose(&mut faults);

        let (scope, mut matched, mut miss) = (question.scope, None, None);
        let mut of_others = Vec::new();
        if let Some(name) = question.name {
            let named = resolve(cluster, &view, name, question).await;
            (faults, of_others) = faults
                .into_iter()
                .partition(|it| named.are_concerned_by(&it.found));
            miss = question.miss(&named);
            matched = Some(named.objects);
        } else if let Some(namespace) = &scope.namespace {
            view.coverage.namespace = Some(namespace.clone());
            faults.retain(|it| it.found.draft.on.namespace.as_ref() == Some(namespace));
            let is_empty = || {
                Named::find(&view, &[], &[], |it| it.namespace == *namespace)
                    .objects
                    .is_empty()
            };
            miss = (faults.is_empty() && is_empty()).then(|| {
                format!(
                    "there is no running pod, workload or Service{}",
                    scope.phrase()
                )
            });
        }
        let seen = view
            .live_maps()
            .map(|(node, _)| node.name.clone())
            .collect();
        let mut nodes = BTreeSet::from_iter(view.nodes.keys().cloned());
        if let Some(selector) = &question.source.selector {
            let chosen = cluster.list_nodes(question.source.filter(MapPart::WithoutCalls));
            let chosen = chosen.await.map_err(|error| explain(error, "nodes"))?;
            anyhow::ensure!(!chosen.is_empty(), "no node matches {selector:?}");
            nodes = chosen.into_iter().map(|node| node.name).collect();
            faults.retain(|ListedFinding { found, .. }| {
                found.nodes.is_empty() || found.nodes.iter().any(|node| nodes.contains(node))
            });
        }
        if let Some(objects) = matched
            .as_ref()
            .filter(|all| !all.is_empty() && all.iter().all(|it| it.kind == ObjectKind::Node))
        {
            nodes.retain(|name| objects.iter().any(|it| it.name == *name));
        }
        let asked = if question.is_of_silenced {
            Asked::Silenced
        } else {
            Asked::Findings(question.since)
        };
        let mut sight = Sight::of_nodes(&view, asked, |node| nodes.contains(&node.name));
        matched
            .iter()
            .for_each(|objects| sight.note_joined(&of_others, objects));
        note_miss(miss.as_deref(), &mut sight);
        Ok(Answer {
            basis: Basis::PortMaps,
            rows: faults.into_iter().map(Row::from).collect(),
            sight,
            now: view.now,
            matched,
            miss,
            seen,
        })
    }

    /// What to say if there are no rows. Where nothing was judged, the notes say why.
    pub(super) fn all_clear(&self, question: &Question) -> Option<String> {
        if self.miss.is_some() || self.basis == Basis::PortMaps && self.seen.is_empty() {
            return None;
        }
        let name = |it: &ObjectKey| format!("{} {}", it.kind.as_str().to_lowercase(), it.name);
        let objects = self
            .matched
            .as_ref()
            .map(|all| format!(" for {}", name_nodes(&Vec::from_iter(all.iter().map(name)))));
        let reach = match self.basis {
            Basis::Events => " that its Events tell of",
            Basis::PortMaps if self.sight.unseen.is_empty() => as_far_as_seen(&self.sight),
            Basis::PortMaps => " on the nodes that are seen",
        };
        let kind = if question.is_of_silenced {
            "silenced "
        } else {
            ""
        };
        Some(format!(
            "No {kind}findings{}{}{reach}.",
            objects.unwrap_or_default(),
            question.scope.phrase()
        ))
    }
}

async fn resolve<'a>(
    cluster: &Cluster,
    view: &'a ClusterView,
    given: &str,
    question: &Question<'_>,
) -> Named<'a> {
    let is_it = |it: &ObjectKey| question.names(it);
    let named = Named::find(view, &[], &[], is_it);
    if !named.objects.is_empty() {
        return named;
    }
    // The view lacks pods that are not running. A list that fails only leaves it so.
    let name = given.split_once('/').map_or(given, |(_, name)| name);
    let pods = cluster.list_pods_named(name).await;
    let pods = Vec::from_iter(pods.iter().flatten().map(|pod| &*pod.id));
    Named::find(view, &pods, &[], is_it)
}

fn note_miss(miss: Option<&str>, sight: &mut Sight) {
    if let Some(miss) = miss {
        sight.add(
            Weight::Remark,
            format!("There is nothing to judge: {miss}."),
        );
    }
}
