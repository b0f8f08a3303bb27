//! Ingresses and webhook configurations, which send calls to Services' ports.

use super::TargetPort;
use crate::{ObjectKey, ObjectRef};

/// An Ingress, or a webhook configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Referrer {
    pub object: ObjectRef,
    /// The value of its ignore annotation.
    pub ignore: Option<String>,
    pub references: Vec<Reference>,
}

/// One of an Ingress's backends, or one webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub source: ReferenceSource,
    /// None where the calls go to no Service, as with a webhook's `url`.
    pub backend: Option<ServiceBackend>,
}

/// The part of a [`Referrer`] that has a reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReferenceSource {
    DefaultBackend,
    /// Either may be empty. A host may begin with `*.`.
    Rule {
        host: String,
        path: String,
    },
    Webhook(String),
}

/// A TCP port of a Service, by its number or its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceBackend {
    pub service: ObjectKey,
    pub port: TargetPort,
    /// The webhook names no port, and so has 443.
    pub is_default_port: bool,
}
