//! What node autoscalers have told Pending pods, which they do only in Events.
//!
//! The API server keeps no cache of Events, so they are read for one namespace, and only when an answer depends on them.

use portwatch_model::PodUid;
use portwatch_model::cluster::Promises;
use serde::Deserialize;

use crate::collection::Collection;
use crate::objects::Version;
use crate::raw::resource;
use crate::{ApiError, Cluster};

/// The Cluster Autoscaler's, and Karpenter's.
const REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    involved_object: Version,
}

impl Cluster {
    pub async fn list_promises(&self, namespace: &str) -> Result<Promises, ApiError> {
        let mut promises = Promises {
            as_of: self.now(),
            ..Promises::default()
        };
        for reason in REASONS {
            let mut events = Collection::new(resource("", "Event", "events"), |json| {
                let event: Event = serde_json::from_slice(json)?;
                Ok(PodUid(event.involved_object.uid))
            });
            events.namespace = Some(namespace.into());
            events.field_selector = Some(format!("involvedObject.kind=Pod,reason={reason}"));
            promises.pods.extend(events.list(self).await?);
        }
        Ok(promises)
    }
}
