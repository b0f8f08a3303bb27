//! Values that many objects have alike, as the replicas on all nodes do, and that a reader keeps once.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// Every value of one type that has been read.
pub(crate) struct Shared<T: ?Sized>(Mutex<Known<T>>);

struct Known<T: ?Sized> {
    all: BTreeSet<Arc<T>>,
    /// How many were in use when the others were last dropped.
    in_use: usize,
}

impl<T: Ord + ?Sized> Shared<T> {
    pub(crate) const fn new() -> Shared<T> {
        Shared(Mutex::new(Known {
            all: BTreeSet::new(),
            in_use: 0,
        }))
    }

    pub(crate) fn of(&self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        let mut known = lock(&self.0);
        if let Some(equal) = known.all.get::<T>(value.borrow()) {
            return equal.clone();
        }
        if known.all.len() > 2 * known.in_use {
            known.all.retain(|it| Arc::strong_count(it) > 1);
            known.in_use = known.all.len();
        }
        let value: Arc<T> = value.into();
        known.all.insert(value.clone());
        value
    }
}
