//! Requests to the API server. kube supplies TLS and credentials.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use portwatch_model::printable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::lock::lock;

/// How long the server may take to answer, or to go on with an answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
const JSON: &str = "application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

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
}

impl ApiError {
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
        ApiError::Unreachable(root_cause(&error))
    }
}

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    one_line(&error.to_string())
}

pub(crate) fn one_line(text: &str) -> String {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    printable(
        flat[..flat.floor_char_boundary(400)]
            .trim_end_matches('.')
            .as_bytes(),
    )
}

/// The body of a refusal.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    causes: Vec<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
}

impl Status {
    pub(crate) fn into_error(self, retry_after: Duration) -> ApiError {
        let namespace_is_ending = self
            .details
            .causes
            .iter()
            .any(|cause| cause.reason == "NamespaceTerminating");
        ApiError::Refused {
            code: self.code,
            message: one_line(&self.message),
            retry_after,
            namespace_is_ending,
        }
    }
}

/// Makes requests of one API server.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: Arc<Mutex<kube::Client>>,
    pub(crate) config: Arc<kube::Config>,
}

impl Api {
    pub(crate) fn new(mut config: kube::Config) -> Result<Api, kube::Error> {
        // Each caller has its own back-off.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent =
            header::HeaderValue::from_static(concat!("portwatch/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        Ok(Api {
            client: Arc::new(Mutex::new(config.clone().try_into()?)),
            config: Arc::new(config),
        })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(
            &self.stream(path).await?.whole().await?,
        )?)
    }

    pub(crate) async fn get_metadata<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(
            &self
                .send(Method::GET, path, METADATA, Vec::new())
                .await?
                .whole()
                .await?,
        )?)
    }

    /// A PATCH is a merge patch.
    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(
            &self
                .send(method, path, JSON, serde_json::to_vec(body)?)
                .await?
                .whole()
                .await?,
        )?)
    }

    pub(crate) async fn stream(&self, path: &str) -> Result<Answer, ApiError> {
        self.send(Method::GET, path, JSON, Vec::new()).await
    }

    pub(crate) async fn stream_metadata(&self, path: &str) -> Result<Answer, ApiError> {
        self.send(Method::GET, path, METADATA_LIST, Vec::new())
            .await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> Result<Answer, ApiError> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            JSON
        };
        let request = Request::builder().method(method).uri(path);
        let request = request
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type);
        let request = request
            .body(Body::from(body))
            .map_err(|error| ApiError::Unreachable(root_cause(&error)))?;
        let client = lock(&self.client).clone();
        let (head, body) = timeout(PATIENCE, client.send(request))
            .await
            .map_err(|_| ApiError::Silent)??
            .into_parts();
        if head.status.is_success() {
            return Ok(Answer(body));
        }
        if head.status == http::StatusCode::UNAUTHORIZED {
            self.read_token_again();
        }
        let seconds = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let body = Answer(body).whole().await.unwrap_or_default();
        let mut status: Status = serde_json::from_slice(&body).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = head
                .status
                .canonical_reason()
                .unwrap_or("no reason given")
                .into();
        }
        Err(status.into_error(Duration::from_secs(seconds.unwrap_or(0).min(60))))
    }

    /// kube reads a token's file once a minute. A new client reads it now.
    fn read_token_again(&self) {
        if self.config.auth_info.token_file.is_some()
            && let Ok(client) = kube::Config::clone(&self.config).try_into()
        {
            *lock(&self.client) = client;
        }
    }
}

/// The body of a response, as it arrives.
pub(crate) struct Answer(Body);

impl Answer {
    /// None at its end.
    pub(crate) async fn chunk(
        &mut self,
        patience: Duration,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, ApiError> {
        let frame = timeout(patience, self.0.frame())
            .await
            .map_err(|_| ApiError::Silent)?
            .transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn whole(mut self) -> Result<Vec<u8>, ApiError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk(PATIENCE).await? {
            bytes.extend_from_slice(chunk.as_ref());
        }
        Ok(bytes)
    }
}

/// Makes `text` one segment of a path, or one value of a query.
pub(crate) fn escaped(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}
