//! The handle that every task starts from.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use portwatch_model::{Limit, LimitKind};

use crate::fault::Fault;
use crate::lock::lock;

/// An API server, and what fails with it now.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: kube::Client,
    /// For the whole of a one-off list.
    pub(crate) request_timeout: Duration,
    faults: Arc<Mutex<Vec<Fault>>>,
}

impl Cluster {
    pub(crate) fn with(client: kube::Client) -> Cluster {
        Cluster {
            client,
            request_timeout: Duration::MAX,
            faults: Arc::default(),
        }
    }

    /// The context's namespace.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) fn fault(&self, kind: LimitKind, job: &str) -> Fault {
        let fault = Fault::new(kind, job);
        lock(&self.faults).push(fault.clone());
        fault
    }

    /// What fails now: at most one limit of the kind `api-server`, and one of the kind `port-map`.
    pub fn limits(&self) -> Vec<Limit> {
        let mut limits: Vec<Limit> = lock(&self.faults).iter().filter_map(Fault::limit).collect();
        limits.sort();
        limits.dedup_by(|a, b| a.kind == b.kind);
        limits
    }
}
