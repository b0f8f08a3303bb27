//! Joins what the callees' nodes have recorded with what the callers' have.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{Call, CallLog, Caller, Direction, ObjectRef, Pod, Port, Protocol, Remote};

use super::rows::{Asking, PeerName, RowKey, Rows, Seen, party};
use super::subject::{Kind, Ports, Subject, target_in};
use crate::answers::who::Party;
use crate::facts::addresses::{Addresses, Holder, NodeCalls, Target};
use crate::facts::ownership::call_party;

/// A call in a log.
#[derive(Clone, Copy)]
struct Logged<'a> {
    record: NodeCalls<'a>,
    log: &'a CallLog,
    call: &'a Call,
}

impl<'a> Logged<'a> {
    fn seen(self, end: Direction, holder: Option<Holder<'a>>) -> Seen<'a> {
        Seen {
            record: self.record,
            call: self.call,
            end,
            open: self.call.open,
            has_nat: self.log.has_nat,
            holder,
        }
    }
}

/// Where an outgoing call arrives, if that is at the subject.
struct Arrival {
    own: Option<Party>,
    port: Port,
    /// If not, it goes to a Service that has other pods too.
    is_certain: bool,
}

/// The subject's pods among a Service's.
struct Backing<'a> {
    pods: Vec<&'a Pod>,
    are_all: bool,
}

/// One question, and what is known to answer it.
pub(super) struct Join<'a> {
    pub(super) subject: &'a Subject<'a>,
    pub(super) asking: Asking,
    pub(super) view: &'a ClusterView,
    pub(super) addresses: Addresses<'a>,
}

impl<'a> Join<'a> {
    fn calls(
        &self,
        direction: Direction,
        is_wanted: impl Fn(&str, &CallLog) -> bool + Copy,
    ) -> impl Iterator<Item = Logged<'a>> {
        let asking = self.asking;
        NodeCalls::all(self.view).flat_map(move |record| {
            let logs = record
                .calls
                .logs
                .iter()
                .filter(move |log| is_wanted(record.node, log));
            logs.flat_map(move |log| {
                let calls = log
                    .list(direction)
                    .calls
                    .iter()
                    .filter(move |it| asking.has(it, record.calls));
                calls.map(move |call| Logged { record, log, call })
            })
        })
    }

    fn own_calls(&self, direction: Direction) -> impl Iterator<Item = Logged<'a>> {
        self.calls(direction, |node, log| {
            self.subject.ports_of_log(node, log).is_some()
        })
    }

    fn own(&self, party: Option<impl Into<Party>>) -> Option<Party> {
        party
            .filter(|_| matches!(self.subject.kind, Kind::Namespace))
            .map(Into::into)
    }

    fn is_asked(&self, ports: &Ports, protocol: Protocol, port: Port) -> bool {
        match ports {
            Some(ports) => ports.contains(&(protocol, port)),
            None => self.asking.port.is_none_or(|it| it == port),
        }
    }

    fn target(&self, it: Logged) -> Option<Target<'a>> {
        let (ip, at) = (it.call.key.remote.address()?, it.record.time(it.call.last));
        Some(self.addresses.target(ip, it.call.key, at))
    }

    pub(super) fn outgoing(&self, rows: &mut Rows) {
        let asked = |it: &Logged| self.is_asked(&None, it.call.key.protocol, it.call.key.port);
        for it in self.own_calls(Direction::Outgoing).filter(asked) {
            let Some(target) = self.target(it) else {
                continue;
            };
            let (name, holder) = match target {
                Target::Service(service) | Target::NodePort(service) => {
                    let ObjectRef {
                        namespace, name, ..
                    } = &service.object;
                    (
                        PeerName::Object(party(
                            "Service",
                            namespace.as_deref().unwrap_or_default(),
                            name,
                        )),
                        None,
                    )
                }
                Target::Pod(holder) | Target::HostPort(holder) => {
                    (PeerName::Object(holder.party.into()), Some(holder))
                }
                Target::Node(node) => (PeerName::Node(node.into()), None),
                Target::Loopback if it.log.host_network || it.log.owner.party().is_none() => {
                    (PeerName::Node(it.record.node.into()), None)
                }
                Target::Loopback => (PeerName::Within, None),
                Target::Unknown(ip) => (PeerName::Address(ip), None),
            };
            let key = RowKey {
                own: self.own(it.log.owner.party()),
                direction: Direction::Outgoing,
                port: it.call.key.port,
                protocol: it.call.key.protocol,
                name,
            };
            let has_nat = it.log.has_nat && !matches!(target, Target::Loopback);
            rows.add(
                key,
                Seen {
                    has_nat,
                    ..it.seen(Direction::Outgoing, holder)
                },
            );
        }
    }

    pub(super) fn incoming(&self, rows: &mut Rows) {
        let callers = self.add_from_callees(rows);
        self.add_from_callers(rows, &callers);
    }

    /// Gives the callers' addresses.
    fn add_from_callees(&self, rows: &mut Rows) -> BTreeSet<IpAddr> {
        let mut callers = BTreeSet::new();
        for it in self.own_calls(Direction::Incoming) {
            let (key, ports) = (
                it.call.key,
                self.subject.ports_of_log(it.record.node, it.log),
            );
            if !ports.is_some_and(|ports| self.is_asked(ports, key.protocol, key.port)) {
                continue;
            }
            callers.extend(key.remote.address());
            let holder = key
                .remote
                .address()
                .and_then(|ip| self.addresses.pod(ip, it.record.time(it.call.last)));
            let name = match (key.remote, holder) {
                (Remote::One(Caller::Within), _) => PeerName::Within,
                (Remote::One(Caller::Node), _) => PeerName::Node(it.record.node.into()),
                (Remote::One(Caller::Address(ip)), _) => match (self.addresses.node(ip), holder) {
                    (Some(node), _) => PeerName::Node(node.into()),
                    (None, Some(holder)) => PeerName::Object(holder.party.into()),
                    (None, None) => PeerName::Address(ip),
                },
                (Remote::Network(ip), _) => PeerName::Network(ip),
                (Remote::Unnamed, _) => PeerName::Others,
            };
            let key = RowKey {
                own: self.own(it.log.owner.party()),
                direction: Direction::Incoming,
                port: key.port,
                protocol: key.protocol,
                name,
            };
            rows.add(key, it.seen(Direction::Incoming, holder));
        }
        callers
    }

    /// A caller's own node names it also behind source NAT, and knows the calls that never arrived.
    fn add_from_callers(&self, rows: &mut Rows, callers: &BTreeSet<IpAddr>) {
        let mut backings = HashMap::new();
        for it in self.calls(Direction::Outgoing, |_, _| true) {
            let Some(Arrival {
                own,
                port,
                is_certain,
            }) = self.arrival(it, &mut backings)
            else {
                continue;
            };
            let has_come = || it.log.leases.iter().any(|it| callers.contains(&it.ip));
            if !is_certain && it.call.failure.is_none() && !has_come() {
                continue;
            }
            let (holder, node) = (Holder::of(it.log), PeerName::Node(it.record.node.into()));
            let of_node = RowKey {
                own,
                direction: Direction::Incoming,
                port,
                protocol: it.call.key.protocol,
                name: node.clone(),
            };
            let open = if is_certain { it.call.open } else { 0 };
            // The callee has counted the connections of a pod on the host network as its node's.
            if let Some(row) = rows.0.get_mut(&of_node).filter(|_| it.log.host_network) {
                let at_callee = &mut row.open[Direction::Incoming as usize];
                *at_callee = at_callee.saturating_sub(open.into());
            }
            let name = holder.map_or(node, |it| PeerName::Object(it.party.into()));
            rows.add(
                RowKey { name, ..of_node },
                Seen {
                    open,
                    ..it.seen(Direction::Outgoing, holder)
                },
            );
        }
    }

    fn arrival(
        &self,
        it: Logged,
        backings: &mut HashMap<&'a ObjectRef, Backing<'a>>,
    ) -> Option<Arrival> {
        let (protocol, port) = (it.call.key.protocol, it.call.key.port);
        let target = self.target(it)?;
        if let Kind::Node(node) = self.subject.kind {
            let is_here = match target {
                Target::Loopback => self.subject.ports_of_log(it.record.node, it.log).is_some(),
                Target::Node(_) | Target::Pod(_) => {
                    self.addresses.node(it.call.key.remote.address()?) == Some(node)
                }
                _ => false,
            };
            return (is_here && self.is_asked(&None, protocol, port)).then_some(Arrival {
                own: None,
                port,
                is_certain: true,
            });
        }
        let (holder, port) = match target {
            Target::Service(service) => {
                return self.through(
                    service,
                    |it| (it.protocol, it.port) == (protocol, port),
                    port,
                    backings,
                );
            }
            Target::NodePort(service) => {
                return self.through(
                    service,
                    |it| (it.protocol, it.node_port) == (protocol, Some(port)),
                    port,
                    backings,
                );
            }
            // Its own log has that as a call from within.
            Target::Pod(holder) if Some(holder) == Holder::of(it.log) => return None,
            Target::Pod(holder) => (holder, port),
            Target::HostPort(holder) => {
                let (pod, _) = self.subject.pods.get(holder.pod?)?;
                let mut declared = pod.containers.iter().flat_map(|it| &it.ports);
                (
                    holder,
                    declared
                        .find(|it| (it.protocol, it.host_port) == (protocol, Some(port)))?
                        .container_port,
                )
            }
            Target::Node(_) | Target::Loopback | Target::Unknown(_) => return None,
        };
        let is_asked = self.is_asked(self.subject.ports_of(holder)?, protocol, port);
        is_asked.then(|| Arrival {
            own: self.own(Some(holder.party)),
            port,
            is_certain: true,
        })
    }

    fn through(
        &self,
        service: &'a Service,
        is_dialled: impl Fn(&ServicePort) -> bool,
        dialled: Port,
        backings: &mut HashMap<&'a ObjectRef, Backing<'a>>,
    ) -> Option<Arrival> {
        let subject = self.subject;
        if service.object.namespace.as_deref() != Some(subject.namespace) {
            return None;
        }
        let backing = backings.entry(&service.object).or_insert_with(|| {
            let selected = subject
                .neighbours
                .iter()
                .filter(|it| service.selects(&it.id.namespace, &it.id.labels));
            let (pods, others): (Vec<_>, Vec<_>) =
                selected.partition(|it| subject.pods.contains_key(it.id.name.as_str()));
            Backing {
                pods,
                are_all: others.is_empty(),
            }
        });
        let (entry, pod) = (
            service.ports.iter().find(|it| is_dialled(it)),
            backing.pods.first().copied(),
        );
        let target = entry.and_then(|it| target_in(it, pod));
        if matches!(subject.kind, Kind::Service(it) if it.object == service.object) {
            // Also where it has no pod, or not the port that was dialled.
            let numbers = [
                Some(dialled),
                entry.map(|it| it.port),
                entry.and_then(|it| it.node_port),
                target,
            ];
            let is_asked = self.asking.port.is_none() || numbers.contains(&self.asking.port);
            return is_asked.then(|| Arrival {
                own: None,
                port: target.unwrap_or(dialled),
                is_certain: true,
            });
        }
        let (pod, protocol, port) = (pod?, entry?.protocol, target?);
        let (_, ports) = subject.pods.get(pod.id.name.as_str())?;
        self.is_asked(ports, protocol, port).then(|| Arrival {
            own: self.own(Some(&call_party(pod))),
            port,
            is_certain: backing.are_all,
        })
    }
}
