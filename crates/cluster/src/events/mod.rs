//! Findings to Events.

mod bucket;
mod earlier;
mod name;
mod queue;
mod read;
mod reporter;
mod request;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use portwatch_model::{Change, LimitKind};
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout_at};

#[cfg(test)]
pub(crate) use self::queue::tests::finding as tests_finding;
use self::queue::{Next, Outcome, Queue};
pub use self::reporter::Reporter;
use self::request::Sender;
pub(crate) use self::request::note;
use crate::Cluster;
use crate::fault::Fault;
use crate::lock::lock;

struct Shared {
    queue: Mutex<Queue>,
    recorded: Notify,
    idle: Notify,
}

/// Keeps one Event for each finding.
pub struct Publisher(Arc<Shared>);

impl Cluster {
    /// `instance` is the node's name for an agent. With `redact`, Events carry each finding's redacted message.
    pub fn publish_events(&self, reporter: Reporter, instance: &str, redact: bool) -> Publisher {
        let queue = Mutex::new(Queue::new(reporter.capacity(), Instant::now()));
        let shared = Arc::new(Shared {
            queue,
            recorded: Notify::new(),
            idle: Notify::new(),
        });
        let sender = Sender {
            client: self.client.clone(),
            reporter,
            instance: instance.into(),
            redact,
            replaced: Mutex::default(),
        };
        tokio::spawn(publish(
            shared.clone(),
            sender,
            self.fault(LimitKind::ApiServer, "publish Events"),
        ));
        Publisher(shared)
    }
}

impl Publisher {
    /// Opened or Recurred creates the finding's Event, or adds to its series. Closed ends its renewals.
    pub fn record(&self, change: &Change) {
        let mut queue = lock(&self.0.queue);
        let had_dropped = queue.dropped() > 0;
        queue.record(change, Instant::now());
        if !had_dropped && queue.dropped() > 0 {
            tracing::warn!(
                "Too many Events are waiting, so those of the noisiest objects are dropped and counted."
            );
        }
        self.0.recorded.notify_one();
    }

    /// How many Events found no room in the queue, or were refused for good.
    pub fn dropped(&self) -> u64 {
        lock(&self.0.queue).dropped()
    }

    /// Sends what waits without its back-off, and returns when that is done or at `deadline`.
    pub async fn flush(&self, deadline: impl Into<tokio::time::Instant>) {
        let idle = self.0.idle.notified();
        lock(&self.0.queue).hurry(Instant::now());
        self.0.recorded.notify_one();
        let _ = timeout_at(deadline.into(), idle).await;
        let unsent = lock(&self.0.queue).unsent();
        if unsent > 0 {
            tracing::warn!("Events that could not be sent in time: {unsent}.");
        }
    }
}

async fn publish(shared: Arc<Shared>, sender: Sender, fault: Fault) {
    let mut requests = FuturesUnordered::new();
    let mut has_been_rejected = false;
    loop {
        let next = lock(&shared.queue).next(Instant::now(), crate::time::now());
        let wake = match next {
            Next::Send(job) => {
                let sender = &sender;
                requests.push(Box::pin(async move { (sender.send(&job).await, job) }));
                continue;
            }
            Next::Wait(wake) => wake,
        };
        if requests.is_empty() {
            shared.idle.notify_waiters();
        }
        tokio::select! {
            () = shared.recorded.notified() => {}
            () = sleep_until(wake.into()) => {}
            Some((outcome, job)) = requests.next() => {
                let mut queue = lock(&shared.queue);
                queue.finish(&job, &outcome, Instant::now());
                match &outcome {
                    Outcome::Outage(error) | Outcome::Refused(error) => fault.raise(error),
                    Outcome::Rejected(error) if !std::mem::replace(&mut has_been_rejected, true) => {
                        tracing::warn!("Dropped an Event, since {error}. Any more are only counted.");
                    }
                    _ if !queue.is_held_up() => fault.clear(),
                    _ => {}
                }
            }
        }
    }
}
