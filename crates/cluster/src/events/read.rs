//! Events to findings, for those who may read only one namespace.

use std::collections::BTreeMap;

use portwatch_model::cluster::Published;
use portwatch_model::{Finding, ObjectRef, Owner, Severity, Words};
use serde::Deserialize;

use super::Reporter;
use super::name::{Facts, REDACTED, REPLACEMENT};
use crate::collection::Collection;
use crate::objects::Writer;
use crate::portmap::{reason, text};
use crate::raw::resource;
use crate::time::Stamp;
use crate::{ApiError, Cluster};

/// In the core API's form, which Kubernetes' own roles for a namespace may list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    metadata: Metadata,
    involved_object: Object,
    r#type: String,
    reason: String,
    message: String,
    event_time: Option<Stamp>,
    series: Option<Series>,
    reporting_component: String,
    reporting_instance: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    annotations: Facts,
    managed_fields: Vec<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    last_observed_time: Stamp,
}

impl Event {
    fn into_model(self) -> Published {
        let (object, facts) = (self.involved_object, self.metadata.annotations);
        let on = ObjectRef {
            api_version: text(object.api_version),
            kind: text(object.kind).as_str().into(),
            namespace: object.namespace.map(text),
            name: text(object.name),
            uid: object.uid.map(text),
        };
        let severity = if self.r#type == Severity::Warning.event_type() {
            Severity::Warning
        } else {
            Severity::Risk
        };
        let is_of_agent = self.reporting_component == Reporter::Agent.name();
        let (message, first) = (text(self.message), self.event_time.unwrap_or_default().0);
        let last = self.series.map_or(first, |it| it.last_observed_time.0);
        let writes = self.metadata.managed_fields.iter().filter_map(|it| it.time);
        let name = &self.metadata.name;
        Published {
            id: name
                .trim_end_matches(REPLACEMENT)
                .trim_end_matches(REDACTED)
                .into(),
            written: writes.map(|it| it.0).max().unwrap_or(last),
            first,
            last,
            finding: Finding {
                reason: reason(&self.reason, severity),
                node: is_of_agent.then(|| text(self.reporting_instance)),
                owner: Owner::Object(on.clone()),
                on,
                holder: None,
                protocol: facts.protocol.and_then(|it| it.parse().ok()),
                address: None,
                port: facts.port.and_then(|it| it.parse().ok()),
                cause: facts.cause.map(text).unwrap_or_default().into(),
                others: 0,
                occurred: None,
                problem: Words::plain(message),
            },
        }
    }
}

impl Cluster {
    /// portwatch's Events in one namespace. Of a finding's forms, the one that was written last.
    pub async fn list_published(&self, namespace: &str) -> Result<Vec<Published>, ApiError> {
        let mut all = Vec::new();
        for reporter in [Reporter::Agent, Reporter::Controller] {
            let mut events = Collection::new(resource("", "Event", "events"), |json| {
                Ok(serde_json::from_slice::<Event>(json)?.into_model())
            });
            events.namespace = Some(namespace.into());
            events.field_selector = Some(format!("reportingComponent={}", reporter.name()));
            all.extend(events.list(self).await?);
        }
        all.sort_by_key(|it| it.written);
        let latest = BTreeMap::from_iter(all.into_iter().map(|it| (it.id.clone(), it)));
        Ok(latest.into_values().collect())
    }
}
