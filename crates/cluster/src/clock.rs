//! The API server's clock, which is the one that all of a cluster's nodes and users share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::header::DATE;
use kube::Client;
use portwatch_model::Time;

use crate::lock::lock;

/// The server tells its time in whole seconds, so a clock that is this near to it is the finer one.
pub(crate) const IN_STEP: Duration = Duration::from_secs(5);

/// The time in the server's latest answer, and when that came.
#[derive(Clone, Default)]
pub(crate) struct ServerClock(Arc<Mutex<Option<(Time, Instant)>>>);

impl ServerClock {
    /// The same client, whose answers set this clock.
    pub(crate) fn set_by(&self, client: Client) -> Client {
        let (clock, namespace) = (self.clone(), client.default_namespace().to_owned());
        let service = tower::service_fn(move |request| {
            let (clock, client) = (clock.clone(), client.clone());
            async move {
                let answer = client.send(request).await?;
                if let Some(time) = answer.headers().get(DATE).and_then(read_date) {
                    *lock(&clock.0) = Some((time, Instant::now()));
                }
                Ok::<_, kube::Error>(answer)
            }
        });
        Client::new(service, namespace)
    }

    /// This machine's time, until the server has told of another.
    pub(crate) fn now(&self) -> Time {
        let own = crate::time::now();
        match lock(&self.0).map(|(time, told)| time + told.elapsed()) {
            Some(servers) if servers.apart_from(own) > IN_STEP => servers,
            _ => own,
        }
    }
}

fn read_date(header: &http::HeaderValue) -> Option<Time> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    let time = parser.parse_timestamp(header.as_bytes()).ok()?;
    Some(Time(time.as_millisecond().try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn the_servers_time_counts_once_it_has_answered_with_one() {
        let told = Time(784_111_777_000);
        for (date, is_taken) in [("Sun, 06 Nov 1994 08:49:37 GMT", true), ("soon", false)] {
            let server = tower::service_fn(move |_| async move {
                http::Response::builder()
                    .header(DATE, date)
                    .body(Body::empty())
            });
            let clock = ServerClock::default();
            let client = clock.set_by(Client::new(server, "shop"));
            assert_eq!(client.default_namespace(), "shop");
            let is_the_servers = || clock.now().apart_from(told) < Duration::from_secs(3600);
            assert!(!is_the_servers());
            client
                .send(http::Request::new(Body::empty()))
                .await
                .unwrap();
            assert_eq!(is_the_servers(), is_taken);
        }
    }
}
