//! The `portwatch` binary: arguments, wiring and terminal output.

mod agent;
mod arguments;
mod controller;
mod kubectl;
mod log;
mod output;
mod scan;
mod settings;
mod status;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;

use crate::arguments::{Cli, Command};
use crate::status::FAILED;

fn main() -> ExitCode {
    arguments::parse(std::env::args_os().collect())
        .and_then(run)
        .unwrap_or_else(|error| {
            // `portwatch scan | head` is no failure.
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
            {
                return ExitCode::SUCCESS;
            }
            let _ = writeln!(std::io::stderr(), "portwatch: {error:#}");
            ExitCode::from(FAILED)
        })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Scan(args) => scan::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Agent(args) => block_on(agent::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Controller(args) => block_on(controller::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Cluster(command) => block_on(kubectl::run(command, Cli::command)),
        Command::Ready(file) => Ok(if file.is_set()? {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }),
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start tokio")?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
