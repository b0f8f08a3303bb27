//! What happens to calls on their way to a socket: those that are refused, and those that NAT leads elsewhere.

use std::io::{self, BufReader, ErrorKind};

use portwatch_model::{Answer, AskFlows, Exchange, LimitKind, NetnsId, Query, RefusedCalls};

use super::Host;
use crate::bpf::MAX_REFUSED;
use crate::clock::processor_time;
use crate::conntrack::{self, FlowsByPort};
use crate::process;
use crate::routes::Routes;

impl Host {
    pub(super) fn refusals(&mut self) -> Option<Vec<RefusedCalls>> {
        let why = match self.programs.tracer.as_mut().map(|it| &mut it.refusals) {
            Some(Ok(counter)) => {
                let calls = counter.take();
                if calls.len() >= MAX_REFUSED {
                    let detail = "So many callers are refused in so many namespaces that some are not counted.";
                    self.limits.note(LimitKind::Refusals, detail);
                }
                return Some(calls);
            }
            Some(Err(why)) => why.0.as_str(),
            None => "that needs eBPF",
        };
        let detail = format!("Refused callers are not counted: {why}.");
        self.limits.note(LimitKind::Refusals, detail);
        None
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
            let why = match error.kind() {
                ErrorKind::NotFound => "the kernel has no /proc/net/nf_conntrack".into(),
                _ => format!("/proc/net/nf_conntrack cannot be read ({})", error.kind()),
            };
            let detail = format!("A hostPort that leads to a dead address is not seen: {why}.");
            self.limits.note(LimitKind::Conntrack, detail);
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

    fn read_conntrack(&mut self, netns: NetnsId, wanted: &mut FlowsByPort) -> io::Result<()> {
        let namespace = self
            .namespaces
            .all
            .get(&netns)
            .ok_or(ErrorKind::NotConnected)?;
        let visit = self.visitor.enter(&self.census, netns, &namespace.access)?;
        let table = process::open(&visit.process, "net/nf_conntrack")?;
        let own = visit.addresses().ok_or(ErrorKind::PermissionDenied)?;
        conntrack::read(BufReader::new(table), &own, wanted)?;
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
