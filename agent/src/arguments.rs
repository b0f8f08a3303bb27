//! The command line.

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, Parser};
use portwatch_model::printable;

use crate::{kubectl, linux, password};

/// Explains why a pod cannot bind its port, and why calls fail.
///
/// With no command, portwatch runs `scan`, and `kubectl portwatch` runs `findings`.
/// Exit status: 0 done, 1 found a problem or a change, 2 could not do the job.
#[derive(Debug, Parser)]
#[command(name = "portwatch", version, args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Every command of the binary.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Linux(Box<linux::Command>),
    #[command(flatten)]
    Cluster(Box<kubectl::Command>),
}

pub(crate) fn parse(arguments: Vec<OsString>) -> anyhow::Result<Command> {
    match Cli::try_parse_from(with_command_first(arguments.clone())) {
        Ok(cli) => Ok(cli.command),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let error = password::hide(error.to_string(), &arguments);
            Err(anyhow::Error::msg(one_line(&error)))
        }
    }
}

/// Puts in the default command, and lets flags come before the command, as kubectl does.
fn with_command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let Some(program) = arguments.first() else {
        return arguments;
    };
    let is_plugin = Path::new(program)
        .file_stem()
        .is_some_and(|name| name == "kubectl-portwatch");
    let mut cli = Cli::command();
    cli.build();
    let takes_value = |flag: &str| {
        let is_named = |argument: &&clap::Arg| match flag.strip_prefix("--") {
            Some(long) => argument.get_long() == Some(long),
            None => argument
                .get_short()
                .is_some_and(|short| flag == format!("-{short}")),
        };
        let mut known = cli
            .get_subcommands()
            .flat_map(clap::Command::get_arguments)
            .filter(is_named);
        known.any(|argument| argument.get_action().takes_values())
    };
    let mut index = 1;
    while let Some(flag) = arguments
        .get(index)
        .and_then(|word| word.to_str())
        .filter(|word| word.starts_with('-'))
    {
        if index == 1 && ["-h", "--help", "-V", "--version"].contains(&flag) {
            return arguments;
        }
        index += if takes_value(flag) { 2 } else { 1 };
    }
    // For `scan`, any word but a port is more likely a misspelt command, for which clap has a suggestion.
    let is_command = |word: &OsString| {
        cli.find_subcommand(word).is_some()
            || !is_plugin
                && word
                    .as_encoded_bytes()
                    .first()
                    .is_some_and(u8::is_ascii_alphabetic)
    };
    let command = match arguments.get(index) {
        Some(word) if is_command(word) => arguments.remove(index),
        _ if is_plugin => "findings".into(),
        _ => "scan".into(),
    };
    arguments.insert(1, command);
    arguments
}

/// clap's error and its tip, without the usage.
fn one_line(error: &str) -> String {
    let paragraphs = error.trim_start_matches("error: ").split("\n\n");
    let kept = paragraphs
        .filter(|text| !text.starts_with("Usage:") && !text.starts_with("For more information"));
    let flat: Vec<String> = kept
        .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    printable(flat.join("; ").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_command_depends_on_the_name() {
        for (given, expected) in [
            ("portwatch", "portwatch scan"),
            ("portwatch 8080", "portwatch scan 8080"),
            ("portwatch --help", "portwatch --help"),
            ("portwatch scna", "portwatch scna"),
            ("/bin/kubectl-portwatch", "/bin/kubectl-portwatch findings"),
            (
                "kubectl-portwatch my-pod",
                "kubectl-portwatch findings my-pod",
            ),
            (
                "kubectl-portwatch --kubeconfig scan findings",
                "kubectl-portwatch findings --kubeconfig scan",
            ),
        ] {
            let words = with_command_first(given.split(' ').map(OsString::from).collect());
            assert_eq!(words.join(" ".as_ref()), expected);
        }
    }
}
