//! Stands in for `linux` on macOS and Windows, where the binary is only kubectl's plugin.

use std::ffi::OsString;
use std::process::ExitCode;

/// The commands that need Linux.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    #[command(hide = true)]
    Scan(Anything),
    #[command(hide = true)]
    Agent(Anything),
    #[command(hide = true)]
    Controller(Anything),
    #[command(hide = true)]
    Ready(Anything),
}

/// Whatever follows such a command.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Anything {
    #[arg(allow_hyphen_values = true, hide = true)]
    _words: Vec<OsString>,
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    let name = match command {
        Command::Scan(_) => "scan",
        Command::Agent(_) => "agent",
        Command::Controller(_) => "controller",
        Command::Ready(_) => "ready",
    };
    anyhow::bail!(
        "{name} needs Linux; this build has the commands that read a cluster, which --help lists"
    )
}
