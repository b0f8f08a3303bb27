//! The findings of one namespace, for those who may not list PortMaps.

use anyhow::bail;
use futures::future::join_all;
use portwatch_cluster::{Cluster, WORKLOAD_RESOURCES};
use portwatch_diagnose::answers::{ListedFinding, Sight, Weight, published_findings};
use portwatch_model::Pod;
use portwatch_model::cluster::{ClusterView, Coverage};

use crate::kubectl::source::{explain, namespace_of};

/// What a namespace's Events tell, with the objects that they are about.
pub(super) struct Tenancy {
    pub(super) view: ClusterView,
    pub(super) pods: Vec<Pod>,
    pub(super) faults: Vec<ListedFinding>,
}

/// The other lists only tell more of what has closed or is silenced, so one that fails is passed over.
pub(super) async fn read(
    cluster: &Cluster,
    namespace: &str,
    sight: &mut Sight,
) -> anyhow::Result<Tenancy> {
    let namespace = namespace_of(Some(namespace.into()), cluster)?;
    let (events, pods, services, workloads) = tokio::join!(
        cluster.list_published(&namespace),
        cluster.list_pods(&namespace),
        cluster.list_services(Some(&namespace)),
        join_all(WORKLOAD_RESOURCES.map(|kind| cluster.list_workloads(kind, Some(&namespace)))),
    );
    let events = match events {
        Err(error) if error.code() == Some(403) => bail!(
            "you may not list portmaps.portwatch.kube, nor events in namespace {namespace}; ask for a Role there that grants \"list\" on events"
        ),
        events => events.map_err(|error| explain(error, "events"))?,
    };
    let view = ClusterView {
        now: cluster.now(),
        coverage: Coverage {
            unlisted: Vec::from_iter(services.is_err().then(|| Coverage::SERVICES.into())),
            ..Coverage::default()
        },
        services: services
            .into_iter()
            .flatten()
            .map(|it| (it.object.key(), it))
            .collect(),
        workloads: workloads
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| (it.object.key(), it))
            .collect(),
        ..ClusterView::default()
    };
    sight.add(Weight::Gap, format!(
        "This answer is from the Events of namespace {namespace}, since you may not read the port maps. It leaves out \
         risks that are over an hour old, and whether portwatch watches every node. A finding can show for a while after it has closed."
    ));
    Ok(Tenancy {
        faults: published_findings(&events, &view, pods.as_deref().ok()),
        pods: pods.unwrap_or_default(),
        view,
    })
}
