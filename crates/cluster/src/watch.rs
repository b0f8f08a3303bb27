//! kube's watcher, as model data: whole lists, changes, and word of when they cannot be trusted.

use std::convert::Infallible;
use std::time::Duration;

use futures::{Stream, StreamExt};
use http::{HeaderValue, Request, header};
use kube::client::Body;
use kube::runtime::watcher::{self, Event, InitialListStrategy, ListSemantic};
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::client::{PATIENCE, is_watch};
use crate::collection::Collection;
use crate::fault::{Backoff, Fault, jittered};
use crate::list_splitter::split;
use crate::raw::Raw;
use crate::{ApiError, Cluster};

/// The server is asked to end a watch within this time, so that agents spread over its replicas.
const LONGEST_WATCH: Duration = Duration::from_secs(20 * 60);
/// A watch that lasts this long has worked, and resets the back-off.
const STEADY: Duration = Duration::from_secs(10);
/// kube renews a watch at once, however soon it ended. So many requests may be made in each `STEADY`.
const BURST: u64 = 6;

/// A list is thinned each time that it has grown by so many objects, and an eighth.
const THIN_AFTER: usize = 64;

/// What a watch reports.
#[derive(Debug)]
pub(crate) enum Update<T> {
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
    /// Also when the first list fails.
    Lost,
}

/// The changes that a watch reports. Dropping it ends the watch.
pub struct Watch<T>(mpsc::Receiver<T>);

impl<T> Watch<T> {
    pub(crate) fn new() -> (mpsc::Sender<T>, Watch<T>) {
        let (sender, receiver) = mpsc::channel(64);
        (sender, Watch(receiver))
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> T {
        match self.0.recv().await {
            Some(change) => change,
            None => std::future::pending().await,
        }
    }

    /// A change that has already arrived.
    pub fn try_next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

pub(crate) fn spawn<T: Send + 'static, U: Send + 'static>(
    cluster: &Cluster,
    collection: Collection<T>,
    sender: mpsc::Sender<U>,
    wrap: impl Fn(Update<T>) -> U + Send + Sync + 'static,
) {
    let job = format!("watch {}", collection.resource.plural);
    let (splitter, listed) = mpsc::channel(1);
    let client = paced(
        cluster.client.clone(),
        collection.is_metadata_only,
        splitter,
    );
    let watcher = Watcher {
        api: Api::all_with(client, &collection.resource),
        fault: cluster.fault(collection.limit_kind(), &job),
        cluster: cluster.clone(),
        collection,
        sender: sender.clone(),
        wrap: Box::new(wrap),
    };
    tokio::spawn(async move {
        tokio::select! {
            () = watcher.run(listed) => {}
            () = sender.closed() => {}
        }
    });
}

/// The objects of a plain list go to `listed`, and kube gets the list without them.
fn paced(client: Client, is_metadata_only: bool, listed: mpsc::Sender<Vec<u8>>) -> Client {
    let service = tower::ServiceBuilder::new()
        .rate_limit(BURST, STEADY)
        .service_fn(move |mut request| {
            if is_metadata_only {
                ask_for_metadata(&mut request);
            }
            let (client, listed, is_watch) = (client.clone(), listed.clone(), is_watch(&request));
            async move {
                let answer = client.send(request).await?;
                match is_watch {
                    true => Ok(answer),
                    false => split(answer, &listed).await,
                }
            }
        });
    Client::new(service, "")
}

/// kube does this for another type of object, which would put a second copy of its watcher in the binary.
fn ask_for_metadata(request: &mut Request<Body>) {
    let form = if is_watch(request) {
        "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
    } else {
        "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
    };
    let headers = request.headers_mut();
    headers.insert(header::ACCEPT, HeaderValue::from_static(form));
}

struct Watcher<T, U> {
    api: Api<Raw>,
    cluster: Cluster,
    collection: Collection<T>,
    sender: mpsc::Sender<U>,
    wrap: Box<dyn Fn(Update<T>) -> U + Send + Sync>,
    fault: Fault,
}

/// The text of each object of a plain list.
type Listed = mpsc::Receiver<Vec<u8>>;
type Events = std::pin::Pin<Box<dyn Stream<Item = watcher::Result<Event<Raw>>> + Send>>;

impl<T, U> Watcher<T, U> {
    /// After a fault it lists anew. kube would resume, but not say when it has caught up.
    async fn run(self, mut listed: Listed) {
        let (mut backoff, mut is_lost) = (Backoff::default(), false);
        loop {
            let error = match self.list(&mut listed).await {
                Ok((objects, events)) => {
                    let began = Instant::now();
                    is_lost = false;
                    self.send(Update::Listed(objects)).await;
                    let Err(error) = self.follow(events).await;
                    if began.elapsed() >= STEADY {
                        backoff = Backoff::default();
                    }
                    error
                }
                Err(error) => error,
            };
            if !std::mem::replace(&mut is_lost, true) {
                self.send(Update::Lost).await;
            }
            // That the server has forgotten a version is routine.
            if error.code() != Some(410) {
                self.fault.raise(&error);
            }
            sleep(backoff.after(&error)).await;
        }
    }

    async fn send(&self, update: Update<T>) {
        let _ = self.sender.send((self.wrap)(update)).await;
    }

    /// Every object, and what follows. Many servers have no streaming lists, and some proxies never end one, so a plain
    /// list stands in for it.
    async fn list(&self, listed: &mut Listed) -> Result<(Vec<T>, Events), ApiError> {
        let (objects, events) = match self
            .list_by(InitialListStrategy::StreamingList, listed)
            .await
        {
            Err(error) if !fails_any_list(&error) => {
                let plural = &self.collection.resource.plural;
                tracing::debug!("Listing {plural} with no stream, since {error}.");
                self.list_by(InitialListStrategy::ListWatch, listed).await
            }
            result => result,
        }?;
        if let Some(node) = self
            .collection
            .of_node
            .as_ref()
            .filter(|_| objects.is_empty())
        {
            self.cluster.node_uid(node).await?;
        }
        Ok((objects, events))
    }

    async fn list_by(
        &self,
        strategy: InitialListStrategy,
        listed: &mut Listed,
    ) -> Result<(Vec<T>, Events), ApiError> {
        let is_streaming = strategy == InitialListStrategy::StreamingList;
        let config = watcher::Config {
            field_selector: self.collection.field_selector.clone(),
            label_selector: self.collection.label_selector.clone(),
            timeout: jittered(LONGEST_WATCH).as_secs().try_into().ok(),
            initial_list_strategy: strategy,
            // From the API server's cache, which spares etcd. With a page size, kube asks etcd.
            list_semantic: ListSemantic::Any,
            page_size: None,
            bookmarks: true,
        };
        let mut events = kube::runtime::watcher(self.api.clone(), config).boxed();
        let mut objects: Option<Vec<T>> = None;
        // A list that failed may have left one.
        while listed.try_recv().is_ok() {}
        loop {
            let may_stall = is_streaming && objects.is_some();
            let event = tokio::select! {
                biased;
                Some(json) = listed.recv() => {
                    self.add(objects.get_or_insert_default(), &json);
                    continue;
                }
                event = self.next(&mut events) => event?,
                () = sleep(PATIENCE), if may_stall => return Err(ApiError::Unreadable("its list does not end".into())),
            };
            match (event, &mut objects) {
                (Event::Init, None) => objects = Some(Vec::new()),
                (Event::InitApply(it), Some(all)) => self.add(all, it.json()),
                (Event::InitDone, Some(all)) => {
                    while let Ok(json) = listed.try_recv() {
                        self.add(all, &json);
                    }
                    return Ok((std::mem::take(all), events));
                }
                _ => return Err(ApiError::Unreadable("its list was cut short".into())),
            }
        }
    }

    fn add(&self, all: &mut Vec<T>, json: &[u8]) {
        if all.len() == all.capacity() {
            (self.collection.thin)(all);
            all.reserve_exact(all.len() / 8 + THIN_AFTER);
        }
        all.extend(self.collection.read_or_warn(json));
    }

    async fn follow(&self, mut events: Events) -> Result<Infallible, ApiError> {
        // A role may allow the list and not the watch, so a fault is over only once the watch has held for a moment.
        let mut held = std::pin::pin!(sleep(Duration::from_secs(1)));
        let mut has_held = false;
        loop {
            let event = tokio::select! {
                event = self.next(&mut events) => event?,
                () = &mut held, if !has_held => {
                    has_held = true;
                    self.fault.clear();
                    continue;
                }
            };
            let update = match event {
                Event::Apply(it) => self.collection.read_or_warn(it.json()).map(Update::Applied),
                Event::Delete(it) => self.collection.read_or_warn(it.json()).map(Update::Deleted),
                // kube lists again only after an error, which ends this.
                Event::Init | Event::InitApply(_) | Event::InitDone => None,
            };
            if let Some(update) = update {
                self.send(update).await;
            }
        }
    }

    /// Safe to cancel.
    async fn next(&self, events: &mut Events) -> Result<Event<Raw>, ApiError> {
        use watcher::Error::*;
        loop {
            let error = match events.next().await.ok_or(ApiError::Silent)? {
                Ok(event) => return Ok(event),
                // Proxies cut long requests. If the server is gone, the next request says so.
                Err(WatchFailed(kube::Error::ReadEvents(_))) => continue,
                Err(InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error)) => {
                    error.into()
                }
                Err(WatchError(status)) => ApiError::refused(&status, Duration::ZERO),
                Err(error @ NoResourceVersion) => ApiError::Unreadable(error.to_string()),
            };
            return Err(self.collection.explain(error));
        }
    }
}

fn fails_any_list(error: &ApiError) -> bool {
    matches!(error, ApiError::Unreachable(_) | ApiError::NoCrd)
        || matches!(error.code(), Some(401 | 403 | 404 | 429))
}

#[cfg(test)]
mod tests;
