use super::*;

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  hostNetwork: true
  containers:
    - name: main
      ports:
        - containerPort: 8888
";
const POD_JSON: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "annotations": {"a": "\ud83d\ude00 \/"}},
	"spec": {"hostNetwork": true, "containers": [{"name": "main", "ports": [{"containerPort": 8888}]}]}}"#;

fn planned(bytes: impl AsRef<[u8]>) -> Vec<Planned> {
    let manifests = read_manifests(bytes.as_ref(), "default", &mut Room::default()).unwrap();
    assert_eq!(manifests.fragments, []);
    manifests
        .planned
        .into_iter()
        .map(|located| located.planned)
        .collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    read_manifests(bytes.as_ref(), "default", &mut Room::default())
        .unwrap_err()
        .to_string()
}

#[test]
fn each_way_of_saving_a_manifest_reads_as_the_clean_file() {
    let clean = planned(POD);
    let [Planned::Workload(pod)] = &clean[..] else {
        panic!("{clean:?}")
    };
    assert_eq!(
        pod.template.as_ref().unwrap().claims[0].to_string(),
        "tcp 0.0.0.0:8888"
    );

    let indented = POD.trim_end().replace('\n', "\n  ");
    let untyped = indented.split_once("Pod\n  ").unwrap().1;
    let anchored = "x: &port {containerPort: 1}\ny: &net {hostNetwork: true}\napiVersion: v1\nkind: Pod\nmetadata: {name: web}\n\
                    spec: {<<: [*net], containers: [{name: main, ports: [{containerPort: 8888, <<: *port}]}]}";
    let others = "apiVersion: serving.knative.dev/v1\nkind: Service\nspec: {ports: 7}\n---\napiVersion: v1\nkind: Secret\n";
    let ways = [
        (
            "empty documents",
            format!("---\n---\n# Source: a.yaml\n---\n{POD}---\n\n...\n---\n{{}}\n"),
        ),
        ("comments", POD.replace('\n', " # a: b\n")),
        (
            "a List",
            format!("apiVersion: v1\nkind: List\nitems:\n- {indented}\n"),
        ),
        (
            "a typed list",
            format!("apiVersion: v1\nkind: PodList\nitems:\n- {untyped}\n"),
        ),
        ("JSON", POD_JSON.into()),
        ("a JSON array", format!("[{POD_JSON}]")),
        (
            "JSON from jq",
            format!("{{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}}\n{POD_JSON}\n"),
        ),
        ("CRLF", POD.replace('\n', "\r\n")),
        ("a BOM", format!("\u{feff}{POD}")),
        (
            "files with a BOM, joined",
            format!("\u{feff}{others}---\n\u{feff}{POD}"),
        ),
        ("no last newline", POD.trim_end().into()),
        ("anchors", anchored.into()),
        ("unknown kinds", format!("{others}---\n{POD}")),
        (
            "nulls",
            POD.replace(
                "spec:",
                "  labels:\n  creationTimestamp: null\nspec:\n  tolerations: ~\n  affinity:",
            ),
        ),
        (
            "YAML 1.1",
            POD.replace("true", "yes").replace("8888", "0x22b8"),
        ),
    ];
    for (way, text) in ways {
        assert_eq!(planned(text), clean, "{way}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{POD}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(planned(utf16), clean);
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let port = "10: spec.containers[0].ports[0].containerPort: expected a port from 1 to 65535";
    assert_eq!(
        error(POD.replace("8888", "70000")),
        format!("{port}, found integer `70000`")
    );
    assert_eq!(
        error(POD.replace("8888", "\"8888\"")),
        format!("{port}, found string \"8888\"")
    );
    assert_eq!(
        error(POD.replace("true", "maybe")),
        "6: spec.hostNetwork: expected a boolean, found string \"maybe\""
    );
    assert_eq!(
        error(POD.replace("- containerPort", "containerPort")),
        "10: spec.containers[0].ports: expected a list, found map"
    );
    assert_eq!(
        error([POD.as_bytes(), b"# caf\xe9"].concat()),
        "11: this is not UTF-8 text; save the file as UTF-8"
    );
    assert!(error(format!("{POD}---\na: b\n c: d\n")).starts_with("13: "));
    assert!(
        error(POD.replace("8888", "{{ .Values.port }}"))
            .ends_with("check the output of `helm template`")
    );
    assert!(error(format!("{POD_JSON}\n{}", POD_JSON.replace("8888", "0"))).starts_with("4: "));
}

#[test]
fn what_is_no_whole_object_is_set_apart() {
    let text = format!(
        "replicas: 3\n---\nhello\n---\n{}",
        POD.replace("  containers:", "containers:")
    );
    let manifests = read_manifests(text.as_bytes(), "default", &mut Room::default()).unwrap();
    assert_eq!(
        manifests
            .fragments
            .iter()
            .map(|it| it.line)
            .collect::<Vec<_>>(),
        [1, 3, 5]
    );
    assert_eq!(manifests.fragments[2].cause, "Pod web has no containers");
}

#[test]
fn a_misspelt_kind_does_not_pass_as_an_unknown_one() {
    for kind in ["pod", "Pod.", "' Pod'", "''", "Deployment"] {
        let manifests = read_manifests(
            POD.replace("Pod", kind).as_bytes(),
            "default",
            &mut Room::default(),
        )
        .unwrap();
        assert_eq!(
            manifests.fragments[0].cause,
            format!("v1 has no kind \"{}\"", kind.trim_matches('\''))
        );
    }
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(planned(nested(128)), []);
    for text in [
        nested(129),
        nested(100_000),
        "- ".repeat(100_000),
        "{\"a\":".repeat(100_000),
    ] {
        assert_eq!(error(text), "1: nesting is deeper than 128 levels");
    }
    let through_aliases: String = (0..200)
        .map(|index| format!("- &a{} [*a{index}]\n", index + 1))
        .collect();
    assert!(error(format!("- &a0 []\n{through_aliases}")).ends_with("deeper than 128 levels"));
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels: String = (0..30)
        .map(|index| {
            format!(
                "a{0}: &a{0} [{1}]\n",
                index + 1,
                format!("*a{index},").repeat(9)
            )
        })
        .collect();
    assert_eq!(
        error(format!("a0: &a0 lol\n{levels}")),
        "8: aliases expand to more than a million values"
    );
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    assert_eq!(
        error(long),
        "2: aliases expand to more than a million values"
    );
    assert_eq!(
        error(format!("[{}]", "&a {},".repeat(100_001))),
        "1: this file has more than 100,000 anchors"
    );
    assert_eq!(
        error("&a [*a]"),
        "1: this alias is inside its own anchor, or in another document"
    );
}

#[test]
fn a_block_of_comments_is_read_at_any_length() {
    let comments = "  # off\n".repeat(20_000);
    assert_eq!(
        planned(POD.replace("spec:\n", &format!("spec:\n{comments}"))),
        planned(POD)
    );
}

#[test]
fn a_custom_kind_is_read_wherever_it_keeps_its_pod_templates() {
    let template = "{spec: {containers: [{image: a, ports: [{containerPort: 1, hostPort: 80}]}]}}";
    let read = |kind: &str, spec: &str| {
        let spec = spec.replace('@', template);
        let text =
            format!("apiVersion: a.io/v1\nkind: {kind}\nmetadata: {{name: x}}\nspec: {spec}");
        read_manifests(text.as_bytes(), "default", &mut Room::default()).unwrap()
    };
    let shapes = |kind, spec| {
        let shape = |it: Located| match it.planned {
            Planned::Workload(it) if it.template.is_some() => {
                format!(
                    "{:?} {:?}",
                    it.replicas,
                    it.rollout.map(|it| (it.surge, it.unavailable))
                )
            }
            other => panic!("{other:?}"),
        };
        Vec::from_iter(read(kind, spec).planned.into_iter().map(shape)).join(", ")
    };
    for (kind, spec, expected) in [
        (
            "Rollout",
            "{replicas: 4, strategy: {canary: {steps: []}}, template: @}",
            "Count(4) Some((1, 1))",
        ),
        (
            "Rollout",
            "{replicas: 4, strategy: {blueGreen: {}}, template: @}",
            "Count(4) Some((4, 0))",
        ),
        (
            "CloneSet",
            "{replicas: 2, updateStrategy: {type: InPlaceOnly}, template: @}",
            "Count(2) None",
        ),
        ("DaemonSet", "{template: @}", "EveryNode Some((0, 1))"),
        ("ExtendedDaemonSet", "{template: @}", "EveryNode None"),
        (
            "ScaledJob",
            "{jobTargetRef: {template: @}}",
            "Count(1) None",
        ),
        (
            "RayCluster",
            "{head: {template: @}, workers: [{replicas: 3, template: @}]}",
            "Count(1) None, Count(3) None",
        ),
        (
            "ClusterPolicy",
            "{rules: [{pattern: {spec: {template: @}}}]}",
            "",
        ),
    ] {
        assert_eq!(shapes(kind, spec), expected, "{kind}");
    }
    let odd = read("Odd", "{template: {spec: {containers: [{ports: many}]}}}");
    assert_eq!(
        (odd.unreadable.len(), odd.passed_over),
        (1, [("Odd".into(), 1)].into())
    );
}

#[test]
fn the_files_of_one_run_share_a_total_of_values() {
    let tolerating = |count| {
        let tolerations = "{},".repeat(count);
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{}}], tolerations: [{tolerations}]}}}}"
        )
    };
    assert!(error(tolerating(250_000)).starts_with("1: this object has more than 250,000 values"));
    // Text counts as a value for each 32 bytes.
    let file = tolerating(0).replace(
        "name: a",
        &format!("name: a, note: '{}'", "x".repeat(240_000 * 32)),
    );
    let (mut room, mut first_refused) = (Room::default(), None);
    yaml::each_document(&file, &mut |document| {
        let results = Vec::from_iter((0..13).map(|_| room.take_values(document).is_ok()));
        first_refused = results.iter().position(|is_taken| !is_taken);
        Ok(())
    })
    .unwrap();
    assert_eq!(first_refused, Some(12));
}

#[test]
fn a_name_is_cut_to_more_than_kubernetes_takes_and_the_ignore_annotation_is_not() {
    let long = "8".repeat(1000);
    let text = format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: a{long}, annotations: {{portwatch.kube/ignore: a{long}}}}}}}"
    );
    let manifests = read_manifests(text.as_bytes(), "default", &mut Room::default()).unwrap();
    let Planned::Service(service) = &manifests.planned[0].planned else {
        panic!()
    };
    assert_eq!(
        (
            service.object.name.len(),
            service.ignore.as_ref().unwrap().len()
        ),
        (320, 1001)
    );
}
