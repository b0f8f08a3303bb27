//! OTLP over HTTP, by `opentelemetry-otlp`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Request, Response};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{
    Compression, MetricExporter, Protocol, RetryPolicy, WithExportConfig, WithHttpConfig,
};
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use prost::Message;

use super::outcome::{Failure, Outcome, Retry, remark};
use super::settings::Settings;

/// The exporter cannot join `parts`, so each is a request, and is removed once it is taken.
pub(super) async fn export(settings: &Settings, parts: &mut Vec<ResourceMetrics>) -> Outcome {
    let connector = settings.tls.connector()?.enable_http1().build();
    let client = Arc::new(Client {
        inner: Box::new(HyperClient::new(connector, Duration::MAX, None)),
        headers: settings.headers.clone(),
        outcome: Mutex::default(),
    });
    let mut exporter = MetricExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(settings.target.to_string())
        .with_shared_http_client(client.clone())
        .with_retry_policy(RetryPolicy::disabled());
    if settings.gzip {
        exporter = exporter.with_compression(Compression::Gzip);
    }
    let exporter = exporter
        .build()
        .map_err(|error| Failure::unanswered(&error))?;
    let mut remark = None;
    while let Some(part) = parts.first() {
        let result = exporter.export(part).await;
        remark = remark.or(lock(&client.outcome).take().transpose()?.flatten());
        result.map_err(|error| Failure::unanswered(&error))?;
        parts.remove(0);
    }
    Ok(remark)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps what the exporter does not pass on: a network error's cause, and the collector's words and wait.
#[derive(Debug)]
struct Client {
    inner: Box<dyn HttpClient>,
    /// The exporter's `with_headers` would percent-decode them a second time.
    headers: HeaderMap,
    outcome: Mutex<Option<Outcome>>,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        request.headers_mut().extend(self.headers.clone());
        let answer = self.inner.send_bytes(request).await;
        let outcome = match &answer {
            Ok(answer) if answer.status().is_success() => {
                Ok(Message::decode(&answer.body()[..]).ok().and_then(remark))
            }
            Ok(answer) => Err(refusal(answer)),
            Err(error) => Err(Failure::unanswered(error.as_ref())),
        };
        *lock(&self.outcome) = Some(outcome);
        answer
    }
}

/// A proxy may also answer so for a gRPC collector.
pub(super) fn refusal(answer: &Response<Bytes>) -> Failure {
    let wait = |text: &str| match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .ok(),
    };
    let wait = answer
        .headers()
        .get(RETRY_AFTER)
        .and_then(|value| wait(value.to_str().ok()?));
    let retry = match answer.status().as_u16() {
        429 | 502..=504 => Retry::after(wait),
        _ => Retry::No,
    };
    let status = tonic_types::Status::decode(&answer.body()[..]);
    let message = status
        .as_ref()
        .map_or(&answer.body()[..], |it| it.message.as_bytes());
    Failure::answered(answer.status(), message, retry)
}
