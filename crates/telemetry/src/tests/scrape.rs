use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::Telemetry;
use crate::scrape::{CLIENT_TIME, MAX_CLIENTS, Port, bind};

const GET: &str = "GET /metrics HTTP/1.1\r\nHost: node-a\r\n\r\n";

fn serve() -> (Telemetry, SocketAddr) {
    let Ok(Port::Open(socket)) = bind(([127, 0, 0, 1], 0).into()) else {
        panic!("no port")
    };
    let address = socket.local_addr().unwrap();
    (
        Telemetry::start_with(agent(), Some(Port::Open(socket)), &variables(&[])).unwrap(),
        address,
    )
}

fn show(telemetry: &Telemetry) {
    telemetry.show_node(
        &node(vec![listener(8888, process("otelsvc"))], Vec::new()),
        &NodeStats::default(),
        Default::default(),
    );
}

async fn ask(address: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    soon(stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

#[test]
fn with_no_output_it_needs_no_runtime_and_keeps_nothing() {
    let telemetry = Telemetry::start_with(agent(), None, &variables(&[])).unwrap();
    show(&telemetry);
    assert!(!telemetry.is_on() && telemetry.shown.borrow().view.is_none());
}

#[tokio::test]
async fn a_port_in_use_is_tried_until_it_is_free_and_any_other_failure_is_an_error() {
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let mut telemetry =
        Telemetry::start_with(agent(), bind(address).ok(), &variables(&[])).unwrap();
    show(&telemetry);
    assert_eq!(telemetry.port_refused().await, address);
    drop(holder);
    telemetry.taken.wait_for(Option::is_none).await.unwrap();
    assert!(ask(address, GET).await.contains("portwatch_port_bound"));
    let error = bind(([192, 0, 2, 77], 9464).into())
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.starts_with("cannot listen on --metrics-listen 192.0.2.77:9464: "),
        "{error}"
    );
}

#[tokio::test]
async fn only_metrics_is_served_and_only_after_the_first_scan() {
    let (telemetry, address) = serve();
    assert!(ask(address, GET).await.starts_with("HTTP/1.1 503 "));
    show(&telemetry);
    for (request, status, has_metrics) in [
        (GET, 200, true),
        ("GET /metrics?x=1 HTTP/1.0\r\n\r\n", 200, true),
        ("HEAD /metrics HTTP/1.1\r\n\r\n", 200, false),
        ("GET / HTTP/1.1\r\n\r\n", 404, false),
        ("POST /metrics HTTP/1.1\r\n\r\n", 405, false),
        ("\x16\x03\x01\r\n\r\n", 400, false),
    ] {
        let answer = ask(address, request).await;
        assert!(
            answer.starts_with("HTTP/1.") && answer[8..].starts_with(&format!(" {status} ")),
            "{request:?}: {answer}"
        );
        assert_eq!(
            answer.contains("# TYPE portwatch_port_bound gauge"),
            has_metrics,
            "{request:?}"
        );
    }
}

#[tokio::test]
async fn a_huge_request_is_cut_off() {
    let (telemetry, address) = serve();
    show(&telemetry);
    let start = "GET /metrics HTTP/1.1\r\nX: ";
    assert!(
        ask(address, &format!("{start:a<8192}"))
            .await
            .starts_with("HTTP/1.1 431 ")
    );
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(start.as_bytes()).await.unwrap();
    assert!(soon(stream.write_all(&vec![b'a'; 64 << 20])).await.is_err());
    assert!(ask(address, GET).await.starts_with("HTTP/1.1 200 "));
}

#[tokio::test]
async fn a_stalled_client_is_cut_off_while_others_are_served() {
    let (telemetry, address) = serve();
    show(&telemetry);
    let mut stalled = TcpStream::connect(address).await.unwrap();
    stalled.write_all(b"GET /met").await.unwrap();
    assert!(ask(address, GET).await.starts_with("HTTP/1.1 200 "));
    tokio::time::pause();
    tokio::time::advance(CLIENT_TIME).await;
    tokio::time::resume();
    assert_eq!(soon(stalled.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_crowd_of_stalled_clients_loses_its_oldest_and_locks_nobody_out() {
    let (telemetry, address) = serve();
    show(&telemetry);
    let mut crowd = Vec::new();
    for _ in 0..MAX_CLIENTS {
        crowd.push(TcpStream::connect(address).await.unwrap());
    }
    assert!(ask(address, GET).await.starts_with("HTTP/1.1 200 "));
    assert_eq!(soon(crowd[0].read(&mut [0])).await.unwrap_or(0), 0);
    // Had the time limit closed the oldest, it would have closed the next as well.
    tokio::time::sleep(Duration::from_millis(100)).await;
    crowd[1].write_all(GET.as_bytes()).await.unwrap();
    assert_eq!(soon(crowd[1].read(&mut [0])).await.unwrap(), 1);
}
