//! A bad flag, port or endpoint gets one line that names it, and exit 2.

#![cfg(all(target_os = "linux", feature = "linux"))]

use std::process::Command;

#[test]
fn each_mistake_is_named_in_one_line() {
    for (arguments, variable, named) in [
        ("scan 0", None, "'0'"),
        ("scan 70000", None, "'70000'"),
        ("scan -o xml", None, "'xml'"),
        ("scan --conections", None, "--conections"),
        ("scna", None, "'scan'"),
        ("agent --ebpf=maybe", None, "'maybe'"),
        ("agent --ebpf-hook=uprobe", None, "'uprobe'"),
        ("agent --node-name=Node_A", None, "--node-name"),
        ("agent --node-port-range=9-1", None, "--node-port-range"),
        ("agent --ignore=PortConflikt", None, "PortConflikt"),
        ("agent --metrics-listen=nowhere", None, "--metrics-listen"),
        ("agent --kubeconfig=/no/such/file", None, "/no/such/file"),
        ("agent", Some(("PORTWATCH_LOG_FORMAT", "xml")), "'xml'"),
        (
            "agent",
            Some(("OTEL_EXPORTER_OTLP_ENDPOINT", "not a url")),
            "OTEL_EXPORTER_OTLP_ENDPOINT",
        ),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_portwatch"));
        let output = command
            .args(arguments.split(' '))
            .env_clear()
            .envs(variable)
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (
                output.status.code(),
                error.lines().count(),
                &output.stdout[..]
            ),
            (Some(2), 1, &[][..]),
            "{arguments}: {error}"
        );
        assert!(
            error.starts_with("portwatch: ") && error.contains(named),
            "{arguments}: {error}"
        );
    }
}

#[test]
fn no_refusal_quotes_a_password() {
    for arguments in [
        "why URL",
        "why URL/x@y",
        "why db URL",
        "why db --from URL",
        "why db --from=URL",
        "findings URL",
        "peers URL",
        "URL",
    ] {
        let arguments = arguments.replace("URL", "postgres://app:sesame@db.shop:5432/orders");
        let mut command = Command::new(env!("CARGO_BIN_EXE_portwatch"));
        command
            .args(arguments.split(' '))
            .env_clear()
            .env("HOME", "/nonexistent");
        let output = command.output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}: {said}");
        assert!(
            said.starts_with("portwatch: ") && !said.contains("sesame"),
            "{arguments}: {said}"
        );
    }
}
