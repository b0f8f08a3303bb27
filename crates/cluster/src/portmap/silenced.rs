//! The rule that silences a stored finding.

use portwatch_model::{ObjectKey, SilenceSource, Silencer};

use super::stored;
use super::text::text;

pub(super) fn write_rule(rule: &Silencer) -> stored::Silencer {
    let object = rule.source.object();
    stored::Silencer {
        source: rule.source.as_str().into(),
        object: object.map(|it| format!("{}/{}", it.kind, it.name)),
        entry: rule.entry.clone(),
    }
}

/// None for a source that a later release has added.
pub(super) fn read_rule(rule: stored::Silencer, namespace: Option<&str>) -> Option<Silencer> {
    let object = rule.object.map(text).and_then(|object| {
        let (kind, name) = object.split_once('/')?;
        Some(ObjectKey {
            namespace: namespace?.into(),
            kind: kind.into(),
            name: name.into(),
        })
    });
    let sources = match object {
        Some(it) => [
            SilenceSource::Annotation(it.clone()),
            SilenceSource::Template(it),
        ],
        None => [SilenceSource::Ignore, SilenceSource::IgnoreProcesses],
    };
    Some(Silencer {
        source: sources.into_iter().find(|it| it.as_str() == rule.source)?,
        entry: text(rule.entry),
    })
}
