//! Tests with the kernel as the oracle. Each runs in namespaces of its own, so they need root.
#![cfg(test)]
#![cfg(all(target_os = "linux", feature = "linux"))]

mod bind_rule;
mod callers;
mod calls;
mod never_the_cause;
mod pod;
mod polls;
mod shortcuts;
mod tracer;
mod tracking;

use std::process::Command;

use portwatch_host::{EbpfMode, Host, Purpose};
use portwatch_model::{AskNamespaces, Depth, NetnsId, Network};

const MARK: &str = "PORTWATCH_TEST_IS_SEALED";

/// Runs the calling test again in a new network and PID namespace, where it runs `test`.
fn sealed(test: impl FnOnce()) {
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let script = "ip link set lo up && ip link add one type veth peer name two && \"$@\"; exit $?";
    let output = Command::new("unshare")
        .args([
            "--net",
            "--pid",
            "--fork",
            "--mount-proc",
            "sh",
            "-c",
            script,
            "sh",
        ])
        .arg(std::env::current_exe().unwrap())
        .args([
            "--exact",
            std::thread::current().name().unwrap(),
            "--include-ignored",
        ])
        .env(MARK, "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{text}"
    );
}

fn open_host(ebpf: EbpfMode) -> (Host, NetnsId) {
    let mut host = Host::open(Purpose::Watch, ebpf, None).unwrap();
    let all = host.ask(AskNamespaces { depth: Depth::All }).unwrap().all;
    (
        host,
        all.into_iter()
            .find(|(_, network)| *network == Network::Host)
            .unwrap()
            .0,
    )
}
