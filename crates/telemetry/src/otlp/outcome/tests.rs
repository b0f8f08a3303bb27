use tokio::net::TcpSocket;

use super::*;
use crate::otlp::{Settings, export};

use crate::tests::collector::{Collector, Mood};
use crate::tests::{agent, variables};

/// A `google.rpc.Status` whose `RetryInfo` asks for 30.5 s, encoded by Google's Python library.
const RETRY_INFO: &str =
    "CA4aNgoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLlJldHJ5SW5mbxIKCggIHhCAyrXuAQ==";

async fn retry(protocol: &'static str, mood: Mood) -> Option<Retry> {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    Collector::listen(socket, protocol, mood);
    let variables = variables(&[("_ENDPOINT", &url), ("_PROTOCOL", protocol)]);
    let settings = Settings::read(&variables, &agent()).unwrap()?;
    Some(
        export(&settings, &mut vec![Default::default()])
            .await
            .err()?
            .retry,
    )
}

#[tokio::test]
async fn grpc_is_retried_by_its_code_and_retry_info() {
    let asked = Retry::After(Duration::from_millis(30_500));
    for (code, details, expected) in [
        (14, "", Retry::Soon),
        (14, "not base64", Retry::Soon),
        (14, RETRY_INFO, asked),
        (8, RETRY_INFO, asked),
        (8, "", Retry::No),
        (3, RETRY_INFO, Retry::No),
    ] {
        for mood in [
            Mood::Answering(code, details),
            Mood::Trailing(code, details),
        ] {
            assert_eq!(retry("grpc", mood).await, Some(expected), "{mood:?}");
        }
    }
}

#[tokio::test]
async fn http_is_retried_by_its_status_and_retry_after() {
    for (status, wait, expected) in [
        (502, "", Retry::Soon),
        (429, "7", Retry::After(Duration::from_secs(7))),
        (503, "18446744073709551615", Retry::After(MAX_WAIT)),
        (503, "Fri, 31 Dec 9999 23:59:59 GMT", Retry::After(MAX_WAIT)),
        (500, "7", Retry::No),
        (413, "", Retry::No),
    ] {
        assert_eq!(
            retry("http/protobuf", Mood::Answering(status, wait)).await,
            Some(expected),
            "{status} {wait}"
        );
    }
}
