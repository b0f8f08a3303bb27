//! A NetworkPolicy, and a Namespace.

use std::sync::Arc;

use portwatch_model::cluster::{
    self, IpNet, Labels, PolicyPeer, PolicyPort, PolicyRule, PolicySpec, PortChoice, Selector,
};
use portwatch_model::{ObjectRef, Port, PortRange, printable};
use serde::{Deserialize, Serialize};

use super::metadata::Metadata;
use super::selector::LabelSelector;
use super::spec::{NumberOrText, ProtocolName};
use crate::shared::Shared;

/// A Namespace as the API server or a manifest gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Namespace {
    metadata: Metadata,
}

impl Namespace {
    pub(crate) fn into_model(self) -> (ObjectRef, Labels) {
        let object = self.metadata.object("v1", "Namespace");
        (object, self.metadata.labels)
    }
}

/// The same of a NetworkPolicy.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NetworkPolicy {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_selector: LabelSelector,
    policy_types: Vec<PolicyType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ingress: Option<Vec<Rule>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    egress: Option<Vec<Rule>>,
}

#[derive(PartialEq, Deserialize, Serialize)]
enum PolicyType {
    Ingress,
    Egress,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Rule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    from: Vec<Peer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    to: Vec<Peer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ports: Vec<RulePort>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Peer {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ip_block: Option<Block>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Block {
    cidr: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    except: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct RulePort {
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<NumberOrText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_port: Option<u16>,
    protocol: ProtocolName,
}

/// A cluster's policies name the same pods and namespaces again and again.
fn shared(selector: &LabelSelector) -> Arc<Selector> {
    static SELECTORS: Shared<Selector> = Shared::new();
    SELECTORS.of(selector.to_model())
}

impl Peer {
    fn to_model(&self) -> Option<PolicyPeer> {
        let network = |text: &String| text.parse().ok().map(|it: IpNet| it.trunc());
        match (&self.ip_block, &self.namespace_selector, &self.pod_selector) {
            (Some(block), None, None) => Some(PolicyPeer::Block {
                cidr: network(&block.cidr)?,
                except: block.except.iter().map(network).collect::<Option<_>>()?,
            }),
            (Some(_), ..) | (None, None, None) => None,
            (None, namespaces, pods) => Some(PolicyPeer::Pods {
                namespaces: namespaces.as_ref().map(shared),
                pods: pods.as_ref().map(shared),
            }),
        }
    }

    fn of(peer: &PolicyPeer) -> Peer {
        match peer {
            PolicyPeer::Pods { namespaces, pods } => Peer {
                namespace_selector: namespaces.as_deref().map(LabelSelector::of),
                pod_selector: pods.as_deref().map(LabelSelector::of),
                ip_block: None,
            },
            PolicyPeer::Block { cidr, except } => Peer {
                ip_block: Some(Block {
                    cidr: cidr.to_string(),
                    except: except.iter().map(IpNet::to_string).collect(),
                }),
                ..Peer::default()
            },
            PolicyPeer::Unreadable => Peer::default(),
        }
    }
}

impl RulePort {
    fn to_model(&self) -> Option<PolicyPort> {
        let choice = match &self.port {
            None => PortChoice::All,
            Some(NumberOrText::Text(name)) => PortChoice::Name(printable(name.as_bytes())),
            Some(NumberOrText::Number(number)) => {
                let first = Port::new((*number).try_into().ok()?)?.get();
                let last = self.end_port.unwrap_or(first);
                (first <= last).then_some(PortChoice::Numbers(PortRange { first, last }))?
            }
        };
        Some(PolicyPort {
            protocol: self.protocol.0,
            choice,
        })
    }

    fn of(entry: &PolicyPort) -> RulePort {
        let (port, end_port) = match &entry.choice {
            PortChoice::All => (None, None),
            PortChoice::Name(name) => (Some(NumberOrText::Text(name.clone())), None),
            PortChoice::Numbers(it) => (
                Some(NumberOrText::Number(it.first.into())),
                (it.last > it.first).then_some(it.last),
            ),
        };
        RulePort {
            port,
            end_port,
            protocol: ProtocolName(entry.protocol),
        }
    }
}

impl Rule {
    fn to_model(&self, peers: &[Peer]) -> PolicyRule {
        let peer = |it: &Peer| it.to_model().unwrap_or(PolicyPeer::Unreadable);
        let ports: Option<Vec<_>> = self.ports.iter().map(RulePort::to_model).collect();
        match ports {
            Some(mut ports) => {
                ports.shrink_to_fit();
                let peers = peers.iter().map(peer).collect();
                PolicyRule { peers, ports }
            }
            None => PolicyRule::unreadable(),
        }
    }
}

impl NetworkPolicy {
    pub(crate) fn into_model(self) -> cluster::NetworkPolicy {
        let NetworkPolicy { metadata, spec } = self;
        let (ingress, egress) = (
            spec.ingress.unwrap_or_default(),
            spec.egress.unwrap_or_default(),
        );
        // These are the API server's defaults, which a manifest has yet to get.
        let [has_ingress, has_egress] = match &spec.policy_types[..] {
            [] => [true, !egress.is_empty()],
            types => [PolicyType::Ingress, PolicyType::Egress].map(|it| types.contains(&it)),
        };
        cluster::NetworkPolicy {
            object: metadata.object(cluster::NetworkPolicy::API_VERSION, "NetworkPolicy"),
            spec: PolicySpec {
                pods: Some(shared(&spec.pod_selector)),
                ingress: has_ingress
                    .then(|| ingress.iter().map(|it| it.to_model(&it.from)).collect()),
                egress: has_egress.then(|| egress.iter().map(|it| it.to_model(&it.to)).collect()),
            },
            changed: metadata.changed(),
            ignore: metadata.annotations.ignore,
        }
    }
}

/// The policy as a manifest.
pub fn policy_manifest(policy: &cluster::NetworkPolicy) -> impl Serialize + use<> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Manifest {
        api_version: &'static str,
        kind: &'static str,
        metadata: Names,
        spec: Spec,
    }
    #[derive(Serialize)]
    struct Names {
        name: String,
        namespace: String,
    }

    let peers = |it: &PolicyRule| it.peers.iter().map(Peer::of).collect();
    let with_ports = |it: &PolicyRule| Rule {
        ports: it.ports.iter().map(RulePort::of).collect(),
        ..Rule::default()
    };
    let rules = |all: &Option<Vec<PolicyRule>>, rule: &dyn Fn(&PolicyRule) -> Rule| {
        all.as_ref().map(|it| Vec::from_iter(it.iter().map(rule)))
    };
    let ingress = rules(&policy.spec.ingress, &|it| Rule {
        from: peers(it),
        ..with_ports(it)
    });
    let egress = rules(&policy.spec.egress, &|it| Rule {
        to: peers(it),
        ..with_ports(it)
    });
    let types = [
        ingress.as_ref().map(|_| PolicyType::Ingress),
        egress.as_ref().map(|_| PolicyType::Egress),
    ];
    Manifest {
        api_version: cluster::NetworkPolicy::API_VERSION,
        kind: "NetworkPolicy",
        metadata: Names {
            name: policy.object.name.clone(),
            namespace: policy.namespace().into(),
        },
        spec: Spec {
            pod_selector: policy
                .spec
                .pods
                .as_deref()
                .map(LabelSelector::of)
                .unwrap_or_default(),
            policy_types: types.into_iter().flatten().collect(),
            ingress,
            egress,
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(spec: Value) -> cluster::NetworkPolicy {
        let json = json!({"metadata": {"name": "one", "namespace": "shop"}, "spec": spec});
        let policy: NetworkPolicy = serde_json::from_value(json).unwrap();
        policy.into_model()
    }

    #[test]
    fn with_no_types_a_policy_is_for_ingress_and_for_egress_only_if_it_has_such_rules() {
        for (spec, expected) in [
            (json!({}), (Some(0), None)),
            (json!({"egress": []}), (Some(0), None)),
            (json!({"egress": [{}]}), (Some(0), Some(1))),
            (
                json!({"policyTypes": ["Egress"], "ingress": [{}]}),
                (None, Some(0)),
            ),
            (
                json!({"policyTypes": ["Ingress"], "egress": [{}]}),
                (Some(0), None),
            ),
        ] {
            let PolicySpec {
                ingress, egress, ..
            } = read(spec.clone()).spec;
            let counts = (ingress.map(|it| it.len()), egress.map(|it| it.len()));
            assert_eq!(counts, expected, "{spec}");
        }
    }

    #[test]
    fn every_form_of_a_rule_is_written_as_it_was_read() {
        let spec = json!({
            "podSelector": {"matchExpressions": [{"key": "tier", "operator": "Exists"}]},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{}, {"from": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "web"}}}],
                "ports": [{"port": "http", "protocol": "TCP"}, {"protocol": "SCTP"}]}],
            "egress": [{"to": [{"ipBlock": {"cidr": "2001:db8::/32", "except": ["2001:db8:1::/48"]}}],
                "ports": [{"port": 53, "protocol": "UDP"}, {"port": 8000, "endPort": 8010, "protocol": "TCP"}]}],
        });
        assert_eq!(json!(policy_manifest(&read(spec.clone())))["spec"], spec);
    }

    #[test]
    fn a_rule_that_is_malformed_or_too_large_is_kept_as_unreadable() {
        let many = Value::from_iter((0..6000).map(|_| json!({"podSelector": {}})));
        for rule in [
            json!({"from": [{}]}),
            json!({"from": [{"ipBlock": {"cidr": "010.0.0.0/8x"}}]}),
            json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}, "podSelector": {}}]}),
            json!({"ports": [{"port": 70_000}]}),
            json!({"ports": [{"port": 90, "endPort": 80}]}),
            json!({"from": many}),
        ] {
            let policy = read(json!({"ingress": [rule]})).trimmed();
            assert_eq!(policy.spec.ingress, Some(vec![PolicyRule::unreadable()]));
        }
    }
}
