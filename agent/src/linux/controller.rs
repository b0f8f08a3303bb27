//! `portwatch controller`

use std::time::Duration;

use anyhow::Context;
use futures::future::OptionFuture;
use portwatch_cluster::{Cluster, LogWriter, Publisher, Reporter, connect};
use portwatch_diagnose::answers::agents_wanted;
use portwatch_diagnose::{Judge, lost_without_maps};
use portwatch_model::cluster::{Aspect, ClusterView, Touched};
use portwatch_telemetry::{ClusterState, Dropped, Role, Telemetry};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::linux::log;
use crate::linux::log_queue::LogQueue;
use crate::linux::settings::{Common, Switch};

/// Changes that come together are judged together. In a large cluster the pause grows to 20 times the work, up to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
/// With no change, time alone makes a Pending pod overdue, a Service settled or a map stale.
const WHILE_WAITING: Duration = Duration::from_secs(2);
const WHILE_QUIET: Duration = Duration::from_secs(10);
const FAREWELL: Duration = Duration::from_millis(1200);
/// One for each finding that can wait for its Event.
const WAITING_LINES: usize = 20_000;

/// The flags of `controller`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    common: Common,
    /// This controller's name in its Events [default: $HOSTNAME]
    #[arg(long, env = "PORTWATCH_POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,
}

struct Controller {
    judge: Judge,
    finding_log: Option<LogWriter>,
    publisher: Option<Publisher>,
    telemetry: Telemetry,
    log: LogQueue,
    agents_wanted: Option<usize>,
}

pub(crate) async fn run(Args { common, pod_name }: Args) -> anyhow::Result<()> {
    let log = common.start_logging(WAITING_LINES);
    common.ready.clear()?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;
    let cluster = connect(common.api_server.as_deref(), common.kubeconfig.as_deref()).await?;
    let cluster =
        cluster.context("the controller needs a cluster: run it in a pod, or give --kubeconfig")?;
    let name = pod_name
        .or_else(|| std::env::var("HOSTNAME").ok())
        .filter(|name| !name.is_empty());
    let name = name.as_deref().unwrap_or("controller");
    let mut controller = Controller {
        judge: Judge::new(common.rules.silence()),
        finding_log: (common.events == Switch::On).then(|| cluster.write_finding_log()),
        publisher: (common.events == Switch::On)
            .then(|| cluster.publish_events(Reporter::Controller, name, common.redact)),
        telemetry: Telemetry::start(Role::Controller, common.metrics_listen)?,
        log,
        agents_wanted: None,
    };
    let is_trial = common.events == Switch::Off;
    if is_trial {
        tracing::warn!(
            "This is a trial, with no PortMaps. HostPortBlocked is judged by the pods' specs. These cannot be judged: {}.",
            Vec::from_iter(lost_without_maps()).join("; ")
        );
    }
    let mut mirror = cluster.mirror(is_trial);
    let (mut earliest, mut due, mut is_ready) = (Instant::now(), Instant::now(), false);
    loop {
        let inherited = async { Some(controller.finding_log.as_mut()?.inherited().await) };
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            Some(log) = inherited => {
                controller.judge.inherit(log, cluster.now());
                due = due.min(earliest);
            }
            () = mirror.changed() => due = due.min(earliest),
            () = sleep_until(due) => {
                let (mut began, mut wait) = (Instant::now(), WHILE_QUIET);
                let view = mirror.view();
                let is_judging = view.is_some();
                if let Some((view, touched)) = view {
                    controller.find(&cluster, view, touched, &mut began).await;
                    wait = controller.judge(view);
                    mirror.want_selections(controller.judge.wanted_selections());
                    if controller.judge.has_judged_accepted_calls() {
                        mirror.thin_calls();
                    }
                }
                controller.show_metrics(is_judging);
                earliest = Instant::now() + (began.elapsed() * 20).clamp(PAUSES.0, PAUSES.1);
                due = earliest.max(began + wait);
                if !is_ready && mirror.has_started() {
                    is_ready = true;
                    common.ready.set()?;
                    tracing::info!("The controller is ready.");
                }
            }
        }
    }
    let flush = async {
        if let Some(publisher) = &controller.publisher {
            publisher.flush(Instant::now() + FAREWELL).await;
        }
    };
    let last_log = OptionFuture::from(
        controller
            .finding_log
            .take()
            .map(|it| it.finish(Instant::now() + FAREWELL)),
    );
    tokio::join!(flush, last_log, controller.telemetry.shutdown(FAREWELL));
    Ok(())
}

impl Controller {
    /// `began` moves past any wait for the API server, which is no work.
    async fn find(
        &mut self,
        cluster: &Cluster,
        view: &ClusterView,
        touched: Touched,
        began: &mut Instant,
    ) {
        if touched.has(Aspect::Nodes) || touched.has(Aspect::Workloads) {
            self.agents_wanted = Some(agents_wanted(view));
        }
        let unnamed = self.judge.find(view, touched);
        if !unnamed.is_empty() {
            let callers = cluster.pods_at(&unnamed).await;
            *began = Instant::now();
            self.judge.name_callers(view, &callers);
        }
    }

    /// Returns how soon to judge again if nothing changes.
    fn judge(&mut self, view: &ClusterView) -> Duration {
        let pass = self.judge.pass(view);
        for change in pass.changes {
            log::change(&change);
            if let Some(publisher) = self.publisher.as_ref().filter(|_| !change.silenced) {
                publisher.record(&change);
            }
        }
        if let Some(writer) = self.finding_log.as_ref().filter(|_| pass.has_news)
            && let Some(log) = self.judge.log()
        {
            writer.show(log);
        }
        if view.pending.is_empty() && !self.judge.is_behind() {
            WHILE_QUIET
        } else {
            WHILE_WAITING
        }
    }

    fn show_metrics(&self, is_judging: bool) {
        let state = || ClusterState {
            open: self.judge.ledger().open().cloned().collect(),
            silenced: self.judge.ledger().silenced(),
            findings_cut: self.judge.findings_cut(),
            failing: self.judge.failing_calls().clone(),
            is_judging,
            agents_wanted: self.agents_wanted,
        };
        let dropped = Dropped {
            events: self.publisher.as_ref().map_or(0, Publisher::dropped),
            log_lines: self.log.dropped(),
        };
        self.telemetry.show_cluster(state, dropped);
    }
}
