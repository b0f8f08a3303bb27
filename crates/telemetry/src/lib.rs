//! The model as OTLP and Prometheus metrics.
