//! What became of a request: the words for the log, and when to try again.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use portwatch_model::printable;

const MAX_WAIT: Duration = Duration::from_secs(300);

/// What the collector remarked on metrics that it took, or why it took none.
pub(super) type Outcome = Result<Option<String>, Failure>;

/// Whether and when a push is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// The same message would be refused again.
    No,
    Soon,
    After(Duration),
}

impl Retry {
    pub(super) fn after(wait: Option<Duration>) -> Retry {
        wait.map_or(Retry::Soon, |wait| Retry::After(wait.min(MAX_WAIT)))
    }
}

/// Why a push failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Failure {
    pub(super) cause: String,
    pub(super) retry: Retry,
}

impl Failure {
    pub(super) fn unanswered(error: &(dyn Error + 'static)) -> Failure {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        Failure {
            cause: printable(causes.last().unwrap_or(error).to_string().as_bytes()),
            retry: Retry::Soon,
        }
    }

    pub(super) fn answered(answer: impl Display, message: &[u8], retry: Retry) -> Failure {
        Failure {
            cause: quoting(format!("it answered {answer}"), message),
            retry,
        }
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Failure {
        Failure::unanswered(&error)
    }
}

/// A partial success, as the rest of a sentence about the collector.
pub(super) fn remark(answer: ExportMetricsServiceResponse) -> Option<String> {
    let partial = answer.partial_success?;
    let what = match partial.rejected_data_points {
        0 if partial.error_message.is_empty() => return None,
        0 => "took the metrics with a warning".into(),
        count => format!("rejected {count} data points"),
    };
    Some(quoting(what, partial.error_message.as_bytes()))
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
mod tests;
