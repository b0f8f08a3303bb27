//! The settings that `scan`, the agent and the controller share.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use portwatch_diagnose::{IgnoreProcess, Silence};
use portwatch_host::{EbpfMode, Hook};
use portwatch_model::PortRange;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::ignore::Ignoring;
use crate::linux::log_queue::LogQueue;

/// A setting that is on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Choice {
    Auto,
    On,
    Off,
}

/// The values of `--ebpf-hook`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum HookChoice {
    Auto,
    Fexit,
    Kprobe,
    Tracepoint,
}

impl HookChoice {
    pub(crate) fn hook(self) -> Option<Hook> {
        match self {
            HookChoice::Auto => None,
            HookChoice::Fexit => Some(Hook::Fexit),
            HookChoice::Kprobe => Some(Hook::Kprobe),
            HookChoice::Tracepoint => Some(Hook::Tracepoint),
        }
    }
}

/// How the node is read, by `scan` and the agent.
#[derive(Debug, clap::Args)]
pub(crate) struct Node {
    /// The Node's name [default: the host name]
    #[arg(long, env = "PORTWATCH_NODE_NAME", value_name = "NAME", value_parser = node_name)]
    node_name: Option<String>,
    /// With "on", stop if the kernel refuses eBPF; with "auto", go on without it
    #[arg(
        long,
        env = "PORTWATCH_EBPF",
        value_name = "MODE",
        default_value = "auto"
    )]
    ebpf: Choice,
}

fn node_name(text: &str) -> Result<String, String> {
    let is_allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    let is_name = (1..=253).contains(&text.len())
        && text.bytes().all(is_allowed)
        && !text.starts_with(['.', '-']);
    if is_name {
        Ok(text.into())
    } else {
        Err("a Node's name has lower-case letters, digits, - and .".into())
    }
}

impl Node {
    pub(crate) fn name(&self) -> Result<String, portwatch_host::Error> {
        self.node_name
            .clone()
            .map_or_else(portwatch_host::host_name, Ok)
    }

    pub(crate) fn ebpf(&self) -> EbpfMode {
        match self.ebpf {
            Choice::Auto => EbpfMode::Auto,
            Choice::On => EbpfMode::On,
            Choice::Off => EbpfMode::Off,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// What decides the findings, in every command that makes them.
#[derive(Debug, clap::Args)]
pub(crate) struct Rules {
    /// The API server's --service-node-port-range
    #[arg(long, env = "PORTWATCH_NODE_PORT_RANGE", value_name = "RANGE", default_value_t = PortRange::NODE_PORTS)]
    pub(crate) node_port_range: PortRange,
    #[command(flatten)]
    ignoring: Ignoring,
    /// Host processes or units whose findings to silence, such as "dnsmasq,chronyd:PortShared"
    #[arg(long, env = "PORTWATCH_IGNORE_PROCESS", value_name = "LIST")]
    ignore_process: Option<IgnoreProcess>,
}

impl Rules {
    pub(crate) fn silence(&self) -> Silence {
        Silence {
            everywhere: self.ignoring.list(),
            processes: self.ignore_process.clone().unwrap_or_default(),
        }
    }
}

/// The flags that the agent and the controller share.
#[derive(Debug, clap::Args)]
pub(crate) struct Common {
    /// With "off", write nothing to the cluster: logs and metrics only
    #[arg(long, env = "PORTWATCH_EVENTS", default_value = "on")]
    pub(crate) events: Switch,
    /// In Events, hide host processes, callers' addresses and port holders of other namespaces
    #[arg(long, env = "PORTWATCH_REDACT")]
    pub(crate) redact: bool,
    #[command(flatten)]
    pub(crate) rules: Rules,
    /// The API server's address, in place of the cluster's Service
    #[arg(long, env = "PORTWATCH_API_SERVER", value_name = "URL")]
    pub(crate) api_server: Option<String>,
    /// A kubeconfig to use in place of the pod's service account
    #[arg(long, env = "PORTWATCH_KUBECONFIG", value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// Serve /metrics for Prometheus here, such as 0.0.0.0:9464
    #[arg(long, env = "PORTWATCH_METRICS_LISTEN", value_name = "ADDR:PORT", value_parser = listen_address)]
    pub(crate) metrics_listen: Option<SocketAddr>,
    /// How to write the log
    #[arg(
        long,
        env = "PORTWATCH_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(
        long,
        env = "PORTWATCH_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: LevelFilter,
    #[command(flatten)]
    pub(crate) ready: ReadyFile,
}

/// `:9464` means every IPv4 address, as it does for other exporters.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let full = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.into()
    };
    full.parse()
        .map_err(|_| "expected an address and a port, such as 0.0.0.0:9464".into())
}

impl Common {
    /// Libraries log each retry, so only portwatch's own lines are kept, and theirs at the debug level. kube's are
    /// never kept: they quote whole answers, with pods' variables in them.
    pub(crate) fn start_logging(&self, waiting_lines: usize) -> LogQueue {
        let libraries = if self.log_level >= LevelFilter::DEBUG {
            LevelFilter::INFO
        } else {
            LevelFilter::OFF
        };
        let filter = Targets::new()
            .with_target("portwatch", self.log_level)
            .with_target("kube", LevelFilter::OFF)
            .with_default(libraries);
        let (writer, queue) = LogQueue::start(waiting_lines);
        let lines = tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(writer);
        let registry = tracing_subscriber::registry().with(filter);
        match self.log_format {
            LogFormat::Text => registry.with(lines).init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
        queue
    }
}

/// Readiness is a file, so that a probe needs no port.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ReadyFile {
    /// A file to create once ready, for `portwatch ready`
    #[arg(long, env = "PORTWATCH_READY_FILE", value_name = "FILE")]
    ready_file: Option<PathBuf>,
}

impl ReadyFile {
    /// The file outlives a container's restart.
    pub(crate) fn clear(&self) -> anyhow::Result<()> {
        let Some(path) = &self.ready_file else {
            return Ok(());
        };
        match std::fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => {
                result.with_context(|| format!("cannot remove --ready-file {}", path.display()))
            }
        }
    }

    pub(crate) fn set(&self) -> anyhow::Result<()> {
        let Some(path) = &self.ready_file else {
            return Ok(());
        };
        std::fs::write(path, "")
            .with_context(|| format!("cannot write --ready-file {}", path.display()))
    }

    pub(crate) fn is_set(&self) -> anyhow::Result<bool> {
        Ok(self
            .ready_file
            .as_ref()
            .context("--ready-file or PORTWATCH_READY_FILE must name the file")?
            .exists())
    }
}
