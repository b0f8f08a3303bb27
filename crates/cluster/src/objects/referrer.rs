//! An Ingress, and a webhook configuration.

use portwatch_model::cluster::{Reference, ReferenceSource, Referrer, ServiceBackend, TargetPort};
use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Port, printable};
use serde::Deserialize;

use super::metadata::Metadata;

/// As a port's name, it tells AWS's controller that the backend is an action and no Service.
const ACTION: &str = "use-annotation";
const WEBHOOK_PORT: u16 = 443;

/// An Ingress as the API server or a manifest gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Ingress {
    metadata: Metadata,
    spec: IngressSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IngressSpec {
    default_backend: Option<Backend>,
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    host: String,
    http: Http,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Http {
    paths: Vec<Path>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Path {
    path: String,
    backend: Backend,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Backend {
    service: Option<BackendService>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackendService {
    name: String,
    port: BackendPort,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackendPort {
    name: String,
    number: u16,
}

/// A mutating or a validating webhook configuration.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Webhooks {
    metadata: Metadata,
    webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: ClientConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClientConfig {
    service: Option<WebhookService>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WebhookService {
    namespace: String,
    name: String,
    port: Option<u16>,
}

fn text(given: &str) -> String {
    printable(given.as_bytes())
}

fn service_key(namespace: &str, name: &str) -> ObjectKey {
    ObjectKey {
        namespace: text(namespace),
        kind: ObjectKind::Service,
        name: text(name),
    }
}

impl Backend {
    fn to_model(&self, namespace: &str) -> Option<ServiceBackend> {
        let BackendService { name, port } = self.service.as_ref()?;
        let port = match port.name.as_str() {
            ACTION => return None,
            "" => TargetPort::Number(Port::new(port.number)?),
            name => TargetPort::Name(text(name)),
        };
        Some(ServiceBackend {
            service: service_key(namespace, name),
            port,
            is_default_port: false,
        })
    }
}

impl Ingress {
    /// `namespace` is for one that names none.
    pub(crate) fn into_model(self, namespace: &str) -> Referrer {
        let mut object = self.metadata.object("networking.k8s.io/v1", "");
        object.kind = ObjectKind::Ingress;
        let namespace = object.namespace.get_or_insert_with(|| namespace.into());
        let reference = |source, backend: &Backend| Reference {
            source,
            backend: backend.to_model(namespace),
        };
        let mut references = Vec::new();
        for rule in &self.spec.rules {
            for path in &rule.http.paths {
                let source = ReferenceSource::Rule {
                    host: text(&rule.host),
                    path: text(&path.path),
                };
                references.push(reference(source, &path.backend));
            }
        }
        let default = self.spec.default_backend.as_ref();
        references.extend(default.map(|it| reference(ReferenceSource::DefaultBackend, it)));
        Referrer {
            object,
            ignore: self.metadata.annotations.ignore,
            references,
        }
    }
}

impl Webhooks {
    pub(crate) const GROUP: &str = "admissionregistration.k8s.io";

    pub(crate) fn into_model(self, kind: ObjectKind) -> Referrer {
        let backend = |it: &WebhookService| {
            Some(ServiceBackend {
                service: service_key(&it.namespace, &it.name),
                port: TargetPort::Number(Port::new(it.port.unwrap_or(WEBHOOK_PORT))?),
                is_default_port: it.port.is_none(),
            })
        };
        let reference = |it: &Webhook| Reference {
            source: ReferenceSource::Webhook(text(&it.name)),
            backend: it.client_config.service.as_ref().and_then(backend),
        };
        Referrer {
            object: ObjectRef {
                kind,
                namespace: None,
                ..self.metadata.object("admissionregistration.k8s.io/v1", "")
            },
            references: self.webhooks.iter().map(reference).collect(),
            ignore: self.metadata.annotations.ignore,
        }
    }
}
