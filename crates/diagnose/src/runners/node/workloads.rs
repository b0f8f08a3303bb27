//! The workloads of the pods that have findings, whose annotations may silence those.
//!
//! They are read one by one, and again now and then. A watch would send each change of a DaemonSet's status to every node.

use std::collections::BTreeMap;
use std::time::Duration;

use portwatch_model::cluster::WorkloadSpec;
use portwatch_model::{Lineage, Moment, ObjectKey, Owner, Silencer};

use crate::Topic;
use crate::facts::silence::by_workload;

/// How long a new finding waits for its workload. After that it counts as not silenced.
const PATIENCE: Duration = Duration::from_secs(5);
/// A workload is read again after a quarter of the time that it has had findings, within these bounds.
const SOONEST: Duration = Duration::from_secs(10);
const LATEST: Duration = Duration::from_secs(120);
/// A conflict's last Event comes after it has closed.
const KEPT: Duration = Duration::from_secs(30);

/// By [`portwatch_model::PodRef::controller_key`].
#[derive(Default)]
pub(super) struct Workloads(BTreeMap<ObjectKey, Known>);

struct Known {
    /// None while they are awaited.
    specs: Option<Vec<WorkloadSpec>>,
    first_wanted: Moment,
    last_wanted: Moment,
    due: Moment,
}

impl Workloads {
    /// Notes that the owner has a finding. True if that has to wait.
    pub(super) fn want(&mut self, owner: &Owner, now: Moment, may_wait: bool) -> bool {
        let Some(key) = owner.pod().and_then(|pod| pod.controller_key()) else {
            return false;
        };
        let known = self.0.entry(key).or_insert(Known {
            specs: (!may_wait).then(Vec::new),
            first_wanted: now,
            last_wanted: now,
            due: now,
        });
        known.last_wanted = now;
        known.specs.is_none()
    }

    pub(super) fn rule(&self, topic: Topic) -> Option<Silencer> {
        let known = self.0.get(&topic.owner.pod()?.controller_key()?)?;
        let mut specs = known.specs.iter().flatten();
        specs.find_map(|workload| by_workload(workload, topic))
    }

    /// Takes the answers, and gives up on those that are overdue. True if findings are to be judged again.
    pub(super) fn hear(&mut self, answers: Vec<Lineage>, now: Moment) -> bool {
        let mut is_news = false;
        for Lineage { asked, workloads } in answers {
            if let Some(known) = self.0.get_mut(&asked) {
                let specs = workloads
                    .or_else(|| known.specs.clone())
                    .unwrap_or_default();
                is_news |= known.specs.as_ref() != Some(&specs);
                known.specs = Some(specs);
            }
        }
        for known in self.0.values_mut() {
            if known.specs.is_none() && now >= known.first_wanted + PATIENCE {
                (known.specs, is_news) = (Some(Vec::new()), true);
            }
        }
        is_news
    }

    /// Those to read now.
    pub(super) fn due(&mut self, now: Moment) -> Vec<ObjectKey> {
        self.0.retain(|_, it| now.since(it.last_wanted) < KEPT);
        let due = self.0.iter_mut().filter(|(_, it)| it.due <= now);
        let asked = due.map(|(key, known)| {
            known.due = now + (now.since(known.first_wanted) / 4).clamp(SOONEST, LATEST);
            key.clone()
        });
        asked.collect()
    }

    /// When the first wait ends. None if no finding waits.
    pub(super) fn deadline(&self) -> Option<Moment> {
        let awaited = self.0.values().filter(|it| it.specs.is_none());
        awaited.map(|it| it.first_wanted + PATIENCE).min()
    }
}
