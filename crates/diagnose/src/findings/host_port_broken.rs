//! A hostPort is a NAT rule that the network plugin writes once. Nothing notices when it is lost, or an old one stays.

use std::net::IpAddr;

use portwatch_model::{HostPort, OpenFinding, PodRef, Protocol, Reason};

use super::{Needs, Rule};
use crate::facts::callers::TurnedAway;
use crate::node::view::NodeView;
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    on_node,
    needs: Needs::LivePods,
    resume,
    ..Rule::NONE
};

const NO_RULE: &str = "no-rule";
const STALE_RULE: &str = "stale-rule";

struct Broken {
    port: HostPort,
    fault: Fault,
}

enum Fault {
    NoRule(TurnedAway),
    /// With the dead address.
    StaleRule(IpAddr),
    StaleConntrack(IpAddr),
}

fn on_node(node: &NodeView) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (claim, pod) in node.pods.mapped_claims().filter(|(_, pod)| pod.is_ready()) {
        let port = claim.wanted;
        let draft = |fault| {
            Draft::on_node(&node.name, claim.owner(), Broken { port, fault })
                .port(port.protocol, port.port)
        };
        let refused = node
            .host()
            .and_then(|host| node.turned_away(host, pod, port.protocol, port.port));
        drafts.extend(refused.map(|(_, callers)| draft(Fault::NoRule(callers))));
        for detour in node.detours.of(port, &pod.id.uid) {
            let fault = if detour.has_new_flows {
                Fault::StaleRule
            } else {
                Fault::StaleConntrack
            };
            drafts.push(draft(fault(detour.dead)).once(detour.has_lasted()));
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
    if finding.reason == Reason::HostPortBroken && finding.cause != NO_RULE {
        node.detours.recall(
            finding.clone(),
            finding.cause == STALE_RULE,
            node.now.moment,
        );
    }
}

impl Problem for Broken {
    fn reason(&self) -> Reason {
        Reason::HostPortBroken
    }

    fn cause(&self) -> &str {
        match self.fault {
            Fault::NoRule(_) => NO_RULE,
            Fault::StaleRule(_) => STALE_RULE,
            Fault::StaleConntrack(_) => "stale-conntrack",
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let (HostPort { protocol, port, .. }, node) = (self.port, about.node_name());
        let flush = format!("conntrack -D -p {protocol} --orig-port-dst {port}");
        let then_flush = if protocol == Protocol::Udp {
            format!(", and then `{flush}`")
        } else {
            String::new()
        };
        let what = match &self.fault {
            Fault::NoRule(callers) => {
                let pod = about.owner.pod().map(|pod| &**pod);
                let name = pod
                    .map(
                        |PodRef {
                             namespace, name, ..
                         }| format!("-n {namespace} {name}"),
                    )
                    .unwrap_or_default();
                format!(
                    "the node itself refuses it, so its NAT rule is missing. {} A new pod gets a new rule: run `kubectl delete pod \
                     {name}`{then_flush}. If that does not help, the network plugin lacks portmap.",
                    callers.sentence(to)
                )
            }
            Fault::StaleRule(dead) => {
                let (tool, address) = if dead.is_ipv4() {
                    ("iptables", dead.to_string())
                } else {
                    ("ip6tables", format!("[{dead}]"))
                };
                format!(
                    "a stale NAT rule leads it to {dead}, which no pod has. On the node, run `{tool} -t nat -S | grep -F \
                     'to-destination {address}:' | sed s/^-A/-D/ | xargs -L1 {tool} -t nat`{then_flush}."
                )
            }
            Fault::StaleConntrack(dead) => format!(
                "stale conntrack entries lead its senders to {dead}, which no pod has. On the node, run `{flush} --reply-src {dead}`."
            ),
        };
        format!(
            "{} is Ready, but its {protocol} hostPort {port} on {node} does not reach it: {what}",
            to.subject(&about.owner)
        )
    }
}
