//! Finds the pods behind callers' addresses. A map can lack a new pod for a minute, and an Event's words cannot change.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use portwatch_model::Pod;
use tokio::time::timeout;

use crate::{ApiError, Cluster};

/// The API server has no index by address, so it goes through all pods for each.
const AT_ONCE: usize = 8;
/// A Warning waits for the answer.
const PATIENCE: Duration = Duration::from_secs(2);

impl Cluster {
    /// The pods whose primary address is one of the first few. What fails is logged, and stays an address.
    pub async fn pods_at(&self, addresses: &BTreeSet<IpAddr>) -> Vec<Pod> {
        let at = async |ip: &IpAddr| {
            let answer = timeout(PATIENCE, self.list_pods_at(*ip)).await;
            let answer = answer.unwrap_or(Err(ApiError::Silent));
            answer.unwrap_or_else(|error| {
                tracing::warn!("Cannot find out which pod has the address {ip}: {error}.");
                Vec::new()
            })
        };
        let answers = join_all(addresses.iter().take(AT_ONCE).map(at)).await;
        answers.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::lock::lock;
    use crate::scripted::{Answer, server};

    #[tokio::test(start_paused = true)]
    async fn a_few_are_asked_about_and_one_that_hangs_or_fails_costs_only_its_name() {
        let (client, requests) = server(|request| {
            match request.query.split('&').find(|it| it.contains("podIP")) {
                Some(selector) if selector.ends_with("10.0.0.1") => Answer {
                    status: 200,
                    text: String::new(),
                    stays_open: true,
                },
                Some(selector) if selector.ends_with("10.0.0.2") => {
                    let pod =
                        json!({"metadata": {"name": "teller"}, "status": {"podIP": "10.0.0.2"}});
                    (200, json!({"metadata": {}, "items": [pod]})).into()
                }
                _ => (403, json!({"code": 403})).into(),
            }
        });
        let addresses = (1..=20).map(|it| IpAddr::from([10, 0, 0, it])).collect();
        let start = Instant::now();
        let pods = Cluster::with(client).pods_at(&addresses).await;
        assert_eq!(
            Vec::from_iter(pods.iter().map(|it| &it.id.name)),
            ["teller"]
        );
        assert_eq!(
            (lock(&requests).len(), start.elapsed()),
            (AT_ONCE, PATIENCE)
        );
    }
}
