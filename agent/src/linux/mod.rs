//! The commands that run on a node or in a pod.

mod agent;
mod controller;
mod log;
mod log_queue;
mod scan;
mod settings;

use std::process::ExitCode;

use self::log_queue::fail_soon;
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
        Command::Agent(args) => serve(agent::run(args))?,
        Command::Controller(args) => serve(controller::run(args))?,
        Command::Ready(file) if file.is_set()? => {}
        Command::Ready(_) => return Ok(ExitCode::FAILURE),
    }
    Ok(ExitCode::SUCCESS)
}

/// The line that tells of a failure may have no reader.
fn serve(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    block_on(work).inspect_err(|_| fail_soon())
}
