//! What every task does when the API server fails it: back off, and say so once.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use portwatch_model::{Limit, LimitKind};

use crate::ApiError;
use crate::lock::lock;

/// A random part of `span`, from a half to the whole, so that a cluster's agents fall out of step.
pub(crate) fn jittered(span: Duration) -> Duration {
    span.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Waits that double from 1 s to 30 s, each less a random part of up to a half.
#[derive(Debug)]
pub(crate) struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Backoff {
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(Duration::from_secs(15))
            .with_jitter()
            .without_max_times();
        Backoff(waits.build())
    }
}

impl Backoff {
    fn next(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }

    /// The next wait, and no less than the server asked for.
    pub(crate) fn after(&mut self, error: &ApiError) -> Duration {
        self.next() + error.retry_after()
    }
}

/// One job's current fault, if any.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    kind: LimitKind,
    /// As in "Cannot watch pods".
    job: Arc<str>,
    detail: Arc<Mutex<Option<String>>>,
}

impl Fault {
    pub(crate) fn new(kind: LimitKind, job: &str) -> Fault {
        Fault {
            kind,
            job: job.into(),
            detail: Arc::default(),
        }
    }

    pub(crate) fn raise(&self, error: &ApiError) {
        let detail = format!("Cannot {}: {error}.", self.job);
        if lock(&self.detail).replace(detail.clone()).is_none() {
            tracing::warn!("{detail} portwatch keeps trying.");
        } else {
            tracing::debug!("{detail}");
        }
    }

    pub(crate) fn clear(&self) {
        if lock(&self.detail).take().is_some() {
            tracing::info!("Able to {} again.", self.job);
        }
    }

    pub(crate) fn limit(&self) -> Option<Limit> {
        lock(&self.detail).clone().map(|detail| Limit {
            kind: self.kind.clone(),
            detail,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_ceiling_and_differ() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        let waits = [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]
            .map(|ceiling| (backoff.next().as_secs_f64(), ceiling));
        assert!(
            waits
                .iter()
                .all(|(wait, ceiling)| (ceiling / 2.0..=*ceiling).contains(wait)),
            "{waits:?}"
        );
        assert_ne!(waits[5], waits[6]);
    }
}
