//! Values that the replicas on all nodes have alike, and that a reader keeps once.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// Every value of one type that has been read.
pub(super) struct Shared<T>(Mutex<Known<T>>);

struct Known<T> {
    all: BTreeSet<Arc<T>>,
    /// How many were in use when the others were last dropped.
    in_use: usize,
}

impl<T: Ord> Shared<T> {
    pub(super) const fn new() -> Shared<T> {
        Shared(Mutex::new(Known {
            all: BTreeSet::new(),
            in_use: 0,
        }))
    }

    pub(super) fn of(&self, value: T) -> Arc<T> {
        let mut known = lock(&self.0);
        if let Some(equal) = known.all.get(&value) {
            return equal.clone();
        }
        if known.all.len() > 2 * known.in_use {
            known.all.retain(|it| Arc::strong_count(it) > 1);
            known.in_use = known.all.len();
        }
        let value = Arc::new(value);
        known.all.insert(value.clone());
        value
    }
}
