//! `portwatch completion SHELL`

use std::io::Write;

use clap_complete::Shell;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Target {
    Bash,
    Zsh,
    Fish,
    Powershell,
    /// To save as kubectl_complete-portwatch on the PATH
    Kubectl,
}

/// The flags of `completion`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "SHELL")]
    target: Target,
}

/// `is_in_plugin` says whether kubectl's plugin has a command.
pub(super) fn run(
    args: &Args,
    cli: clap::Command,
    is_in_plugin: fn(&str) -> bool,
) -> anyhow::Result<()> {
    let for_shell = |shell: Shell| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut cli.clone(), "portwatch", &mut script);
        script
    };
    let script = match args.target {
        Target::Bash => for_shell(Shell::Bash),
        Target::Zsh => for_shell(Shell::Zsh),
        Target::Fish => for_shell(Shell::Fish),
        Target::Powershell => for_shell(Shell::PowerShell),
        Target::Kubectl => for_kubectl(&cli, is_in_plugin).into_bytes(),
    };
    Ok(std::io::stdout().write_all(&script)?)
}

/// kubectl runs it with the words typed so far. It prints a choice on each line, and then `:0` to offer files too or
/// `:4` not to.
fn for_kubectl(cli: &clap::Command, is_in_plugin: fn(&str) -> bool) -> String {
    let commands = || {
        cli.get_subcommands()
            .filter(|it| is_in_plugin(it.get_name()))
    };
    let arm = |command: &clap::Command| {
        let flags = command
            .get_arguments()
            .filter(|it| !it.is_hide_set())
            .filter_map(clap::Arg::get_long);
        let flags: Vec<_> = flags.map(|flag| format!("--{flag}")).collect();
        let output = command
            .get_arguments()
            .filter(|it| it.get_long() == Some("output"));
        let formats = output.flat_map(clap::Arg::get_possible_values);
        let formats: Vec<_> = formats.map(|it| it.get_name().to_owned()).collect();
        let (name, formats, flags) = (command.get_name(), formats.join(" "), flags.join(" "));
        format!(
            "{name}:-o:* | {name}:--output:*) choices='{formats}' ;;\n{name}:*:-*) choices='{flags}' ;;\n"
        )
    };
    let names: Vec<_> = commands().map(clap::Command::get_name).collect();
    format!(
        r#"#!/bin/sh
previous='' word='' choices='' directive=4
for next; do previous=$word word=$next; done
case ${{1-}}:$previous:$word in
*:-f:* | *:--filename:* | *:--maps:* | *:--diff:* | *:--kubeconfig:*) directive=0 ;;
{}*:-o:* | *:--output:*) choices='wide json yaml' ;;
*::*) choices='{}' ;;
esac
for choice in $choices; do
  case $choice in "$word"*) echo "$choice" ;; esac
done
echo ":$directive"
"#,
        commands().map(arm).collect::<String>(),
        names.join(" ")
    )
}
