//! The message of a conflict that has happened: who holds the port, and the fix that suits the explanation.

use portwatch_model::{CauseName, Ephemeral, Owner, Port, Protocol, Reason, Socket, State};

use super::explanation::{Declared, Explanation, Siblings};
use crate::facts::reachability::is_local_only;
use crate::findings::common::advice::{MOVE, declare, stop_old_pods_first, wait_for_run};
use crate::findings::common::failed_call::{self, Binder, FailedCall};
use crate::views::binds::failure::Failure;
use crate::views::binds::harm::Harm;
use crate::views::node::NodeView;
use crate::wording::phrases::process;
use crate::{Audience, Draft, Problem};

struct Taken {
    call: FailedCall,
    explanation: Explanation,
    blocker: Option<Socket>,
    /// Every socket in the way has a loopback or link-local address.
    is_held_locally: bool,
    ephemeral: Ephemeral,
}

pub(crate) fn draft(node: &NodeView, failure: &Failure, harm: Harm) -> Draft {
    let blocker = failure.scene.blocker.clone();
    let holder = blocker
        .as_ref()
        .filter(|socket| socket.inode != 0)
        .map(|socket| node.holder(&socket.holders));
    let problem = Taken {
        call: FailedCall::of(failure, harm),
        explanation: Explanation::of(node, failure, harm),
        blocker,
        is_held_locally: failure.scene.is_held_locally,
        ephemeral: node.ephemeral_of(Some(failure.netns)),
    };
    failed_call::draft(node, failure, problem).holder(holder)
}

impl Problem for Taken {
    fn reason(&self) -> Reason {
        Reason::PortConflict
    }

    fn is_among_rivals(&self) -> bool {
        self.call.is_on_host
    }

    fn cause(&self) -> CauseName {
        self.explanation.cause().into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{}: {}. {}",
            self.call.opening(about, to),
            self.holding(about, to),
            self.advice(about, to)
        )
    }
}

impl Taken {
    fn holding(&self, about: &Draft, to: &Audience) -> String {
        let Some(socket) = &self.blocker else {
            return match self.explanation {
                Explanation::Exhausted => format!(
                    "every port in the ephemeral range {} is taken",
                    self.ephemeral.range
                ),
                Explanation::Gone => {
                    "the port was in use, and its holder had gone when portwatch looked".into()
                }
                Explanation::NodePort => {
                    "no socket holds the port, but Cilium runs here, and refuses binds \
                     to a Service's NodePort"
                        .into()
                }
                _ => "the port is in use".into(),
            };
        };
        let (holder, name) = (about.holder.as_ref(), about.holder_name(to));
        let peer = socket
            .state
            .peer()
            .map(|peer| to.peer(peer))
            .unwrap_or_default();
        let program = holder
            .and_then(Owner::program)
            .map(process)
            .unwrap_or_default();
        let what = match (&self.explanation, holder) {
            (Explanation::TimeWait { .. }, _) => {
                format!("a closed connection to {peer}, in TIME_WAIT")
            }
            (Explanation::Outgoing, Some(_)) => {
                format!("an outgoing connection to {peer} from {name}")
            }
            (Explanation::Connection, Some(_)) => {
                format!("a connection with {peer} that {name} keeps open")
            }
            (Explanation::Outgoing | Explanation::Connection, None) => {
                format!("a connection with {peer} that is closing")
            }
            (Explanation::Kernel, _) => "a kernel socket, which no process owns".into(),
            (Explanation::SameContainer { .. }, _) => format!("the same container ({program})"),
            (Explanation::SamePod { .. }, _) => match holder.and_then(Owner::container) {
                Some(container) => format!("container {container} of the same pod ({program})"),
                None => format!("another container of the same pod ({program})"),
            },
            _ => name,
        };
        let idle = if socket.state == State::Bound {
            ", which has bound it and does not listen"
        } else {
            ""
        };
        format!(
            "{} is held by {what}{idle}",
            socket.binding.socket_address()
        )
    }

    fn advice(&self, about: &Draft, to: &Audience) -> String {
        let is_host_pod = self.call.is_on_host && about.owner.pod_uid().is_some();
        match &self.explanation {
            Explanation::Exhausted => "Close sockets that are not in use, or widen net.ipv4.ip_local_port_range.".into(),
            Explanation::Gone => "If it happens again, look for a short-lived process or connection on that port.".into(),
            Explanation::NodePort => format!(
                "`kubectl portwatch who {}` names the Service. Give it another nodePort, or use a port outside the NodePort range.",
                about.port.map_or(0, Port::get)
            ),
            Explanation::Unknown => "Its holder is out of portwatch's sight. Use another port, or look with `ss -tuap` as root.".into(),
            Explanation::Kernel => "VXLAN and WireGuard devices and NFS hold ports in this way. Use another port, or move \
                              the device's.".into(),
            Explanation::TimeWait { was_handed_out } => format!("That ends within a minute. {}", self.after_time_wait(about, *was_handed_out)),
            Explanation::Outgoing if about.holder.is_none() => self.reserve(about, None),
            Explanation::Outgoing => self.reserve(about, Some("end that connection")),
            Explanation::KernelChosen => self.reserve(about, Some("restart the holder")),
            Explanation::Connection => self.with_connection(about).into(),
            Explanation::SameContainer { is_leftover: true } | Explanation::SamePod { is_leftover: true, .. } | Explanation::HostProcess { is_leftover: true } => format!(
                "The holder is the same program and user, and the process that started it has exited, so it is most likely a leftover of an \
                 earlier start. {}, and stop each copy before the next one starts.",
                end_holder(about)
            ),
            Explanation::SameContainer { .. } => self.within_container().into(),
            Explanation::SamePod { is_of_earlier_run: true, .. } => "That process has outlived an earlier run of the container.".into(),
Explanation::SamePod { .. } => "The containers of a pod share one network. Give one of them another port.".into(),
            Explanation::Terminating { grace, declared } => {
                let may_tell = to.may_name(about.holder.as_ref().and_then(Owner::pod).map(|pod| &*pod.namespace));
                let bound = grace.filter(|_| may_tell).map(|grace| format!(", for up to {} s", grace.as_secs()));
                let fix = match (grace, declared) {
                    (None, Declared::Both) => "Close the listener on SIGTERM, and do not force the deletion of such pods",
                    (_, Declared::Both) => "Close the listener on SIGTERM",
                    _ => "Close the listener on SIGTERM, or declare the port in both pods so that the scheduler waits",
                };
                format!("That pod is terminating, and keeps the port until it exits{}. {fix}.", bound.unwrap_or_default())
            }
            Explanation::OldRevision(Siblings { workload, kind, .. }) => format!(
                "That pod is another revision of {workload}, and stays until this one is Ready. {}, so that the old \
                 pod stops first.",
                stop_old_pods_first(kind, false)
            ),
            Explanation::Replica(siblings) => {
                format!("Both are replicas of {} on the host network. {}", siblings.workload, keep_apart(about, siblings))
            }
            Explanation::OtherRun(runs) => wait_for_run(runs),
            Explanation::OtherPod if is_host_pod => format!("Both use the host network. {}", self.make_way()),
            Explanation::HostProcess { .. } if is_host_pod => format!("The pod uses the host network. {}", self.make_way()),
            Explanation::OtherPod | Explanation::HostProcess { .. } => self.make_way().into(),
        }
    }

    /// A reservation stops the kernel from handing out the port again, and takes it from nobody who has it.
    fn reserve(&self, about: &Draft, release: Option<&str>) -> String {
        let (range, Some(port)) = (self.ephemeral.range, about.port) else {
            return String::new();
        };
        if !self.ephemeral.hands_out(port) {
            let release = release.unwrap_or("wait for it to end");
            return format!(
                "The port is reserved now, but the kernel handed it out before that, so {release}."
            );
        }
        let place = if self.call.is_on_host {
            ""
        } else {
            " in the pod's securityContext.sysctls"
        };
        let then = release
            .map(|release| format!(" and then {release}"))
            .unwrap_or_default();
        format!(
            "The kernel hands out ports from {range}. Add {port} to net.ipv4.ip_local_reserved_ports{place}{then}, \
             or use a port outside that range."
        )
    }

    fn after_time_wait(&self, about: &Draft, was_handed_out: bool) -> String {
        if was_handed_out {
            self.reserve(about, None)
        } else if self.call.attempt.options.reuse_addr && self.call.binder != Binder::Inferred {
            "The program that had the port did not set SO_REUSEADDR. Both programs must set it, or the new one has to wait.".into()
        } else {
            "Set SO_REUSEADDR on the server's socket, so that a restart need not wait.".into()
        }
    }

    fn with_connection(&self, about: &Draft) -> &'static str {
        let attempt = &self.call.attempt;
        match (
            attempt.protocol == Protocol::Tcp && !attempt.options.reuse_addr,
            &about.holder,
        ) {
            // The option helps only if the connection has it too.
            (true, _)
                if self
                    .blocker
                    .as_ref()
                    .and_then(|it| it.options)
                    .is_some_and(|it| it.reuse_addr) =>
            {
                "Set SO_REUSEADDR on the server's socket, so that old connections do not block it."
            }
            (true, Some(_)) => {
                "End that connection. If it is the server's own, set SO_REUSEADDR on its socket."
            }
            (true, None) => {
                "That ends by itself. Set SO_REUSEADDR on the server's socket, so that a restart need not wait."
            }
            (false, Some(_)) => "End that connection, or move one of them to another port.",
            (false, None) => {
                "That ends by itself. If it happens again, move one of them to another port."
            }
        }
    }

    fn within_container(&self) -> &'static str {
        match self.call.binder {
            Binder::Probe(_) => {
                "The probe's command opens the server's port too, as a JVM does if its environment sets a port, such as for JMX. Keep \
                 it from opening the port, or use a tcpSocket or httpGet probe."
            }
            _ => "Start only one server on the port, or give one of them another.",
        }
    }

    /// Some ports cannot move, as 53 cannot. Two programs can have one if each keeps to its own addresses.
    fn make_way(&self) -> &'static str {
        let (wanted, held) = (
            self.call.attempt.address.ip(),
            self.blocker.as_ref().map(|it| it.binding.address.ip()),
        );
        if wanted.is_unspecified() && self.is_held_locally {
            "Bind the node's own address in place of the wildcard, or move one of them to another port."
        } else if is_local_only(wanted) && held.is_some_and(|held| held.is_unspecified()) {
            "Have the holder bind the node's own address in place of the wildcard, or move one of them to another port."
        } else {
            MOVE
        }
    }
}

fn end_holder(about: &Draft) -> String {
    match about
        .holder
        .as_ref()
        .and_then(|holder| holder.program()?.pid)
    {
        Some(pid) => format!("End pid {pid} on the node"),
        None => "End it".into(),
    }
}

fn keep_apart(about: &Draft, siblings: &Siblings) -> String {
    match (siblings.declared, about.protocol.zip(about.port)) {
        (Declared::Neither, Some((protocol, port))) => declare(&siblings.kind, protocol, port),
        (Declared::Loser, _) => "That pod is from before the port was declared, so the scheduler does not count it. \
                                 Delete that pod, so that it is replaced.".into(),
        (Declared::Holder, _) => "This pod is from before the port was declared, so the scheduler does not count it. \
                                  Delete this pod, so that it is replaced.".into(),
        _ => "They declare the port with different hostIPs, so the scheduler can put them on one node. Remove hostIP.".into(),
    }
}
