//! Failing calls that NetworkPolicies deny, and those that they do not.

use std::time::Duration;

use super::failing_scenes::*;
use super::failing_why::{ask, assert_answer, from_front};
use super::policy_scenes::*;
use super::*;
use crate::answers::Health;
use crate::{Judge, Silence};

const INGRESS: &str = "CallsBlocked ingress-policy Service/web";
const EGRESS: &str = "CallsBlocked egress-policy Deployment/front";
const FILTER: &str = "CallsBlocked filter Service/web";

fn filtered() -> FailingCall {
    dropped(call(SERVICE), DropCause::Filter, SECOND)
}

fn blocked_by(policy: NetworkPolicy) -> Cluster {
    shop().applies(policy).fails(1, filtered())
}

/// The caller is in `bank`, and never got through.
fn stranger_blocked_by(policy: NetworkPolicy) -> Cluster {
    with_front_in("bank")
        .applies(policy)
        .fails(1, in_namespace("bank", filtered()))
}

#[test]
fn the_message_has_the_nearest_rule_and_what_to_change() {
    let front = "{podSelector: {matchLabels: {app: front}}}";
    for (rules, words) in [
        (&[][..], format!("No ingress rule comes near. Add the ingress rule {{from: [{front}], ports: [{{port: 7300}}]}}.")),
        (&["app=db on 1", "app=db on 7300"], format!("rule 2 of into-web, which has the port, but does not select the caller. In that rule, add {front} to its \"from\".")),
        (&["app=db", "app=front on 80"], "rule 2 of into-web, which has the Service's port 80, but a policy sees the pod's port, which is 7300. In that rule, change the port to 7300.".into()),
        (&["app=front on 7300/udp"], "has port 7300 only for udp".into()),
        (&["app=front on web"], "the port name web, which the called pod does not declare".into()),
        (&["app=front on 9000-9100"], "but only on 9000-9100/tcp. In that rule, add {port: 7300} to its ports.".into()),
        (&["team=money/app=front"], "a podSelector in one peer, so a pod must match both. In that rule, make them two peers".into()),
        (&["app=fornt on http"], "selects app=fornt, which nearly matches the caller".into()),
    ] {
        let cluster = blocked_by(ingress(rules));
        cluster.assert_says(INGRESS, "NetworkPolicy shop/into-web denies calls to port 80/tcp of Service shop/web.");
        cluster.assert_says(INGRESS, &words);
    }
}

#[test]
fn a_policy_that_admits_the_call_is_never_named_and_one_rule_of_any_is_enough() {
    let mut second = ingress(&["app=front on http"]);
    second.object.name = "second".into();
    for cluster in [
        blocked_by(ingress(&["app=front on 7300"])),
        blocked_by(ingress(&[])).applies(second),
        blocked_by(egress(&["team=sales/ on 7000-8000"])),
    ] {
        cluster.assert_says(FILTER, "No NetworkPolicy denies them");
        assert!(!cluster.warnings()[0].problem.message.contains("into-web"));
    }
}

#[test]
fn a_denied_call_that_ends_at_something_else_than_a_filter_is_not_the_policys() {
    let denied = || shop().applies(ingress(&[]));
    let refused = FailingCall {
        outcome: Outcome::Refused,
        ..call(SERVICE)
    };
    let mut closed = denied().fails(1, refused.clone());
    [1, 2]
        .into_iter()
        .for_each(|node| closed.change_pod(node, "web", |pod| pod.ports.clear()));
    assert!(closed.verdicts().iter().all(|it| !it.contains("policy")));
    denied()
        .fails(1, dropped(call(SERVICE), DropCause::NatFull, SECOND))
        .assert_says("CallsFailing nat-full Deployment/front", "node-1");
    let untranslated = FailingCall {
        translation: Translation::Untranslated,
        ..call(SERVICE)
    };
    denied()
        .fails(1, untranslated)
        .assert_says("ServiceUnreachable no-rule Service/web", "node-1");
    // A kernel may tell of no drops. Then a rejected call shows by its callee, which would have taken it.
    for call in [refused, call(SERVICE)] {
        denied().fails(1, call).assert_says(INGRESS, "into-web");
    }
}

#[test]
fn a_call_that_only_its_callees_node_tells_of_is_judged_by_the_callers_map() {
    shop()
        .applies(ingress(&["app=db"]))
        .fails(2, arrival())
        .assert_says(INGRESS, "{app: front}");
}

#[test]
fn an_egress_denial_goes_on_the_caller_and_dns_is_one_finding_for_both_protocols() {
    blocked_by(egress(&["app=db"]))
        .applies(ingress(&[]))
        .assert_says(
            EGRESS,
            "to its \"to\". The called pod's ingress policies deny them too.",
        );
    let lookup = |protocol| {
        let mut call = dropped(call("10.244.2.53:53"), DropCause::Filter, "10.244.2.53:53");
        call.flow.protocol = protocol;
        call
    };
    let cluster = shop()
        .has_pod(
            2,
            "kube-system/coredns-1",
            "10.244.2.53",
            "k8s-app=kube-dns",
        )
        .applies(egress(&["on 5432"]));
    let cluster = cluster
        .fails(1, lookup(Protocol::Udp))
        .fails(1, lookup(Protocol::Tcp));
    cluster.assert_says(EGRESS, "These calls are DNS");
    cluster.assert_says(
        EGRESS,
        "add {port: 53, protocol: UDP}, {port: 53, protocol: TCP} to its ports",
    );
}

#[test]
fn an_egress_denial_of_an_outside_address_needs_harm() {
    let outward = |call| {
        shop()
            .applies(egress(&[]))
            .fails(1, dropped(call, DropCause::Filter, OUTSIDE))
    };
    outward(call(OUTSIDE)).assert_quiet();
    assert_answer(
        ask(&outward(call(OUTSIDE)), "Deployment", "front"),
        Health::Well,
        "optional-call",
        "shop/out-of-front denies them",
    );
    outward(cut_off(OUTSIDE)).assert_says(EGRESS, "{ipBlock: {cidr: \"198.51.100.14/32\"}}");
}

#[test]
fn a_stranger_is_kept_out_in_silence_unless_a_rule_was_meant_for_it_or_no_policy_denies_it() {
    let with_teller =
        |cluster: Cluster| cluster.has_pod(2, "bank/teller-1", "10.244.2.77", "app=teller");
    for rule in [
        "app=db",
        "team=money/app=teller",
        "team=money/ on 9090",
        "/app=teller",
    ] {
        let cluster = with_teller(stranger_blocked_by(ingress(&[rule])));
        cluster.assert_quiet();
        assert_answer(
            ask(&cluster, "Service", "web"),
            Health::Well,
            "optional-call",
            "shop/into-web denies them",
        );
    }
    for rule in ["team=money/app=teller", "team=money/ on 80", "app=front"] {
        stranger_blocked_by(ingress(&[rule])).assert_says(INGRESS, "The nearest is");
    }
    stranger_blocked_by(ingress(&["team=money/"]))
        .assert_says(FILTER, "No NetworkPolicy denies them");
    stranger_blocked_by(ingress(&["team=money/"]))
        .with_ciliums_kinds()
        .assert_quiet();
}

#[test]
fn an_event_names_no_pod_label_or_policy_of_another_namespace() {
    let mut of_bank = egress(&["10.0.0.0/8"]);
    of_bank.object.namespace = Some("bank".into());
    let harmed = in_namespace("bank", dropped(cut_off(SERVICE), DropCause::Filter, SECOND));
    for (policy, verdict) in [
        (ingress(&[]), INGRESS),
        (ingress(&["app=front"]), INGRESS),
        (of_bank.clone(), FILTER),
    ] {
        let cluster = with_front_in("bank")
            .applies(policy)
            .fails(1, harmed.clone());
        cluster.assert_says(verdict, "bank");
        for redact in [false, true] {
            let note = cluster.warnings()[0].problem.for_event(redact).to_owned();
            assert!(!note.contains("bank") && !note.contains("front"), "{note}");
        }
    }
    of_bank.spec.egress = Some(Vec::new());
    let cluster = stranger_blocked_by(of_bank);
    cluster.assert_says(EGRESS, "{app: web}");
    assert!(
        !cluster.warnings()[0]
            .problem
            .for_event(false)
            .contains("app: web")
    );
}

#[test]
fn what_is_not_known_or_is_up_to_the_plugin_is_no_verdict() {
    let many = String::from_iter((0..90).map(|it| format!("a-label-{it:03}=value,")));
    let with_labels = |labels: Option<Labels>| {
        let mut cluster = blocked_by(ingress(&[]));
        cluster.change_pod(2, "web", |pod| pod.labels = labels.map(Arc::new));
        cluster
    };
    let mut on_host = blocked_by(ingress(&[]));
    on_host.change_pod(2, "web", |pod| pod.host_network = true);
    let mut unlabelled = blocked_by(ingress(&["team=money/"]));
    unlabelled.0.policies.namespaces = None;
    let mut through_node = shop().applies(ingress(&["app=front"])).fails(
        1,
        dropped(call("10.0.0.2:31000"), DropCause::Filter, SECOND),
    );
    through_node
        .0
        .services
        .values_mut()
        .for_each(|it| it.ports[0].node_port = Port::new(31000));
    for (cluster, doubt) in [
        (through_node, "with a node's address"),
        (with_labels(None), "labels are not all in its node's map"),
        (
            with_labels(Some(read_labels(&many))),
            "labels are not all in its node's map",
        ),
        (on_host, "host network"),
        (unlabelled, "Namespaces' labels"),
        (
            blocked_by(ingress(&["10.244.0.0/16"])),
            "match no pod by an ipBlock",
        ),
        (blocked_by(egress(&["10.96.0.0/12"])), "before NAT"),
    ] {
        cluster.assert_says(FILTER, doubt);
    }
    blocked_by(ingress(&["192.168.0.0/16"])).assert_says(INGRESS, "into-web");
}

#[test]
fn a_node_may_always_call_its_own_pods_and_not_those_of_another() {
    let of_node = |node: u8| {
        let mut call = FailingCall {
            pod: None,
            ..dropped(cut_off(SECOND), DropCause::Filter, SECOND)
        };
        call.flow.caller = [10, 0, 0, node].into();
        shop().applies(ingress(&[])).fails(node, call)
    };
    of_node(2).assert_says("CallsBlocked filter Deployment/web", "No NetworkPolicy");
    of_node(1).assert_says("CallsBlocked ingress-policy Deployment/web", "10.0.0.1/32");
}

#[test]
fn kinds_of_policy_that_were_not_read_are_named() {
    for (policy, verdict) in [(ingress(&[]), INGRESS), (ingress(&[""]), FILTER)] {
        blocked_by(policy).with_ciliums_kinds().assert_says(
            verdict,
            "ciliumnetworkpolicies.cilium.io, which were not read",
        );
    }
}

#[test]
fn a_policy_that_is_mended_or_deleted_leaves_no_blame_on_a_firewall_until_a_later_try_fails() {
    let mended = NetworkPolicy {
        changed: ago(5),
        ..ingress(&["app=front"])
    };
    blocked_by(mended).assert_quiet();

    let mut judge = Judge::new(Silence::default());
    let mut causes = |mut cluster: Cluster, seconds| {
        cluster.0.now = NOW + Duration::from_secs(seconds);
        judge.find(&cluster.0, Touched::everything());
        judge.pass(&cluster.0);
        Vec::from_iter(judge.ledger().open().map(|it| it.finding.cause.to_string()))
    };
    assert_eq!(causes(blocked_by(ingress(&[])), 0), ["ingress-policy"]);
    for seconds in [5, 100] {
        assert_eq!(causes(shop().fails(1, filtered()), seconds), NONE);
    }
    let again = FailingCall {
        last: NOW + Duration::from_secs(110),
        ..filtered()
    };
    assert_eq!(causes(shop().fails(1, again), 120), ["filter"]);
}

#[test]
fn one_callers_way_is_judged_by_the_policies_of_both_ends_though_it_never_called() {
    let with = |policy| from_front(&shop().watched().applies(policy));
    assert_answer(
        from_front(&shop().watched()),
        Health::Well,
        "",
        "No NetworkPolicy isolates either end.",
    );
    assert_answer(
        with(ingress(&["app=db", "app=front"])),
        Health::Well,
        "",
        "admitted by ingress rule 2 of NetworkPolicy shop/into-web",
    );
    assert_answer(
        with(ingress(&["app=front on 80"])),
        Health::Broken,
        "ingress-policy",
        "the Service's port 80",
    );
    assert_answer(
        with(egress(&["on 53/udp"])),
        Health::Broken,
        "egress-policy",
        "shop/out-of-front denies these calls.",
    );
    assert_answer(
        with(ingress(&["10.0.0.0/8"])),
        Health::Unknown,
        "policy-unknown",
        "ipBlock",
    );

    let mut calling = shop().watched().applies(ingress(&["10.0.0.0/8"]));
    calling
        .log(1, Some("front"))
        .outgoing
        .calls
        .push(super::peers::call("10.96.0.7", 80, 1));
    assert_answer(from_front(&calling), Health::Well, "", "Its calls work");
    assert!(!from_front(&calling.with_ciliums_kinds()).sight.is_whole());
}
