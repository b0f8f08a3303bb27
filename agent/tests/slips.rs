//! The port slips of ordinary charts, and the sound charts that look like them. `check` runs with no cluster.

#![cfg(test)]

use portwatch_cluster::{Room, read_manifests};
use portwatch_diagnose::answers::{Given, check};
use portwatch_model::cluster::ClusterView;

const SERVER: &str = "{name: main, image: i, ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {port: http}}}";

fn deployment(labels: &str, containers: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: shop}},
          spec: {{template: {{metadata: {{labels: {{{labels}}}}}, spec: {{containers: [{containers}]}}}}}}}}"
    )
}

fn service(name: &str, spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

/// Each as `fails CAUSE: MESSAGE` or `note CAUSE: MESSAGE`.
fn said(objects: &[&str]) -> Vec<String> {
    let text = format!("[{}]", objects.join(","));
    let read = read_manifests(text.as_bytes(), "default", &mut Room::default()).unwrap();
    assert_eq!(read.planned.len(), objects.len(), "{:?}", read.fragments);
    let input = Vec::from_iter(read.planned.into_iter().map(|it| Given {
        planned: it.planned,
        folder: 0,
    }));
    let all = check(&input, &ClusterView::default(), None).unwrap();
    Vec::from_iter(all.iter().map(|it| {
        let weight = if it.is_note { "note" } else { "fails" };
        format!(
            "{weight} {}: {}",
            it.finding.cause, it.finding.problem.message
        )
    }))
}

fn verdicts(objects: &[&str]) -> String {
    let said = said(objects);
    Vec::from_iter(said.iter().map(|it| it.split_once(':').unwrap().0)).join(", ")
}

#[test]
fn a_selector_fails_only_by_a_plain_misspelling() {
    let shop = deployment("app: shop, tier: web, role: reader", SERVER);
    for (name, selector, target, expected) in [
        ("shop", "app: shop", "http", ""),
        ("shop", "app: shpo", "http", "fails no-pods"),
        ("front", "app: Shop, tier: web", "8080", "fails no-pods"),
        ("shop-svc", "app: shop, tier: wbe", "http", "fails no-pods"),
        ("shop", "ap: shop", "http", "fails no-pods"),
        (
            "shop",
            "app.kubernetes.io/name: shop",
            "http",
            "fails no-pods",
        ),
        // A leader gains a label, or changes one.
        (
            "leader",
            "app: shop, leader: 'true'",
            "http",
            "note no-pods",
        ),
        ("leader", "app: shop, role: leader", "http", "note no-pods"),
        ("leader", "app: shop, active: shop", "http", "note no-pods"),
        // An operator makes the pods.
        ("shop", "cluster: shop", "http", "note no-pods"),
        (
            "shop",
            "app.kubernetes.io/name: shop",
            "5432",
            "note no-pods",
        ),
        ("shop", "app: shop-db", "http", "note no-pods"),
        ("db", "app: postgres", "5432", ""),
        // Another chart has them.
        ("ship", "app: ship", "http", ""),
        ("shop2", "app: shop2", "http", ""),
    ] {
        let spec = format!("selector: {{{selector}}}, ports: [{{port: 80, targetPort: {target}}}]");
        assert_eq!(
            verdicts(&[&shop, &service(name, &spec)]),
            expected,
            "{name} {selector}"
        );
    }
    assert_eq!(
        said(&[
            &shop,
            &service(
                "shop",
                "selector: {app: shpo, tier: web}, ports: [{port: 8080}]"
            )
        ]),
        [
            "fails no-pods: The selector would match no pod. It has app=shpo, and the pods of Deployment default/shop have app=shop. \
          Correct the selector or the pods' labels."
        ]
    );
}

#[test]
fn a_target_fails_only_where_the_pod_shows_its_servers_port_and_no_service_leads_there() {
    let to = |ports: &str| {
        service(
            "shop",
            &format!("selector: {{app: shop}}, ports: [{ports}]"),
        )
    };
    let astray = to("{port: 80, targetPort: 8000}");
    let unprobed = "{name: main, image: i, ports: [{containerPort: 8080}]}";
    let for_probes = SERVER
        .replace("http,", "healthz,")
        .replace("port: http", "port: 8080");
    let exporter = SERVER.replace("main", "redis-exporter");
    let with_proxy = format!("{SERVER}, {{name: proxy, image: i}}");
    let also_probed = SERVER.replace(
        "readinessProbe",
        "livenessProbe: {tcpSocket: {port: 8000}}, readinessProbe",
    );
    for (containers, service, expected) in [
        (SERVER, &astray, "fails no-listener"),
        (SERVER, &to("{port: 80}"), "fails no-listener"),
        (SERVER, &to("{port: 8080}, {port: 9000}"), ""),
        (SERVER, &to("{name: metrics, port: 9090}"), ""),
        (
            SERVER,
            &to("{port: 8125, protocol: UDP}"),
            "note no-listener",
        ),
        (
            SERVER,
            &astray.replace("selector", "clusterIP: None, selector"),
            "",
        ),
        (
            &exporter,
            &to("{name: metrics, port: 9090}"),
            "fails no-listener",
        ),
        (unprobed, &astray, "note no-listener"),
        (&for_probes, &astray, "note no-listener"),
        (&with_proxy, &astray, "note no-listener"),
        (&also_probed, &astray, ""),
        ("{name: main, image: i}", &astray, ""),
    ] {
        let shop = deployment("app: shop", containers);
        assert_eq!(
            verdicts(&[&shop, service]),
            expected,
            "{containers} {service}"
        );
    }
    let shop = deployment("app: shop", SERVER);
    let other = service(
        "front",
        "selector: {app: shop}, ports: [{port: 80, targetPort: http}]",
    );
    assert_eq!(verdicts(&[&shop, &astray, &other]), "note no-listener");
    assert_eq!(
        said(&[&shop, &astray]),
        [
            "fails no-listener: Port 80/tcp -> 8000 leads to a port that the pods do not declare. They declare http (8080/tcp), and probe 8080. \
          Set targetPort to 8080, or declare containerPort 8000 if the pods listen there too."
        ]
    );
}

#[test]
fn a_probes_named_port_must_be_its_own_containers() {
    let probing = |port: &str| {
        format!("{SERVER}, {{name: side, image: i, startupProbe: {{tcpSocket: {{port: {port}}}}}}}")
    };
    for (labels, port, expected) in [
        ("app: shop", "http", "fails port-name"),
        ("app: shop", "8080", ""),
        ("app: shop", "'9000'", ""),
        // A patch that sets the image leaves the ports to its base.
        ("", "http", "note port-name"),
    ] {
        assert_eq!(
            verdicts(&[&deployment(labels, &probing(port))]),
            expected,
            "{labels} {port}"
        );
    }
    let of_operator = deployment("app: shop", &probing("http"))
        .replace("apps/v1, kind: Deployment", "db.example/v1, kind: Cluster");
    assert_eq!(verdicts(&[&of_operator]), "note port-name");
}

#[test]
fn two_containers_collide_only_if_both_run_and_have_one_protocol_and_port() {
    let second = |port: &str| format!("{{name: proxy, image: i, ports: [{port}]}}");
    let beside = |port: &str| deployment("app: shop", &format!("{SERVER}, {}", second(port)));
    let before = |fields: &str| {
        let init = second("{containerPort: 8080}").replace("image: i", fields);
        deployment("app: shop", SERVER).replace(
            "containers:",
            &format!("initContainers: [{init}], containers:"),
        )
    };
    let on_host =
        beside("{containerPort: 8080}").replace("containers:", "hostNetwork: true, containers:");
    let claiming = beside("{containerPort: 8080, hostPort: 8080}")
        .replace("name: http,", "name: http, hostPort: 8080,");
    let twice_in_one = second("{name: a, containerPort: 80}, {name: b, containerPort: 80}");
    for (workload, expected) in [
        (beside("{containerPort: 8080}"), 1),
        (before("image: i, restartPolicy: Always"), 1),
        (on_host, 1),
        (claiming, 1),
        (beside("{containerPort: 8080, protocol: UDP}"), 0),
        (before("image: i"), 0),
        (deployment("app: shop", &twice_in_one), 0),
    ] {
        let verdicts = verdicts(&[&workload]);
        assert_eq!(
            verdicts.matches("fails same-pod").count(),
            expected,
            "{workload}"
        );
    }
}

#[test]
fn an_ingress_or_a_webhook_needs_a_tcp_port_of_its_service() {
    let ingress = |port: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: shop}}, spec: {{rules: [{{host: shop.example}},
              {{host: shop.example, http: {{paths: [{{path: /cart, backend: {{service: {{name: shop, port: {{{port}}}}}}}}}]}}}}]}}}}"
        )
    };
    let webhook = |client: &str| {
        format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: shop}},
              webhooks: [{{name: shop.example, clientConfig: {{{client}}}}}]}}"
        )
    };
    let shop = service(
        "shop",
        "ports: [{name: web, port: 80, targetPort: 8080}, {name: dns, port: 53, protocol: UDP}]",
    );
    let ignoring = "name: shop, annotations: {portwatch.kube/ignore: CallsFailing}}, spec";
    for (referrer, fails) in [
        (ingress("number: 80"), false),
        (ingress("name: web"), false),
        (ingress("name: use-annotation"), false),
        (ingress("number: 8080"), true),
        (
            ingress("number: 8080").replace("name: shop}, spec", ignoring),
            false,
        ),
        (ingress("name: http"), true),
        (ingress("number: 53"), true),
        (webhook("service: {namespace: default, name: shop}"), true),
        (
            webhook("service: {namespace: default, name: shop, port: 80}"),
            false,
        ),
        (webhook("service: {namespace: other, name: shop}"), false),
        (webhook("url: 'https://shop.example'"), false),
    ] {
        let expected = if fails { "fails no-such-port" } else { "" };
        assert_eq!(verdicts(&[&shop, &referrer]), expected, "{referrer}");
    }
    let alias = service(
        "shop",
        "type: ExternalName, externalName: shop.example, ports: [{port: 80}]",
    );
    assert_eq!(verdicts(&[&alias, &ingress("number: 8080")]), "");
    assert_eq!(
        said(&[&shop, &ingress("number: 8080")]),
        [
            "fails no-such-port: The rule for shop.example/cart names port 8080 of Service default/shop, which has only web (80/tcp) and \
          dns (53/udp). Name port 80 there, or add port 8080 to the Service."
        ]
    );
}
