//! What could not be read, and why.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use portwatch_model::{Limit, LimitKind};

/// A limit that has not been met for this long is over.
const LASTS: Duration = Duration::from_secs(15 * 60);

/// The limits that have been met lately, and when.
#[derive(Default)]
pub(crate) struct Limits(BTreeMap<(LimitKind, String), Instant>);

impl Limits {
    /// `detail` must hold nothing that churns.
    pub(crate) fn note(&mut self, kind: LimitKind, detail: impl Into<String>) {
        self.0.retain(|_, met| met.elapsed() < LASTS);
        self.0.insert((kind, detail.into()), Instant::now());
    }

    pub(crate) fn has(&self, detail: &str) -> bool {
        self.0
            .iter()
            .any(|((_, known), met)| known == detail && met.elapsed() < LASTS)
    }

    pub(crate) fn current(&self) -> Vec<Limit> {
        let current = self.0.iter().filter(|(_, met)| met.elapsed() < LASTS);
        current
            .map(|((kind, detail), _)| Limit {
                kind: kind.clone(),
                detail: detail.clone(),
            })
            .collect()
    }
}
