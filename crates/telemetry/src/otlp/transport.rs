//! One OTLP request, by gRPC or HTTP, on a connection of its own. Nothing outlives the call, so a timeout frees all.

use std::io::Write;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST, TE, USER_AGENT};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::answer::{self, Failure, Retry, grpc_status, http_refusal};
use super::settings::{Protocol, Settings};

const MAX_RESPONSE: usize = 64 * 1024;

/// One type for both streams keeps a second copy of each protocol out of the binary.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Returns what the collector remarked on a message that it took.
pub(super) async fn export(settings: &Settings, message: Bytes) -> Result<Option<String>, Failure> {
    let exchange = async {
        let stream = connect(settings).await?;
        let body = if settings.gzip {
            gzip(&message)?
        } else {
            message
        };
        match settings.protocol {
            Protocol::Grpc => grpc(settings, stream, body).await,
            Protocol::Http => http(settings, stream, body).await,
        }
    };
    let late = |_| Failure {
        cause: format!("no answer within {:?}", settings.timeout),
        retry: Retry::Soon,
    };
    let response = tokio::time::timeout(settings.timeout, Box::pin(exchange))
        .await
        .map_err(late)??;
    Ok(answer::remark(response))
}

async fn connect(settings: &Settings) -> Result<Box<dyn Stream>, Failure> {
    let stream = TcpStream::connect(settings.address()).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = &settings.tls else {
        return Ok(Box::new(stream));
    };
    let mut config = tls.config()?;
    config.alpn_protocols = vec![
        if settings.protocol == Protocol::Grpc {
            "h2"
        } else {
            "http/1.1"
        }
        .into(),
    ];
    let connector = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config));
    Ok(Box::new(
        connector.connect(tls.server.clone(), stream).await?,
    ))
}

fn gzip(message: &[u8]) -> std::io::Result<Bytes> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(message)?;
    encoder.finish().map(Bytes::from)
}

fn request<T>(settings: &Settings, content_type: &'static str, body: T) -> Request<T> {
    let mut request = Request::new(body);
    *request.method_mut() = Method::POST;
    *request.uri_mut() = settings.target.clone();
    *request.headers_mut() = settings.headers.clone();
    let agent = concat!("portwatch/", env!("CARGO_PKG_VERSION"), " (Rust)");
    request
        .headers_mut()
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(agent));
    request
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    request
}

/// Runs `exchange` while `connection` moves its bytes. A connection that ends makes the exchange fail.
async fn drive<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let mut exchange = std::pin::pin!(exchange);
    tokio::select! {
        result = &mut exchange => return result,
        _ = connection => {}
    }
    exchange.await
}

async fn http(settings: &Settings, stream: Box<dyn Stream>, body: Bytes) -> Result<Bytes, Failure> {
    let mut request = request(settings, "application/x-protobuf", Full::new(body));
    let target = &settings.target;
    *request.uri_mut() = target
        .path_and_query()
        .map_or("/", |path| path.as_str())
        .parse()?;
    let host = HeaderValue::from_str(
        target
            .authority()
            .map_or("", |authority| authority.as_str()),
    )?;
    request.headers_mut().entry(HOST).or_insert(host);
    if settings.gzip {
        request
            .headers_mut()
            .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream)).await?;
    drive(connection, async {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE)
            .collect()
            .await
            .map(|body| body.to_bytes())
            .unwrap_or_default();
        if head.status.is_success() {
            Ok(body)
        } else {
            Err(http_refusal(head.status, &head.headers, &body))
        }
    })
    .await
}

async fn grpc(settings: &Settings, stream: Box<dyn Stream>, body: Bytes) -> Result<Bytes, Failure> {
    let mut request = request(settings, "application/grpc", ());
    request
        .headers_mut()
        .insert(TE, HeaderValue::from_static("trailers"));
    if settings.gzip {
        request
            .headers_mut()
            .insert("grpc-encoding", HeaderValue::from_static("gzip"));
    }
    // A gRPC message follows a flag that says whether it is compressed, and its length.
    let frame = [
        &[u8::from(settings.gzip)][..],
        &u32::try_from(body.len())?.to_be_bytes(),
        &body,
    ]
    .concat();
    let (sender, connection) = h2::client::handshake(stream).await?;
    drive(connection, async {
        let mut sender = sender.ready().await?;
        let (response, mut upload) = sender.send_request(request, false)?;
        upload.send_data(frame.into(), true)?;
        let (head, mut download) = response.await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(http_refusal(head.status, &head.headers, b""));
        }
        // A refusal can come in the headers alone.
        if head.headers.contains_key("grpc-status") {
            return grpc_status(&head.headers).map(|()| Bytes::new());
        }
        let mut body = Vec::new();
        while let Some(chunk) = download.data().await.transpose()? {
            download.flow_control().release_capacity(chunk.len())?;
            body.extend(chunk.iter().take(MAX_RESPONSE - body.len()));
        }
        grpc_status(&download.trailers().await?.unwrap_or_default())?;
        Ok(Bytes::copy_from_slice(body.get(5..).unwrap_or_default()))
    })
    .await
}
