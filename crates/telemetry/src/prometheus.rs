//! Prometheus's text format, with the names that OpenTelemetry's own translation gives. Queries then work
//! whichever way the metrics came.

use std::fmt::{Display, Write};

use opentelemetry::KeyValue;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn text(metrics: &ResourceMetrics) -> String {
    let mut text = String::new();
    for metric in metrics.scope_metrics().flat_map(|scope| scope.metrics()) {
        match metric.data() {
            AggregatedMetrics::U64(data) => family(&mut text, metric, data),
            AggregatedMetrics::F64(data) => family(&mut text, metric, data),
            AggregatedMetrics::I64(data) => family(&mut text, metric, data),
        }
    }
    text
}

fn family<T: Copy + Display>(text: &mut String, metric: &Metric, data: &MetricData<T>) {
    let (kind, suffix, mut samples): (_, _, Vec<String>) = match data {
        MetricData::Gauge(gauge) => (
            "gauge",
            "",
            gauge
                .data_points()
                .map(|point| sample(point.attributes(), &point.value()))
                .collect(),
        ),
        MetricData::Sum(sum) => (
            "counter",
            "_total",
            sum.data_points()
                .map(|point| sample(point.attributes(), &point.value()))
                .collect(),
        ),
        MetricData::Histogram(_) | MetricData::ExponentialHistogram(_) => return,
    };
    let unit = if metric.unit() == "s" { "_seconds" } else { "" };
    let name = format!("{}{unit}{suffix}", metric.name().replace('.', "_"));
    let _ = writeln!(
        text,
        "# HELP {name} {}\n# TYPE {name} {kind}",
        metric.description()
    );
    samples.sort();
    for sample in samples {
        let _ = writeln!(text, "{name}{sample}");
    }
}

fn sample<'a>(attributes: impl Iterator<Item = &'a KeyValue>, value: &dyn Display) -> String {
    let label = |pair: &KeyValue| {
        let escaped = pair
            .value
            .as_str()
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("{}=\"{escaped}\"", pair.key.as_str().replace('.', "_"))
    };
    match attributes.map(label).collect::<Vec<_>>().join(",") {
        labels if labels.is_empty() => format!(" {value}"),
        labels => format!("{{{labels}}} {value}"),
    }
}
