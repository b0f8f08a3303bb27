//! The `OTEL_*` variables, as OpenTelemetry's specification defines them.
//!
//! The exporter reads some of them too, but passes over a value that it cannot use, and shows a URL's credentials.

use std::fmt;
use std::net::Ipv6Addr;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use percent_encoding::percent_decode_str;

use super::tls::Tls;
use super::variables::{Variable, Variables, is_true, milliseconds, one_of};
use crate::{Error, Role};

/// How metrics travel to the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    Http,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Protocol::Grpc {
            "grpc"
        } else {
            "http/protobuf"
        })
    }
}

/// Where and how metrics are pushed.
pub(crate) struct Settings {
    /// The endpoint as the log shows it: without a query, which may hold a credential.
    pub(super) url: String,
    pub(super) target: Uri,
    pub(super) protocol: Protocol,
    pub(super) tls: Tls,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) timeout: Duration,
    pub(super) interval: Duration,
    pub(super) temporality: Temporality,
    pub(super) resource: Resource,
}

impl Settings {
    /// None if nothing is to be pushed.
    pub(crate) fn read(variables: &Variables, role: &Role) -> Result<Option<Settings>, Error> {
        let exporter = variables.get("OTEL_METRICS_EXPORTER");
        let endpoint = variables.option("ENDPOINT");
        if is_true(variables.get("OTEL_SDK_DISABLED"))?
            || exporter.is_none() && endpoint.is_none()
            || !one_of(exporter, &[("otlp", true), ("none", false)])?
        {
            return Ok(None);
        }
        let protocol = one_of(
            variables.option("PROTOCOL"),
            &[("http/protobuf", Protocol::Http), ("grpc", Protocol::Grpc)],
        )?;
        let endpoint = endpoint.unwrap_or_else(|| Variable {
            name: "OTEL_EXPORTER_OTLP_ENDPOINT".into(),
            value: format!(
                "http://localhost:{}",
                if protocol == Protocol::Grpc {
                    4317
                } else {
                    4318
                }
            ),
        });
        let target = target(&endpoint, protocol, is_true(variables.option("INSECURE"))?)?;
        let tls = match target.scheme_str() {
            Some("https") => Tls::read(variables)?,
            _ => Tls::Off,
        };
        let temporality = one_of(
            variables.get("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"),
            &[
                ("cumulative", Temporality::Cumulative),
                ("delta", Temporality::Delta),
                ("lowmemory", Temporality::LowMemory),
            ],
        )?;
        let headers = variables.option("HEADERS").as_ref().map(headers);
        let mut headers = headers.transpose()?.unwrap_or_default();
        let agent = concat!("portwatch/", env!("CARGO_PKG_VERSION"), " (Rust)");
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(agent));
        let timeout = milliseconds(variables.option("TIMEOUT"), 10_000, 0)?;
        Ok(Some(Settings {
            url: target
                .to_string()
                .split('?')
                .next()
                .unwrap_or_default()
                .trim_end_matches(|it| it == '/' && protocol == Protocol::Grpc)
                .into(),
            tls,
            target,
            protocol,
            headers,
            gzip: one_of(
                variables.option("COMPRESSION"),
                &[("none", false), ("gzip", true)],
            )?,
            timeout: timeout.min(milliseconds(
                variables.get("OTEL_METRIC_EXPORT_TIMEOUT"),
                30_000,
                0,
            )?),
            interval: milliseconds(variables.get("OTEL_METRIC_EXPORT_INTERVAL"), 60_000, 1)?,
            temporality,
            resource: resource(variables, role)?,
        }))
    }
}

/// The URL that requests go to.
fn target(endpoint: &Variable, protocol: Protocol, insecure: bool) -> Result<Uri, Error> {
    let refuse = || endpoint.refuse("expected a URL, such as http://collector:4318");
    let (scheme, rest) = match endpoint.value.split_once("://") {
        Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
        None if protocol == Protocol::Grpc => (
            if insecure { "http" } else { "https" }.into(),
            &*endpoint.value,
        ),
        None => (String::new(), &*endpoint.value),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if authority.contains('@') {
        return Err(
            endpoint.refuse_unseen("put credentials in OTEL_EXPORTER_OTLP_HEADERS, not in the URL")
        );
    }
    let given = format!("{scheme}://{}{path}", with_brackets(authority));
    let given: Uri = given.parse().map_err(|_| refuse())?;
    let authority = given
        .authority()
        .map_or("", |authority| authority.as_str())
        .trim_end_matches(':');
    let has_port = given.host() != Some(authority);
    if !["http", "https"].contains(&&*scheme)
        || given.host().is_none_or(str::is_empty)
        || has_port && given.port_u16().unwrap_or(0) == 0
    {
        return Err(refuse());
    }
    let query = given
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let path = match protocol {
        Protocol::Grpc => String::new(),
        Protocol::Http if endpoint.name.contains("_METRICS_") => format!("{}{query}", given.path()),
        Protocol::Http => format!("{}/v1/metrics{query}", given.path().trim_end_matches('/')),
    };
    format!("{scheme}://{authority}{path}")
        .parse()
        .map_err(|_| refuse())
}

/// The kubelet expands `$(NODE_IP):4318` to an IPv6 address with no brackets. The last colon then starts the port.
fn with_brackets(authority: &str) -> String {
    match authority.rsplit_once(':') {
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => authority.into(),
    }
}

fn headers(variable: &Variable) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();

    for ((name, value), number) in variable.pairs()?.into_iter().zip(1..) {
        let refuse =
            || variable.refuse_unseen(format_args!("entry {number} is not a valid HTTP header"));
        let name = HeaderName::try_from(name).map_err(|_| refuse())?;
        let mut value = HeaderValue::from_bytes(&value).map_err(|_| refuse())?;
        value.set_sensitive(true);
        headers.try_append(name, value).map_err(|_| refuse())?;
    }
    Ok(headers)
}

/// Later attributes win.
fn resource(variables: &Variables, role: &Role) -> Result<Resource, Error> {
    let mut attributes = vec![KeyValue::new("service.version", env!("CARGO_PKG_VERSION"))];
    match role {
        // The node's name as the instance lets a restarted agent carry on the same series.
        Role::Agent { node } => attributes.extend([
            KeyValue::new("service.name", "portwatch-agent"),
            KeyValue::new("service.instance.id", node.clone()),
            KeyValue::new("k8s.node.name", node.clone()),
        ]),
        Role::Controller => {
            attributes.push(KeyValue::new("service.name", "portwatch-controller"));
            attributes.extend(
                variables
                    .get("HOSTNAME")
                    .map(|host| KeyValue::new("service.instance.id", host.value)),
            );
        }
    }
    if let Some(variable) = variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        for (key, value) in variable.pairs()? {
            let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
            attributes.push(KeyValue::new(
                key,
                String::from_utf8_lossy(&value).into_owned(),
            ));
        }
    }
    attributes.extend(
        variables
            .get("OTEL_SERVICE_NAME")
            .map(|name| KeyValue::new("service.name", name.value)),
    );
    Ok(Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(attributes)
        .build())
}

#[cfg(test)]
mod tests;
