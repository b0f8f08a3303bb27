//! Pushes by OTLP.
//!
//! Libraries make the requests. The times are ours: `opentelemetry-otlp`'s own retries end with one request's
//! timeout, and obey a collector's wait for 30 s at most.

mod outcome;
mod over_grpc;
mod over_http;
mod settings;
mod tls;
mod variables;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_sdk::metrics::data::ResourceMetrics;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use self::outcome::{Failure, Outcome, Retry};
use self::settings::Protocol;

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

        unsent: Vec::new(),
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
        pusher.collect();
        let _ = pusher.send().await;
    }
}

/// One push, on a connection of its own. Nothing outlives the call, so a timeout frees all.
async fn export(settings: &Settings, parts: &mut Vec<ResourceMetrics>) -> Outcome {
    let request = Box::pin(async {
        match settings.protocol {
            Protocol::Grpc => over_grpc::export(settings, parts).await,
            Protocol::Http => over_http::export(settings, parts).await,
        }
    });
    let late = |_| Failure {
        cause: format!("no answer within {:?}", settings.timeout),
        retry: Retry::Soon,
    };
    timeout(settings.timeout, request).await.map_err(late)?
}

struct Pusher {
    settings: Settings,
    sdk: Sdk,
    shown: watch::Receiver<Shown>,

    /// What the collector has not taken of the latest push: its gauges and its counters.
    unsent: Vec<ResourceMetrics>,
    /// The series that the collector may hold at a value other than 0.
    known: Arc<Series>,
    /// How the pushes fail, if they do.
    failure: Option<Retry>,
    /// Pushes made since the last that the collector took.
    undelivered: u64,
    /// The collector had a remark on the last push.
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
            self.collect();
            loop {
                let wait = match self.send().await {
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
            self.unsent.clear();
            sleep_until(next).await;
        }
    }

    /// A pushed series that just stops would keep its last value for minutes, so it ends with a 0.
    fn collect(&mut self) {
        let mut series = Series::new(&self.shown.borrow());
        series.zero_vanished(&self.known);
        self.known = Arc::new(series);
        self.undelivered += 1;
        self.unsent = self.sdk.collect(&self.known).into();
        self.unsent.retain(|it| it.scope_metrics().next().is_some());
    }

    /// Logs a failure when it starts or turns from passing to lasting, and when it ends.
    async fn send(&mut self) -> Result<(), Retry> {
        let result = export(&self.settings, &mut self.unsent).await;
        let url = &self.settings.url;
        match result {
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
