//! OTLP over gRPC, by the generated client that `opentelemetry-otlp` wraps.
//!
//! The wrapper takes no layer that sees an answer. Without one, a malformed header from a collector makes tonic panic,
//! which would end the agent, and the collector's words and wait would be lost.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;
use tower::ServiceExt;

use super::outcome::{Failure, Outcome, Retry, remark};
use super::over_http;
use super::settings::Settings;

pub(super) async fn export(settings: &Settings, parts: &[ResourceMetrics]) -> Outcome {
    let connector = settings.tls.connector()?.enable_http2().build();
    let channel = Client::builder(TokioExecutor::new())
        .http2_only(true)
        .build(connector);
    let channel = channel
        .map_err(|error| Failure::unanswered(&error))
        .map_result(|answer| screened(answer?))
        .boxed_clone();
    let mut client = MetricsServiceClient::with_origin(channel, settings.target.clone());
    if settings.gzip {
        client = client
            .send_compressed(CompressionEncoding::Gzip)
            .accept_compressed(CompressionEncoding::Gzip);
    }
    let parts = parts.iter().map(ExportMetricsServiceRequest::from);
    let resource_metrics = parts.flat_map(|part| part.resource_metrics).collect();
    let mut request = Request::new(ExportMetricsServiceRequest { resource_metrics });
    *request.metadata_mut() = MetadataMap::from_headers(settings.headers.clone());
    match client.export(request).await {
        Ok(answer) => Ok(remark(answer.into_inner())),
        Err(status) => Err(failure(&status)),
    }
}

fn screened(mut answer: Response<Incoming>) -> Result<Response<Body>, Failure> {
    if answer.status() != StatusCode::OK {
        return Err(over_http::refusal(&answer.map(|_| Default::default())));
    }
    drop_bad_details(answer.headers_mut());
    let screen = |mut frame: Frame<_>| {
        frame.trailers_mut().map(drop_bad_details);
        frame
    };
    Ok(answer.map(|body| Body::new(body.map_frame(screen))))
}

fn drop_bad_details(headers: &mut HeaderMap) {
    let is_bad = |value| STANDARD.decode(value).is_err() && STANDARD_NO_PAD.decode(value).is_err();
    if headers.get(Status::GRPC_STATUS_DETAILS).is_some_and(is_bad) {
        headers.remove(Status::GRPC_STATUS_DETAILS);
    }
}

fn failure(status: &Status) -> Failure {
    // tonic makes up a status for what fails on this side.
    if let Some(cause) = std::error::Error::source(status) {
        let refusal = cause.downcast_ref::<Failure>().cloned();
        return refusal.unwrap_or_else(|| Failure::unanswered(cause));
    }
    let wait = status
        .get_details_retry_info()
        .and_then(|it| it.retry_delay);
    let retry = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Retry::after(wait),
        // It passes only if the collector says when.
        Code::ResourceExhausted if wait.is_some() => Retry::after(wait),
        _ => Retry::No,
    };
    let answer = format_args!("gRPC status {}", i32::from(status.code()));
    Failure::answered(answer, status.message().as_bytes(), retry)
}
