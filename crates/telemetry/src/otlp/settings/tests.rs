use super::*;
use crate::tests::{agent, variables};

const URL: (&str, &str) = ("_ENDPOINT", "http://collector:4318");

fn read(pairs: &[(&str, &str)]) -> Result<Option<Settings>, Error> {
    Settings::read(&variables(pairs), &agent())
}

#[test]
fn nothing_is_pushed_unless_asked_for() {
    for pairs in [
        &[][..],
        &[("_ENDPOINT", "")],
        &[
            ("_TRACES_ENDPOINT", "http://collector"),
            ("_PROTOCOL", "http/json"),
        ],
        &[URL, ("OTEL_SDK_DISABLED", "TRUE")],
        &[URL, ("OTEL_METRICS_EXPORTER", "none")],
    ] {
        assert!(read(pairs).unwrap().is_none(), "{pairs:?}");
    }
    let settings = read(&[("OTEL_METRICS_EXPORTER", "otlp")]).unwrap().unwrap();
    assert_eq!(
        (&*settings.url, settings.protocol),
        ("http://localhost:4318/v1/metrics", Protocol::Http)
    );
    assert_eq!(
        (
            settings.interval.as_secs(),
            settings.timeout.as_secs(),
            settings.gzip
        ),
        (60, 10, false)
    );
}

#[test]
fn urls_are_built_as_specified() {
    let (general, own) = (
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
    );
    for (name, value, protocol, insecure, expected) in [
        (
            general,
            "http://c:4318",
            Protocol::Http,
            false,
            "http://c:4318/v1/metrics",
        ),
        (
            general,
            "HTTPS://c/base/",
            Protocol::Http,
            true,
            "https://c/base/v1/metrics",
        ),
        (
            general,
            "http://[::1]:/base?a=b",
            Protocol::Http,
            false,
            "http://[::1]/base/v1/metrics?a=b",
        ),
        (
            own,
            "http://c:4318",
            Protocol::Http,
            false,
            "http://c:4318/",
        ),
        (
            own,
            "https://c/v1/metrics/",
            Protocol::Http,
            false,
            "https://c/v1/metrics/",
        ),
        (general, "c:4317", Protocol::Grpc, false, "https://c:4317"),
        (general, "c:4317", Protocol::Grpc, true, "http://c:4317"),
        (
            own,
            "https://c:4317/x",
            Protocol::Grpc,
            true,
            "https://c:4317",
        ),
        (
            general,
            "http://c:4317",
            Protocol::Grpc,
            false,
            "http://c:4317",
        ),
    ] {
        let url = target(
            &Variable {
                name: name.into(),
                value: value.into(),
            },
            protocol,
            insecure,
        )
        .unwrap();
        assert_eq!(url, expected);
    }
}

#[test]
fn an_ipv6_address_before_a_port_needs_no_brackets() {
    let forms = [
        ("http/protobuf", "http://HOST:4318"),
        ("http/protobuf", "http://HOST:4318/in:1?at=::1"),
        ("http/protobuf", "http://HOST:80?a=b"),
        ("grpc", "http://HOST:4317"),
        ("grpc", "HOST:14317"),
    ];
    for address in ["2001:db8::10", "fd00::", "2001:db8:1:2:3:4:5:6", "::1"] {
        for name in ["_ENDPOINT", "_METRICS_ENDPOINT"] {
            for (protocol, form) in forms {
                let target_with = |host: &str| {
                    let endpoint = form.replace("HOST", host);
                    let pairs = [
                        (name, &*endpoint),
                        ("_PROTOCOL", protocol),
                        ("_INSECURE", "true"),
                    ];
                    read(&pairs).unwrap().unwrap().target
                };
                let bracketed = format!("[{address}]");
                let target = target_with(address);
                assert_eq!(target.host(), Some(&*bracketed), "{form}");
                assert_eq!(target, target_with(&bracketed));
            }
        }
    }
}

#[test]
fn the_variables_for_metrics_win() {
    let pairs = [
        URL,
        ("_METRICS_ENDPOINT", "http://own/in?key=secret"),
        ("_HEADERS", "a=1"),
        (
            "_METRICS_HEADERS",
            " Authorization = Basic%20YQ== ,b=x%2Cy,",
        ),
        ("_TIMEOUT", "1"),
        ("_METRICS_TIMEOUT", "2000"),
    ];
    let settings = read(&pairs).unwrap().unwrap();
    assert_eq!(
        (&*settings.url, settings.timeout.as_secs()),
        ("http://own/in", 2)
    );
    let headers: Vec<_> = settings
        .headers
        .iter()
        .filter(|(name, _)| *name != "user-agent")
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    assert_eq!(headers, [("authorization", "Basic YQ=="), ("b", "x,y")]);
}

#[test]
fn the_resource_takes_the_users_attributes() {
    let pairs = [
        URL,
        (
            "OTEL_RESOURCE_ATTRIBUTES",
            "service.name=a,k8s.cluster.name=eu%2C1",
        ),
        ("OTEL_SERVICE_NAME", "b"),
    ];
    let resource = read(&pairs).unwrap().unwrap().resource;
    let get = |key| {
        resource
            .get(&opentelemetry::Key::new(key))
            .unwrap()
            .to_string()
    };
    assert_eq!(
        ["service.name", "k8s.cluster.name", "k8s.node.name"].map(get),
        ["b", "eu,1", "node-a"]
    );
}

#[test]
fn a_bad_variable_is_named_in_one_line_that_shows_no_credential() {
    for (name, value) in [
        ("_ENDPOINT", "collector:4318"),
        ("_ENDPOINT", "ftp://collector"),
        ("_ENDPOINT", "http://"),
        ("_ENDPOINT", "http://a\nb"),
        ("_ENDPOINT", "http://collector:99999"),
        ("_ENDPOINT", "http://collector:0"),
        ("_ENDPOINT", "http://fd00::1"),
        ("_ENDPOINT", "http://fd00::1:abcd"),
        ("_ENDPOINT", "http://fd00::1:99999"),
        ("_ENDPOINT", "http://user:secret@fd00::1:4318"),
        ("_ENDPOINT", "http://user:secret@collector"),
        ("_PROTOCOL", "http/json"),
        ("_METRICS_COMPRESSION", "zstd"),
        ("_TIMEOUT", "10s"),
        ("_HEADERS", "secret"),
        ("_HEADERS", "a=secret%0Ab"),
        ("_CERTIFICATE", "/no/such/file"),
        ("_CERTIFICATE", "/dev/null"),
        ("_CLIENT_KEY", "/without/a/certificate"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_METRICS_EXPORTER", "console"),
        ("OTEL_RESOURCE_ATTRIBUTES", "=x"),
    ] {
        let base = if name.contains("_C") {
            ("_ENDPOINT", "https://collector")
        } else {
            URL
        };
        let Err(Error(error)) = read(&[base, (name, value)]) else {
            panic!("{name}={value} was taken")
        };
        assert!(
            error.contains(name) && !error.contains('\n') && !error.contains("secret"),
            "{error}"
        );
    }
}
