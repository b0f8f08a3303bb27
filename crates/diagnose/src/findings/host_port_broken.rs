//! A hostPort is a NAT rule that the network plugin writes once. Nothing notices when it is lost, or an old one stays.

use std::net::IpAddr;

use portwatch_model::{CauseName, HostPort, OpenFinding, Owner, Protocol, Reason};

use super::{Needs, Rule, causes};
use crate::facts::callers::TurnedAway;
use crate::views::node::NodeView;
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    on_node,
    needs: Needs::LivePods,
    resume,
    ..Rule::new(
        "Calls to a hostPort do not reach its pod.",
        "Its Event has the command.",
    )
};

causes! {
    HostPortBroken:
    NoRule = "no-rule" ("Its hostPort has lost its NAT rule.", "Replace the pod."),
    StaleRule = "stale-rule" ("Its hostPort leads to a dead pod.", "Delete the old rule."),
    StaleConntrack = "stale-conntrack" ("Old flows to its hostPort lead to a dead pod.", "Delete them from conntrack."),
}

struct Broken {
    port: HostPort,
    breakage: Breakage,
}

enum Breakage {
    /// With the address that is called.
    NoRule(IpAddr, TurnedAway),
    /// With the dead address.
    StaleRule(IpAddr),
    StaleConntrack(IpAddr),
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (claim, pod) in node.pods.called_claims().filter(|(_, pod)| pod.is_ready()) {
        let port = claim.wanted;
        let draft = |breakage| {
            Draft::on_node(&node.name, claim.owner(), Broken { port, breakage })
                .port(port.protocol, port.port)
        };
        let refused = node
            .host()
            .filter(|_| !pod.host_network)
            .and_then(|host| node.turned_away(host, pod, port.protocol, port.port));
        drafts.extend(
            refused.map(|(called, callers)| draft(Breakage::NoRule(called.address.ip(), callers))),
        );
        for detour in node.detours.of(port, &pod.id.uid) {
            let breakage = if detour.has_new_flows {
                Breakage::StaleRule
            } else {
                Breakage::StaleConntrack
            };
            drafts.push(draft(breakage(detour.dead)).once(detour.has_lasted()));
        }
        drafts.extend(
            node.detours
                .recalled(port, &pod.id.uid, node.now.moment)
                .map(Draft::from),
        );
    }
    drafts
}

/// The map has the refusals, and conntrack must be read again.
fn resume(node: &mut NodeView, OpenFinding { finding, .. }: &OpenFinding) {
    let has_new_flows = match Cause::of(finding) {
        Some(Cause::StaleRule) => true,
        Some(Cause::StaleConntrack) => false,
        Some(Cause::NoRule) | None => return,
    };
    node.detours
        .recall(finding.clone(), has_new_flows, node.now.moment);
}

impl Problem for Broken {
    fn reason(&self) -> Reason {
        Reason::HostPortBroken
    }

    fn cause(&self) -> CauseName {
        match self.breakage {
            Breakage::NoRule(..) => Cause::NoRule.into(),
            Breakage::StaleRule(_) => Cause::StaleRule.into(),
            Breakage::StaleConntrack(_) => Cause::StaleConntrack.into(),
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (HostPort { protocol, port, .. }, node) = (self.port, about.node_name());
        let flush = |end: &str, ip: &IpAddr| {
            format!("`conntrack -D -p {protocol} --orig-port-dst {port} --{end} {ip}`")
        };
        let then_flush = |end, ip| match protocol {
            Protocol::Udp => format!(" Then run {} on the node.", flush(end, ip)),
            _ => String::new(),
        };
        let what = match &self.breakage {
            Breakage::NoRule(called, callers) => format!(
                "the node itself refuses the calls, so the port's NAT rule is missing. {} A new pod gets a new rule{}.{} If that does not help, the network \
         plugin lacks portmap.",
                callers.sentence(to),
                replacing(&about.owner),
                then_flush("orig-dst", called),
            ),
            Breakage::StaleRule(dead) => format!(
                "a stale NAT rule leads it to {dead}, which no pod has. On the node, run `{}`, or where portmap uses nftables `{}`.{}",
                delete_by_iptables(self.port, *dead),
                delete_by_nft(self.port, *dead),
                then_flush("reply-src", dead),
            ),
            Breakage::StaleConntrack(dead) => format!(
                "stale conntrack entries lead its senders to {dead}, which no pod has. On the node, run {}.",
                flush("reply-src", dead)
            ),
        };
        format!(
            "{} is Ready, but its {protocol} hostPort {port} on {node} does not reach it: {what}",
            to.subject(&about.owner)
        )
    }
}

/// Nothing makes a bare pod again, and deleting a static pod's mirror does nothing.
fn replacing(owner: &Owner) -> String {
    match owner.pod() {
        Some(pod) if pod.workload.is_some() => format!(
            ": run `kubectl delete pod -n {} {}`",
            pod.namespace, pod.name
        ),
        _ => ": replace the pod from its manifest, since no controller would make it again".into(),
    }
}

/// The address as a rule's target has it, before the port.
fn as_target(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(_) => format!(" {ip}:"),
        IpAddr::V6(_) => format!(" [{ip}]:"),
    }
}

/// Both commands leave other ports' rules alone, since a new pod may have the address by the time that they are run. Each
/// does nothing where the rule is in the other's form.
fn delete_by_iptables(HostPort { protocol, port, .. }: HostPort, dead: IpAddr) -> String {
    let tool = if dead.is_ipv4() {
        "iptables"
    } else {
        "ip6tables"
    };
    format!(
        "{tool} -t nat -S | grep -F '{protocol} --dport {port} -j DNAT --to-destination{}' | sed s/^-A/-D/ | xargs -rL1 {tool} -t nat",
        as_target(dead)
    )
}

fn delete_by_nft(HostPort { protocol, port, .. }: HostPort, dead: IpAddr) -> String {
    let table = if dead.is_ipv4() {
        "ip cni_hostport"
    } else {
        "ip6 cni_hostport"
    };
    format!(
        "nft -a list table {table} | awk '$1 == \"chain\" {{c = $2}} index($0, \"{protocol} dport {port} dnat to{}\") {{print c, \"handle\", $NF}}' \
         | xargs -rL1 nft delete rule {table}",
        as_target(dead)
    )
}
