//! The commands that read the cluster, also as `kubectl portwatch`.

mod check;
mod completion;
mod files;
mod findings;
mod flags;
mod free;
mod map;
mod object_name;
mod peers;
mod policy;
mod port_query;
mod saved;
mod source;
mod uses;
mod who;
mod why;

use std::process::ExitCode;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output::progress;

/// The commands of kubectl's plugin.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show what is wrong in the cluster now, or earlier with --since
    Findings(findings::Args),
    /// Show the host ports of every node, or of one
    Map(map::Args),
    /// Show who holds or claims a port, and on which nodes
    Who(who::Args),
    /// Show who calls a Service, a pod, a workload or a node, and what it calls
    Peers(peers::Args),
    /// Explain why calls to an address, a name, a URL or an object fail
    Why(why::Args),
    /// Print a NetworkPolicy that admits the callers that were seen
    Policy(policy::Args),
    /// Offer ports that are safe on every node, or say whether one is
    Free(free::Args),
    /// Report wrong ports in manifests, and what they would collide with or cut off
    Check(check::Args),
    /// Print a completion script for a shell, or for kubectl
    Completion(completion::Args),
}

/// `whole` gives the command line of the whole binary.
pub(crate) async fn run(
    command: Command,
    whole: fn() -> clap::Command,
) -> anyhow::Result<ExitCode> {
    // The cluster crate warns of an object that it cannot read.
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .without_time()
        .with_writer(progress::stderr);
    tracing_subscriber::registry()
        .with(Targets::new().with_target("portwatch", LevelFilter::WARN))
        .with(lines)
        .init();
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Findings(args) => findings::run(args).await,
        Command::Map(args) => map::run(args).await,
        Command::Peers(args) => peers::run(args).await.map(done),
        Command::Policy(args) => policy::run(args).await.map(done),
        Command::Who(args) => who::run(args).await.map(done),
        Command::Why(args) => why::run(args).await,
        Command::Free(args) => free::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Completion(args) => completion::run(
            &args,
            whole(),
            <Command as clap::Subcommand>::has_subcommand,
        )
        .map(done),
    }
}
