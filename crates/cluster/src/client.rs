//! kube's client, with what it lacks: a limit on silence, `Retry-After`, and a token that is read again when refused.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::core::Status;
use kube::{Client, Config};
use tower_http::timeout::TimeoutBody;

use crate::ApiError;
use crate::lock::lock;

/// How long the server may take to answer, or to go on with an answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
/// The server sends a watch a bookmark about once a minute, so a longer silence may be a dead connection.
const WATCH_SILENCE: Duration = Duration::from_secs(100);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
const REFUSAL_BYTES: usize = 64 * 1024;

type Answer = Response<TimeoutBody<Body>>;

/// It reads files and may run a credential plugin, but does no network I/O.
pub(crate) fn client(mut config: Config, patience: Duration) -> kube::Result<Client> {
    // Each caller has its own back-off.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    let agent = HeaderValue::from_static(concat!("portwatch/", env!("CARGO_PKG_VERSION")));
    config.headers.push((header::USER_AGENT, agent));
    Ok(guarded(config.clone().try_into()?, config, patience))
}

pub(crate) fn guarded(inner: Client, config: Config, patience: Duration) -> Client {
    let namespace = config.default_namespace.clone();
    let guard = Arc::new(Guard {
        inner: Mutex::new(inner),
        config,
        patience,
    });
    let service = tower::service_fn(move |request| Arc::clone(&guard).send(request));
    Client::new(service, namespace)
}

/// kube marks each request with its verb.
pub(crate) fn is_watch(request: &Request<Body>) -> bool {
    request.extensions().get::<&str>() == Some(&"watch")
}

struct Guard {
    inner: Mutex<Client>,
    config: Config,
    patience: Duration,
}

impl Guard {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Answer, ApiError> {
        let is_watch = is_watch(&request);
        let client = lock(&self.inner).clone();
        let answer = tokio::time::timeout(self.patience, client.send(request)).await;
        let answer = answer.map_err(|_| ApiError::Silent)??;
        let status = answer.status();
        let silence = if is_watch && status.is_success() {
            WATCH_SILENCE
        } else {
            self.patience
        };
        let answer = answer.map(|body| TimeoutBody::new(silence, body));
        if status == StatusCode::UNAUTHORIZED {
            self.read_token_again();
        }
        if status.is_success() {
            Ok(answer)
        } else {
            Err(refusal(answer).await)
        }
    }

    /// kube reads a token's file once a minute. A new client reads it now.
    fn read_token_again(&self) {
        if self.config.auth_info.token_file.is_some()
            && let Ok(client) = self.config.clone().try_into()
        {
            *lock(&self.inner) = client;
        }
    }
}

/// kube would drop the headers, and take a proxy's whole page for the message.
async fn refusal(answer: Answer) -> ApiError {
    let (head, body) = answer.into_parts();
    let retry_after = head.headers.get(header::RETRY_AFTER);
    let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
    let body = Limited::new(body, REFUSAL_BYTES).collect().await;
    let mut status: Status = (body.ok())
        .and_then(|body| serde_json::from_slice(&body.to_bytes()).ok())
        .unwrap_or_default();
    status.code = head.status.as_u16();
    if status.message.is_empty() {
        let reason = head.status.canonical_reason();
        status.message = reason.unwrap_or("no reason given").into();
    }
    let wait = Duration::from_secs(seconds.unwrap_or(0));
    ApiError::refused(&status, wait.min(LONGEST_RETRY_AFTER))
}
