//! The commands that read the cluster, also as `kubectl portwatch`.

use std::process::ExitCode;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show what is wrong in the cluster now
    Findings,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    anyhow::bail!("{command:?} is not built yet")
}
