//! `portwatch check` with saved maps, and the commands' refusals. No test here reaches for a cluster.

#![cfg(test)]

use std::io::Write;
use std::path::{MAIN_SEPARATOR, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const PORT_MAP: &str = include_str!("../../crates/cluster/samples/portmap-1.json");

/// A folder with `maps.json`, which holds the stored sample: sshd has `[::]:22`, and 49500 is reserved.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Folder {
        let folder =
            Folder(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("check-{name}")));
        let _ = std::fs::remove_dir_all(&folder.0);
        let status = serde_json::from_str::<Value>(PORT_MAP).unwrap()["status"].take();
        let maps = json!({"format": 1, "savedAt": status["heartbeat"], "nodes": [{"name": "node-a", "portMap": status}]});
        folder.write("maps.json", &maps.to_string());
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// The exit status, standard output and standard error.
    fn run(&self, arguments: &str, input: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_portwatch"));
        command
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .env_clear()
            .envs(["HOME", "USERPROFILE"].map(|name| (name, &self.0)));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    fn refusal(&self, arguments: &str, input: &str) -> String {
        let (status, output, error) = self.run(arguments, input);
        assert_eq!(
            (status, output.as_str(), error.lines().count()),
            (2, "", 1),
            "{error}"
        );
        error.trim_start_matches("portwatch: ").trim_end().into()
    }
}

fn pod(name: &str, port: u16) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  hostNetwork: true\n  containers:\n  - ports: [{{containerPort: {port}}}]\n"
    )
}

#[test]
fn without_a_cluster_it_checks_what_it_can_and_says_so() {
    let folder = Folder::new("offline");
    let (status, output, notes) = folder.run("check -f -", &pod("web", 49500));
    assert_eq!(status, 1);
    assert!(
        output.starts_with("<stdin>:1: risk: PortInEphemeralRange: pod/web: Host port tcp 49500 is in Linux's default"),
        "{output}"
    );
    assert!(
        notes.starts_with(
            "Note: Only the checks that need no cluster ran, since no cluster is configured"
        ),
        "{notes}"
    );
    assert_eq!(
        folder
            .run("check -f - --fail-on warning", &pod("web", 49500))
            .0,
        0
    );
    assert_eq!(
        folder
            .run("check -f - --ignore 49500", &pod("web", 49500))
            .0,
        0
    );
    assert!(
        folder
            .refusal("check -f - --require-cluster", &pod("web", 22623))
            .starts_with("no cluster is configured")
    );
    assert!(
        folder
            .refusal("who 80", "")
            .starts_with("no cluster is configured")
    );
}

#[test]
fn saved_maps_stand_in_for_the_cluster() {
    let folder = Folder::new("maps");
    assert_eq!(
        folder
            .run("check -f - --maps maps.json", &pod("web", 49500))
            .0,
        0
    );
    let (status, output, _) = folder.run(
        "check -f - --maps maps.json -o json",
        &format!("---\n{}", pod("web", 22)),
    );
    let answer: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(
        (status, &answer["cluster"], &answer["unseen"]),
        (
            1,
            &json!(true),
            &json!([{"node": "node-a", "reason": "cut"}])
        )
    );
    assert_eq!(
        answer["findings"],
        json!([{
            "file": "<stdin>", "line": 2, "severity": "warning", "reason": "PortConflict", "cause": "listener",
            "object": {"kind": "Pod", "namespace": "default", "name": "web"}, "protocol": "tcp", "port": 22,
            "holder": "host process sshd (unit ssh.service)",
            "message": "It would fail to bind tcp 0.0.0.0:22 on node-a: [::]:22 is held by host process sshd (unit ssh.service). \
                        Move one of them to another port.",
        }])
    );
    assert!(
        folder
            .refusal(
                "check -f - --maps maps.json --require-cluster",
                &pod("web", 22623)
            )
            .contains("node-a is cut short")
    );
    assert_eq!(
        folder
            .run(
                "check -f - --maps maps.json --require-cluster --allow-unseen",
                &pod("web", 22623)
            )
            .0,
        0
    );
}

#[test]
fn a_folder_is_read_in_depth_and_what_is_no_manifest_is_passed_over() {
    let folder = Folder::new("folder");
    let pinned = |name| pod(name, 1985) + "  nodeName: edge\n";
    folder.write("app/a.yaml", &pinned("a"));
    folder.write("app/deep/b.YML", &pinned("b"));
    folder.write("app/values.yaml", "replicas: 3\n");
    folder.write("app/README.md", "{{");
    folder.write("app/.git/c.yaml", "{{");
    let (status, output, notes) = folder.run("check -f app", "");
    assert_eq!((status, output.lines().count()), (1, 1));
    assert!(
        output
            .replace(MAIN_SEPARATOR, "/")
            .starts_with("app/deep/b.YML:1: warning: HostPortBlocked: pod/b: "),
        "{output}"
    );
    assert!(
        notes
            .replace(MAIN_SEPARATOR, "/")
            .contains("Skipped app/values.yaml:1: this is not a Kubernetes object"),
        "{notes}"
    );
}

#[test]
fn bad_input_gets_one_line_with_its_place() {
    let folder = Folder::new("bad");
    folder.write("bad.yaml", &pod("web", 0));
    folder.write("values.yaml", "replicas: 3\n");
    assert_eq!(
        folder.refusal("check -f bad.yaml", ""),
        "bad.yaml:7: spec.containers[0].ports[0].containerPort: expected a port from 1 to 65535, found integer `0`"
    );
    assert_eq!(
        folder.refusal("check -f values.yaml", ""),
        "values.yaml:1: this is not a Kubernetes object: it needs apiVersion and kind"
    );
    assert_eq!(
        folder.refusal("check -f -", "# nothing\n"),
        "there is no Kubernetes object in <stdin>"
    );
    assert!(
        folder
            .refusal("check -f missing.yaml", "")
            .starts_with(&format!(
                "cannot read missing.yaml: {}",
                std::io::Error::from_raw_os_error(2)
            ))
    );
    #[cfg(unix)]
    assert_eq!(
        folder.refusal("check -f /dev/zero", ""),
        "/dev/zero: the input is over 64 MiB; check it in parts"
    );
    assert!(
        folder
            .refusal("check -f - --maps values.yaml", &pod("web", 80))
            .starts_with("values.yaml:1: it is not the output of")
    );
    assert!(
        folder
            .refusal("check -f - --kubeconfig missing", &pod("web", 80))
            .starts_with("cannot use the kubeconfig missing")
    );
    assert!(
        folder
            .refusal("who 80/tpc", "")
            .contains("a protocol is tcp, udp or sctp")
    );
}

#[test]
#[cfg(unix)]
fn kubectl_can_complete_commands_flags_and_formats() {
    let folder = Folder::new("completion");
    folder.write("complete", &folder.run("completion kubectl", "").1);
    let complete = |words: &[&str]| {
        Command::new("sh")
            .arg(folder.0.join("complete"))
            .args(words)
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(complete(&["f"]), b"findings\nfree\n:4\n");
    assert_eq!(complete(&["check", "--requi"]), b"--require-cluster\n:4\n");
    assert_eq!(complete(&["who", "80", "-o", "j"]), b"json\n:4\n");
    assert_eq!(complete(&["check", "-f", ""]), b":0\n");
    assert!(
        folder
            .run("completion bash", "")
            .1
            .contains("--require-cluster")
    );
}

#[test]
fn findings_and_notes_go_to_their_files_and_lines_in_each_format() {
    let folder = Folder::new("formats");
    let spare = include_str!("../../tests/lab/inputs/may-need-a-spare-node.yaml");
    let secret = "apiVersion: v1\nkind: Secret\n---\n";
    folder.write(
        "app/a, 100%.yaml",
        &format!("{secret}{}{spare}", pod("meter", 10250)),
    );
    let message = "pod/meter: It would fail to bind tcp 0.0.0.0:10250 on every node: [::]:10250 is held by host process kubelet.";

    let (status, output, notes) = folder.run("check -f ./app -o github", "");
    let lines = Vec::from_iter(output.lines());
    assert_eq!((status, lines.len()), (1, 2), "{output}");
    assert!(
        lines[0].starts_with(&format!(
            "::error file=app/a%2C 100%25.yaml,line=4,title=PortConflict::{message}"
        )),
        "{output}"
    );
    assert!(
        lines[1]
            .starts_with("::notice file=app/a%2C 100%25.yaml,line=12,title=RolloutWillConflict::"),
        "{output}"
    );
    assert!(
        notes.ends_with("1 problem found in 3 objects. Did not check 1 of them: 1 Secret.\n"),
        "{notes}"
    );

    let log: Value = serde_json::from_str(&folder.run("check -f app -o sarif", "").1).unwrap();
    assert_eq!(
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "app/a%2C%20100%25.yaml"}, "region": {"startLine": 4}})
    );

    let (status, output, _) = folder.run("check -f app --ignore 10250 -o json", "");
    let answer: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(
        (
            status,
            &answer["findings"],
            &answer["remarks"][0]["line"],
            &answer["passedOver"]
        ),
        (0, &json!([]), &json!(12), &json!({"Secret": 1}))
    );
}

#[test]
fn a_file_that_is_named_twice_is_no_second_copy() {
    let folder = Folder::new("twice");
    folder.write("app/a.yaml", &pod("meter", 10250));
    assert_eq!(
        folder
            .run("check -f app ./app/a.yaml", "")
            .1
            .lines()
            .count(),
        1
    );
}

#[test]
fn manifests_that_would_take_too_long_to_compare_are_refused_and_fewer_are_judged() {
    let folder = Folder::new("effort");
    let pod = |number| {
        let container = json!({"name": "a", "livenessProbe": {"tcpSocket": {"port": 80}}});
        let spec = json!({"hostNetwork": true, "containers": [container]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("pod-{number}")}, "spec": spec}).to_string()
    };
    let pods = |count| String::from_iter((0..count).map(pod));
    assert_eq!(folder.run("check -f -", &pods(20)).0, 1);
    let refusal = folder.refusal("check -f -", &pods(1000));
    assert!(
        refusal.contains("too many objects that share one"),
        "{refusal}"
    );
}
