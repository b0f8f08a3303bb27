//! The `/metrics` server. It answers one request for each connection, and bounds what a client can cost.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use crate::sdk::Sdk;
use crate::series::{Series, Shown};
use crate::{Error, prometheus};

const MAX_REQUEST: usize = 8192;
pub(crate) const MAX_CLIENTS: usize = 64;
/// For the request and the answer together.
pub(crate) const CLIENT_TIME: Duration = Duration::from_secs(10);
/// Clients share a page for this long, so a flood of them costs one rendering a second.
const PAGE_LIFE: Duration = Duration::from_secs(1);
/// How often a port that is taken is tried.
const TRY_AGAIN: Duration = Duration::from_secs(5);

/// The server's port.
pub(crate) enum Port {
    Open(TcpListener),
    /// Another program has it.
    Taken(SocketAddr),
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub(crate) fn bind(address: SocketAddr) -> Result<Port, Error> {
    match listen(address) {
        Ok(listener) => Ok(Port::Open(listener)),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Ok(Port::Taken(address)),
        Err(error) => Err(Error(format!(
            "cannot listen on --metrics-listen {address}: {error}"
        ))),
    }
}

/// `taken` has the address for as long as that lasts.
async fn wait_for(address: SocketAddr, taken: &watch::Sender<Option<SocketAddr>>) -> TcpListener {
    tracing::warn!(
        "Cannot serve metrics, since another program has {address}. portwatch goes on, and keeps trying."
    );
    loop {
        taken.send_replace(Some(address));
        sleep(TRY_AGAIN).await;
        if let Ok(listener) = listen(address) {
            taken.send_replace(None);
            return listener;
        }
    }
}

struct Page {
    sdk: Sdk,
    shown: watch::Receiver<Shown>,
    latest: Mutex<Option<(Instant, Bytes)>>,
}

impl Page {
    /// None before the first scan.
    fn text(&self) -> Option<Bytes> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest
            .as_ref()
            .is_none_or(|(made, _)| made.elapsed() >= PAGE_LIFE)
        {
            let shown = self.shown.borrow();
            shown.view.as_ref()?;
            let metrics = self.sdk.collect(&Arc::new(Series::new(&shown)));
            *latest = Some((
                Instant::now(),
                metrics
                    .iter()
                    .map(prometheus::text)
                    .collect::<String>()
                    .into(),
            ));
        }
        latest.as_ref().map(|(_, text)| text.clone())
    }
}

pub(crate) async fn serve(
    port: Port,
    shown: watch::Receiver<Shown>,
    taken: watch::Sender<Option<SocketAddr>>,
) {
    let listener = match port {
        Port::Open(listener) => listener,
        Port::Taken(address) => wait_for(address, &taken).await,
    };
    if let Ok(address) = listener.local_addr() {
        tracing::info!("Serving metrics on http://{address}/metrics.");
    }
    let sdk = Sdk::new(Resource::builder_empty().build(), Temporality::Cumulative);
    let page = Arc::new(Page {
        sdk,
        shown,
        latest: Mutex::default(),
    });
    let (mut tasks, mut clients) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    let mut failing = false;
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("Cannot accept a client of /metrics: {error}.");
                }
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        failing = false;
        while tasks.try_join_next().is_some() {}
        clients.retain(|client| !client.is_finished());
        // The oldest makes room. To refuse the newest would let idle clients lock Prometheus out.
        if clients.len() >= MAX_CLIENTS
            && let Some(oldest) = clients.pop_front()
        {
            oldest.abort();
        }
        clients.push_back(tasks.spawn(timeout(
            CLIENT_TIME,
            serve_client(stream, Arc::clone(&page)),
        )));
        // A client that has sent its request is answered before a burst of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn serve_client(stream: TcpStream, page: Arc<Page>) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| std::future::ready(answer(&request, &page)));
    // What fails here is the client's doing.
    let _ = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

fn answer<B>(request: &Request<B>, page: &Page) -> http::Result<Response<Full<Bytes>>> {
    const USAGE: &str = "portwatch serves GET /metrics.\n";
    let (status, body) = if request.uri().path() != "/metrics" {
        (StatusCode::NOT_FOUND, USAGE.into())
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        (StatusCode::METHOD_NOT_ALLOWED, USAGE.into())
    } else if let Some(text) = page.text() {
        (StatusCode::OK, text)
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "portwatch is starting.\n".into(),
        )
    };
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, prometheus::CONTENT_TYPE)
        .header(header::ALLOW, "GET, HEAD")
        .body(Full::new(body))
}
