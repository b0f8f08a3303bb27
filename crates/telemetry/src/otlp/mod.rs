//! Pushes by OTLP.
//!
//! The SDK makes the data and `opentelemetry-proto` the message. The request is made here, since `opentelemetry-otlp`
//! needs a thread and tonic, whose pages would be resident on every node, and does not read the certificate variables.

mod answer;
mod settings;
mod tls;
mod transport;
mod variables;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until};

use self::answer::Retry;
pub(crate) use self::settings::Settings;
pub(crate) use self::variables::Variables;
use crate::sdk::Sdk;
use crate::series::{Series, Shown};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) async fn push(
    settings: Settings,
    shown: watch::Receiver<Shown>,
    stopped: oneshot::Receiver<()>,
) {
    tracing::info!(
        "Pushing metrics to {} by {} every {:?}.",
        settings.url,
        settings.protocol,
        settings.interval
    );
    let sdk = Sdk::new(settings.resource.clone(), settings.temporality);
    let mut pusher = Pusher {
        settings,
        sdk,
        shown,
        known: Arc::default(),
        failure: None,
        undelivered: 0,
        remarked: false,
    };
    tokio::select! {
        () = pusher.run() => {}
        _ = stopped => {}
    }
    if pusher.shown.borrow().view.is_some() {
        let message = pusher.collect();
        let _ = pusher.send(message).await;
    }
}

struct Pusher {
    settings: Settings,
    sdk: Sdk,
    shown: watch::Receiver<Shown>,
    /// The series that the collector may hold at a value other than 0.
    known: Arc<Series>,
    /// How the pushes fail, if they do.
    failure: Option<Retry>,
    /// Messages made since the last that the collector took.
    undelivered: u64,
    /// The collector had a remark on the last message.
    remarked: bool,
}

impl Pusher {
    async fn run(&mut self) {
        if self
            .shown
            .wait_for(|shown| shown.view.is_some())
            .await
            .is_err()
        {
            return;
        }
        let (interval, mut backoff) = (self.settings.interval, FIRST_BACKOFF);
        loop {
            let mut next = Instant::now() + interval;
            let message = self.collect();
            loop {
                let wait = match self.send(message.clone()).await {
                    Ok(()) => {
                        backoff = FIRST_BACKOFF;
                        break;
                    }
                    Err(Retry::No) => break,
                    Err(Retry::Soon) => Duration::ZERO,
                    Err(Retry::After(wait)) => wait,
                };
                next = next.max(Instant::now() + wait);
                let retry = Instant::now() + wait.max(backoff.mul_f64(0.5 + fastrand::f64()));
                backoff = (backoff * 2).min(interval);
                if retry >= next {
                    break;
                }
                sleep_until(retry).await;
            }
            drop(message);
            sleep_until(next).await;
        }
    }

    /// A pushed series that just stops would keep its last value for minutes, so it ends with a 0.
    fn collect(&mut self) -> Bytes {
        let mut series = Series::new(&self.shown.borrow());
        series.zero_vanished(&self.known);
        self.known = Arc::new(series);
        self.undelivered += 1;
        let [mut request, counters] = self
            .sdk
            .collect(&self.known)
            .each_ref()
            .map(ExportMetricsServiceRequest::from);
        // Both have the same resource and scope, and the gauges always include the `info` of the agent or controller.
        if let Some(scope) = request
            .resource_metrics
            .iter_mut()
            .flat_map(|it| &mut it.scope_metrics)
            .next()
        {
            let scopes = counters
                .resource_metrics
                .into_iter()
                .flat_map(|it| it.scope_metrics);
            scope.metrics.extend(scopes.flat_map(|it| it.metrics));
        }
        request.encode_to_vec().into()
    }

    /// Logs a failure when it starts or turns from passing to lasting, and when it ends.
    async fn send(&mut self, message: Bytes) -> Result<(), Retry> {
        let url = &self.settings.url;
        match transport::export(&self.settings, message).await {
            Ok(remark) => {
                Arc::make_mut(&mut self.known).drop_zeros();
                let dropped = std::mem::take(&mut self.undelivered).saturating_sub(1);
                if self.failure.take().is_some() {
                    tracing::info!(
                        "Metrics reach {url} again. Pushes dropped meanwhile: {dropped}."
                    );
                }
                if let (false, Some(remark)) = (
                    std::mem::replace(&mut self.remarked, remark.is_some()),
                    remark,
                ) {
                    tracing::warn!("The collector at {url} {remark}.");
                }
                Ok(())
            }
            Err(failure) => {
                if self
                    .failure
                    .is_none_or(|earlier| earlier != Retry::No && failure.retry == Retry::No)
                {
                    tracing::warn!(
                        "Cannot push metrics to {url}: {}. portwatch keeps trying.",
                        failure.cause
                    );
                    self.failure = Some(failure.retry);
                } else {
                    tracing::debug!("Still cannot push metrics to {url}: {}.", failure.cause);
                }
                Err(failure.retry)
            }
        }
    }
}
