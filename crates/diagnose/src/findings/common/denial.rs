//! What the messages about NetworkPolicies share: who denies, the nearest rule, and what to add.

use portwatch_model::cluster::{ClusterView, Labels, NAMESPACE_LABEL, PolicyPort, PortChoice};
use portwatch_model::{Direction, ObjectKey, Protocol, printable};

use crate::Audience;
use crate::facts::policy::{Denial, Doubt, Miss, Nearest, Outsider};
use crate::wording::phrases::{listed, selector};

/// `ingress`, and the field of its rules that has the peers.
pub(crate) fn field_names(direction: Direction) -> (&'static str, &'static str) {
    match direction {
        Direction::Incoming => ("ingress", "from"),
        Direction::Outgoing => ("egress", "to"),
    }
}

/// A sentence with a space before it, or nothing.
pub(crate) fn unread_kinds(view: &ClusterView) -> String {
    let kinds = view.policies.other_kinds.as_ref();
    match kinds.filter(|it| !it.is_empty()) {
        Some(kinds) => format!(
            " The cluster also has {}, which were not read, and may admit or deny calls too.",
            listed(kinds.iter().cloned())
        ),
        None => String::new(),
    }
}

/// `NetworkPolicy shop/db`
pub(crate) fn policy_name(policy: &ObjectKey, to: &Audience) -> String {
    match to.may_name(Some(&policy.namespace)) {
        true => policy.to_string(),
        false => "a NetworkPolicy in another namespace".into(),
    }
}

/// To follow "since".
pub(crate) fn reason_for(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::PodLabels => "a pod's labels are not all in its node's map",
        Doubt::NamespaceLabels => "the Namespaces' labels have not been read",
        Doubt::PortNames => "the names of the called pod's ports are not known",
        Doubt::Unreadable => "a rule of it is malformed or too large",
        Doubt::Address => "it has an ipBlock, and the other end's exact address is not known",
        Doubt::HostNetwork => {
            "a pod on the host network may count as its node, as the network plugin chooses"
        }
        Doubt::PodInBlock => "some network plugins, such as Cilium, match no pod by an ipBlock",
        Doubt::Nat => {
            "the network plugin may compare its ipBlock with the address before NAT, or after"
        }
        Doubt::SourceNat => {
            "a call to a node's port or a balancer may arrive with a node's address in place of the caller's"
        }
        Doubt::OwnNode => "some network plugins always let a pod call its own node",
    }
}

/// As YAML's flow style. Each value is quoted where YAML might not take it for text.
fn match_labels(labels: &Labels) -> String {
    let is_plain = |it: &str| {
        let is_word = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
            .contains(&&*it.to_lowercase());
        let has_marks = it.contains(|it: char| !it.is_ascii_alphanumeric() && !"-_./".contains(it));
        it.starts_with(|it: char| it.is_ascii_alphabetic()) && !is_word && !has_marks
    };
    let word = |it: &str| {
        if is_plain(it) {
            it.to_owned()
        } else {
            format!("{it:?}")
        }
    };
    let pairs = Vec::from_iter(
        labels
            .iter()
            .map(|(key, value)| format!("{}: {}", word(key), word(value))),
    );
    printable(format!("{{matchLabels: {{{}}}}}", pairs.join(", ")).as_bytes())
}

fn port_name(entry: &PolicyPort) -> String {
    match &entry.choice {
        PortChoice::All => format!("all {} ports", entry.protocol),
        PortChoice::Numbers(range) => format!("{range}/{}", entry.protocol),
        PortChoice::Name(name) => name.clone(),
    }
}

impl Denial {
    /// `NetworkPolicy shop/db denies`
    pub(crate) fn subject(&self) -> String {
        let names = self
            .policies
            .iter()
            .map(|it| format!("{}/{it}", self.namespace));
        match self.policies.len() {
            1 => format!("NetworkPolicy {} denies", listed(names)),
            _ => format!("NetworkPolicies {} deny", listed(names)),
        }
    }

    /// As an entry of `from` or `to`. None where the reader may not know it, or no stable label selects it.
    fn peer(&self, to: &Audience) -> Option<String> {
        match &self.other {
            Outsider::Pods { namespace, labels }
                if to.may_name(Some(namespace)) && !labels.is_empty() =>
            {
                let pods = format!("podSelector: {}", match_labels(labels));
                let of_namespace =
                    match_labels(&[(NAMESPACE_LABEL.into(), namespace.clone())].into());
                Some(match *namespace == self.namespace {
                    true => format!("{{{pods}}}"),
                    false => format!("{{namespaceSelector: {of_namespace}, {pods}}}"),
                })
            }
            Outsider::Block(block) if !to.is_redacting() => {
                Some(format!("{{ipBlock: {{cidr: \"{block}\"}}}}"))
            }
            _ => None,
        }
    }

    /// As entries of `ports`. A long answer of DNS comes over TCP.
    fn ports(&self) -> String {
        let port = self.port;
        match self.protocol {
            _ if self.is_dns => {
                format!("{{port: {port}, protocol: UDP}}, {{port: {port}, protocol: TCP}}")
            }
            Protocol::Tcp => format!("{{port: {port}}}"),
            protocol => format!(
                "{{port: {port}, protocol: {}}}",
                protocol.as_str().to_uppercase()
            ),
        }
    }

    fn other_end(&self) -> &'static str {
        match self.direction {
            Direction::Incoming => "the caller",
            Direction::Outgoing => "what is called",
        }
    }

    fn add_rule(&self, to: &Audience) -> String {
        let ((side, field), ports) = (field_names(self.direction), self.ports());
        match self.peer(to) {
            Some(peer) => format!("Add the {side} rule {{{field}: [{peer}], ports: [{ports}]}}."),
            None => format!(
                "Add an {side} rule that selects {}, with the ports [{ports}].",
                self.other_end()
            ),
        }
    }

    fn add_peer(&self, to: &Audience) -> String {
        let peer = self
            .peer(to)
            .unwrap_or_else(|| format!("a peer that selects {}", self.other_end()));
        format!("add {peer} to its \"{}\"", field_names(self.direction).1)
    }

    /// How the nearest rule misses, and what to change.
    pub(crate) fn explanation(&self, to: &Audience) -> (String, String) {
        let (side, _) = field_names(self.direction);
        let Some(Nearest {
            policy, rule, miss, ..
        }) = &self.nearest
        else {
            return (format!("No {side} rule comes near."), self.add_rule(to));
        };
        let (port, other, add_peer) = (self.port, self.other_end(), self.add_peer(to));
        let (how, fix) = match miss {
            Miss::ServicePort(own) => (
                format!(
                    "has the Service's port {own}, but a policy sees the pod's port, which is {port}"
                ),
                format!("change the port to {port}"),
            ),
            Miss::Protocol(own) => (
                format!("has port {port} only for {own}"),
                format!("add {} to its ports", self.ports()),
            ),
            Miss::PortName(name) => (
                format!("has the port name {name}, which the called pod does not declare"),
                format!("change the port to {port}"),
            ),
            Miss::TwoSelectors => (
                "has a namespaceSelector and a podSelector in one peer, so a pod must match both"
                    .into(),
                format!(
                    "make them two peers, each with its own dash, if either is enough. Otherwise {add_peer}"
                ),
            ),
            Miss::OwnNamespace => (
                format!(
                    "selects the labels of {other}, but has no namespaceSelector, and so means only the policy's own namespace"
                ),
                add_peer,
            ),
            Miss::Labels(labels) => (
                format!(
                    "selects {}, which nearly matches {other}, and matches no pod",
                    selector(labels)
                ),
                format!("correct those labels, or {add_peer}"),
            ),
            Miss::Port(ports) => (
                format!(
                    "admits {other}, but only on {}",
                    listed(ports.iter().map(port_name))
                ),
                format!("add {} to its ports", self.ports()),
            ),
            Miss::Peer => (
                format!("has the port, but does not select {other}"),
                add_peer,
            ),
        };
        (
            format!(
                "The nearest is {side} rule {} of {policy}, which {how}.",
                rule + 1
            ),
            format!("In that rule, {fix}."),
        )
    }

    /// All that follows the sentence which says who denies what.
    pub(crate) fn advice(&self, to: &Audience) -> String {
        let (miss, fix) = self.explanation(to);
        let is_lookup = self.is_dns && self.direction == Direction::Outgoing;
        let dns = if is_lookup {
            "These calls are DNS, so the caller cannot resolve names. "
        } else {
            ""
        };
        let twice = if self.is_denied_twice {
            " The called pod's ingress policies deny them too."
        } else {
            ""
        };
        format!("{dns}{miss} {fix}{twice}")
    }
}
