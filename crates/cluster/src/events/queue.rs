//! Which Event goes out next. It does no I/O and reads no clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use portwatch_model::cluster::Published;
use portwatch_model::{Change, ChangeKind, Finding, FindingKey, OwnerKey, Reason, Time};

use super::bucket::{Bucket, Rate};
use crate::ApiError;
use crate::fault::Backoff;

/// The wait between two patches of a series doubles from the first to the second.
const SERIES_GAPS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(10 * 60));
/// This and the next two rates are for each reason of an object, so that many of one reason hold up no other.
const FINDINGS_PER_OBJECT: usize = 50;
const OBJECT_RATE: Rate = Rate {
    burst: 25,
    every: Duration::from_secs(30),
};
/// Patches leave part of an object's burst for its new findings.
const PATCH_RATE: Rate = Rate {
    burst: 15,
    ..OBJECT_RATE
};
const TOTAL_RATE: Rate = Rate {
    burst: 100,
    every: Duration::from_millis(50),
};
/// Requests at once. An object has one at most.
const REQUESTS: usize = 4;
const REQUESTS_PER_NAMESPACE: usize = 3;
/// A namespace with no request under way may go beyond those, since others' may hang in their webhooks.
const REQUESTS_WITH_RETRIES: usize = 8;
const MOST_REQUESTS: usize = 32;

/// One request for one Event.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) finding: Arc<Finding>,
    pub(super) first: Time,
    pub(super) last: Time,
    /// The Event's count on the server, or 0 if it is not known to be there.
    pub(super) stored: u32,
    /// Occurrences that the server has not heard of.
    pub(super) unsent: u32,
}

/// What came of a [`Job`].
pub(super) enum Outcome {
    /// With the Event's count.
    Stored(u32),
    /// A predecessor's Event needed no write. It has this count, and was last written up to this long ago.
    Found(u32, Duration),
    /// Its namespace is gone, or going.
    Moot,
    /// No retry can help.
    Rejected(ApiError),
    /// A quota, a policy or a webhook may concern this namespace alone.
    Refused(ApiError),
    Outage(ApiError),
}

/// What the publisher is to do now.
pub(super) enum Next {
    Send(Job),
    Wait(Instant),
}

struct Entry {
    key: FindingKey,
    job: Job,
    is_open: bool,
    /// When it was last stored, or else recorded.
    touched: Instant,
    gap: Duration,
}

impl Entry {
    fn due(&self) -> Instant {
        self.touched
            + if self.job.unsent > 0 {
                self.gap
            } else {
                Published::RENEWAL
            }
    }

    fn is_done(&self) -> bool {
        self.job.unsent == 0 && !(self.is_open && self.job.finding.reason.is_renewed())
    }
}

/// A pod, a workload, or one host process of a Node.
struct Object {
    entries: Vec<Entry>,
    buckets: BTreeMap<Reason, Bucket>,
    is_busy: bool,
    turn: u64,
}

impl Object {
    fn count(&self, reason: Reason) -> usize {
        self.entries
            .iter()
            .filter(|it| it.job.finding.reason == reason)
            .count()
    }

    /// Drops the latest entry of the reason that has most.
    fn drop_one(&mut self) {
        let reasons = self.entries.iter().map(|it| it.job.finding.reason);
        if let Some((index, _)) = reasons
            .enumerate()
            .max_by_key(|(_, reason)| self.count(*reason))
        {
            self.entries.remove(index);
        }
    }
}

#[derive(Default)]
struct Namespace {
    objects: BTreeMap<String, Object>,
    entries: usize,
    requests: usize,
    turn: u64,
    pause: Pause,
}

impl Namespace {
    /// Whether it may make a request, while so many of all namespaces are under way.
    fn has_room(&self, under_way: usize) -> bool {
        match (self.requests, self.pause.until) {
            (0, None) => under_way < MOST_REQUESTS,
            (0, Some(_)) => under_way < REQUESTS_WITH_RETRIES,
            (own, None) => own < REQUESTS_PER_NAMESPACE && under_way < REQUESTS,
            (_, Some(_)) => false,
        }
    }
}

#[derive(Default)]
struct Pause {
    until: Option<Instant>,
    backoff: Backoff,
}

impl Pause {
    /// Requests that fail together count once.
    fn extend(&mut self, error: &ApiError, now: Instant) {
        if self.until.is_none_or(|until| until <= now) {
            self.until = Some(now + self.backoff.after(error));
        }
    }
}

/// The Events that wait, by namespace and object.
pub(super) struct Queue {
    /// Nodes are under the empty name.
    namespaces: BTreeMap<String, Namespace>,
    capacity: usize,
    bucket: Bucket,
    pause: Pause,
    turn: u64,
    dropped: u64,
}

fn place(finding: &Finding) -> (String, String) {
    match &finding.on.namespace {
        Some(namespace) => (namespace.clone(), OwnerKey::from(&finding.on).to_string()),
        None => (
            String::new(),
            format!("{} {}", finding.on.name, finding.owner.key()),
        ),
    }
}

impl Queue {
    pub(super) fn new(capacity: usize, now: Instant) -> Queue {
        Queue {
            namespaces: BTreeMap::new(),
            capacity,
            bucket: Bucket(now),
            pause: Pause::default(),
            turn: 0,
            dropped: 0,
        }
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped
    }

    pub(super) fn unsent(&self) -> usize {
        let objects = self
            .namespaces
            .values()
            .flat_map(|namespace| namespace.objects.values());
        objects
            .flat_map(|object| &object.entries)
            .filter(|entry| entry.job.unsent > 0)
            .count()
    }

    pub(super) fn is_held_up(&self) -> bool {
        self.pause.until.is_some()
            || self
                .namespaces
                .values()
                .any(|namespace| namespace.pause.until.is_some())
    }

    pub(super) fn record(&mut self, change: &Change, now: Instant) {
        let ((namespace, object), key) = (place(&change.finding), change.finding.key());
        let is_open = change.kind != ChangeKind::Closed;
        let known = self
            .namespaces
            .get_mut(&namespace)
            .and_then(|namespace| namespace.objects.get_mut(&object));
        let alike = known
            .as_ref()
            .map_or(0, |it| it.count(change.finding.reason));
        let entries = known.map_or(&mut [][..], |object| &mut object.entries);
        let own = entries.len();
        if let Some(entry) = entries.iter_mut().find(|entry| entry.key == key) {
            entry.is_open = is_open;
            if is_open {
                entry.job.unsent = entry.job.unsent.saturating_add(1);
                entry.job.last = entry.job.last.max(change.at);
            }
            return;
        }
        if !is_open {
            return;
        }
        if alike >= FINDINGS_PER_OBJECT || !self.make_room(&namespace, own) {
            self.dropped += 1;
            return;
        }
        let job = Job {
            finding: change.finding.clone(),
            first: change.at,
            last: change.at,
            stored: 0,
            unsent: 1,
        };
        let namespace = self.namespaces.entry(namespace).or_default();
        let fresh = || Object {
            entries: Vec::new(),
            buckets: BTreeMap::new(),
            is_busy: false,
            turn: 0,
        };
        let entry = Entry {
            key,
            job,
            is_open,
            touched: now,
            gap: Duration::ZERO,
        };
        namespace
            .objects
            .entry(object)
            .or_insert_with(fresh)
            .entries
            .push(entry);
        namespace.entries += 1;
    }

    /// A full queue takes from the largest object of the largest namespace, unless the newcomer's is as large.
    fn make_room(&mut self, namespace: &str, own: usize) -> bool {
        if self
            .namespaces
            .values()
            .map(|namespace| namespace.entries)
            .sum::<usize>()
            < self.capacity
        {
            return true;
        }
        let neighbours = self
            .namespaces
            .get(namespace)
            .map_or(0, |namespace| namespace.entries);
        let largest = self
            .namespaces
            .iter_mut()
            .max_by_key(|(name, it)| (it.entries, *name == namespace));
        let Some((_, largest)) = largest else {
            return false;
        };
        let Some(object) = largest
            .objects
            .values_mut()
            .max_by_key(|object| object.entries.len())
        else {
            return false;
        };
        if largest.entries <= neighbours + 1 && object.entries.len() <= own + 1 {
            return false;
        }
        object.drop_one();
        largest.entries -= 1;
        self.dropped += 1;
        true
    }

    /// Ends every back-off. The rates still hold.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.pause.until = self.pause.until.map(|_| now);
        for namespace in self.namespaces.values_mut() {
            namespace.pause.until = namespace.pause.until.map(|_| now);
            for entry in namespace
                .objects
                .values_mut()
                .flat_map(|object| &mut object.entries)
            {
                entry.gap = Duration::ZERO;
            }
        }
    }

    fn forget_what_is_done(&mut self, now: Instant) {
        self.namespaces.retain(|_, namespace| {
            namespace.objects.retain(|_, object| {
                object.entries.retain(|entry| !entry.is_done());
                object.buckets.retain(|_, bucket| bucket.0 > now);
                !object.entries.is_empty() || object.is_busy || !object.buckets.is_empty()
            });
            namespace.entries = namespace
                .objects
                .values()
                .map(|object| object.entries.len())
                .sum();
            !namespace.objects.is_empty()
        });
    }

    /// New Events go before patches. Namespaces take turns, and so do the objects of each.
    pub(super) fn next(&mut self, now: Instant, time: Time) -> Next {
        self.forget_what_is_done(now);
        let mut wake = now + Published::RENEWAL;
        let under_way = self
            .namespaces
            .values()
            .map(|it| it.requests)
            .sum::<usize>();
        // While the server is down, one request at a time finds out whether it is back.
        if self.pause.until.is_some() && under_way > 0 {
            return Next::Wait(wake);
        }
        let start = self
            .bucket
            .allows_at(&TOTAL_RATE, now)
            .max(self.pause.until.unwrap_or(now));
        let mut best = None;
        for (name, namespace) in self
            .namespaces
            .iter()
            .filter(|(_, it)| it.has_room(under_way))
        {
            let start = start.max(namespace.pause.until.unwrap_or(now));
            for (id, object) in namespace
                .objects
                .iter()
                .filter(|(_, object)| !object.is_busy)
            {
                for (index, entry) in object.entries.iter().enumerate() {
                    let is_patch = entry.job.stored > 0;
                    let rate = if is_patch { &PATCH_RATE } else { &OBJECT_RATE };
                    let bucket = object.buckets.get(&entry.job.finding.reason);
                    let allowed = bucket.map_or(now, |it| it.allows_at(rate, now));
                    let due = entry.due().max(allowed).max(start);
                    let candidate = (
                        (is_patch, namespace.turn, object.turn, entry.touched),
                        name,
                        id,
                        index,
                    );
                    if due > now {
                        wake = wake.min(due);
                    } else if best.is_none_or(|best| candidate < best) {
                        best = Some(candidate);
                    }
                }
            }
        }
        let chosen = best.map(|(_, name, id, index)| (name.clone(), id.clone(), index));
        chosen
            .and_then(|(name, id, index)| self.begin(&name, &id, index, now, time))
            .map_or(Next::Wait(wake), Next::Send)
    }

    fn begin(
        &mut self,
        namespace: &str,
        object: &str,
        index: usize,
        now: Instant,
        time: Time,
    ) -> Option<Job> {
        let namespace = self.namespaces.get_mut(namespace)?;
        let object = namespace.objects.get_mut(object)?;
        let job = &mut object.entries.get_mut(index)?.job;
        if job.unsent == 0 {
            (job.unsent, job.last) = (1, time);
        }
        self.turn += 1;
        (namespace.turn, object.turn, object.is_busy) = (self.turn, self.turn, true);
        namespace.requests += 1;
        self.bucket.take(&TOTAL_RATE, now);
        Some(job.clone())
    }

    pub(super) fn finish(&mut self, job: &Job, outcome: &Outcome, now: Instant) {
        let ((namespace, object), key) = (place(&job.finding), job.finding.key());
        let Some(namespace) = self.namespaces.get_mut(&namespace) else {
            return;
        };
        let Some(object) = namespace.objects.get_mut(&object) else {
            return;
        };
        object.is_busy = false;
        namespace.requests -= 1;
        if let Outcome::Outage(error) = outcome {
            return self.pause.extend(error, now);
        }
        self.pause = Pause::default();
        if let Outcome::Refused(error) = outcome {
            return namespace.pause.extend(error, now);
        }
        namespace.pause = Pause::default();
        object
            .buckets
            .entry(job.finding.reason)
            .or_insert(Bucket(now))
            .take(&OBJECT_RATE, now);
        let Some(entry) = object.entries.iter_mut().find(|entry| entry.key == key) else {
            return;
        };
        entry.job.unsent = entry.job.unsent.saturating_sub(job.unsent);
        (entry.touched, entry.gap) = (now, (entry.gap * 2).clamp(SERIES_GAPS.0, SERIES_GAPS.1));
        match outcome {
            Outcome::Stored(count) => entry.job.stored = *count,
            Outcome::Found(count, age) => {
                entry.job.stored = *count;
                entry.touched = now.checked_sub(Published::RENEWAL.min(*age)).unwrap_or(now);
            }
            Outcome::Rejected(_) => self.dropped += 1,
            _ => {}
        }
    }
}

#[cfg(test)]
pub(super) mod tests;
