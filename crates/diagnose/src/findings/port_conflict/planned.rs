//! The binds that would fail once manifests are applied, and the ports that the API server would refuse.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use portwatch_model::cluster::{Node, Service, Template};
use portwatch_model::{Address, CauseName, DeclaredPort, HostPort, Listener, Owner, Port, Reason};

use super::cause::Cause;
use crate::facts::scheduling::may_stack;
use crate::findings::common::advice::{MOVE, may_meet};
use crate::views::plan::{Crowding, Plan, Subject};
use crate::views::planned_pods::Outlined;
use crate::{Audience, Draft, Problem};

enum Foreseen {
    ClaimedTwice(HostPort),
    DeclaredTwice {
        port: DeclaredPort,
        containers: [String; 2],
    },
    Replicas {
        port: HostPort,
        crowding: Crowding,
    },
    Listener {
        port: HostPort,
        held: SocketAddr,
        nodes: String,
    },
    Planned {
        ours: HostPort,
        theirs: HostPort,
    },
    NodePort(Port),
}

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for subject in plan.subjects() {
        drafts.extend(claimed_twice(subject));
        drafts.extend(among_replicas(plan, subject));
        for ours in subject.bound_ports().filter(|_| subject.has_pods()) {
            drafts.extend(with_listeners(plan, subject, ours));
        }
        for other in plan.neighbours(subject) {
            drafts.extend(
                subject
                    .bound_ports()
                    .filter_map(|ours| with_planned(subject, ours, other)),
            );
        }
    }
    drafts.extend(plan.pods.all().filter_map(declared_twice));
    drafts.extend(among_services(plan));
    drafts
}

fn repeated_claim(template: &Template) -> Option<HostPort> {
    let mut seen = BTreeSet::new();
    template.claims.iter().copied().find(|it| !seen.insert(*it))
}

fn claimed_twice(subject: &Subject) -> Option<Draft> {
    let port = repeated_claim(subject.template)?;
    Some(Draft::planned(subject, port, Foreseen::ClaimedTwice(port)))
}

/// The containers of a pod share its ports. On the host network a port is a claim, and may have an address of its own.
fn declared_twice(Outlined { workload, pod }: Outlined) -> Option<Draft> {
    let template = workload.template.as_deref();
    if template.is_some_and(|it| it.host_network || repeated_claim(it).is_some()) {
        return None;
    }
    let mut declarers = BTreeMap::new();
    for (index, container) in pod.containers.iter().enumerate() {
        for port in &container.ports {
            let (protocol, number) = (port.protocol, port.container_port);
            let first = *declarers.entry((protocol, number)).or_insert(index);
            if first != index {
                let problem = Foreseen::DeclaredTwice {
                    port: port.clone(),
                    containers: [pod.containers[first].name.clone(), container.name.clone()],
                };
                return Some(Draft::on_object(&workload.object, problem).port(protocol, number));
            }
        }
    }
    None
}

fn among_replicas(plan: &Plan, subject: &Subject) -> Option<Draft> {
    if !may_stack(
        subject.workload.object.kind.workload()?,
        !subject.template.claims.is_empty(),
        false,
    ) {
        return None;
    }
    let port = plan.undeclared_port(subject)?;
    Some(Draft::planned(
        subject,
        port,
        Foreseen::Replicas {
            port,
            crowding: subject.crowding()?,
        },
    ))
}

/// Where a workload's running pods bind a port. Its manifest says so only by a `hostIP`.
#[derive(Default)]
struct Habit<'a> {
    nodes: BTreeSet<&'a str>,
    binds_its_nodes_address: bool,
    other_addresses: BTreeSet<Address>,
}

impl<'a> Habit<'a> {
    fn of(plan: &Plan<'a>, subject: &Subject, port: HostPort) -> Habit<'a> {
        let mut habit = Habit::default();
        for (node, map) in plan.view.last_maps().filter(|_| port.host_ip.is_none()) {
            let own = map
                .listeners
                .iter()
                .filter(|it| it.binding.same_port(port.binding()) && subject.owns(&it.owner));
            for address in own.map(|it| it.binding.address) {
                habit.nodes.insert(&node.name);
                if node.addresses.contains(&address.ip()) {
                    habit.binds_its_nodes_address = true;
                } else {
                    habit.other_addresses.insert(address);
                }
            }
        }
        habit
    }

    /// Whether it is known to get along with a listener at this address.
    fn avoids(&self, held: Address, node: &Node) -> bool {
        let is_in_the_way = self.other_addresses.iter().any(|it| it.overlaps(held))
            || self.binds_its_nodes_address && node.addresses.iter().any(|ip| held.covers(*ip));
        self.nodes.contains(node.name.as_str()) || !self.nodes.is_empty() && !is_in_the_way
    }
}

fn with_listeners<'a>(plan: &Plan<'a>, subject: &Subject<'a>, port: HostPort) -> Vec<Draft> {
    let habit = Habit::of(plan, subject, port);
    let is_hit = |listener: &Listener, node: &Node| {
        listener.binding.overlaps(port.binding()) && !habit.avoids(listener.binding.address, node)
    };
    let drafts = plan.strangers(subject, port, is_hit).into_iter().map(|it| {
        let problem = Foreseen::Listener {
            port,
            held: it.listener.binding.socket_address(),
            nodes: it.nodes,
        };
        Draft::planned(subject, port, problem).holder(it.listener.owner.clone())
    });
    drafts.collect()
}

fn with_planned(subject: &Subject, ours: HostPort, other: &Subject) -> Option<Draft> {
    let theirs = other
        .bound_ports()
        .find(|theirs| theirs.binding().overlaps(ours.binding()))?;
    Some(Draft::planned(subject, ours, Foreseen::Planned { ours, theirs }).holder(other.owner()))
}

/// The API server allocates a NodePort's number for all protocols at once.
fn among_services(plan: &Plan) -> Vec<Draft> {
    let (mut drafts, mut holders) = (Vec::new(), BTreeMap::<Port, &Service>::new());
    for service in plan.live_services() {
        service
            .node_ports()
            .for_each(|(_, port)| _ = holders.entry(port).or_insert(service));
    }
    for service in plan.services() {
        for (protocol, port) in service.node_ports() {
            let holder = *holders.entry(port).or_insert(service);
            if holder.object != service.object {
                let draft = Draft::on_object(&service.object, Foreseen::NodePort(port));
                drafts.push(
                    draft
                        .port(protocol, port)
                        .holder(Owner::Object(holder.object.clone())),
                );
            }
        }
    }
    drafts
}

impl Problem for Foreseen {
    fn reason(&self) -> Reason {
        Reason::PortConflict
    }

    fn cause(&self) -> CauseName {
        let cause = match self {
            Foreseen::ClaimedTwice(_) | Foreseen::DeclaredTwice { .. } => Cause::SamePod,
            Foreseen::Replicas { .. } => Cause::Replica,
            Foreseen::Listener { .. } => Cause::Listener,
            Foreseen::Planned { .. } => Cause::Planned,
            Foreseen::NodePort(_) => Cause::NodePort,
        };
        cause.into()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let other = about.holder_name(to);
        match self {
            Foreseen::ClaimedTwice(port) => {
                format!(
                    "Its pod claims host port {port} twice, which the API server refuses. Move one to another port."
                )
            }
            Foreseen::DeclaredTwice {
                port,
                containers: [first, second],
            } => format!(
                "Containers {first} and {second} both declare port {}/{}. A pod's containers share one network, so the second to start \
                 would fail to bind it. {MOVE} If only one listens there, remove the port from the other.",
                port.container_port, port.protocol
            ),
            Foreseen::Replicas { port, crowding } => format!(
                "It listens on {port} on the host network, and {crowding}, so some would fail to bind. Lower the \
                 replicas, or add nodes."
            ),
            Foreseen::Listener { port, held, nodes } => {
                format!(
                    "It would fail to bind {port} on {nodes}: {held} is held by {other}. {MOVE}"
                )
            }
            Foreseen::Planned { ours, theirs } => may_meet(*ours, &other, *theirs),
            Foreseen::NodePort(port) => format!(
                "The API server would refuse it: {other} has NodePort {port}. Pick another, or leave nodePort out."
            ),
        }
    }
}
