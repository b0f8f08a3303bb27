//! The thread that reads the node and runs the Tracker. It enters other namespaces, so tokio never uses it.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use portwatch_diagnose::{Settings, Tracker};
use portwatch_host::{EbpfMode, Hook, Host, Purpose, clocks};
use portwatch_model::{
    AgentState, Change, Ebpf, Inherited, Limit, Lineage, NodeMap, NodeStats, ObjectKey,
    Observation, PodChange,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{Interval, MissedTickBehavior};

use super::pulse::{self, Pulse};
use crate::linux::log;
use crate::linux::log_queue::fail_soon;
use crate::status::FAILED;

/// By then the agent's start is over.
const SETTLED_AT_SWEEP: u64 = 2;

/// What the main thread tells the watcher.
pub(super) enum Input {
    Pods(Vec<PodChange>),
    Inherited(Inherited),
    Lineage(Lineage),
    /// Another program has the address of `/metrics`.
    OwnPortRefused(SocketAddr),
}

/// What the watcher tells the main thread.
pub(super) enum Output {
    Events(Vec<Change>),
    /// To be read from the API server.
    Workloads(Vec<ObjectKey>),
    /// The first comes once eBPF is settled and the first scan is done.
    State {
        state: Box<(NodeMap, NodeStats)>,
        may_replace_map: bool,
    },
}

/// The main thread's end.
pub(super) struct Watcher {
    inputs: mpsc::Sender<Input>,
    bell: UnixStream,
    outputs: UnboundedReceiver<anyhow::Result<Output>>,
    pulse: Pulse,
    checks: Interval,
    /// Its sender is dropped once eBPF has loaded, or failed to.
    loading: oneshot::Receiver<()>,
}

impl Watcher {
    pub(super) fn start(
        settings: Settings,
        ebpf: EbpfMode,
        hook: Option<Hook>,
    ) -> anyhow::Result<Watcher> {
        let ((inputs, their_inputs), (their_outputs, outputs)) =
            (mpsc::channel(), unbounded_channel());
        let (bell, their_bell) = UnixStream::pair().context("cannot make a socket pair")?;
        bell.set_nonblocking(true)
            .and(their_bell.set_nonblocking(true))
            .context("cannot set up a socket pair")?;
        let (pulse, their_pulse) = Pulse::pair(Instant::now());
        let mut thread = Thread {
            inputs: their_inputs,
            bell: their_bell,
            outputs: their_outputs,
            pulse: their_pulse,
        };
        let (is_loading, loading) = oneshot::channel();
        let work = move || {
            let host = Host::open(Purpose::Watch, ebpf, hook);
            drop(is_loading);
            match host {
                Ok(host) => thread.watch(host, settings),
                Err(error) => drop(thread.outputs.send(Err(error.into()))),
            }
        };
        std::thread::Builder::new()
            .name("watcher".into())
            .spawn(work)
            .context("cannot start a thread")?;
        let mut checks = tokio::time::interval(pulse::CHECK_EVERY + Duration::from_millis(100));
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Watcher {
            inputs,
            bell,
            outputs,
            pulse,
            checks,
            loading,
        })
    }

    /// Gives eBPF a few seconds to load, which takes more memory than anything after it. Call it once.
    pub(super) async fn loaded(&mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(5), &mut self.loading).await;
    }

    pub(super) fn tell(&mut self, input: Input) {
        // If the thread has ended, `next` says why. If the bell is full, it has been rung.
        let _ = self.inputs.send(input);
        let _ = self.bell.write(&[0]);
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> anyhow::Result<Output> {
        loop {
            let output = tokio::select! {
                output = self.outputs.recv() => Some(output),
                _ = self.checks.tick() => None,
            };
            anyhow::ensure!(
                self.pulse.beat(Instant::now()),
                "the thread that reads the node has stalled for two minutes"
            );
            if let Some(output) = output {
                return output.context("the thread that reads the node has ended")?;
            }
        }
    }

    pub(super) fn unread(&mut self) -> impl Iterator<Item = Output> {
        std::iter::from_fn(|| self.outputs.try_recv().ok()).flatten()
    }
}

struct Thread {
    inputs: mpsc::Receiver<Input>,
    bell: UnixStream,
    outputs: UnboundedSender<anyhow::Result<Output>>,
    pulse: Pulse,
}

impl Thread {
    fn watch(&mut self, mut host: Host, settings: Settings) {
        announce(&settings.node, &host.ebpf());
        let mut tracker = Tracker::new(
            Settings {
                has_tracer: host.ebpf().is_on(),
                ..settings
            },
            clocks(),
        );
        let (mut answers, mut told, mut sweeps) = (Vec::new(), Vec::new(), 0);
        while !self.outputs.is_closed() {
            if !self.pulse.beat(Instant::now()) {
                fail_soon();
                let _ = writeln!(
                    std::io::stderr(),
                    "portwatch: the main thread has stalled for two minutes"
                );
                std::process::exit(FAILED.into());
            }
            let observation = Observation {
                answers,
                ..self.news(&mut host)
            };
            let step = tracker.step(clocks(), observation);
            if !step.events.is_empty() {
                let _ = self.outputs.send(Ok(Output::Events(step.events)));
            }
            if !step.workloads.is_empty() {
                let _ = self.outputs.send(Ok(Output::Workloads(step.workloads)));
            }
            step.rulings.iter().for_each(log::ruling);
            step.changes.iter().for_each(log::change);
            if step.has_news && tracker.is_ready() {
                let state = Box::new(state(&host, &tracker));
                tell_limits(&state.0.agent.limits, &mut told);
                if std::mem::replace(&mut sweeps, tracker.sweeps()) != sweeps {
                    tracing::debug!(
                        microseconds = state.1.scan_time.as_micros() as u64,
                        "Swept all namespaces."
                    );
                    portwatch_host::release_memory();
                    if sweeps == SETTLED_AT_SWEEP {
                        portwatch_host::release_code();
                    }
                }
                let _ = self.outputs.send(Ok(Output::State {
                    state,
                    may_replace_map: tracker.may_replace_map(),
                }));
            }
            answers = if step.queries.is_empty() {
                host.wait(self.bell.as_fd(), step.wake.since(clocks().moment));
                Vec::new()
            } else {
                host.answer(&step.queries)
            };
        }
    }

    fn news(&mut self, host: &mut Host) -> Observation {
        let _ = self.bell.read(&mut [0; 256]);
        let mut observation = Observation {
            traces: host.traces(),
            ..Observation::default()
        };
        for input in self.inputs.try_iter() {
            match input {
                Input::Pods(changes) => observation.pods.extend(changes),
                Input::Lineage(lineage) => observation.lineages.push(lineage),
                Input::OwnPortRefused(address) => {
                    observation.traces.extend(host.own_failure(address))
                }
                Input::Inherited(inherited) => observation.inherited = Some(inherited),
            }
        }
        observation
    }
}

fn state(host: &Host, tracker: &Tracker) -> (NodeMap, NodeStats) {
    let agent = AgentState {
        version: env!("CARGO_PKG_VERSION").into(),
        ebpf: host.ebpf(),
        limits: host.limits(),
        misses_listeners: !host.knows_host_network(),
    };
    let (counts, stats) = (host.counts(), tracker.stats());
    let reports_dropped = stats.reports_dropped + counts.dropped;
    (
        tracker.map(agent),
        NodeStats {
            bind_failures: counts.failures,
            reports_dropped,
            probes_missed: counts.missed,
            ..stats
        },
    )
}

fn announce(node: &str, ebpf: &Ebpf) {
    let (version, state) = (env!("CARGO_PKG_VERSION"), ebpf.as_str());
    let without =
        "Failed binds are not traced: conflicts are inferred from crashes and declared ports.";
    match ebpf {
        Ebpf::Fexit | Ebpf::Kprobe | Ebpf::Tracepoint => {
            tracing::info!(version, ebpf = state, "Watching {node}.")
        }
        Ebpf::Disabled => tracing::info!(
            version,
            ebpf = state,
            "Watching {node} with --ebpf=off. {without}"
        ),
        Ebpf::Unavailable(why) => {
            tracing::warn!(
                version,
                ebpf = state,
                "Watching {node} without eBPF: {why}. {without}"
            )
        }
    }
}

fn tell_limits(limits: &[Limit], told: &mut Vec<Limit>) {
    for limit in limits.iter().filter(|limit| !told.contains(limit)) {
        let (kind, detail) = (limit.kind.as_str(), &limit.detail);
        if limit.kind.is_optional() {
            tracing::info!(limit = kind, "{detail}");
        } else {
            tracing::warn!(limit = kind, "{detail}");
        }
    }
    limits.clone_into(told);
}
