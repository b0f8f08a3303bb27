use std::sync::{Arc, Mutex};

use portwatch_model::Limit;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::lock::lock;
use crate::raw::resource;
use crate::scripted::{self, Answer, END_OF_LIST, Request, line};

fn things() -> Collection<u32> {
    #[derive(Deserialize)]
    struct Thing {
        size: u32,
    }
    Collection::new(resource("", "Thing", "things"), |json| {
        Ok(serde_json::from_slice::<Thing>(json)?.size)
    })
}

fn thing(size: impl Into<Value>) -> Value {
    json!({"metadata": {"name": "a", "resourceVersion": "7"}, "size": size.into()})
}

fn lines(lines: &[&str], stays_open: bool) -> Answer {
    Answer {
        stays_open,
        ..Answer::watch(lines)
    }
}

/// Of three things, of which the second cannot be read.
fn plain_list() -> Answer {
    let items = [thing(1), thing("large"), thing(3)];
    (
        200,
        json!({"metadata": {"resourceVersion": "7"}, "items": items}),
    )
        .into()
}

fn verb(request: &Request) -> &'static str {
    if request.query.contains("sendInitialEvents=true") {
        "stream"
    } else if request.query.contains("watch=true") {
        "watch"
    } else {
        "list"
    }
}

struct Run {
    updates: Vec<String>,
    requests: Arc<Mutex<Vec<Request>>>,
    cluster: Cluster,
}

impl Run {
    async fn of(seconds: u64, script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Run {
        let (client, requests) = scripted::server(script);
        let (cluster, (sender, mut watch)) = (Cluster::with(client), Watch::new());
        spawn(&cluster, things(), sender, |update| format!("{update:?}"));
        sleep(Duration::from_secs(seconds)).await;
        Run {
            updates: std::iter::from_fn(|| watch.try_next()).collect(),
            requests,
            cluster,
        }
    }

    fn verbs(&self) -> Vec<&'static str> {
        lock(&self.requests).iter().map(verb).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_streamed_from_the_cache_and_skips_what_cannot_be_read() {
    let run = Run::of(60, |_| {
        let [one, bad, three] = [thing(1), thing("large"), thing(3)].map(|it| line("ADDED", it));
        let (changed, gone) = (line("MODIFIED", thing(4)), line("DELETED", thing(4)));
        lines(
            &[&one, &bad, &three, END_OF_LIST, &bad, &changed, &gone],
            true,
        )
    })
    .await;
    assert_eq!(run.updates, ["Listed([1, 3])", "Applied(4)", "Deleted(4)"]);
    assert_eq!(run.verbs(), ["stream"]);
    assert!(lock(&run.requests)[0].query.ends_with("resourceVersion=0"));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cannot_stream_a_list_is_asked_for_a_plain_one_from_its_cache() {
    let streams: [fn() -> Answer; 4] = [
        || (422, json!({"message": "sendInitialEvents is forbidden"})).into(),
        || lines(&[&line("ERROR", json!({"code": 500}))], false),
        || lines(&[&line("ADDED", thing(9))], true),
        || lines(&[&line("ADDED", thing(9))], false),
    ];
    for stream in streams {
        let run = Run::of(60, move |request| match verb(request) {
            "stream" => stream(),
            "list" => plain_list(),
            _ => lines(&[&line("MODIFIED", thing(4))], true),
        })
        .await;
        assert_eq!(run.updates, ["Listed([1, 3])", "Applied(4)"]);
        assert!(run.verbs().ends_with(&["stream", "list", "watch"]));
        assert_eq!(run.cluster.limits(), []);
        let requests = lock(&run.requests);
        let list = &requests[requests.len() - 2].query;
        assert!(
            list.contains("resourceVersion=0") && !list.contains("limit"),
            "{list}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn metadata_is_asked_for_in_the_form_that_each_verb_takes() {
    let (client, requests) = scripted::server(|request| match verb(request) {
        "stream" => (422, json!({})).into(),
        "list" => plain_list(),
        _ => lines(&[], true),
    });
    let (mut things, (sender, _watch)) = (things(), Watch::new());
    things.is_metadata_only = true;
    spawn(&Cluster::with(client), things, sender, |_| ());
    sleep(Duration::from_secs(60)).await;
    let requests = lock(&requests);
    let forms = requests
        .iter()
        .map(|it| it.accept.split(';').nth(1).unwrap());
    assert_eq!(
        Vec::from_iter(forms),
        [
            "as=PartialObjectMetadata",
            "as=PartialObjectMetadataList",
            "as=PartialObjectMetadata"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_goes_silent_is_resumed_with_no_loss() {
    let run = Run::of(150, |request| match verb(request) {
        "stream" => lines(&[END_OF_LIST], true),
        _ => lines(&[&line("ADDED", thing(4))], true),
    })
    .await;
    assert_eq!(run.updates, ["Listed([])", "Applied(4)"]);
    let resumed = &lock(&run.requests)[1];
    assert_eq!(resumed.second, 100);
    assert!(resumed.query.ends_with("resourceVersion=7"));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ends_each_watch_at_once_is_not_flooded() {
    let run = Run::of(59, |request| match verb(request) {
        "stream" => lines(&[END_OF_LIST], false),
        _ => lines(&[], false),
    })
    .await;
    assert_eq!(run.verbs().len(), 36);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_one_loss_and_ends_with_a_whole_list() {
    let script = |request: &Request| match request.second {
        0 => lines(&[END_OF_LIST], true),
        1..200 => Answer {
            status: 502,
            text: "<html>a proxy's page</html>".into(),
            stays_open: false,
        },
        _ => lines(&[&line("ADDED", thing(4)), END_OF_LIST], true),
    };
    let during = Run::of(190, script).await;
    assert_eq!(during.updates, ["Listed([])", "Lost"]);
    assert_eq!(
        during.cluster.limits()[0].detail,
        "Cannot watch things: the API server answered 502: Bad Gateway."
    );
    assert!(during.verbs().len() < 25, "{:?}", during.verbs());
    let after = Run::of(240, script).await;
    assert_eq!(after.updates, ["Listed([])", "Lost", "Listed([4])"]);
    assert_eq!(after.cluster.limits(), []);
}

#[tokio::test(start_paused = true)]
async fn a_one_off_list_comes_from_the_cache_and_skips_what_cannot_be_read() {
    let (client, requests) = scripted::server(|_| plain_list());
    let list = things().list(&Cluster::with(client)).await;
    assert_eq!(list.unwrap(), [1, 3]);
    let query = &lock(&requests)[0].query;
    assert!(
        query.contains("resourceVersion=0") && !query.contains("limit"),
        "{query}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_one_off_list_that_stalls_ends_at_its_timeout_or_else_after_a_silence() {
    for (request_timeout, seconds) in [(Duration::from_secs(3), 3), (Duration::MAX, 20)] {
        let mut cluster = Cluster::with(scripted::server(|_| lines(&["{"], true)).0);
        cluster.request_timeout = request_timeout;
        let began = Instant::now();
        let list = things().list(&cluster).await;
        assert!(matches!(list, Err(ApiError::Silent)), "{list:?}");
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn no_pods_are_news_only_of_a_node_that_exists() {
    for (status, expected, is_told) in [
        (200, "Listed([])", false),
        (403, "Lost", false),
        (404, "Lost", true),
    ] {
        let (client, _) = scripted::server(move |request| match verb(request) {
            "stream" => lines(&[END_OF_LIST], true),
            _ => (status, json!({})).into(),
        });
        let cluster = Cluster::with(client);
        let mut pods = cluster.watch_pods("node-a.example.com");
        assert_eq!(format!("{:?}", pods.next().await), expected);
        sleep(Duration::from_secs(2)).await;
        let says_so = |it: &Limit| it.detail.contains("the Node node-a.example.com is missing");
        assert_eq!(cluster.limits().iter().any(says_so), is_told);
    }
}
