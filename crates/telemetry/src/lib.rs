//! The model as OTLP and Prometheus metrics. `docs/metrics.md` lists the instruments and the variables.
//!
//! ```no_run
//! # use portwatch_telemetry::{Role, Telemetry};
//! # async fn run(map: portwatch_model::NodeMap, stats: portwatch_model::NodeStats) -> Result<(), portwatch_telemetry::Error> {
//! let telemetry = Telemetry::start(Role::Agent { node: "node-a".into() }, None)?;
//! telemetry.show_node(&map, &stats, Default::default());
//! telemetry.shutdown(std::time::Duration::from_secs(1)).await;
//! # Ok(())
//! # }
//! ```
//!
//! The `show_*` calls only keep a copy. Series are made from it when a push or a scrape is due, by tasks on the
//! caller's runtime.

mod attributes;
mod instruments;
mod otlp;
mod prometheus;
mod scrape;
mod sdk;
mod series;
mod setup;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use portwatch_model::{NodeMap, NodeStats};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::otlp::Variables;
pub use crate::series::{ClusterState, Dropped};
use crate::series::{Shown, View};
pub use crate::setup::{Error, Role};

/// The metrics of one agent or controller. Dropping it stops the pushes and closes the port.
#[derive(Debug)]
pub struct Telemetry {
    shown: watch::Sender<Shown>,
    stop: oneshot::Sender<()>,
    pushing: JoinSet<()>,
    _serving: JoinSet<()>,
    taken: watch::Receiver<Option<SocketAddr>>,
}

impl Telemetry {
    /// Pushes by OTLP if the `OTEL_*` variables name an endpoint, and serves `/metrics` on `listen`. With neither it
    /// starts no task and keeps nothing. Call it inside a tokio runtime.
    pub fn start(role: Role, listen: Option<SocketAddr>) -> Result<Telemetry, Error> {
        let listener = listen.map(scrape::bind).transpose()?;
        Telemetry::start_with(role, listener, &Variables::of_process())
    }

    fn start_with(
        role: Role,
        listener: Option<scrape::Port>,
        variables: &Variables,
    ) -> Result<Telemetry, Error> {
        let (shown, _) = watch::channel(Shown::default());
        let (tries, taken) = watch::channel(None);
        let (stop, stopped) = oneshot::channel();
        let (mut pushing, mut serving) = (JoinSet::new(), JoinSet::new());
        if let Some(settings) = otlp::Settings::read(variables, &role)? {
            pushing.spawn(otlp::push(settings, shown.subscribe(), stopped));
        }
        if let Some(listener) = listener {
            serving.spawn(scrape::serve(listener, shown.subscribe(), tries));
        }
        Ok(Telemetry {
            shown,
            stop,
            pushing,
            _serving: serving,
            taken,
        })
    }

    /// Returns after each try at an address for `/metrics` that another program has. Safe to cancel.
    pub async fn port_refused(&mut self) -> SocketAddr {
        while self.taken.changed().await.is_ok() {
            if let Some(address) = *self.taken.borrow() {
                return address;
            }
        }
        std::future::pending().await
    }

    /// Whether anything reads what is shown.
    fn is_on(&self) -> bool {
        !self.shown.is_closed()
    }

    /// The agent's present state.
    pub fn show_node(&self, map: &NodeMap, stats: &NodeStats, dropped: Dropped) {
        self.show(dropped, || {
            View::Node(Box::new((map.clone(), stats.clone())))
        });
    }

    /// The controller's present state.
    pub fn show_cluster(&self, state: impl FnOnce() -> ClusterState, dropped: Dropped) {
        self.show(dropped, || View::Cluster(state()));
    }

    fn show(&self, dropped: Dropped, view: impl FnOnce() -> View) {
        if self.is_on() {
            self.shown.send_replace(Shown {
                view: Some(view()),
                dropped,
            });
        }
    }

    /// Pushes once more, and returns after `deadline` at the latest.
    pub async fn shutdown(mut self, deadline: Duration) {
        let _ = self.stop.send(());
        if tokio::time::timeout(deadline, self.pushing.join_next())
            .await
            .is_err()
        {
            tracing::warn!("The collector did not take the last metrics within {deadline:?}.");
        }
    }
}
