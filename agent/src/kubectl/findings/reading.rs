//! One look at the cluster's findings.

use std::collections::BTreeSet;
use std::time::Duration;

use portwatch_cluster::{CRON_JOBS, Cluster, Fields, MapPart, NodeFilter};
use portwatch_diagnose::answers::{Fault, Named, closed_findings};
use portwatch_diagnose::{
    Draft, Found, Ignore, Silence, Topic, cluster_findings, is_ignored, name_nodes, span,
};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{History, ObjectKey, ObjectKind, Severity, Time, printable};

use super::rows::{Row, State};
use crate::kubectl::flags::Scope;
use crate::kubectl::object_name::spells;
use crate::kubectl::source::{Source, explain, read_ports, read_slices, read_workloads};
use crate::output::Notes;

/// Which findings are asked for.
pub(super) struct Question<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) since: Option<Duration>,
    pub(super) ignore: Ignore,
    pub(super) scope: &'a Scope,
    pub(super) source: &'a Source,
}

/// The answer to a [`Question`].
pub(super) struct Reading {
    pub(super) rows: Vec<Row>,
    pub(super) notes: Notes,
    pub(super) now: Time,
    /// What the name stands for, if one was given.
    pub(super) matched: Option<BTreeSet<ObjectKey>>,
    /// Says that the name or the namespace is of nothing.
    pub(super) miss: Option<String>,
    /// The nodes whose findings are known.
    pub(super) seen: BTreeSet<String>,
}

impl Reading {
    pub(super) async fn take(
        cluster: &Cluster,
        question: &Question<'_>,
    ) -> anyhow::Result<Reading> {
        let mut notes = Notes::default();
        // Whether a rollout or a Pending pod has room depends on every node, so the selector applies afterwards.
        let mut view = read_ports(cluster, NodeFilter::default(), &mut notes).await?;
        read_workloads(cluster, &mut view, &mut notes).await?;
        read_slices(cluster, None, &mut view, &mut notes).await?;
        let silence = Silence {
            everywhere: question.ignore.clone(),
            ..Silence::default()
        };
        let open = open_findings(&view, &silence).into_iter();
        let mut faults = Vec::from_iter(open.map(|found| Fault {
            found,
            closed: None,
        }));
        if let Some(since) = question.since {
            let closed = closed_findings(&view, view.now.before(since)).into_iter();
            faults.extend(closed.filter(|it| !silence.covers(Topic::of(&it.found.draft))));
        }

        let (scope, mut matched, mut miss) = (question.scope, None, None);
        if let Some(name) = question.name {
            let named = resolve(cluster, &view, name, scope).await;
            faults.retain(|it| named.are_concerned_by(&it.found));
            miss = named.objects.is_empty().then(|| {
                format!(
                    "no pod, workload, Service or node matches \"{}\"{}",
                    printable(name.as_bytes()),
                    scope.phrase()
                )
            });
            matched = Some(named.objects);
        } else if let Some(namespace) = &scope.namespace {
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
        if let Some(miss) = &miss {
            notes.add(format!("There is nothing to judge: {miss}."));
        }

        let seen = view
            .live_maps()
            .map(|(node, _)| node.name.clone())
            .collect();
        if let Some(selector) = &question.source.selector {
            let chosen =
                cluster.list_nodes(question.source.filter(Fields::Metadata, MapPart::Whole));
            let chosen = chosen.await.map_err(|error| explain(error, "nodes"))?;
            anyhow::ensure!(!chosen.is_empty(), "no node matches {selector:?}");
            view.nodes = chosen
                .into_iter()
                .map(|node| (node.name.clone(), node))
                .collect();
            faults.retain(|Fault { found, .. }| {
                found.nodes.is_empty()
                    || found.nodes.iter().any(|node| view.nodes.contains_key(node))
            });
        }
        if let Some(objects) = matched
            .as_ref()
            .filter(|all| !all.is_empty() && all.iter().all(|it| it.kind == ObjectKind::Node))
        {
            view.nodes
                .retain(|name, _| objects.iter().any(|it| it.name == *name));
        }
        notes.add_nodes(&view);
        for (node, map) in view.live_maps().filter(|(_, map)| map.findings_cut > 0) {
            notes.add_gap(format!(
                "The port map of {} has no room for {} more findings.",
                node.name, map.findings_cut
            ));
        }
        if let Some(since) = question.since {
            note_history(&view, since, &mut notes);
        }
        let row = |fault: Fault| Row {
            state: if fault.closed.is_some() {
                State::Closed
            } else {
                State::Open
            },
            fault,
        };
        Ok(Reading {
            rows: faults.into_iter().map(row).collect(),
            notes,
            now: view.now,
            matched,
            miss,
            seen,
        })
    }

    /// What to say if there are no rows. Where nothing was judged, the notes say why.
    pub(super) fn all_clear(&self, question: &Question) -> Option<String> {
        if self.miss.is_some() || self.seen.is_empty() {
            return None;
        }
        let name = |it: &ObjectKey| format!("{} {}", it.kind.as_str().to_lowercase(), it.name);
        let objects = self
            .matched
            .as_ref()
            .map(|all| format!(" for {}", name_nodes(&Vec::from_iter(all.iter().map(name)))));
        let reach = if self.notes.unseen.is_empty() {
            ""
        } else {
            " on the nodes that are seen"
        };
        Some(format!(
            "No findings{}{}{reach}.",
            objects.unwrap_or_default(),
            question.scope.phrase()
        ))
    }
}

/// The word before a slash may be a kind, a namespace or both.
async fn resolve<'a>(
    cluster: &Cluster,
    view: &'a ClusterView,
    given: &str,
    scope: &Scope,
) -> Named<'a> {
    let (word, name) = given
        .split_once('/')
        .map_or((None, given), |(word, name)| (Some(word), name));
    let is_it = |it: &ObjectKey| {
        let is_in_scope = it.kind == ObjectKind::Node || scope.includes(Some(&it.namespace));
        it.name == name
            && word.map_or(is_in_scope, |word| {
                word == it.namespace || is_in_scope && spells(word, &it.kind)
            })
    };
    let named = Named::find(view, &[], &[], is_it);
    if !named.objects.is_empty() {
        return named;
    }
    // The view lacks pods that are not running, and CronJobs that have no Job. A list that fails only leaves it so.
    let (pods, cron_jobs) = tokio::join!(
        cluster.list_pods_named(name),
        cluster.list_workloads(CRON_JOBS)
    );
    let pods = Vec::from_iter(pods.iter().flatten().map(|pod| &*pod.id));
    let cron_jobs = Vec::from_iter(cron_jobs.iter().flatten().map(|it| it.object.key()));
    Named::find(view, &pods, &cron_jobs, is_it)
}

fn note_history(view: &ClusterView, since: Duration, notes: &mut Notes) {
    notes.add(format!(
        "The history has the agents' Warnings for a day. It leaves out risks, findings on Services and Pending pods, what was silenced, and nodes that are gone.{}",
        if since > History::SPAN { " So it does not reach as far back as --since." } else { "" }
    ));
    let start = view.now.before(since.min(History::SPAN));
    let (mut without, mut young, mut cut, mut began) =
        (Vec::new(), Vec::new(), Vec::new(), Time(0));
    for (node, map) in view.last_maps() {
        match &map.history {
            None => without.push(&node.name),
            Some(history) => {
                cut.extend(
                    history
                        .cut_until
                        .filter(|at| *at >= start)
                        .map(|_| &node.name),
                );
                young.extend((history.began > start).then_some(&node.name));
                began = began.max(history.began);
            }
        }
    }
    if !without.is_empty() {
        notes.add_gap(format!(
            "The agent on {} is older, and keeps no history.",
            name_nodes(&without)
        ));
    }
    if !young.is_empty() {
        notes.add(format!(
            "That of {} began as little as {} ago.",
            name_nodes(&young),
            span(view.now.since(began))
        ));
    }
    if !cut.is_empty() {
        notes.add_gap(format!(
            "That of {} had no room for some: it holds {}.",
            name_nodes(&cut),
            History::MAX_CLOSED
        ));
    }
}

/// The agents' Warnings, and what the controller's rules make of the same view. Warnings come first.
pub(crate) fn open_findings(view: &ClusterView, silence: &Silence) -> Vec<Found> {
    let of_agents = view.live_maps().flat_map(|(_, map)| &map.findings);
    let of_agents = of_agents.filter(|open| open.finding.reason.severity() == Severity::Warning);
    let of_agents = of_agents.map(|open| Found {
        since: Some(open.since),
        ..Draft::from(&*open.finding).into()
    });
    let of_cluster = cluster_findings(view)
        .into_iter()
        .filter(|it| !is_ignored(view, Topic::of(&it.draft)));
    let mut keys = BTreeSet::new();
    let all = of_agents.chain(of_cluster);
    let mut found: Vec<_> = all
        .filter(|it| !silence.covers(Topic::of(&it.draft)) && keys.insert(it.draft.key()))
        .collect();
    found.sort_by_cached_key(|Found { draft: finding, .. }| {
        (
            finding.reason.severity(),
            finding.on.namespace.clone(),
            finding.on.name.clone(),
            finding.reason,
            finding.port,
        )
    });
    found
}
