//! The attributes of ports, parties and findings.

use std::net::IpAddr;
use std::sync::Arc;

use portwatch_model::{
    CallSeries, Claim, ClaimKind, FailingSeries, Finding, Listener, ObjectKey, Owner, PodRef, Port,
    Protocol, Refusal, printable,
};

/// An attribute's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attribute {
    Text(Arc<str>),
    Number(u16),
}

/// Keys with their values.
pub(crate) type Pairs = Vec<(&'static str, Attribute)>;

pub(crate) const NODE: &str = "k8s.node.name";

/// The keys for a party's kind, name, namespace, pod, static pod, container and process.
type Party = [&'static str; 7];
const OWNER: Party = [
    "owner.kind",
    "owner.name",
    "owner.namespace",
    "owner.pod",
    "owner.static_pod",
    "owner.container",
    "owner.process",
];
const HOLDER: Party = [
    "holder.kind",
    "holder.name",
    "holder.namespace",
    "holder.pod",
    "holder.static_pod",
    "holder.container",
    "holder.process",
];

/// One point's attributes, as they are gathered.
#[derive(Clone, Default)]
pub(crate) struct Attributes(pub(crate) Pairs);

impl Attributes {
    /// Prometheus takes an empty label for a missing one, so both outputs leave it out.
    pub(crate) fn text(mut self, key: &'static str, value: &str) -> Attributes {
        if !value.is_empty() {
            self.0
                .push((key, Attribute::Text(printable(value.as_bytes()).into())));
        }
        self
    }

    fn port(
        mut self,
        protocol: Option<Protocol>,
        address: Option<IpAddr>,
        port: Option<Port>,
    ) -> Attributes {
        self.0
            .extend(port.map(|port| ("network.local.port", Attribute::Number(port.get()))));
        self.text("network.transport", protocol.map_or("", Protocol::as_str))
            .text(
                "network.local.address",
                &address.map(|ip| ip.to_string()).unwrap_or_default(),
            )
    }

    /// A party's kind and name are of what outlives a pod, so that an agent's risk and the controller's match.
    fn pod(
        self,
        [kind, name, namespace, pod_name, static_pod, ..]: Party,
        pod: &PodRef,
    ) -> Attributes {
        let static_name = self.0.iter().find_map(|pair| match pair {
            (NODE, Attribute::Text(node)) => pod.static_name(node),
            _ => None,
        });
        let workload = pod.workload.as_ref();
        self.text(
            kind,
            workload.map_or("Pod", |workload| workload.kind.as_str()),
        )
        .text(
            name,
            workload.map_or(&pod.name, |it| it.kind.stem(&it.name)),
        )
        .text(namespace, &pod.namespace)
        .text(pod_name, &pod.name)
        .text(static_pod, static_name.unwrap_or_default())
    }

    fn party(self, keys: Party, owner: &Owner) -> Attributes {
        let [kind, name, namespace, _, _, container, process] = keys;
        let named = match owner {
            Owner::Pod { pod, .. } => self.pod(keys, pod),
            Owner::UnlistedPod { uid, .. } => self.text(kind, "UnlistedPod").text(name, &uid.0),
            Owner::Host {
                unit: Some(unit), ..
            } => self.text(kind, "Unit").text(name, &without_peer(unit)),
            Owner::Host {
                unit: None,
                program,
            } => self.text(kind, "Process").text(name, &program.name),
            Owner::Kernel => self.text(kind, "Kernel"),
            Owner::Unknown => self.text(kind, "Unknown"),
            Owner::Object(object) => self
                .text(kind, object.kind.as_str())
                .text(name, &object.key().as_its_pods_tell().name)
                .text(namespace, object.namespace.as_deref().unwrap_or("")),
        };
        named
            .text(container, owner.container().unwrap_or(""))
            .text(process, owner.program().map_or("", |program| &program.name))
    }

    pub(crate) fn listener(self, listener: &Listener, network: &str) -> Attributes {
        let binding = listener.binding;
        self.port(
            Some(binding.protocol),
            Some(binding.address.ip()),
            Some(binding.port),
        )
        .text("port.network", network)
        .party(OWNER, &listener.owner)
    }

    pub(crate) fn claim(self, claim: &Claim) -> Attributes {
        let wanted = claim.wanted;
        self.port(Some(wanted.protocol), wanted.host_ip, Some(wanted.port))
            .text(
                "port.network",
                if claim.kind == ClaimKind::HostNetwork {
                    "host"
                } else {
                    "pod"
                },
            )
            .text("claim.state", if claim.bound { "bound" } else { "unbound" })
            .pod(OWNER, &claim.pod)
            .text("owner.container", &claim.container)
    }

    pub(crate) fn refusal(self, refusal: &Refusal) -> Attributes {
        let called = refusal.called;
        let attributes = self.port(Some(called.protocol), None, Some(called.port));
        refusal
            .pod
            .iter()
            .fold(attributes, |attributes, pod| attributes.pod(OWNER, pod))
    }

    pub(crate) fn calls(self, series: &CallSeries) -> Attributes {
        self.text("network.transport", series.protocol.as_str())
            .text("call.direction", series.direction.as_str())
            .text("call.outcome", series.outcome.as_str())
            .party(OWNER, &series.owner)
    }

    pub(crate) fn failing(self, series: &FailingSeries) -> Attributes {
        let end = |attributes: Attributes,
                   [kind, name, namespace]: [&'static str; 3],
                   object: &Option<ObjectKey>| match object {
            Some(it) => attributes
                .text(kind, it.kind.as_str())
                .text(name, &it.name)
                .text(namespace, &it.namespace),
            None => attributes.text(kind, "Address"),
        };
        let attributes = end(self, [OWNER[0], OWNER[1], OWNER[2]], &series.caller);
        end(
            attributes,
            ["callee.kind", "callee.name", "callee.namespace"],
            &series.callee,
        )
        .text("call.cause", series.cause.as_str())
    }

    pub(crate) fn finding(self, finding: &Finding, port: Option<Port>) -> Attributes {
        let attributes = self
            .text("finding.reason", finding.reason.as_str())
            .text("finding.severity", finding.reason.severity().as_str())
            .text("finding.cause", finding.cause.as_str())
            .port(finding.protocol, finding.address, port)
            .party(OWNER, &finding.owner);
        finding
            .holder
            .iter()
            .fold(attributes, |attributes, holder| {
                attributes.party(HOLDER, holder)
            })
    }
}

/// systemd names a socket-activated instance after its connection, as in `sshd@3-10.0.0.1:22-10.0.0.9:51234.service`.
fn without_peer(unit: &str) -> String {
    match (unit.split_once('@'), unit.rsplit_once('.')) {
        (Some((template, instance)), Some((_, suffix))) if instance.contains(':') => {
            format!("{template}@.{suffix}")
        }
        _ => unit.into(),
    }
}
