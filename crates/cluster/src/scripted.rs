//! An API server that answers from a script, for what takes the real one too long: heartbeats and expiry.

use std::sync::{Arc, Mutex};

use kube::client::Body;
use serde_json::Value;
use tokio::time::Instant;

use crate::api::Api;
use crate::lock::lock;

/// What the scripted server was asked.
pub(crate) struct Request {
    /// Since the server was made.
    pub(crate) second: u64,
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) body: Value,
}

pub(crate) fn server(
    script: impl Fn(&Request) -> (u16, Value) + Send + Sync + 'static,
) -> (Api, Arc<Mutex<Vec<Request>>>) {
    let (requests, script, start) = (
        Arc::new(Mutex::new(Vec::new())),
        Arc::new(script),
        Instant::now(),
    );
    let log = requests.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (log, script, (head, body)) = (log.clone(), script.clone(), request.into_parts());
        async move {
            let body =
                serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let (method, path) = (head.method.to_string(), head.uri.path().into());
            let request = Request {
                second: start.elapsed().as_secs(),
                method,
                path,
                body,
            };
            let (status, answer) = script(&request);
            lock(&log).push(request);
            http::Response::builder()
                .status(status)
                .body(Body::from(answer.to_string().into_bytes()))
        }
    });
    let config = kube::Config::new(http::Uri::default()).into();
    (
        Api {
            client: Arc::new(kube::Client::new(service, "default").into()),
            config,
        },
        requests,
    )
}
