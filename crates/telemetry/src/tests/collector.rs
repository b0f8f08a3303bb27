//! A collector that misbehaves on request. The lab's suite has the real one.

use std::sync::Mutex;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mood {
    Fine,
    /// It reads, and never answers.
    Slow,
    Busy,
    /// Busy, with a Retry-After of 100 s.
    Throttling,
    Refusing,
    Picky,
    /// With this status, and this `Retry-After` or these gRPC details.
    Answering(u16, &'static str),
    /// The same in gRPC's trailers.
    Trailing(u16, &'static str),
}

#[derive(Clone)]
pub(crate) struct Collector(Arc<Mutex<(Mood, Requests)>>);

/// Each with the mood that it met.
type Requests = Vec<(Mood, ExportMetricsServiceRequest)>;

impl Collector {
    pub(crate) fn listen(socket: TcpSocket, protocol: &'static str, mood: Mood) -> Collector {
        let (listener, collector) = (
            socket.listen(16).unwrap(),
            Collector(Arc::new(Mutex::new((mood, Vec::new())))),
        );
        let shared = collector.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = shared.clone();
                tokio::spawn(async move {
                    if protocol == "grpc" {
                        shared.grpc(stream).await
                    } else {
                        shared.http(stream).await
                    }
                });
            }
        });
        collector
    }

    pub(super) fn turn(&self, mood: Mood) {
        self.0.lock().unwrap().0 = mood;
    }

    pub(super) fn requests(&self, mood: Mood) -> usize {
        self.0
            .lock()
            .unwrap()
            .1
            .iter()
            .filter(|(then, _)| *then == mood)
            .count()
    }

    /// For each push that it took, the instrument's values.
    pub(super) fn values(&self, instrument: &str) -> Vec<Vec<i64>> {
        let values = |request: &ExportMetricsServiceRequest, instrument: &str| -> Vec<i64> {
            let metrics = request
                .resource_metrics
                .iter()
                .flat_map(|it| &it.scope_metrics[0].metrics);
            let points = metrics
                .filter(|metric| metric.name == instrument)
                .flat_map(|metric| match &metric.data {
                    Some(metric::Data::Gauge(gauge)) => &gauge.data_points,
                    Some(metric::Data::Sum(sum)) => &sum.data_points,
                    other => panic!("{other:?}"),
                });
            let whole = |value| match value {
                Some(number_data_point::Value::AsInt(value)) => value,
                other => panic!("{other:?}"),
            };
            points.map(|point| whole(point.value)).collect()
        };
        let state = self.0.lock().unwrap();
        let taken = state.1.iter().filter(|(mood, _)| *mood == Mood::Fine);
        let mut pushes: Vec<Vec<i64>> = Vec::new();
        for (_, request) in taken {
            // A push begins with its gauges.
            if !values(request, "portwatch.agent.info").is_empty() {
                pushes.push(Vec::new());
            }
            if let Some(push) = pushes.last_mut() {
                push.extend(values(request, instrument));
            }
        }
        pushes
    }

    async fn take(&self, message: &[u8]) -> (Mood, Vec<u8>) {
        let mood = self.0.lock().unwrap().0;
        self.0
            .lock()
            .unwrap()
            .1
            .push((mood, Message::decode(message).unwrap()));
        if mood == Mood::Slow {
            std::future::pending::<()>().await;
        }
        let partial = ExportMetricsPartialSuccess {
            rejected_data_points: 3,
            error_message: "too old".into(),
        };
        (
            mood,
            ExportMetricsServiceResponse {
                partial_success: (mood == Mood::Picky).then_some(partial),
            }
            .encode_to_vec(),
        )
    }

    async fn http(&self, mut stream: TcpStream) -> Option<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(stream.read_u8().await.ok()?.into());
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))?;
        let mut message = vec![0; length.parse().ok()?];
        stream.read_exact(&mut message).await.ok()?;
        let (status, body) = match self.take(&message).await {
            (Mood::Answering(status, wait), _) => {
                (&*format!("{status} No\r\nRetry-After: {wait}"), Vec::new())
            }
            (Mood::Busy, _) => ("503 Busy", Vec::new()),
            (Mood::Throttling, _) => ("429 Busy\r\nRetry-After: 100", Vec::new()),
            (Mood::Refusing, _) => ("401 No", b"bad\ntoken".into()),
            (_, body) => ("200 OK", body),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream
            .write_all(&[head.as_bytes(), &body].concat())
            .await
            .ok()
    }

    async fn grpc(&self, stream: TcpStream) -> Option<()> {
        let mut connection = h2::server::handshake(stream).await.ok()?;
        loop {
            let (request, respond) = connection.accept().await?.ok()?;
            tokio::spawn(self.clone().call(request.into_body(), respond));
        }
    }

    async fn call(
        self,
        mut upload: h2::RecvStream,
        mut respond: h2::server::SendResponse<Bytes>,
    ) -> Option<()> {
        let mut frame = Vec::new();
        while let Some(chunk) = upload.data().await {
            frame.extend(chunk.ok()?);
        }
        let (mood, body) = self.take(&frame[5..]).await;
        let head = http::Response::builder().header("content-type", "application/grpc");
        let refusal = match mood {
            Mood::Busy => Some((14, "")),
            Mood::Refusing => Some((16, "")),
            Mood::Answering(status, details) => Some((status, details)),
            _ => None,
        };
        if let Some((status, details)) = refusal {
            let head = head
                .header("grpc-status", status)
                .header("grpc-status-details-bin", details);
            return respond
                .send_response(
                    head.header("grpc-message", "bad%0Atoken").body(()).ok()?,
                    true,
                )
                .ok()
                .map(drop);
        }
        let mut download = respond.send_response(head.body(()).ok()?, false).ok()?;
        let mut trailers = http::HeaderMap::new();
        if let Mood::Trailing(status, details) = mood {
            trailers.insert("grpc-status", status.into());
            trailers.insert("grpc-status-details-bin", details.parse().ok()?);
        } else {
            let frame = [&[0, 0, 0, 0, body.len() as u8], &body[..]].concat();
            download.send_data(frame.into(), false).ok()?;
            trailers.insert("grpc-status", 0.into());
        }
        download.send_trailers(trailers).ok()
    }
}
