//! The groups of flags that the cluster commands share.

use portwatch_model::{PortRange, Severity, printable};

use super::source::Source;
use crate::output::{Formats, Output, Plain, Rows};

/// The flags of a command that shows what there is.
#[derive(Debug, clap::Args)]
pub(super) struct Listing {
    #[command(flatten)]
    pub(super) scope: Scope,
    #[command(flatten)]
    pub(super) source: Source,
    #[command(flatten)]
    pub(super) output: Output<Rows>,
}

/// The flags of a command that can give an all-clear.
#[derive(Debug, clap::Args)]
pub(super) struct Judging<F: Formats = Plain> {
    /// Answer even if some nodes have no port map, or a stale one
    #[arg(long)]
    pub(super) allow_unseen: bool,
    /// The API server's --service-node-port-range [default: what the agents were given]
    #[arg(long, env = "PORTWATCH_NODE_PORT_RANGE", value_name = "RANGE")]
    pub(super) node_port_range: Option<PortRange>,
    #[command(flatten)]
    pub(super) source: Source,
    #[command(flatten)]
    pub(super) output: Output<F>,
}

/// The values of `--fail-on`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum FailOn {
    Warning,
    Risk,
}

impl FailOn {
    pub(super) fn covers(self, severity: Severity) -> bool {
        self == FailOn::Risk || severity == Severity::Warning
    }
}

/// The flags `-n` and `-A`.
#[derive(Debug, clap::Args)]
pub(super) struct Scope {
    /// Only what is in this namespace
    #[arg(short = 'n', long, value_name = "NAME")]
    pub(super) namespace: Option<String>,
    /// Every namespace, which is the default
    #[arg(short = 'A', long, overrides_with = "namespace")]
    all_namespaces: bool,
}

impl Scope {
    pub(super) fn includes(&self, namespace: Option<&str>) -> bool {
        self.namespace
            .as_deref()
            .is_none_or(|wanted| namespace == Some(wanted))
    }

    /// ` in namespace billing`, or nothing.
    pub(super) fn phrase(&self) -> String {
        self.namespace
            .as_ref()
            .map(|name| format!(" in namespace {}", printable(name.as_bytes())))
            .unwrap_or_default()
    }
}
