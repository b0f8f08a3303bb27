//! The binary where it is only kubectl's plugin. `tests/laptop/run` runs these for Windows.

#![cfg(not(all(target_os = "linux", feature = "linux")))]

use std::process::{Command, Output};

fn run(arguments: &[&str]) -> std::io::Result<Output> {
    Command::new(env!("CARGO_BIN_EXE_portwatch"))
        .args(arguments)
        .output()
}

#[test]
fn what_needs_linux_says_so_in_one_line() {
    for (arguments, name) in [
        (&[][..], "scan"),
        (&["8080"], "scan"),
        (&["scan", "-o", "json"], "scan"),
        (&["agent", "--node-name=a", "--help"], "agent"),
        (&["controller"], "controller"),
    ] {
        let output = run(arguments).unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), error.lines().count()), (Some(2), 1));
        assert!(
            error.starts_with(&format!("portwatch: {name} needs Linux")),
            "{error}"
        );
    }
}

#[test]
fn the_help_lists_the_cluster_commands_alone() {
    let help = String::from_utf8(run(&["--help"]).unwrap().stdout).unwrap();
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands
        .map_while(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(
        commands,
        [
            "findings",
            "map",
            "who",
            "free",
            "check",
            "completion",
            "help"
        ]
    );
}
