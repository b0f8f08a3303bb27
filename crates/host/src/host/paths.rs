//! What happens to calls on their way to a socket: the kernel's counts of them, and those that NAT leads elsewhere.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};

use portwatch_model::{
    Answer, AskFlows, AskLead, CallCounts, Counted, Direction, DropCause, Exchange, LimitKind,
    NetnsId, Network, Query, Sighting,
};

use super::Host;
use crate::bpf::tally::Tallies;
use crate::clock::processor_time;
use crate::conntrack::{self, FlowsByPort};
use crate::process;
use crate::routes::Routes;
use crate::visit::Visit;

impl Host {
    pub(super) fn calls(&mut self) -> Option<CallCounts> {
        let tracer = self.programs.tracer.as_mut();
        let taken = tracer.map_or(Err("that needs eBPF".into()), |it| it.take_calls());
        let counter = self.programs.tracer.iter().flat_map(|it| &it.calls).next();
        let of_drops = counter.and_then(|it| Some(&it.drops.as_ref().err()?.0));
        if let Some(why) = taken.as_ref().err().or(of_drops) {
            let detail = format!("Refused callers are not counted: {why}.");
            self.limits.note(LimitKind::Refusals, detail);
        }
        let Tallies {
            mut counts,
            untracked,
        } = taken.ok()?;
        self.tell_full_conntrack(&mut counts.counted, &untracked);
        self.note_traffic(&counts);
        Some(counts)
    }

    /// What is dropped for want of a conntrack entry differs from a filter's drop only by how full the table is.
    fn tell_full_conntrack(&mut self, counted: &mut [Counted], untracked: &[usize]) {
        let mut is_full = None;
        for &index in untracked {
            let Counted {
                source,
                sighting: Sighting::Dropped { cause, .. },
                ..
            } = &mut counted[index]
            else {
                continue;
            };
            let namespace = self.namespaces.all.get(&source.netns);
            let Some(host) = namespace.filter(|it| it.network == Network::Host) else {
                continue;
            };
            let read = || {
                let visit = self.visitor.enter(&self.census, source.netns, &host.access);
                visit.is_ok_and(|it| conntrack::is_full(|name| it.sysctl(name)))
            };
            if *is_full.get_or_insert_with(read) {
                *cause = DropCause::ConntrackFull;
            }
        }
    }

    /// Calls are what fills an accept queue or the ephemeral range, so they decide which polls may be skipped.
    fn note_traffic(&mut self, counts: &CallCounts) {
        let counted = counts.counted.iter().filter_map(|it| match it.sighting {
            Sighting::Accepted => Some((it.source.netns, Direction::Incoming, it.calls)),
            Sighting::Made { .. } => Some((it.source.netns, Direction::Outgoing, it.calls)),
            Sighting::Dropped { .. } => None,
        });
        for it in &counts.counted {
            if matches!(
                it.sighting,
                Sighting::Dropped {
                    cause: DropCause::BufferFull,
                    ..
                }
            ) && let Some(memory) = self.memories.get_mut(&it.source.netns)
            {
                memory.still.note_change();
            }
        }
        let uncounted = counts.uncounted.iter();
        let uncounted = uncounted.filter_map(|it| Some((it.source.netns, it.direction?, it.count)));
        for (netns, direction, calls) in counted.chain(uncounted) {
            if let Some(memory) = self.memories.get_mut(&netns) {
                memory.still.note_calls(direction, calls);
            }
        }
    }

    /// Answers those of the queries that are about flows. They must all be about one namespace.
    pub(super) fn flows(&mut self, queries: &[Query]) -> Vec<Answer> {
        let asked = queries.iter().filter_map(|&query| match query {
            Query::Flows(query) => Some(query),
            _ => None,
        });
        let Some(AskFlows { netns, .. }) = asked.clone().next() else {
            return Vec::new();
        };
        let mut wanted: FlowsByPort = asked
            .clone()
            .map(|it| ((it.protocol, it.port), Vec::new()))
            .collect();
        let start = processor_time();
        if let Err(error) = self.read_conntrack(netns, &mut wanted) {
            self.note_no_conntrack(&error);
            wanted.clear();
        }
        // The first answer has the cost of the reading.
        let mut cost = processor_time().saturating_sub(start);
        let answer = |query: AskFlows| Answer {
            exchange: Exchange::Flows(query, wanted.remove(&(query.protocol, query.port))),
            cost: std::mem::take(&mut cost),
        };
        asked.map(answer).collect()
    }

    /// The same for the queries about where calls lead.
    pub(super) fn leads(&mut self, queries: &[Query]) -> Vec<Answer> {
        let asked = queries.iter().filter_map(|&query| match query {
            Query::Lead(query) => Some(query),
            _ => None,
        });
        let Some(AskLead { netns, .. }) = asked.clone().next() else {
            return Vec::new();
        };
        let (start, wanted) = (processor_time(), asked.clone().map(|it| it.flow).collect());
        let found = self
            .open_conntrack(netns)
            .and_then(|(_, table)| conntrack::leads(table, &wanted));
        let found = found
            .inspect_err(|error| self.note_no_conntrack(error))
            .ok();
        let mut cost = processor_time().saturating_sub(start);
        let answer = |query: AskLead| Answer {
            exchange: Exchange::Lead(query, found.as_ref().map(|it| it.get(&query.flow).copied())),
            cost: std::mem::take(&mut cost),
        };
        asked.map(answer).collect()
    }

    fn note_no_conntrack(&mut self, error: &io::Error) {
        let why = match error.kind() {
            ErrorKind::NotFound => "the kernel has no /proc/net/nf_conntrack".into(),
            _ => format!("/proc/net/nf_conntrack cannot be read ({})", error.kind()),
        };
        let detail = format!(
            "A hostPort that leads to a dead address is not seen, nor a Service's address that no rule translates: {why}."
        );
        self.limits.note(LimitKind::Conntrack, detail);
    }

    fn open_conntrack(&mut self, netns: NetnsId) -> io::Result<(Visit, BufReader<File>)> {
        let namespace = self
            .namespaces
            .all
            .get(&netns)
            .ok_or(ErrorKind::NotConnected)?;
        let visit = self.visitor.enter(&self.census, netns, &namespace.access)?;
        let table = process::open(&visit.process, "net/nf_conntrack")?;
        Ok((visit, BufReader::new(table)))
    }

    fn read_conntrack(&mut self, netns: NetnsId, wanted: &mut FlowsByPort) -> io::Result<()> {
        let (visit, table) = self.open_conntrack(netns)?;
        let own = visit.addresses().ok_or(ErrorKind::PermissionDenied)?;
        conntrack::read(table, &own, wanted)?;
        if wanted.values().any(|flows| !flows.is_empty()) {
            let text = |file| visit.read(file).unwrap_or_default();
            let routes = Routes::of(&text("net/route"), &text("net/ipv6_route"));
            for flows in wanted.values_mut().flatten() {
                flows.is_on_inner_link = routes.is_on_inner_link(flows.leads_to, flows.called);
            }
        }
        Ok(())
    }
}
