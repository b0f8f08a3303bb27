//! PortConflict, BindFailed and PortConflictResolved: the cause, and the fix that suits it.

use portwatch_model::{BindError, Binding, Finding, Network, Owner, Pod, Reason, Socket, State};

use super::trial::{Loser, Trial};
use crate::view::NodeView;
use crate::wording::{Draft, Voice, process, some_of};

/// Why the holder has the port.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Exhausted,
    Gone,
    TimeWait,
    Outgoing,
    Connection,
    Kernel,
    Unknown,
    SameContainer,
    SamePod,
    Terminating,
    OldRevision,
    Replica,
    KernelChosen,
    Pod,
    HostProcess,
}

impl Cause {
    fn as_str(self) -> &'static str {
        match self {
            Cause::Exhausted => "exhausted",
            Cause::Gone => "holder-gone",
            Cause::TimeWait => "time-wait",
            Cause::Outgoing => "outgoing-connection",
            Cause::Connection => "open-connection",
            Cause::Kernel => "kernel-socket",
            Cause::Unknown => "unknown-holder",
            Cause::SameContainer => "same-container",
            Cause::SamePod => "same-pod",
            Cause::Terminating => "terminating-pod",
            Cause::OldRevision => "old-revision",
            Cause::Replica => "replica",
            Cause::KernelChosen => "kernel-chosen-port",
            Cause::Pod => "other-pod",
            Cause::HostProcess => "host-process",
        }
    }
}

struct Case<'a> {
    node: &'a NodeView,
    trial: &'a Trial,
    loser: Owner,
    holder: Option<Owner>,
    blocker: Option<&'a Socket>,
}

pub(super) fn finding(node: &NodeView, trial: &Trial) -> Finding {
    let blocker = trial.blocker().filter(|_| trial.error == BindError::InUse);
    let holder = blocker
        .filter(|socket| socket.inode != 0)
        .map(|socket| node.holder(&socket.holders));
    let case = Case {
        node,
        trial,
        loser: trial.loser.owner(node),
        holder,
        blocker,
    };
    let reason = if trial.error == BindError::InUse {
        Reason::PortConflict
    } else {
        Reason::BindFailed
    };
    let draft = Draft::on_node(reason, &node.name, case.loser.clone()).occurred(trial.first);
    let draft = match trial
        .attempt
        .binding()
        .filter(|_| matches!(trial.loser, Loser::Traced { .. }))
    {
        Some(binding) => draft.binding(binding),
        None => draft.port(trial.attempt.protocol, trial.attempt.port),
    };
    if reason == Reason::BindFailed {
        return draft
            .cause(trial.error.as_str())
            .says(|voice| format!("{}: {}", case.opening(voice), case.refusal(voice)));
    }
    let cause = case.cause();
    draft
        .holder(case.holder.clone())
        .cause(cause.as_str())
        .says(|voice| {
            format!(
                "{}: {}. {}",
                case.opening(voice),
                case.holding(cause, voice),
                case.advice(cause, voice)
            )
        })
}

pub(super) fn resolved(conflict: &Finding, binding: Binding, node: &str) -> Finding {
    let draft = Draft::new(
        Reason::PortConflictResolved,
        conflict.on.clone(),
        conflict.owner.clone(),
    );
    draft
        .node(node)
        .binding(binding)
        .holder(conflict.holder.clone())
        .cause(&conflict.cause)
        .says(|voice| {
            format!(
                "{} now holds {binding} on {node}.",
                voice.subject(&conflict.owner)
            )
        })
}

impl Case<'_> {
    fn pod_of(&self, owner: Option<&Owner>) -> Option<&Pod> {
        self.node.pods.get(owner?.pod_uid()?)
    }

    fn is_on_host(&self) -> bool {
        self.trial.network == Some(Network::Host)
    }

    /// Whether the kernel gave the holder this port.
    fn was_handed_out(&self, socket: &Socket) -> bool {
        let ephemeral = self.node.ephemeral_of(Some(self.trial.netns));
        match socket.options.filter(|_| socket.inode != 0) {
            Some(options) => !options.fixed && ephemeral.range.contains(socket.binding.port),
            None => socket.state != State::Listening && ephemeral.hands_out(socket.binding.port),
        }
    }

    fn cause(&self) -> Cause {
        let Some(socket) = self.blocker else {
            return if self.trial.attempt.port.is_some() {
                Cause::Gone
            } else {
                Cause::Exhausted
            };
        };
        let holder = match (socket.state, &self.holder) {
            (State::TimeWait(_), _) => return Cause::TimeWait,
            (State::Connected(_), _) if self.was_handed_out(socket) => return Cause::Outgoing,
            (State::Connected(_), _) => return Cause::Connection,
            (_, Some(Owner::Kernel)) => return Cause::Kernel,
            (_, Some(Owner::Unknown) | None) => return Cause::Unknown,
            (_, Some(_)) if self.was_handed_out(socket) => return Cause::KernelChosen,
            (_, Some(holder)) => holder,
        };
        let Some(uid) = holder.pod_uid() else {
            return Cause::HostProcess;
        };
        let origin = socket
            .holders
            .processes()
            .first()
            .map(|process| &process.origin);
        match (self.pod_of(Some(&self.loser)), self.pod_of(Some(holder))) {
            _ if origin == self.trial.loser.process().map(|process| &process.origin) => {
                Cause::SameContainer
            }
            _ if Some(uid) == self.loser.pod_uid() => Cause::SamePod,
            (_, Some(theirs)) if theirs.terminating => Cause::Terminating,
            _ if self.node.pods.departed(uid).is_some() => Cause::Terminating,
            (Some(ours), Some(theirs)) if ours.id.is_sibling_of(&theirs.id) => {
                let rolls = ours
                    .id
                    .workload
                    .as_ref()
                    .is_some_and(|it| ["Deployment", "DaemonSet"].contains(&&*it.kind));
                if rolls && ours.revision != theirs.revision {
                    Cause::OldRevision
                } else {
                    Cause::Replica
                }
            }
            _ => Cause::Pod,
        }
    }

    /// `Container recorder cannot bind tcp [::]:8888 on node-a`
    fn opening(&self, voice: &Voice) -> String {
        let (attempt, subject) = (&self.trial.attempt, voice.subject(&self.loser));
        let place = if self.is_on_host() {
            format!(" on {}", self.node.name)
        } else {
            String::new()
        };
        match (attempt.binding(), &self.trial.loser) {
            (None, _) => format!("{subject} cannot bind any {} port{place}", attempt.protocol),
            (Some(wanted), Loser::Traced { .. }) => {
                format!("{subject} cannot bind {wanted}{place}")
            }
            (Some(Binding { protocol, port, .. }), Loser::Inferred { .. }) => {
                format!("{subject} probably cannot bind {protocol} port {port}{place}")
            }
        }
    }

    fn holding(&self, cause: Cause, voice: &Voice) -> String {
        let Some(socket) = self.blocker else {
            let range = self.node.ephemeral_of(Some(self.trial.netns)).range;
            return match cause {
                Cause::Exhausted => format!("every port in the ephemeral range {range} is taken"),
                _ => "the port was in use, and its holder had gone when portwatch looked".into(),
            };
        };
        let address = socket.binding.socket_address();
        let peer = socket
            .state
            .peer()
            .map(|peer| voice.peer(peer))
            .unwrap_or_default();
        let holder = self.holder.as_ref();
        let name = holder.map(|holder| voice.owner(holder));
        let program = holder
            .and_then(Owner::program)
            .map(process)
            .unwrap_or_default();
        let what = match (cause, name) {
            (Cause::TimeWait, _) => format!("a closed connection to {peer}, in TIME_WAIT"),
            (Cause::Outgoing, Some(name)) => {
                format!("an outgoing connection to {peer} from {name}")
            }
            (Cause::Connection, Some(name)) => {
                format!("a connection with {peer} that {name} keeps open")
            }
            (Cause::Outgoing | Cause::Connection, None) => {
                format!("a connection with {peer} that is closing")
            }
            (Cause::Kernel, _) => "a kernel socket, which no process owns".into(),
            (Cause::SameContainer, _) => format!("the same container ({program})"),
            (Cause::SamePod, _) => match holder.and_then(Owner::container) {
                Some(container) => format!("container {container} of the same pod ({program})"),
                None => format!("another container of the same pod ({program})"),
            },
            (_, name) => name.unwrap_or_else(|| voice.owner(&Owner::Unknown)),
        };
        let idle = if socket.state == State::Bound {
            ", which has bound it and does not listen"
        } else {
            ""
        };
        format!("{address} is held by {what}{idle}")
    }

    fn advice(&self, cause: Cause, voice: &Voice) -> String {
        let port = self.trial.attempt.port.map_or(0, |port| port.get());
        let workload = self
            .loser
            .pod()
            .and_then(|pod| Some((&pod.namespace, pod.workload.as_ref()?)));
        let (kind, workload) = workload.map_or(("", String::new()), |(ns, it)| {
            (&it.kind, format!("{} {ns}/{}", it.kind, it.name))
        });
        let reserve = || {
            let range = self.node.ephemeral_of(Some(self.trial.netns)).range;
            format!(
                "The kernel hands out ports from {range}. Add {port} to net.ipv4.ip_local_reserved_ports, \
                 or use a port outside that range."
            )
        };
        let in_pod = self.loser.pod_uid().is_some() && self.is_on_host();
        match cause {
            Cause::Exhausted => "Close sockets that are not in use, or widen net.ipv4.ip_local_port_range.".into(),
            Cause::Gone => "If it happens again, look for a short-lived process or connection on that port.".into(),
            Cause::TimeWait if self.blocker.is_some_and(|socket| self.was_handed_out(socket)) => {
                format!("That ends within a minute. {}", reserve())
            }
            Cause::TimeWait => {
                "That ends within a minute. Set SO_REUSEADDR on the server's socket, so that a restart need not wait."
                    .into()
            }
            Cause::Outgoing | Cause::KernelChosen => reserve(),
            Cause::Connection if self.holder.is_some() && self.trial.attempt.options.reuse_addr => {
                "End that connection, or move one of them to another port.".into()
            }
            Cause::Connection => {
                "Set SO_REUSEADDR on the server's socket, so that old connections do not block it.".into()
            }
            Cause::Kernel => {
                "VXLAN and WireGuard devices and NFS hold ports in this way. Use another port, or move the device's."
                    .into()
            }
            Cause::Unknown => {
                "Its holder is out of portwatch's sight. Use another port, or look with `ss -tuap` as root.".into()
            }
            Cause::SameContainer => "Start only one server on the port, or give one of them another.".into(),
            Cause::SamePod => "The containers of a pod share one network. Give one of them another port.".into(),
            Cause::Terminating => {
                let grace = self.pod_of(self.holder.as_ref()).filter(|pod| voice.may_name(Some(&pod.id.namespace)));
                let grace = grace.map(|pod| format!(", for up to {} s", pod.grace.as_secs())).unwrap_or_default();
                format!(
                    "That pod is terminating, and keeps the port until it exits{grace}. Close the listener on SIGTERM, \
                     or declare the port in both pods so that the scheduler waits."
                )
            }
            Cause::OldRevision if kind == "DaemonSet" => format!(
                "That pod is another revision of {workload}, and stays until this one is Ready. \
                 Set maxSurge to 0, so that the old pod stops first."
            ),
            Cause::OldRevision => format!(
                "That pod is another revision of {workload}, and stays until this one is Ready. \
                 Use the Recreate strategy, so that the old pod stops first."
            ),
            Cause::Replica => format!(
                "Both are replicas of {workload} on the host network. \
                 Declare containerPort {port}, so that the scheduler puts them on different nodes."
            ),
            Cause::Pod if in_pod => "Both use the host network. Move one of them to another port.".into(),
            Cause::HostProcess if in_pod => "The pod uses the host network. Move one of them to another port.".into(),
            Cause::Pod | Cause::HostProcess => "Move one of them to another port.".into(),
        }
    }

    fn refusal(&self, voice: &Voice) -> String {
        let is_privileged = self
            .trial
            .attempt
            .port
            .is_some_and(|port| port.get() < 1024);
        match self.trial.error {
            BindError::Denied if is_privileged => "permission denied. Use a port from 1024, lower \
                net.ipv4.ip_unprivileged_port_start, or give the binary NET_BIND_SERVICE with setcap."
                .into(),
            BindError::Denied => "permission denied. A security module such as SELinux or AppArmor refused it, or \
                net.ipv4.ip_unprivileged_port_start is above it. Allow the port there, or use another."
                .into(),
            BindError::NoSuchAddress => {
                let mut addresses = self.trial.addresses.clone();
                let wanted = self.trial.attempt.address.ip();
                let is_link_local =
                    |ip: &std::net::IpAddr| matches!(ip, std::net::IpAddr::V6(ip) if ip.is_unicast_link_local());
                addresses.retain(|ip| !is_link_local(ip) && *ip != wanted);
                addresses.sort_by_key(|ip| (ip.is_ipv4() != wanted.is_ipv4(), ip.is_loopback(), *ip));
                addresses.dedup();
                let place = if self.is_on_host() { "node" } else { "pod" };
                if addresses.is_empty() || self.is_on_host() && !voice.may_name(None) {
                    format!("the {place} has no such address. Bind one that it has, or the wildcard.")
                } else {
                    format!(
                        "the {place} has no such address. Bind the wildcard, or one that it has: {}.",
                        some_of(&addresses, 5)
                    )
                }
            }
            BindError::Forbidden | BindError::InUse => {
                "a policy refused it, as Cilium does for a port that a NodePort Service uses. Use another port.".into()
            }
        }
    }
}
