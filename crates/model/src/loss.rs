//! The calls that rollouts have lost.

use std::sync::Arc;
use std::time::Duration;

use crate::{Demand, LossPhase, PodRef, Port, Protocol, Time};

/// Calls that a pod refused as it came or went. One stands for all pods of its revision on the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub pod: Arc<PodRef>,
    pub pod_created: Time,
    pub phase: LossPhase,
    pub protocol: Protocol,
    pub port: Port,
    /// Empty unless the pod declares the port with a name.
    pub port_name: String,
    /// The pod had the probe or the hook that is meant to prevent this.
    pub was_guarded: bool,
    pub at: Time,
}

impl Loss {
    /// How long one is kept. Rollouts are often days apart.
    pub const SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

    /// Its part of a total that counts losses.
    pub fn demand(&self) -> Demand<'_> {
        Demand::one(Some(&self.pod.namespace), self.pod.workload_key())
    }
}
