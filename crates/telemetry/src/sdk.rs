//! The SDK, which turns series into OpenTelemetry's data model for either output.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use opentelemetry::metrics::{AsyncInstrument, Meter, MeterProvider};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{
    InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Stream, Temporality,
};
use portwatch_model::CallSeries;

use crate::attributes::Attribute;
use crate::instruments::{Instrument, Kind};
use crate::series::Series;

/// The SDK, read on demand: its periodic reader would cost a thread.
///
/// It sets a table aside for each instrument's most series, whose pages become resident one by one as series come and
/// go. So only the counters, which have a history, keep their provider. The gauges get a new one each time.
pub(crate) struct Sdk {
    resource: Resource,
    temporality: Temporality,
    counters: Provider,
}

impl Sdk {
    pub(crate) fn new(resource: Resource, temporality: Temporality) -> Sdk {
        let counters = Provider::new(
            resource.clone(),
            temporality,
            |kind| kind == Kind::Counter,
            |name| {
                if name == Instrument::Calls.name() {
                    CallSeries::MAX + 1
                } else {
                    64
                }
            },
        );
        Sdk {
            resource,
            temporality,
            counters,
        }
    }

    /// The gauges and the counters.
    pub(crate) fn collect(&self, series: &Arc<Series>) -> [ResourceMetrics; 2] {
        let most = Instrument::ALL
            .iter()
            .map(|&instrument| series.of(instrument).count())
            .max()
            .unwrap_or(0);
        let gauges = Provider::new(
            self.resource.clone(),
            self.temporality,
            |kind| kind != Kind::Counter,
            move |_| most + 1,
        );
        [gauges.collect(series), self.counters.collect(series)]
    }
}

struct Provider {
    observed: Arc<Mutex<Arc<Series>>>,
    reader: SharedReader,
    _provider: SdkMeterProvider,
}

impl Provider {
    /// The SDK folds an instrument's series over `limit` into one.
    fn new(
        resource: Resource,
        temporality: Temporality,
        has: fn(Kind) -> bool,
        limit: impl Fn(&str) -> usize + Send + Sync + 'static,
    ) -> Provider {
        let reader = SharedReader(Arc::new(
            ManualReader::builder()
                .with_temporality(temporality)
                .build(),
        ));
        let provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_reader(reader.clone())
            .with_view(move |it| {
                Stream::builder()
                    .with_cardinality_limit(limit(it.name()))
                    .build()
                    .ok()
            })
            .build();
        let scope = InstrumentationScope::builder("portwatch")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build();
        let meter = provider.meter_with_scope(scope);
        let observed = Arc::default();
        for &instrument in Instrument::ALL
            .iter()
            .filter(|instrument| has(instrument.kind()))
        {
            register(&meter, instrument, Arc::clone(&observed));
        }
        Provider {
            observed,
            reader,
            _provider: provider,
        }
    }

    fn collect(&self, series: &Arc<Series>) -> ResourceMetrics {
        let observe =
            |series| *self.observed.lock().unwrap_or_else(PoisonError::into_inner) = series;
        let mut metrics = ResourceMetrics::default();
        observe(Arc::clone(series));
        if let Err(error) = self.reader.collect(&mut metrics) {
            tracing::warn!("Cannot collect metrics: {error}.");
        }
        observe(Arc::default());
        metrics
    }
}

fn register(meter: &Meter, instrument: Instrument, observed: Arc<Mutex<Arc<Series>>>) {
    let each = move |observe: &dyn Fn(u64, &[KeyValue])| {
        for (attributes, value) in observed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .of(instrument)
        {
            let pair = |(key, value): &(&'static str, Attribute)| match value {
                Attribute::Text(text) => KeyValue::new(*key, Arc::clone(text)),
                Attribute::Number(number) => KeyValue::new(*key, i64::from(*number)),
            };
            observe(value, &attributes.iter().map(pair).collect::<Vec<_>>());
        }
    };
    let (name, kind, unit, description) = instrument.definition();
    if kind == Kind::Seconds {
        let gauge = meter
            .f64_observable_gauge(name)
            .with_unit(unit)
            .with_description(description);
        gauge
            .with_callback(move |to| each(&|micros, pairs| to.observe(micros as f64 / 1e6, pairs)))
            .build();
        return;
    }
    let callback =
        move |to: &dyn AsyncInstrument<u64>| each(&|value, pairs| to.observe(value, pairs));
    if kind == Kind::Counter {
        meter
            .u64_observable_counter(name)
            .with_unit(unit)
            .with_description(description)
            .with_callback(callback)
            .build();
    } else {
        meter
            .u64_observable_gauge(name)
            .with_unit(unit)
            .with_description(description)
            .with_callback(callback)
            .build();
    }
}

/// The provider takes its reader by value.
#[derive(Clone, Debug)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}
