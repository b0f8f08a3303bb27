//! Which findings are asked for.

use std::time::Duration;

use portwatch_diagnose::answers::{ListedFinding, Named};
use portwatch_diagnose::{Ignore, Topic};
use portwatch_model::{ObjectKey, ObjectKind, SilenceSource, printable};

use crate::kubectl::flags::Scope;
use crate::kubectl::object_name::spells;
use crate::kubectl::source::Source;

/// The arguments that choose them.
pub(super) struct Question<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) since: Option<Duration>,
    pub(super) is_of_silenced: bool,
    pub(super) ignore: Ignore,
    pub(super) scope: &'a Scope,
    pub(super) source: &'a Source,
}

impl Question<'_> {
    /// Keeps the faults that are silenced, or else the others.
    pub(super) fn choose(&self, faults: &mut Vec<ListedFinding>) {
        for fault in faults.iter_mut().filter(|it| it.silenced.is_none()) {
            let topic = Topic::of(&fault.found.draft);
            fault.silenced = self.ignore.rule(topic, || SilenceSource::Flag);
        }
        faults.retain(|it| it.silenced.is_some() == self.is_of_silenced);
    }

    /// Whether its name stands for this object. The word before a slash may be a kind, a namespace or both.
    pub(super) fn names(&self, object: &ObjectKey) -> bool {
        let given = self.name.unwrap_or_default();
        let (word, name) = given
            .split_once('/')
            .map_or((None, given), |(word, name)| (Some(word), name));
        let is_in_scope =
            object.kind == ObjectKind::Node || self.scope.includes(Some(&object.namespace));
        object.name == name
            && word.map_or(is_in_scope, |word| {
                word == object.namespace || is_in_scope && spells(word, &object.kind)
            })
    }

    /// Says so if its name stands for nothing.
    pub(super) fn miss(&self, named: &Named) -> Option<String> {
        named.objects.is_empty().then(|| {
            format!(
                "no pod, workload, Service or node matches \"{}\"{}",
                printable(self.name.unwrap_or_default().as_bytes()),
                self.scope.phrase()
            )
        })
    }
}
