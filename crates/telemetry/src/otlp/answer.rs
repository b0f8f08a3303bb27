//! What a collector's answer means, by OTLP's rules for retrying.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, StatusCode};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use percent_encoding::percent_decode;
use portwatch_model::printable;
use prost::Message;

const MAX_WAIT: Duration = Duration::from_secs(300);

/// Whether and when a push is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// The same message would be refused again.
    No,
    Soon,
    After(Duration),
}

/// Why a push failed.
pub(super) struct Failure {
    pub(super) cause: String,
    pub(super) retry: Retry,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Failure {
        let cause = error
            .source()
            .map_or_else(|| error.to_string(), |source| format!("{error}: {source}"));
        Failure {
            cause,
            retry: Retry::Soon,
        }
    }
}

/// `google.rpc.Status`
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

/// `google.protobuf.Any`
#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

/// `google.rpc.RetryInfo`
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

/// `google.protobuf.Duration`
#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

/// A partial success, as the rest of a sentence about the collector.
pub(super) fn remark(response: Bytes) -> Option<String> {
    let partial = ExportMetricsServiceResponse::decode(response)
        .ok()?
        .partial_success?;
    let what = match partial.rejected_data_points {
        0 if partial.error_message.is_empty() => return None,
        0 => "took the metrics with a warning".into(),
        count => format!("rejected {count} data points"),
    };
    Some(quoting(what, partial.error_message.as_bytes()))
}

pub(super) fn http_refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
    let wait = headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok())
        .and_then(|text| {
            let until = || {
                httpdate::parse_http_date(text)
                    .ok()?
                    .duration_since(SystemTime::now())
                    .ok()
            };
            text.parse().ok().map(Duration::from_secs).or_else(until)
        });
    let message =
        Status::decode(body).map_or_else(|_| body.to_vec(), |status| status.message.into_bytes());
    let retry = if matches!(status.as_u16(), 429 | 502..=504) {
        after(wait)
    } else {
        Retry::No
    };
    Failure {
        cause: quoting(format!("it answered {status}"), &message),
        retry,
    }
}

pub(super) fn grpc_status(headers: &HeaderMap) -> Result<(), Failure> {
    let field = |name| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
    let wait = retry_delay(field("grpc-status-details-bin"));
    let retry = match field("grpc-status") {
        b"0" => return Ok(()),
        b"" => {
            return Err(Failure {
                cause: "its answer is not gRPC".into(),
                retry: Retry::No,
            });
        }
        // CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS
        b"1" | b"4" | b"10" | b"11" | b"14" | b"15" => after(wait),
        // RESOURCE_EXHAUSTED passes only if the collector says when.
        b"8" if wait.is_some() => after(wait),
        _ => Retry::No,
    };
    let message: Vec<u8> = percent_decode(field("grpc-message")).collect();
    let what = format!(
        "it answered gRPC status {}",
        printable(field("grpc-status"))
    );
    Err(Failure {
        cause: quoting(what, &message),
        retry,
    })
}

fn retry_delay(details: &[u8]) -> Option<Duration> {
    let unpadded = details.split(|byte| *byte == b'=').next()?;
    let status = Status::decode(&*STANDARD_NO_PAD.decode(unpadded).ok()?).ok()?;
    let detail = status
        .details
        .iter()
        .find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&*detail.value).ok()?.delay?;
    Some(
        Duration::from_secs(delay.seconds).saturating_add(Duration::from_nanos(delay.nanos.into())),
    )
}

fn after(wait: Option<Duration>) -> Retry {
    wait.map_or(Retry::Soon, |wait| Retry::After(wait.min(MAX_WAIT)))
}

fn quoting(what: String, message: &[u8]) -> String {
    let message = printable(message[..message.len().min(200)].trim_ascii());
    if message.is_empty() {
        what
    } else {
        format!("{what} ({message})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `google.rpc.Status` whose `RetryInfo` asks for 30.5 s, encoded by Google's Python library.
    const RETRY_INFO: &str =
        "CA4aNgoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLlJldHJ5SW5mbxIKCggIHhCAyrXuAQ==";

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn grpc_is_retried_by_its_code_and_retry_info() {
        let asked = Retry::After(Duration::from_millis(30_500));
        for (code, details, expected) in [
            ("14", "", Retry::Soon),
            ("14", "not base64", Retry::Soon),
            ("14", RETRY_INFO, asked),
            ("8", RETRY_INFO, asked),
            ("8", "", Retry::No),
            ("3", RETRY_INFO, Retry::No),
        ] {
            let failure = grpc_status(&headers(&[
                ("grpc-status", code),
                ("grpc-status-details-bin", details),
            ]));
            assert_eq!(
                failure.err().map(|failure| failure.retry),
                Some(expected),
                "{code} {details}"
            );
        }
    }

    #[test]
    fn http_is_retried_by_its_status_and_retry_after() {
        for (status, wait, expected) in [
            (502, "", Retry::Soon),
            (429, "7", Retry::After(Duration::from_secs(7))),
            (503, "18446744073709551615", Retry::After(MAX_WAIT)),
            (503, "Fri, 31 Dec 9999 23:59:59 GMT", Retry::After(MAX_WAIT)),
            (500, "7", Retry::No),
            (413, "", Retry::No),
        ] {
            let failure = http_refusal(
                status.try_into().unwrap(),
                &headers(&[("retry-after", wait)]),
                b"",
            );
            assert_eq!(failure.retry, expected, "{status} {wait}");
        }
    }
}
