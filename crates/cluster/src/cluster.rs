//! The handle that every task starts from.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Api;
use portwatch_model::{Limit, LimitKind, Time};

use crate::ApiError;
use crate::clock::ServerClock;
use crate::fault::Fault;
use crate::lock::lock;
use crate::objects::Node;
use crate::raw::RawMetadata;

/// An API server, and what fails with it now.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: kube::Client,
    /// For the whole of a one-off list.
    pub(crate) request_timeout: Duration,
    pub(crate) clock: ServerClock,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl Cluster {
    pub(crate) fn with(client: kube::Client) -> Cluster {
        let clock = ServerClock::default();
        Cluster {
            client: clock.set_by(client),
            clock,
            request_timeout: Duration::MAX,
            faults: Arc::default(),
        }
    }

    /// By the API server's clock, once it has answered.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) async fn node_uid(&self, name: &str) -> Result<Option<String>, ApiError> {
        let nodes = Api::<RawMetadata>::all_with(self.client.clone(), &Node::resource());
        match nodes.get(name).await.map_err(ApiError::from) {
            Err(error) if error.code() == Some(404) => Err(ApiError::NoNode(name.into())),
            node => Ok(node?.metadata.uid),
        }
    }

    pub(crate) fn fault(&self, kind: LimitKind, job: &str) -> Fault {
        let fault = Fault::new(kind, job);
        lock(&self.faults).push(fault.clone());
        fault
    }

    /// What fails now: at most one limit of each kind.
    pub fn limits(&self) -> Vec<Limit> {
        let mut limits: Vec<Limit> = lock(&self.faults).iter().filter_map(Fault::limit).collect();
        limits.sort();
        limits.dedup_by(|a, b| a.kind == b.kind);
        limits
    }
}
