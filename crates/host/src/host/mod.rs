//! Answers queries in batches: first each namespace is read, then one search finds all the new sockets' holders.

mod attribution;
mod paths;
mod unix;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use portwatch_model::{
    Address, Answer, Ask, Attempt, BindError, Depth, Detail, Ebpf, Exchange, FailedBind, Launch,
    Limit, LimitKind, NamespaceList, NetnsId, Network, Options, Port, Protocol, Query, Trace,
};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::Error;
use crate::bpf::{Counts, EbpfMode, Hook, Programs};
use crate::census::{Census, Member};
use crate::clock::{clocks, processor_time};
use crate::limits::Limits;
use crate::namespaces::{Access, Namespaces};
use crate::own_nat::OwnNat;
use crate::pod_names::pod_names;
use crate::process::ProcessDir;
use crate::provenance::provenance;
use crate::purpose::Purpose;
use crate::reading::{Memory, Reader, Reading};
use crate::visit::Visitor;

const UNREADABLE: &str = "Some processes cannot be read, so their network namespaces and the holders of their sockets \
                          may be missing. Run as root, with the capabilities SYS_PTRACE and DAC_READ_SEARCH.";

/// A Linux machine, which answers queries.
pub struct Host {
    purpose: Purpose,
    visitor: Visitor,
    census: Census,
    namespaces: Namespaces,
    memories: BTreeMap<NetnsId, Memory>,
    programs: Programs,
    limits: Limits,
}

/// A query on its way to an answer.
struct Job {
    query: Query,
    reading: Reading,
    cost: Duration,
}

impl Host {
    /// `hook` is for the tracer of a watch. None is the cheapest that works.
    pub fn open(purpose: Purpose, ebpf: EbpfMode, hook: Option<Hook>) -> Result<Host, Error> {
        let mut programs = match (ebpf, purpose) {
            (EbpfMode::Off, _) => Programs::none(),
            (_, Purpose::Scan) => Programs::for_one_scan(),
            (_, Purpose::Watch) => Programs::for_watching(hook),
        };
        if ebpf == EbpfMode::On {
            if let Ebpf::Unavailable(why) = programs.state {
                return Err(Error::Ebpf(why));
            }
            programs
                .inspector()
                .transpose()
                .map_err(|why| Error::Ebpf(why.into()))?;
        }
        OwnNat::make_room();
        let visitor = Visitor::new()?;
        let (census, namespaces) = (Census::open()?, Namespaces::new(visitor.home_id));
        Ok(Host {
            purpose,
            visitor,
            census,
            namespaces,
            memories: BTreeMap::new(),
            programs,
            limits: Limits::default(),
        })
    }

    /// The tracer's state.
    pub fn ebpf(&self) -> Ebpf {
        self.programs.state.clone()
    }

    /// Returns when there are traces, when `other` is readable, or after `timeout`.
    pub fn wait(&self, other: BorrowedFd, timeout: Duration) {
        let bells = self
            .programs
            .tracer
            .iter()
            .map(|tracer| tracer.bell())
            .chain([other]);
        let mut bells: Vec<_> = bells
            .map(|bell| PollFd::from_borrowed_fd(bell, PollFlags::IN))
            .collect();
        // A signal ends the wait early, which does no harm.
        let _ = rustix::event::poll(&mut bells, Timespec::try_from(timeout).ok().as_ref());
    }

    pub fn traces(&mut self) -> Vec<Trace> {
        self.programs
            .tracer
            .as_mut()
            .map(|tracer| tracer.traces())
            .unwrap_or_default()
    }

    /// The trace of a `bind()` of this very process that found its port in use. None where the tracer reports it.
    pub fn own_failure(&self, address: SocketAddr) -> Option<Trace> {
        if self.programs.tracer.is_some() {
            return None;
        }
        let pid = std::process::id();
        let own = ProcessDir::open(&self.census.proc, pid).ok()?;
        Some(Trace::Failed(FailedBind {
            at: clocks().moment,
            error: BindError::InUse,
            netns: self.visitor.home_id,
            process: own.describe(pid, &self.census.init_cgroups).ok()?,
            launch: Launch::Ordinary,
            executable_inode: None,
            attempt: Attempt {
                protocol: Protocol::Tcp,
                address: Address::new(address.ip(), false),
                port: Port::new(address.port()),
                inode: 0,
                device: 0,
                uid: rustix::process::geteuid().as_raw(),
                options: Options {
                    fixed: true,
                    reuse_addr: true,
                    ..Options::default()
                },
            },
            transparent: false,
            neighbour: None,
        }))
    }

    pub fn counts(&self) -> Counts {
        self.programs
            .tracer
            .as_ref()
            .map(|tracer| tracer.counts())
            .unwrap_or_default()
    }

    pub fn limits(&self) -> Vec<Limit> {
        self.limits.current()
    }

    /// Whether it is sure which network namespace is the node's: that of the node's own first process.
    pub fn knows_host_network(&self) -> bool {
        std::process::id() != 1
            && self
                .census
                .member(1)
                .is_some_and(|init| init.netns.is_some())
    }

    pub fn ask<Q: Ask>(&mut self, query: Q) -> Option<Q::Reply> {
        Q::reply_in(self.answer(&[query.into()]).pop()?.exchange)
    }

    pub fn answer(&mut self, queries: &[Query]) -> Vec<Answer> {
        let mut jobs = Vec::with_capacity(queries.len());
        let mut of_flows = self.flows(queries);
        of_flows.extend(self.leads(queries));
        let mut used = processor_time();
        for &query in queries
            .iter()
            .filter(|it| !matches!(it, Query::Flows(_) | Query::Lead(_)))
        {
            let reading = self.read(query);
            let start = std::mem::replace(&mut used, processor_time());
            jobs.push(Job {
                query,
                reading,
                cost: used.saturating_sub(start),
            });
        }
        self.go_home();
        self.find_holders(&mut jobs);
        self.go_home();
        // A reply about listeners makes the cache forget every other socket.
        jobs.sort_by_key(|job| matches!(job.query, Query::Listeners(_)));
        let finish = |job: Job| {
            let exchange = match (
                job.query
                    .netns()
                    .and_then(|netns| self.memories.get_mut(&netns)),
                job.reading,
            ) {
                (Some(memory), reading) => reading.finish(memory),
                (None, Reading::Done(exchange)) => exchange,
                (None, _) => job.query.unanswered(),
            };
            Answer {
                exchange,
                cost: job.cost,
            }
        };
        jobs.into_iter().map(finish).chain(of_flows).collect()
    }

    fn go_home(&mut self) {
        if let Err(error) = self.visitor.go_home() {
            self.limits.note(
                LimitKind::Privileges,
                format!("The agent cannot return to its own network namespace: {error}."),
            );
        }
    }

    fn recount(&mut self, thorough: bool, doubt: impl Fn(&Member) -> bool) {
        if let Err(error) = self.census.count(|member| thorough || doubt(member)) {
            return self.limits.note(
                LimitKind::Privileges,
                format!("/proc cannot be listed: {error}."),
            );
        }
        self.namespaces.update(&self.census, thorough);
        let all = &self.namespaces.all;
        self.memories.retain(|id, memory| {
            all.get(id)
                .is_some_and(|namespace| namespace.network == memory.network)
        });
        if self.census.refused() > 0 {
            self.limits.note(LimitKind::Privileges, UNREADABLE);
        }
        if std::process::id() == 1 {
            self.limits.note(
                LimitKind::Privileges,
                "Only this container's processes are in sight. Run with hostPID.",
            );
        }
    }

    fn read(&mut self, query: Query) -> Reading {
        let exchange = match query {
            Query::Namespaces(it) => Exchange::Namespaces(it, Some(self.list_namespaces(it.depth))),
            Query::PodNames(it) => Exchange::PodNames(it, Some(pod_names())),
            Query::Provenance(it) => {
                // A new thread would keep alive the namespace that this one is in.
                self.go_home();
                Exchange::Provenance(it, provenance(it.pid))
            }
            Query::Calls(it) => Exchange::Calls(it, self.calls()),
            Query::UnixHolder(it) => Exchange::UnixHolder(it, self.unix_holder(it)),
            Query::Containers(it) => {
                self.recount(false, |_| false);
                Exchange::Containers(it, Some(Namespaces::containers(&self.census, it.netns)))
            }
            _ => return self.read_sockets(query),
        };
        Reading::Done(exchange)
    }

    fn read_sockets(&mut self, query: Query) -> Reading {
        let netns = query.netns().unwrap_or(self.visitor.home_id);
        // A bind can fail a millisecond after its pod was made.
        let network = self
            .namespaces
            .all
            .get(&netns)
            .map(|namespace| &namespace.network);
        if !matches!(query, Query::Listeners(_))
            && matches!(network, Some(Network::Other | Network::Vacant))
        {
            self.recount(false, |member| member.netns == Some(netns));
        }
        let is_gone = |result: &io::Result<Reading>| {
            result
                .as_ref()
                .is_err_and(|it| it.kind() == ErrorKind::NotFound)
        };
        let mut result = self.read_inside(netns, query);
        let is_known = self.namespaces.all.contains_key(&netns);
        if is_gone(&result) && (is_known || !matches!(query, Query::Listeners(_))) {
            self.recount(false, |member| member.netns == Some(netns));
            result = self.read_inside(netns, query);
        }
        if is_gone(&result) && matches!(query, Query::Port(_)) {
            self.recount(true, |_| true);
            result = self.read_inside(netns, query);
        }
        result.unwrap_or_else(|error| {
            match error.kind() {
                ErrorKind::NotFound => {}
                ErrorKind::PermissionDenied => self.note_no_entry(),
                _ if error.raw_os_error() == Some(libc::ESRCH) => {}
                _ => self.limits.note(
                    LimitKind::SockDiag,
                    format!("A network namespace's sockets cannot be read: {error}."),
                ),
            }
            Reading::Done(query.unanswered())
        })
    }

    fn note_no_entry(&mut self) {
        let detail = "Other network namespaces cannot be entered, so they are read from /proc/PID/net, without their \
                      sysctls. Run as root, with the capability SYS_ADMIN.";
        self.limits.note(LimitKind::Privileges, detail);
    }

    fn list_namespaces(&mut self, depth: Depth) -> NamespaceList {
        let changed = self
            .programs
            .tracer
            .as_mut()
            .map(|tracer| tracer.changed())
            .unwrap_or_default();
        let is_new = |netns: &NetnsId| !self.namespaces.all.contains_key(netns);
        let movers: HashSet<u32> = changed
            .iter()
            .filter(|(netns, pid)| is_new(netns) && **pid != 0)
            .map(|(_, &pid)| pid)
            .collect();
        let thorough = depth == Depth::All;
        let counter = self
            .programs
            .tracer
            .as_mut()
            .and_then(|it| it.calls.as_mut().ok());
        let may_have_new_pod = counter.is_none_or(|it| std::mem::take(&mut it.has_new_pod));
        if depth != Depth::Hinted || !movers.is_empty() || may_have_new_pod {
            self.recount(thorough, |member| movers.contains(&member.process_id.pid));
        }
        for netns in changed.keys() {
            self.memories.entry(*netns).and_modify(Memory::note_change);
        }
        for memory in self
            .memories
            .values_mut()
            .filter(|memory| thorough && memory.network == Network::Host)
        {
            memory.cache.doubt_processes();
        }
        let all = self
            .namespaces
            .all
            .iter()
            .map(|(&id, namespace)| (id, namespace.network.clone()))
            .collect();
        NamespaceList {
            all,
            changed: changed.into_keys().collect(),
        }
    }

    fn read_inside(&mut self, netns: NetnsId, query: Query) -> io::Result<Reading> {
        let namespace = self
            .namespaces
            .all
            .get(&netns)
            .ok_or(ErrorKind::NotFound)?
            .clone();
        let member = match namespace.access {
            Access::Home => Some(std::process::id()),
            Access::Process(process_id) => self.census.has(process_id).then_some(process_id.pid),
            Access::Mount(_) => None,
        };
        if let (Query::Listeners(query), Some(pid)) = (query, member)
            && query.detail == Detail::Changes
            && self
                .programs
                .tracer
                .as_ref()
                .is_some_and(|it| it.calls.is_ok())
            && let Some(reply) = self
                .memories
                .get_mut(&netns)
                .and_then(|it| it.if_still(&self.census, pid, query.room))
        {
            return Ok(Reading::Done(Exchange::Listeners(query, Some(reply))));
        }
        let visit = self.visitor.enter(&self.census, netns, &namespace.access)?;
        if !visit.is_inside {
            self.note_no_entry();
        }
        let wants_options = self.purpose == Purpose::Watch && matches!(query, Query::Port(_));
        let inspector = wants_options
            .then(|| self.programs.inspector()?.ok())
            .flatten();
        let memory = self
            .memories
            .entry(netns)
            .or_insert_with(|| Memory::new(namespace.network));
        Reader {
            visit: &visit,
            memory,
            limits: &mut self.limits,
            inspector,
            purpose: self.purpose,
        }
        .read(query)
    }
}
