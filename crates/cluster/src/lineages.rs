//! Reads a pod's workload for an agent, and what has made that workload.

use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, GetParams};
use portwatch_model::cluster::WorkloadSpec;
use portwatch_model::{LimitKind, Lineage, ObjectKey, ObjectKind, ObjectRef, WorkloadKind};
use tokio::sync::mpsc;

use crate::fault::Fault;
use crate::raw::{Raw, resource};
use crate::resources::WORKLOAD_RESOURCES;
use crate::{ApiError, Cluster, Watch, objects};

const AT_ONCE: usize = 4;
/// Beyond these, a question is dropped. It is asked again.
const WAITING: usize = 1024;

/// The handle of the task that reads workloads.
pub struct LineageReader {
    questions: mpsc::Sender<ObjectKey>,
    answers: Watch<Lineage>,
}

impl LineageReader {
    pub fn ask(&self, workload: ObjectKey) {
        let _ = self.questions.try_send(workload);
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Lineage {
        self.answers.next().await
    }
}

impl Cluster {
    pub fn read_lineages(&self) -> LineageReader {
        let ((questions, mut asked), (sender, answers)) = (mpsc::channel(WAITING), Watch::new());
        let job = "read the ignore annotations of workloads";
        let (cluster, fault) = (self.clone(), self.fault(LimitKind::Workloads, job));
        let all = futures::stream::poll_fn(move |context| asked.poll_recv(context));
        tokio::spawn(all.for_each_concurrent(AT_ONCE, move |asked| {
            answer(cluster.clone(), asked, fault.clone(), sender.clone())
        }));
        LineageReader { questions, answers }
    }

    /// None if it is gone. From the server's cache.
    async fn get(&self, resource: &ApiResource, key: &ObjectKey) -> Result<Option<Raw>, ApiError> {
        let api = Api::<Raw>::namespaced_with(self.client.clone(), &key.namespace, resource);
        let object = api.get_with(&key.name, &GetParams::any()).await;
        match object.map_err(ApiError::from) {
            Err(error) if error.code() == Some(404) => Ok(None),
            object => object.map(Some),
        }
    }

    async fn workload(&self, key: Option<ObjectKey>) -> Result<Option<WorkloadSpec>, ApiError> {
        let mut kinds = WORKLOAD_RESOURCES.into_iter();
        let known = key.and_then(|key| {
            let kind = kinds.find(|it| key.kind.workload() == Some(&it.kind()))?;
            Some((kind.collection(), key))
        });
        let Some((collection, key)) = known else {
            return Ok(None);
        };
        let object = self.get(&collection.resource, &key).await?;
        let whole = object.and_then(|it| collection.read_or_warn(it.json()));
        Ok(whole.map(WorkloadSpec::for_silencing))
    }

    async fn deployment_of(&self, set: &ObjectKey) -> Result<Option<ObjectKey>, ApiError> {
        let sets = resource("apps", "ReplicaSet", "replicasets");
        let Some(object) = self.get(&sets, set).await? else {
            return Ok(None);
        };
        let kind = WorkloadKind::Deployment;
        let object = object.read::<objects::Workload>()?;
        Ok(object.controller(&kind).map(|name| ObjectKey {
            namespace: set.namespace.clone(),
            kind: ObjectKind::Workload(kind),
            name: name.into(),
        }))
    }

    async fn lineage(&self, asked: &ObjectKey) -> Result<Vec<WorkloadSpec>, ApiError> {
        let first = match asked.kind.workload() {
            Some(WorkloadKind::ReplicaSet) => self.deployment_of(asked).await?,
            _ => Some(asked.clone()),
        };
        let workload = self.workload(first).await?;
        let parent = workload.as_ref().and_then(|it| it.parent.as_ref());
        let parent = self.workload(parent.map(ObjectRef::key)).await?;
        Ok(workload.into_iter().chain(parent).collect())
    }
}

async fn answer(cluster: Cluster, asked: ObjectKey, fault: Fault, answers: mpsc::Sender<Lineage>) {
    let workloads = cluster.lineage(&asked).await;
    match &workloads {
        Ok(_) => fault.clear(),
        Err(error) => fault.raise(error),
    }
    let workloads = workloads.ok();
    let _ = answers.send(Lineage { asked, workloads }).await;
}
