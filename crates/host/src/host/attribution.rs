//! Gives each socket of a batch its holders, and tells a socket of the kernel's from one that closed or is out of sight.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use portwatch_model::{Holders, LimitKind, Query};
use rustix::thread::CapabilitySet;

use super::{Host, Job, UNREADABLE};
use crate::clock::processor_time;
use crate::holders::{Scope, Search};
use crate::purpose::Purpose;
use crate::reading::Reading;
use crate::sockets::Entry;

impl Host {
    pub(super) fn search(&mut self, entries: impl Iterator<Item = u32>, scope: Scope) -> Search {
        let inodes: Vec<u64> = entries
            .map(u64::from)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let inspector = self.programs.inspector().and_then(|loaded| {
            let note = |why| {
                let detail = format!(
                    "Without eBPF ({why}), holders come from /proc, and a port in the ephemeral range counts as \
                     chosen by its program only if a pod declares it."
                );
                self.limits.note(LimitKind::SocketOptions, detail);
            };
            loaded.map_err(note).ok()
        });
        Search::run(
            &inodes,
            scope,
            self.purpose,
            &self.census,
            inspector,
            &mut self.limits,
        )
    }

    /// The job's sockets whose holders are not known. A blocker's must be right this moment.
    fn unknown(&mut self, job: &Job) -> Vec<Entry> {
        let Some(memory) = job
            .query
            .netns()
            .and_then(|netns| self.memories.get_mut(&netns))
        else {
            return Vec::new();
        };
        let mut is_known = |entry: &Entry| match job.query {
            _ if job.reading.spares(entry) && !memory.cache.has(entry) => true,
            Query::Port(_) => memory.cache.confirms(entry, &self.census),
            _ => memory.cache.knows(entry, &self.census),
        };
        job.reading
            .entries()
            .iter()
            .filter(|entry| !is_known(entry))
            .copied()
            .collect()
    }

    pub(super) fn find_holders(&mut self, jobs: &mut [Job]) {
        let start = processor_time();
        let mut missing: Vec<(Query, Vec<Entry>)> = jobs
            .iter()
            .map(|job| (job.query, self.unknown(job)))
            .collect();
        let searched: Vec<bool> = missing
            .iter()
            .map(|(_, entries)| !entries.is_empty())
            .collect();
        let nearby = missing
            .iter()
            .filter(|(_, it)| !it.is_empty())
            .filter_map(|(query, _)| query.netns())
            .collect();
        if searched.contains(&true) {
            let scope = match self.purpose {
                Purpose::Scan => Scope::All,
                Purpose::Watch => Scope::Nearby {
                    namespaces: &nearby,
                    other_pods: &self.namespaces.pods_other_than(&nearby),
                },
            };
            self.learn(&mut missing, scope);
        }

        // What is left has closed, or has moved to a new process, or is the kernel's own.
        let sees_all =
            missing.iter().any(|(_, entries)| !entries.is_empty()) && self.sees_every_process();
        for (query, entries) in missing
            .iter_mut()
            .filter(|(_, entries)| sees_all && !entries.is_empty())
        {
            let again = self.read(*query);
            let open: HashSet<_> = again
                .entries()
                .iter()
                .map(|entry| (entry.cookie, entry.inode))
                .collect();
            entries.retain(|entry| open.contains(&(entry.cookie, entry.inode)));
        }
        if sees_all {
            self.learn(&mut missing, Scope::Fresh);
        }
        for (query, entries) in &missing {
            let Some(memory) = query
                .netns()
                .and_then(|netns| self.memories.get_mut(&netns))
            else {
                continue;
            };
            for entry in entries {
                memory.cache.learn_unheld(
                    entry,
                    if sees_all && entry.uid == 0 {
                        Holders::Kernel
                    } else {
                        Holders::Unknown
                    },
                );
            }
        }

        let sharers = searched.iter().filter(|&&searched| searched).count().max(1);
        let share = processor_time().saturating_sub(start) / sharers as u32;
        for (job, searched) in jobs.iter_mut().zip(searched) {
            job.cost += if searched { share } else { Duration::ZERO };
            self.trace_samples(job);
        }
    }

    /// Finds who has the few sockets that stand for many connections.
    fn trace_samples(&mut self, job: &mut Job) {
        let inodes = match &job.reading {
            Reading::Connections { sample, .. } => Vec::from_iter(sample.iter().map(|it| it.inode)),
            Reading::Walk { samples, .. } => Vec::from_iter(samples.iter().map(|it| it.inode)),
            _ => return,
        };
        if inodes.is_empty() {
            return;
        }
        let (start, nearby) = (processor_time(), job.query.netns().into_iter().collect());
        self.recount(false, |_| false);
        let scope = Scope::Nearby {
            namespaces: &nearby,
            other_pods: &self.namespaces.pods_other_than(&nearby),
        };
        let search = self.search(inodes.into_iter(), scope);
        match &mut job.reading {
            Reading::Connections { counts, .. } => counts.top = Some(search.commonest()),
            Reading::Walk { walk, samples, .. } => {
                for sample in samples {
                    let pod = search.holder(sample.inode).and_then(|it| it.origin.pod());
                    walk.flows[sample.place].pod = pod.cloned().map(Into::into);
                }
            }
            _ => {}
        }
        job.cost += processor_time().saturating_sub(start);
    }

    /// Searches for these sockets, and leaves those that no process has.
    fn learn(&mut self, missing: &mut [(Query, Vec<Entry>)], scope: Scope) {
        if missing.iter().all(|(_, entries)| entries.is_empty()) {
            return;
        }
        self.recount(false, |_| false);
        let search = self.search(
            missing
                .iter()
                .flat_map(|(_, entries)| entries)
                .map(|entry| entry.inode),
            scope,
        );
        for (query, entries) in missing
            .iter_mut()
            .filter(|(_, entries)| !entries.is_empty())
        {
            if let Some(memory) = query
                .netns()
                .and_then(|netns| self.memories.get_mut(&netns))
            {
                entries.retain(|entry| !memory.cache.learn(entry, &search));
                memory.has_news = true;
            }
        }
    }

    /// Only then is a socket that no process has the kernel's.
    fn sees_every_process(&mut self) -> bool {
        if self.census.refused() > 0 || self.limits.has(UNREADABLE) {
            return false;
        }
        let held = rustix::thread::capabilities(None)
            .map_or(CapabilitySet::empty(), |sets| sets.effective);
        let may_walk = held
            .intersects(CapabilitySet::DAC_READ_SEARCH | CapabilitySet::DAC_OVERRIDE)
            && self.census.member(1).is_some();
        let sees_all = may_walk || matches!(self.programs.inspector(), Some(Ok(_)));
        if !sees_all {
            let detail = "The holders of other users' sockets cannot be identified. Run as root, with DAC_READ_SEARCH.";
            self.limits.note(LimitKind::Privileges, detail);
        }
        sees_all && std::process::id() != 1
    }
}
