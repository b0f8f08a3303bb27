//! Whether a call to a pod finds a listener, and if not, how nearly.

use std::collections::BTreeMap;
use std::sync::Arc;

use portwatch_model::{
    Binding, Container, ContainerKind, Pod, PodPort, PodPorts, Port, PortSocket, Protocol,
};

use crate::Audience;
use crate::wording::phrases::listed;

/// Where the sidecars of Istio, Kuma and Linkerd, and Istio's ztunnel, take the calls that they redirect.
const MESH_PORTS: [u16; 2] = [15006, 4143];

/// Why a call finds no listener. The nearest miss comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    Loopback,
    OtherFamily,
    OtherProtocol,
    /// The container that declares the port, or else the pod, listens on others.
    Elsewhere,
    /// This run of the container had the port open.
    Closed,
    Nowhere,
}

impl Gap {
    /// Whether this run has had no such port at all, as with one that is idle on purpose.
    pub(crate) fn is_never_opened(self) -> bool {
        matches!(self, Gap::OtherProtocol | Gap::Elsewhere | Gap::Nowhere)
    }

    /// Whether the pod is up, and somebody has the port or address wrong. Otherwise it is starting, or has broken down.
    pub(crate) fn is_mismatch(self) -> bool {
        self <= Gap::Elsewhere
    }
}

/// A call that finds no listener.
#[derive(Clone, Debug)]
pub(crate) struct Miss {
    pub(crate) called: Binding,
    pub(crate) gap: Gap,
    pod: Arc<PodPorts>,
    /// The listeners that come nearest, by their places among the pod's ports. A Service can have thousands of misses.
    open: Vec<u16>,
    /// The container that declares the port.
    pub(crate) declarer: Option<String>,
    /// The container that may be meant, where none declares the port, and that listens nowhere.
    pub(crate) silent_server: Option<String>,
    /// The callers want metrics, so an exporter's port may be the one that is meant.
    pub(crate) is_for_metrics: bool,
}

pub(crate) fn listener_for(pod: &PodPorts, called: Binding) -> Option<&PodPort> {
    pod.ports
        .iter()
        .find(|it| it.binding().is_some_and(|open| takes(open, called)))
}

/// Whether a socket that is bound at `open` gets the call.
pub(crate) fn takes(open: Binding, called: Binding) -> bool {
    open.same_port(called) && open.address.covers(called.address.ip())
}

/// The listener of a proxy to which the pod's calls are redirected. It may pass them on to any port or address.
pub(crate) fn mesh_proxy(pod: &PodPorts) -> Option<&PodPort> {
    pod.ports
        .iter()
        .find(|it| it.binding().is_some() && it.protocol == Protocol::Tcp && is_mesh_port(it.port))
}

pub(crate) fn is_mesh_port(port: Port) -> bool {
    MESH_PORTS.contains(&port.get())
}

/// Whether a container, a port or a Service of this name most likely serves metrics.
pub(crate) fn is_for_metrics(name: &str) -> bool {
    name.contains("metrics") || name.contains("exporter")
}

/// A pod's server is most likely its first container that is no exporter and no mesh's proxy.
pub(crate) fn silent_server(pod: &Pod, ports: &[PodPort]) -> Option<String> {
    let open = || ports.iter().filter(|it| it.binding().is_some());
    let is_helper = |container: &Container| {
        let is_proxy =
            |it: &PodPort| it.container == container.name && MESH_PORTS.contains(&it.port.get());
        let has_only_metrics = !container.ports.is_empty()
            && container.ports.iter().all(|it| is_for_metrics(&it.name));
        is_for_metrics(&container.name) || has_only_metrics || open().any(is_proxy)
    };
    let server = pod
        .containers
        .iter()
        .find(|it| it.kind == ContainerKind::Regular && !is_helper(it))?;
    let is_silent = open().all(|it| it.container != server.name);
    (is_silent && open().any(|it| !it.container.is_empty())).then(|| server.name.clone())
}

/// None if a listener takes the call.
pub(crate) fn miss(pod: &Arc<PodPorts>, called: Binding) -> Option<Miss> {
    miss_in(pod, called, None)
}

/// The same, where it is known which container should take the call.
pub(crate) fn miss_in(
    pod: &Arc<PodPorts>,
    called: Binding,
    container: Option<&str>,
) -> Option<Miss> {
    if listener_for(pod, called).is_some() {
        return None;
    }
    let is_on_port = |it: &PodPort| (it.protocol, it.port) == (called.protocol, called.port);
    let declared = pod
        .ports
        .iter()
        .find(|it| is_on_port(it) && it.declared_as.is_some());
    let proxy = mesh_proxy(pod);
    let is_its_server = |it: &PodPort| match container.or(declared.map(|it| it.container.as_str()))
    {
        Some(container) => it.container == container,
        None => !it.is_foreign() && proxy.is_none_or(|proxy| proxy.container != it.container),
    };
    let gap_of = |it: &PodPort| {
        let ip = it.binding()?.address.ip();
        let is_family_wrong = ip.is_ipv4() != called.address.ip().is_ipv4();
        let are_both_meant = declared.is_some() && it.declared_as.is_some();
        Some(match is_on_port(it) {
            true if ip.is_loopback() => Gap::Loopback,
            true if is_family_wrong => Gap::OtherFamily,
            true => Gap::Elsewhere,
            false if it.port == called.port && !are_both_meant && !it.is_foreign() => {
                Gap::OtherProtocol
            }
            false
                if is_its_server(it)
                    && (it.protocol == called.protocol || it.declared_as.is_some()) =>
            {
                Gap::Elsewhere
            }
            false => return None,
        })
    };
    let nearest = pod.ports.iter().filter_map(gap_of).min();
    let near = (0..=u16::MAX)
        .zip(&pod.ports)
        .filter(|(_, it)| nearest.is_some() && gap_of(it) == nearest);
    let mut open = Vec::from_iter(near);
    open.sort_by_key(|(_, it)| {
        (
            !is_on_port(it),
            is_on_loopback(it),
            it.protocol != called.protocol,
            it.declared_as.is_none(),
        )
    });
    let has_closed = declared.is_some_and(|it| it.socket == PortSocket::Closed);
    Some(Miss {
        called,
        gap: if has_closed {
            Gap::Closed
        } else {
            nearest.unwrap_or(Gap::Nowhere)
        },
        open: open.iter().map(|(place, _)| *place).collect(),
        declarer: declared.map(|it| it.container.clone()),
        silent_server: pod
            .silent_server
            .clone()
            .filter(|_| container.is_none() && declared.is_none()),
        is_for_metrics: declared.is_some_and(serves_metrics),
        pod: pod.clone(),
    })
}

fn serves_metrics(port: &PodPort) -> bool {
    is_for_metrics(&port.container) || port.declared_as.as_deref().is_some_and(is_for_metrics)
}

fn is_on_loopback(port: &PodPort) -> bool {
    port.binding()
        .is_some_and(|it| it.address.ip().is_loopback())
}

/// `tcp 0.0.0.0:7301 (container main, process java)`
pub(crate) fn describe(port: &PodPort, to: &Audience) -> String {
    let parts = [("container", &port.container), ("process", &port.process)];
    let may_name = !port.is_foreign() || to.may_name_anyone();
    let known = parts
        .iter()
        .filter(|(_, name)| may_name && !name.is_empty());
    let holder = Vec::from_iter(known.map(|(part, name)| format!("{part} {name}"))).join(", ");
    let place = port
        .binding()
        .map_or_else(|| port.port.to_string(), |it| it.to_string());
    if holder.is_empty() {
        place
    } else {
        format!("{place} ({holder})")
    }
}

impl Miss {
    fn open(&self) -> impl ExactSizeIterator<Item = &PodPort> {
        self.open
            .iter()
            .map(|place| &self.pod.ports[usize::from(*place)])
    }

    /// Whether any listener comes near.
    pub(crate) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes these listeners for not the ones that were meant.
    pub(crate) fn pass_over(&mut self, is_other: impl Fn(&PodPort) -> bool) {
        self.open
            .retain(|place| !is_other(&self.pod.ports[usize::from(*place)]));
    }

    /// `only on tcp 127.0.0.1:7310 (container main, process redis)`, to follow "listens".
    pub(crate) fn place(&self, to: &Audience) -> String {
        let open = listed(self.open().map(|it| describe(it, to)));
        match self.gap {
            _ if self.open.is_empty() => "nowhere".into(),
            Gap::Loopback | Gap::OtherFamily | Gap::OtherProtocol => format!("only on {open}"),
            _ => format!("on {open}"),
        }
    }

    /// What mends it, or where that is not known, the facts that tell. `field` names the called port, as `targetPort` does.
    pub(crate) fn fix(&self, field: &str) -> String {
        let (port, protocol) = (self.called.port, self.called.protocol);
        let nearest = match (self.gap, self.open().next()) {
            (Gap::Closed, _) => {
                return "Restart it, and give it a probe that checks this port.".into();
            }
            (_, None) => return self.add_probe(),
            (_, Some(nearest)) => nearest,
        };
        let is_same_port = (nearest.port, nearest.protocol) == (port, protocol);
        match self.gap {
            Gap::OtherFamily => {
                "Listen on [::] without IPV6_V6ONLY, which takes both families.".into()
            }
            Gap::OtherProtocol => format!(
                "Set the port's protocol to {}.",
                nearest.protocol.as_str().to_uppercase()
            ),
            _ if is_same_port => self.listen_on(""),
            _ if let Some(server) = &self.silent_server => format!(
                "Container {server} listens nowhere. If that is the server, it has not opened port {port}, and its log may say why. \
             If not, {field} is wrong."
            ),
            _ if nearest.protocol != protocol => format!("Open {protocol} port {port}."),
            _ if is_on_loopback(nearest) => self.listen_on(&format!(":{port}")),
            _ => self.other_number(field),
        }
    }

    /// For a pod that is Ready before it listens. A probe of a port that never opens would keep it unready for good.
    pub(crate) fn add_probe(&self) -> String {
        let Binding { port, protocol, .. } = self.called;
        let probe = match protocol {
            Protocol::Tcp => format!(
                "a readiness probe of port {port}, so that it gets no callers before it listens"
            ),
            _ => "a readiness probe that passes only once it listens".into(),
        };
        match self.declarer {
            Some(_) => format!("Add {probe}."),
            None => format!("If it is meant to serve that port, add {probe}."),
        }
    }

    fn listen_on(&self, port: &str) -> String {
        let wildcard = if self.called.address.ip().is_ipv4() {
            "0.0.0.0"
        } else {
            "[::]"
        };
        let exposure = if self.pod.host_network {
            ", if it is safe to expose the port on the node's network"
        } else {
            ""
        };
        format!("Listen on {wildcard}{port}{exposure}.")
    }

    /// Another number cannot lead to loopback, or to the other protocol.
    fn other_number(&self, field: &str) -> String {
        let Binding { port, protocol, .. } = self.called;
        let reachable = self
            .open()
            .filter(|it| !is_on_loopback(it) && it.protocol == protocol);
        let candidates = reachable.filter(|it| self.is_for_metrics || !serves_metrics(it));
        let names = BTreeMap::from_iter(candidates.map(|it| (it.port, it.declared_as.as_deref())));
        let describe = |(port, name): (&Port, &Option<&str>)| match name.unwrap_or_default() {
            "" => port.to_string(),
            name => format!("{port} ({name})"),
        };
        match Vec::from_iter(names.keys())[..] {
            [] => format!(
                "Only metrics ports are reachable, so either the server has not opened port {port}, or {field} is wrong."
            ),
            [only] => format!("Set {field} to {only}, or listen on {port}."),
            _ => format!(
                "Set {field} to one of {}, or listen on {port}.",
                listed(names.iter().map(describe))
            ),
        }
    }
}
