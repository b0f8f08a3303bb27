//! An API server that answers from a script, for what takes the real one too long, and for servers of other ages.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use kube::client::Body;
use serde_json::Value;
use tokio::time::Instant;

use crate::client::{PATIENCE, guarded};
use crate::lock::lock;

/// The line of a watch that ends its streaming list.
pub(crate) const END_OF_LIST: &str = r#"{"type":"BOOKMARK","object":{"kind":"Thing","apiVersion":"v1","metadata":{"resourceVersion":"7","annotations":{"k8s.io/initial-events-end":"true"}}}}"#;

/// A line of a watch. kube needs the type before the object, and `json!` would sort them.
pub(crate) fn line(kind: &str, object: Value) -> String {
    format!(r#"{{"type":"{kind}","object":{object}}}"#)
}

/// What the scripted server was asked.
pub(crate) struct Request {
    /// Since the server was made.
    pub(crate) second: u64,
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) query: String,
    pub(crate) accept: String,
    pub(crate) body: Value,
}

/// What it answers.
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) text: String,
    /// After the text it stays open, as a watch does.
    pub(crate) stays_open: bool,
}

impl Answer {
    /// A watch that sends these lines, and then nothing.
    pub(crate) fn watch(lines: &[&str]) -> Answer {
        Answer {
            status: 200,
            text: lines.iter().map(|line| format!("{line}\n")).collect(),
            stays_open: true,
        }
    }
}

impl From<(u16, Value)> for Answer {
    fn from((status, json): (u16, Value)) -> Answer {
        Answer {
            status,
            text: json.to_string(),
            stays_open: false,
        }
    }
}

pub(crate) fn server<A: Into<Answer>>(
    script: impl Fn(&Request) -> A + Send + Sync + 'static,
) -> (kube::Client, Arc<Mutex<Vec<Request>>>) {
    let (requests, script, start) = (
        Arc::new(Mutex::new(Vec::new())),
        Arc::new(script),
        Instant::now(),
    );
    let log = requests.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (log, script, (head, body)) = (log.clone(), script.clone(), request.into_parts());
        async move {
            let body = body.collect_bytes().await.unwrap();
            let accept = head.headers.get(http::header::ACCEPT);
            let request = Request {
                second: start.elapsed().as_secs(),
                method: head.method.to_string(),
                path: head.uri.path().into(),
                query: head.uri.query().unwrap_or_default().into(),
                accept: accept.map_or("", |it| it.to_str().unwrap()).into(),
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            let answer: Answer = script(&request).into();
            lock(&log).push(request);
            let text = stream::iter([Ok::<_, Infallible>(Frame::data(answer.text.into()))]);
            let rest = stream::pending().take(answer.stays_open.into());
            http::Response::builder()
                .status(answer.status)
                .body(StreamBody::new(text.chain(rest)))
        }
    });
    let config = kube::Config::new(http::Uri::default());
    let client = guarded(kube::Client::new(service, "default"), config, PATIENCE);
    (client, requests)
}
