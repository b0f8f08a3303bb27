//! Why a request to the API server failed.

use std::error::Error;
use std::time::Duration;

use kube::core::Status;
use portwatch_model::printable;

/// Why a request failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    Silent,
    #[error("the API server answered {code}: {message}")]
    Refused {
        code: u16,
        message: String,
        retry_after: Duration,
        namespace_is_ending: bool,
    },
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    #[error(
        "the CustomResourceDefinition portmaps.portwatch.kube is missing; install portwatch's manifest or chart"
    )]
    NoCrd,
    #[error(
        "the Node {0} is missing; if this machine has another name in `kubectl get nodes`, give that as --node-name"
    )]
    NoNode(String),
}

impl ApiError {
    pub(crate) fn refused(status: &Status, retry_after: Duration) -> ApiError {
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        ApiError::Refused {
            code: status.code,
            message: one_line(&status.message),
            retry_after,
            namespace_is_ending: causes.any(|cause| cause.reason == "NamespaceTerminating"),
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            ApiError::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn retry_after(&self) -> Duration {
        match self {
            ApiError::Refused { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }

    /// For a request on the collection of PortMaps, where 404 has one meaning.
    pub(crate) fn or_no_crd(self) -> ApiError {
        if self.code() == Some(404) {
            ApiError::NoCrd
        } else {
            self
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> ApiError {
        ApiError::Unreadable(one_line(&error.to_string()))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> ApiError {
        let root = root(&error);
        if let Some(error) = root.downcast_ref::<ApiError>() {
            return error.clone();
        }
        if root.is::<tower_http::timeout::TimeoutError>() {
            return ApiError::Silent;
        }
        match error {
            kube::Error::Api(status) => ApiError::refused(&status, Duration::ZERO),
            kube::Error::SerdeError(error) => error.into(),
            kube::Error::FromUtf8(error) => ApiError::Unreadable(error.to_string()),
            _ => ApiError::Unreachable(root_cause(&error)),
        }
    }
}

pub(crate) fn root<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    one_line(&root(error).to_string())
}

pub(crate) fn one_line(text: &str) -> String {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    printable(
        flat[..flat.floor_char_boundary(400)]
            .trim_end_matches('.')
            .as_bytes(),
    )
}
