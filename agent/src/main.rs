//! The `portwatch` binary: arguments, wiring and terminal output.

mod arguments;
mod ignore;
mod kubectl;
#[cfg_attr(
    not(all(target_os = "linux", feature = "linux")),
    path = "not_linux.rs"
)]
mod linux;
mod output;
mod password;
mod runtime;
mod status;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::CommandFactory;

use crate::arguments::{Cli, Command};
use crate::status::FAILED;

fn main() -> ExitCode {
    for (name, value) in portwatch_cluster::tidied_proxy_variables() {
        #[allow(unsafe_code, reason = "kube takes these from the environment alone")]
        // SAFETY: no other thread exists yet.
        unsafe {
            std::env::set_var(name, value)
        };
    }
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
            output::remark(&format!("portwatch: {error:#}"));
            ExitCode::from(FAILED)
        })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Linux(command) => linux::run(*command),
        Command::Cluster(command) => runtime::block_on(kubectl::run(*command, Cli::command)),
    }
}
