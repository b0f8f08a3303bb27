//! Names the record's logs after their pods, and makes the map's part of it.

use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    CallLog, Caller, Calls, Direction, FailingCall, Lease, LogOwner, ObjectRef, Owner, Pod,
    Program, Remote, Time,
};

use super::record::{Identity, Log, Who};
use super::{Namespace, NodeView, is_sandboxed};
use crate::facts::ownership::call_party;

/// The summary is made anew this often, and at once where there is news.
const SUMMARY_LIFE: Duration = Duration::from_secs(29);

/// Whom a log's calls count for in the metrics.
pub(super) fn counts_for(who: &Who, log: &Log, node: &str) -> Owner {
    match (&log.identity, who.pod()) {
        (Some(Identity { party, .. }), _) => Owner::Object(party.object()),
        (None, Some(uid)) => Owner::UnlistedPod {
            uid: uid.clone(),
            container_id: None,
            program: Program::default(),
        },
        (None, None) => Owner::Object(ObjectRef::node(node)),
    }
}

fn identity(pod: &Pod) -> (Identity, Vec<Lease>) {
    let identity = Identity {
        party: call_party(pod).into(),
        pod: pod.id.name.clone(),
        labels: Some(pod.id.labels.clone()),
        host_network: pod.host_network,
    };
    let lease = |ip: &_| Lease {
        ip: *ip,
        from: pod.created.whole_seconds(),
        until: None,
    };
    let own = pod.ips.iter().filter(|_| !pod.host_network);
    (identity, own.map(lease).collect())
}

/// When a finished pod's last container ended.
fn finished_at(pod: &Pod) -> Option<Time> {
    let runs = pod.containers.iter().filter_map(|it| it.last_run.as_ref());
    runs.map(|it| it.finished).max().filter(|_| pod.finished)
}

impl NodeView {
    /// Names the log of a pod that has none yet. It may have come and gone since the last reading.
    pub(super) fn meet(&mut self, who: &Who) {
        let Some(uid) = who.pod().filter(|_| !self.record.logs.contains_key(who)) else {
            return;
        };
        if let Some(pod) = self
            .pods
            .get(uid)
            .or_else(|| Some(self.pods.departed(uid)?.0))
        {
            let (identity, leases) = identity(pod);
            self.record.identify(who, identity, leases, self.now.moment);
        }
    }

    /// Gives each pod that has started a log.
    pub(crate) fn follow_pods(&mut self) {
        self.watch.has_pod_news = true;
        for pod in self
            .pods
            .all()
            .filter(|it| !it.finished && !it.ips.is_empty())
        {
            let (who, (identity, leases)) = (Who::Pod(pod.id.uid.clone().into()), identity(pod));
            self.record
                .identify(&who, identity, leases, self.now.moment);
        }
    }

    /// Moves the logs of the pods that have left to their workloads'.
    fn note_departures(&mut self) {
        let named = self
            .record
            .logs
            .iter()
            .filter(|(_, log)| log.identity.is_some());
        let left = named.filter_map(|(who, _)| {
            let uid = who.pod()?;
            let left = match (self.pods.get(uid), self.pods.departed(uid)) {
                (Some(pod), _) if !pod.finished => return None,
                // A static pod runs on while its mirror is made again.
                (_, Some((pod, _))) if pod.id.is_static => return None,
                (Some(pod), _) => finished_at(pod),
                (_, Some((pod, at))) => finished_at(pod).or(Some(self.now.at(at).time)),
                (None, None) => None,
            };
            Some((who.clone(), left.unwrap_or(self.now.time)))
        });
        let left = Vec::from_iter(left);
        for (who, at) in &left {
            self.record.depart(who, at.whole_seconds());
        }
        if !left.is_empty() {
            self.record.fit_departed();
        }
    }

    /// Takes over the last agent's calls.
    pub(crate) fn recall_calls(&mut self, stored: &Calls, failing: &[FailingCall]) {
        if !self.record.keeps_rows {
            return;
        }
        self.watch.resume(stored);
        for log in &stored.logs {
            let is_it = |pod: &&Pod| {
                let was_there = pod.created.whole_seconds() <= stored.read && !pod.finished;
                was_there
                    && log.owner.namespace() == Some(&pod.id.namespace)
                    && log.owner.pod() == Some(&pod.id.name)
            };
            let who = match log.owner {
                LogOwner::Node => Some(Who::Node),
                _ => self
                    .pods
                    .all()
                    .find(is_it)
                    .map(|it| Who::Pod(it.id.uid.clone().into())),
            };
            who.iter().for_each(|who| self.meet(who));
            self.record.recall(who, log, stored.read, self.now);
        }
        let is_here = |call: &&FailingCall| {
            call.pod
                .as_ref()
                .is_none_or(|it| self.pods.get(&it.uid).is_some())
        };
        for call in failing.iter().filter(is_here) {
            self.record.recall_failing(call, self.now);
        }
        for (whose, until) in stored.cuts.iter() {
            self.record.cuts.add(whose.clone(), until);
        }
        self.record.fit_departed();
        self.record.fit(self.now);
    }

    /// Whether connections there may have been made unseen, and have yet to be found.
    pub(crate) fn lacks_walk(&self, namespace: &Namespace) -> bool {
        namespace.walk.done.is_none() && (self.watch.is_sample || namespace.appeared.is_none())
    }

    fn is_unread(&self, who: &Who) -> bool {
        let Some(pod) = who.pod().and_then(|uid| self.pods.get(uid)) else {
            return *who == Who::Node && self.host().is_none_or(|it| self.lacks_walk(it));
        };
        let mut starts = pod.containers.iter().filter_map(|it| it.running_since);
        let is_old = starts.any(|it| it < self.watch.started.time.whole_seconds());
        let namespace = self.namespace_of(pod);
        is_sandboxed(pod)
            || namespace.map_or(is_old || self.watch.is_sample, |it| self.lacks_walk(it))
    }

    fn shown(&self, who: &Who, log: &Log) -> Option<CallLog> {
        let owner = match (who, &log.identity) {
            (Who::Node, _) => LogOwner::Node,
            (Who::Pod(_), it) => {
                let it = it.as_ref()?;
                LogOwner::Pod((*it.party).clone(), it.pod.clone())
            }
            (Who::Departed(party), _) => LogOwner::Departed((**party).clone()),
        };
        let of_caller = |remote: Remote| match remote.address() {
            Some(ip) if self.addresses.contains(&ip) => Remote::One(Caller::Node),
            Some(ip) if who.pod().is_some() && log.leases.iter().any(|it| it.ip == ip) => {
                Remote::One(Caller::Within)
            }
            _ => remote,
        };
        Some(CallLog {
            owner,
            labels: log.identity.as_ref().and_then(|it| it.labels.clone()),
            host_network: log.identity.as_ref().is_some_and(|it| it.host_network),
            has_nat: log.has_nat,
            is_unread: self.is_unread(who),
            leases: log.leases.clone(),
            incoming: log.rows(Direction::Incoming).list(of_caller),
            outgoing: log.rows(Direction::Outgoing).list(|it| it),
        })
    }

    /// Ends what is over, and makes the summary anew if it is due.
    pub(crate) fn summarise_calls(&mut self) {
        let has_pod_news = std::mem::take(&mut self.watch.has_pod_news);
        let summary = self.watch.summary.as_ref();
        let is_old = summary.is_none_or(|(_, made)| self.now.moment.since(*made) >= SUMMARY_LIFE);
        let is_current = |view: &NodeView| {
            let summary = view.watch.summary.as_ref();
            summary.is_some_and(|(it, _)| it.revision == view.record.revision)
        };
        if !is_old && !has_pod_news && is_current(self) {
            return;
        }
        self.note_departures();
        if is_old {
            let runs = |who: &Who| who.pod().is_some_and(|uid| self.by_pod.contains_key(uid));
            self.record.forget_old(runs, self.now);
        } else if is_current(self) {
            return;
        }
        self.record.log(&Who::Node, self.now.moment);
        for (who, log) in &mut self.record.logs {
            let netns = who.pod().and_then(|uid| self.by_pod.get(uid));
            log.has_nat |= netns
                .and_then(|it| self.namespaces.get(it))
                .is_some_and(|it| it.has_nat);
        }
        self.watch.summary = Some((Arc::new(self.summary()), self.now.moment));
    }

    fn summary(&self) -> Calls {
        let logs = self.record.logs.iter().filter(|_| self.record.keeps_rows);
        let mut logs = Vec::from_iter(logs.filter_map(|(who, log)| self.shown(who, log)));
        logs.sort_by(|a, b| a.owner.cmp(&b.owner));
        let walks = self.namespaces.values().filter_map(|it| it.walk.done);
        let read = match walks.min() {
            Some(oldest) if self.watch.is_sample => self.now.at(oldest).time,
            _ => self.watch.read,
        };
        let since = self.watch.since.max(read.before(Calls::SPAN));
        let pauses = self.watch.pauses.iter().filter(|it| it.until > since);
        Calls {
            since: self.watch.since.whole_seconds(),
            read: read.whole_seconds(),
            is_sample: self.watch.is_sample,
            pauses: pauses.copied().collect(),
            logs,
            cuts: self.record.cuts.clone(),
            revision: self.record.revision,
        }
    }

    /// None where the map is to have none.
    pub(crate) fn calls(&self) -> Option<Arc<Calls>> {
        let (summary, _) = self
            .watch
            .summary
            .as_ref()
            .filter(|_| self.record.keeps_rows)?;
        Some(summary.clone())
    }
}
