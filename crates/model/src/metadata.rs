//! A tenant chooses how large its labels and annotations are, up to a megabyte for each object. This is what an agent keeps.

use std::collections::BTreeMap;

use crate::PodRef;
use crate::cluster::{Template, WorkloadSpec};
use crate::pod::REVISION_LABELS;

/// A longer ignore annotation is malformed.
pub const MAX_IGNORE_BYTES: usize = 16 * 1024;
/// Of one pod in a map, as JSON.
const LABEL_BYTES: usize = 2048;

/// One that was too long still is.
fn trim_ignore(annotation: &mut Option<String>) {
    if let Some(text) = annotation {
        text.truncate(text.ceil_char_boundary(MAX_IGNORE_BYTES + 1));
        text.shrink_to_fit();
    }
}

impl PodRef {
    /// Those that a map has room for.
    pub fn mapped_labels(&self) -> BTreeMap<String, String> {
        let mut bytes = 0;
        let first = self.labels.iter().take_while(|(key, value)| {
            bytes += key.len() + value.len() + r#""":"","#.len();
            bytes <= LABEL_BYTES
        });
        first.map(|(key, it)| (key.clone(), it.clone())).collect()
    }

    /// Drops what an agent neither reads nor publishes.
    pub fn trim(&mut self) {
        let mut kept = self.mapped_labels();
        let revisions = REVISION_LABELS.map(|key| self.labels.remove_entry(key));
        kept.extend(revisions.into_iter().flatten());
        self.labels = kept;
        trim_ignore(&mut self.ignore);
    }
}

impl WorkloadSpec {
    /// With its annotations, its parent and nothing else.
    pub fn for_silencing(mut self) -> WorkloadSpec {
        let mut of_pods = self.template.and_then(|it| it.ignore);
        trim_ignore(&mut of_pods);
        trim_ignore(&mut self.ignore);
        let template = Template {
            ignore: of_pods,
            ..Template::default()
        };
        WorkloadSpec {
            parent: self.parent,
            ignore: self.ignore,
            ..WorkloadSpec::single(self.object, Some(template))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DEPLOYMENT_REVISION_LABEL;

    #[test]
    fn a_trimmed_pod_is_small_and_keeps_its_revision_and_all_that_its_map_had() {
        let many = (0..10_000).map(|it| (format!("label-{it}"), "value".into()));
        let revision = (DEPLOYMENT_REVISION_LABEL.into(), "5d8f".into());
        let mut pod = PodRef {
            labels: many.chain([revision]).collect(),
            ignore: Some("é".repeat(100_000)),
            ..PodRef::default()
        };
        let mapped = pod.mapped_labels();
        pod.trim();
        assert_eq!(pod.revision(), Some("5d8f"));
        assert!(!mapped.is_empty() && pod.labels.len() == mapped.len() + 1);
        assert!(mapped.keys().all(|key| pod.labels.contains_key(key)));
        assert_eq!(pod.ignore.unwrap().len(), MAX_IGNORE_BYTES + 2);
    }
}
