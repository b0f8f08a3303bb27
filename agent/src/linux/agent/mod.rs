//! `portwatch agent`: the main thread, which does all that touches the network.

mod pulse;
mod watcher;

use std::time::{Duration, Instant};

use anyhow::Context;
use portwatch_cluster::{Cluster, LineageReader, MapWriter, Publisher, Reporter, Watch};
use portwatch_diagnose::Settings;
use portwatch_model::{NodeMap, NodeStats, PodChange};
use portwatch_telemetry::{Dropped, Role, Telemetry};
use tokio::signal::unix::{SignalKind, signal};

use self::watcher::{Input, Output, Watcher};
use crate::linux::log_queue::LogQueue;
use crate::linux::settings::{Common, HookChoice, Node, Switch};

/// Leaves room within the 2 s in which the agent is to be gone.
const FLUSH: Duration = Duration::from_millis(1500);
/// More than the findings that can open at once.
const WAITING_LINES: usize = 2000;

/// The flags of `agent`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    node: Node,
    /// How the tracer sees failed binds; "auto" takes the first of the others that works
    #[arg(
        long,
        env = "PORTWATCH_EBPF_HOOK",
        value_name = "HOOK",
        default_value = "auto"
    )]
    ebpf_hook: HookChoice,
    /// Put an Event on the Node when its host ports change, at most once a minute
    #[arg(long, env = "PORTWATCH_MAP_EVENTS")]
    map_events: bool,
    /// Export metrics for listeners on the pod network too
    #[arg(long, env = "PORTWATCH_POD_LISTENERS")]
    pod_listeners: bool,
    /// With "off", keep who calls whom out of the PortMap
    #[arg(long, env = "PORTWATCH_PEERS", default_value = "on")]
    peers: Switch,
    #[command(flatten)]
    common: Common,
}

/// Where findings, the map and the figures go.
struct Outlets {
    cluster: Option<Cluster>,
    events: Option<Publisher>,
    port_map: Option<MapWriter>,
    lineages: Option<LineageReader>,
    telemetry: Telemetry,
    log: LogQueue,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    portwatch_host::keep_heap_small();
    let Args { common, .. } = &args;
    let log = common.start_logging(WAITING_LINES);
    common.ready.clear()?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;
    let node = args.node.name()?;
    let cluster =
        portwatch_cluster::connect(common.api_server.as_deref(), common.kubeconfig.as_deref())
            .await?;
    let telemetry = Telemetry::start(Role::Agent { node: node.clone() }, common.metrics_listen)?;
    if cluster.is_none() {
        tracing::info!(
            "No cluster is configured, so findings go to the log and the metrics alone."
        );
    }
    let writable = cluster.as_ref().filter(|_| common.events == Switch::On);
    let settings = Settings {
        node: node.clone(),
        node_ports: common.rules.node_port_range,
        silence: common.rules.silence(),
        has_cluster: cluster.is_some(),
        has_port_map: cluster.is_some(),
        has_tracer: false,
        map_events: args.map_events,
        pod_listeners: args.pod_listeners,
        peers: args.peers == Switch::On && writable.is_some(),
    };
    let mut watcher = Watcher::start(settings, args.node.ebpf(), args.ebpf_hook.hook())?;
    // The first list of pods is not to be in memory beside the kernel's types.
    tokio::select! {
        () = watcher.loaded() => {}
        _ = terminate.recv() => return Ok(()),
        _ = interrupt.recv() => return Ok(()),
    }
    let mut pods = cluster.as_ref().map(|cluster| cluster.watch_pods(&node));
    let mut outlets = Outlets {
        events: writable
            .map(|cluster| cluster.publish_events(Reporter::Agent, &node, common.redact)),
        port_map: cluster.as_ref().map(|cluster| match common.events {
            Switch::On => cluster.write_port_map(&node),
            Switch::Off => cluster.inherit_port_map(&node),
        }),
        lineages: cluster.as_ref().map(Cluster::read_lineages),
        cluster,
        telemetry,
        log,
    };
    let mut is_ready = false;
    loop {
        let inherited = async { Some(outlets.port_map.as_mut()?.inherited().await) };
        let lineage = async { Some(outlets.lineages.as_mut()?.next().await) };
        tokio::select! {
            output = watcher.next() => {
                let output = output?;
                if !is_ready && matches!(output, Output::State { .. }) {
                    common.ready.set()?;
                    is_ready = true;
                }
                outlets.take(output);
            }
            Some(changes) = pod_changes(pods.as_mut()) => watcher.tell(Input::Pods(changes)),
            Some(left_open) = inherited => watcher.tell(Input::Inherited(left_open)),
            Some(lineage) = lineage => watcher.tell(Input::Lineage(lineage)),
            address = outlets.telemetry.port_refused() => watcher.tell(Input::OwnPortRefused(address)),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    watcher.unread().for_each(|output| outlets.take(output));
    outlets.flush().await;
    Ok(())
}

async fn pod_changes(watch: Option<&mut Watch<PodChange>>) -> Option<Vec<PodChange>> {
    let watch = watch?;
    let first = watch.next().await;
    Some(
        [first]
            .into_iter()
            .chain(std::iter::from_fn(|| watch.try_next()))
            .collect(),
    )
}

impl Outlets {
    fn take(&mut self, output: Output) {
        match output {
            Output::Events(changes) => {
                self.events
                    .iter()
                    .for_each(|events| changes.iter().for_each(|change| events.record(change)));
            }
            Output::Workloads(wanted) => {
                if let Some(lineages) = &self.lineages {
                    wanted.into_iter().for_each(|it| lineages.ask(it));
                }
            }
            Output::State {
                state,
                may_replace_map,
            } => self.show(state.0, &state.1, may_replace_map),
        }
    }

    fn show(&mut self, mut map: NodeMap, stats: &NodeStats, may_replace_map: bool) {
        map.agent
            .limits
            .extend(self.cluster.iter().flat_map(Cluster::limits));
        let dropped = Dropped {
            events: self.events.as_ref().map_or(0, Publisher::dropped),
            log_lines: self.log.dropped(),
        };
        self.telemetry.show_node(&map, stats, dropped);
        if let Some(writer) = self.port_map.as_ref().filter(|_| may_replace_map) {
            writer.show(map);
        }
    }

    async fn flush(self) {
        let deadline = Instant::now() + FLUSH;
        let events = futures::future::OptionFuture::from(
            self.events.as_ref().map(|events| events.flush(deadline)),
        );
        let map =
            futures::future::OptionFuture::from(self.port_map.map(|map| map.finish(deadline)));
        tokio::join!(events, map, self.telemetry.shutdown(FLUSH));
    }
}
