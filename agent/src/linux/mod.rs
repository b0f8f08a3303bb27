//! The commands that run on a node or in a pod.

mod agent;
mod controller;
mod log;
mod scan;
mod settings;

use std::process::ExitCode;

use self::settings::ReadyFile;
use crate::runtime::block_on;

/// The commands that need Linux.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Print this machine's ports, with their owners and findings
    Scan(scan::Args),
    /// Watch this node, and publish its findings, port map and metrics
    Agent(agent::Args),
    /// Watch the cluster, and publish the findings that need all of it
    Controller(controller::Args),
    /// Exit 0 if the agent or controller in this container is ready, and 1 if not
    #[command(display_order = 100)]
    Ready(ReadyFile),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Scan(args) => scan::run(&args)?,
        Command::Agent(args) => block_on(agent::run(args))?,
        Command::Controller(args) => block_on(controller::run(args))?,
        Command::Ready(file) if file.is_set()? => {}
        Command::Ready(_) => return Ok(ExitCode::FAILURE),
    }
    Ok(ExitCode::SUCCESS)
}
