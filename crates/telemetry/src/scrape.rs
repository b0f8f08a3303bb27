//! The `/metrics` server. It answers one request for each connection, and bounds what a client can cost.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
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

pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let listen = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    };
    listen().map_err(|error| {
        Error(format!(
            "cannot listen on --metrics-listen {address}: {error}"
        ))
    })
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

pub(crate) async fn serve(listener: TcpListener, shown: watch::Receiver<Shown>) {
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
        clients.push_back(tasks.spawn(timeout(CLIENT_TIME, answer(stream, Arc::clone(&page)))));
        // A client that has sent its request is answered before a burst of others can push it out.
        tokio::task::yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, page: Arc<Page>) -> io::Result<()> {
    let (mut request, mut length) = (vec![0; MAX_REQUEST], 0);
    let (status, body, is_head) = loop {
        match stream.read(&mut request[length..]).await? {
            0 => return Ok(()),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let refuse = |status| {
            (
                status,
                Bytes::from_static(b"portwatch serves GET /metrics.\n"),
            )
        };
        let (status, body) = match head.parse(&request[..length]) {
            Ok(httparse::Status::Partial) if length < MAX_REQUEST => continue,
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                refuse("431 Request Header Fields Too Large")
            }
            Err(_) => refuse("400 Bad Request"),
            Ok(_) if head.path.and_then(|path| path.split('?').next()) != Some("/metrics") => {
                refuse("404 Not Found")
            }
            Ok(_) if !matches!(head.method, Some("GET" | "HEAD")) => {
                refuse("405 Method Not Allowed")
            }
            Ok(_) => match page.text() {
                Some(text) => ("200 OK", text),
                None => (
                    "503 Service Unavailable",
                    Bytes::from_static(b"portwatch is starting.\n"),
                ),
            },
        };
        break (status, body, head.method == Some("HEAD"));
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        prometheus::CONTENT_TYPE,
        body.len()
    );
    stream.set_nodelay(true)?;
    stream.write_all(head.as_bytes()).await?;
    stream.write_all(if is_head { b"" } else { &body }).await?;
    stream.shutdown().await
}
