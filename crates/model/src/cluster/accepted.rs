//! The calls that a node's pods have lately accepted. The controller reads no more of the record than this.

use std::net::IpAddr;
use std::time::Duration;

use crate::{NodeMap, Port, Protocol, Time};

/// A TCP call from one address that a running pod has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepted {
    /// The pod's place among those of the map.
    pub pod: u32,
    pub caller: IpAddr,
    pub port: Port,
    /// When its latest connection was made.
    pub made: Time,
}

impl Accepted {
    /// Within so long a call still goes on.
    const LATELY: Duration = Duration::from_secs(3600);

    /// Of a map that was `written` then, by the API server's clock. A sample does not say when a connection was made.
    pub fn all_in(map: &NodeMap, written: Time) -> Vec<Accepted> {
        let mut all = Vec::new();
        let Some(calls) = map.calls.as_deref().filter(|it| !it.is_sample) else {
            return all;
        };
        for log in &calls.logs {
            let name = log.owner.namespace().zip(log.owner.pod());
            let place =
                name.and_then(|it| map.pods.binary_search_by(|pod| pod.key().cmp(&it)).ok());
            let Some(place) = place else { continue };
            all.extend(log.incoming.calls.iter().filter_map(|call| {
                let age = calls.read.since(call.tried);
                let has_worked = call.failure.is_none() && call.key.protocol == Protocol::Tcp;
                (has_worked && age < Accepted::LATELY).then_some(Accepted {
                    pod: place as u32,
                    caller: call.key.remote.address()?,
                    port: call.key.port,
                    // The node's clock may be ahead.
                    made: call.tried.min(written.before(age)),
                })
            }));
        }
        all.shrink_to_fit();
        all
    }
}
