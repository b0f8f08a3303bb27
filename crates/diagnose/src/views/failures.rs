//! What a rule for failing calls is given.

use std::collections::BTreeMap;

use portwatch_model::cluster::ClusterView;

use crate::facts::way::{Fault, Way};

/// Some failing calls, each with its verdict.
pub(crate) struct Failures<'w, 'a> {
    pub(crate) view: &'a ClusterView,
    pub(crate) ways: &'w [Way<'a>],
}

/// The calls of one finding. It is never empty.
pub(crate) struct Group<'w, 'a> {
    pub(crate) fault: Fault,
    /// The one that the finding tells of first.
    pub(crate) first: &'w Way<'a>,
    pub(crate) ways: Vec<&'w Way<'a>>,
    /// Their time is up.
    pub(crate) is_due: bool,
}

impl<'w, 'a> Failures<'w, 'a> {
    /// The faulty calls that have a key, by that key. Where the time of some is up, those stand for all.
    pub(crate) fn grouped<K: Ord>(
        &self,
        key: impl Fn(&Way<'a>, Fault) -> Option<K>,
    ) -> impl Iterator<Item = (K, Group<'w, 'a>)> {
        let mut groups = BTreeMap::<K, Group>::new();
        for (way, fault) in self
            .ways
            .iter()
            .filter_map(|it| Some((it, it.verdict.fault()?)))
        {
            let Some(key) = key(way, fault) else { continue };
            let is_due = way.verdict.due().is_some_and(|it| it <= self.view.now);
            let new = || Group {
                fault,
                first: way,
                ways: Vec::new(),
                is_due,
            };
            let group = groups.entry(key).or_insert_with(new);
            if is_due && !group.is_due {
                *group = new();
            }
            if is_due == group.is_due {
                group.ways.push(way);
            }
        }
        groups.into_iter()
    }
}
