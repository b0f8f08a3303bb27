//! What NetworkPolicies say of a failing call.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use portwatch_model::cluster::{ClusterView, IpNet, NetworkPolicy};
use portwatch_model::{Direction, Port, Remote, Time};

use super::behind::Behind;
use super::course::{ByPolicy, Way};
use super::ends::{Callee, Ends, Origin, PodAt};
use crate::facts::policy::{Admission, Attempt, Denials, Doubt, End, Member, Passage};

/// Looks up the ends of failing calls, and has the policies judge them.
pub(super) struct Joiner<'j, 'a> {
    pub(super) view: &'a ClusterView,
    pub(super) ends: &'j Ends<'a>,
    pub(super) denials: &'j Denials<'a>,
}

impl<'a> Joiner<'_, 'a> {
    /// With when a policy that isolates either end last changed. A call that may go to several pods is denied only if each denies it.
    pub(super) fn judge(&self, way: &Way<'a>, behind: Option<&Behind<'a>>) -> (ByPolicy, Time) {
        let (caller, evaluator) = (self.caller(way), &self.denials.evaluator);
        let (mut first_denied, mut changed) = (None, Time(0));
        for address in destinations(self.view, way, behind) {
            let Some(port) = Port::new(address.port()) else {
                continue;
            };
            let attempt = Attempt {
                caller,
                callee: self.callee(way, behind, address),
                protocol: way.call.flow.protocol,
                port,
            };
            for direction in Direction::BOTH {
                let isolating = attempt
                    .ends(direction)
                    .0
                    .pod
                    .map(|it| evaluator.isolating(it, direction));
                let changes = isolating
                    .iter()
                    .flat_map(|it| it.iter())
                    .map(|(it, _)| it.changed);
                changed = changes.fold(changed, Time::max);
            }
            let passage = evaluator.passage(&attempt);
            if passage.denial().is_none() {
                let doubt = passage
                    .doubt()
                    .or_else(|| lost_source(way, &attempt, &passage));
                let doubt = doubt
                    .map(|(policy, doubt)| ByPolicy::Unknown(policy.object.key().into(), doubt));
                return (doubt.unwrap_or(ByPolicy::Admitted), changed);
            }
            first_denied = first_denied.or(Some((attempt, passage)));
        }
        let denial =
            first_denied.and_then(|(attempt, passage)| self.denials.explain(&attempt, &passage));
        (
            denial.map_or(ByPolicy::Unread, |it| ByPolicy::Denied(Rc::new(it))),
            changed,
        )
    }

    fn pod(&self, pod: PodAt<'a>) -> End<'a> {
        let mapped = self
            .view
            .last_map(pod.node)
            .and_then(|it| it.pod(pod.namespace, pod.name));
        let mut member = match mapped {
            Some(mapped) => Member::mapped(pod.name, &mapped.ports),
            None => Member::named(pod.namespace, pod.name, None),
        };
        // A map names some pods with no labels.
        let own = pod.id.map(|it| &*it.labels).filter(|it| !it.is_empty());
        member.labels = own.or(member.labels);
        End {
            pod: Some(member),
            node: Some(pod.node),
            ..End::default()
        }
    }

    /// A pod that has its node's address is on the host network.
    fn at(&self, mut end: End<'a>, ip: IpAddr) -> End<'a> {
        let node = self.ends.node(ip);
        end.pod
            .iter_mut()
            .for_each(|it| it.host_network |= node.is_some());
        end.node = end.node.or(node);
        end.with_address(ip)
    }

    fn caller(&self, way: &Way<'a>) -> End<'a> {
        let ip = way.call.flow.caller;
        let network = |prefix: u32| End::at(IpNet::new_assert(ip, prefix as u8).trunc());
        match way.caller {
            Origin::Pod(pod) => self.at(self.pod(pod), ip),
            Origin::Node(node) => End {
                node: Some(node),
                ..End::at(ip)
            },
            // Source NAT has hidden who it is.
            Origin::Via(_) => network(0),
            Origin::Outside if way.call.is_from_network => network(Remote::prefix(ip)),
            Origin::Outside => End::at(ip),
        }
    }

    fn callee(&self, way: &Way<'a>, behind: Option<&Behind<'a>>, address: SocketAddr) -> End<'a> {
        let arrival = way
            .dropped
            .filter(|it| it.call.direction == Direction::Incoming);
        let arrival = arrival.filter(|it| it.call.flow.destination() == address);
        let told = arrival.and_then(|it| Some(PodAt::of(it.call.pod.as_ref()?, it.node)));
        let known = || match way.callee {
            Callee::Pod(pod) => Some(pod),
            _ => self.ends.pod(address.ip()),
        };
        let listed = || behind?.targets.get(&address)?.pod(way.callee.namespace()?);
        let pod = told.or_else(known).or_else(listed);
        let end = pod.map(|it| self.pod(it)).unwrap_or_default();
        self.at(end, address.ip()).behind(way.call.flow.called)
    }
}

/// The policy that admits a call by its caller, where the caller's address may be gone by then. Only a cluster IP keeps it.
fn lost_source<'a>(
    way: &Way,
    attempt: &Attempt,
    passage: &Passage<'a>,
) -> Option<(&'a NetworkPolicy, Doubt)> {
    let (Admission::Admitted(policy, rule), Some(dialled)) =
        (&passage.ingress, attempt.callee.dialled)
    else {
        return None;
    };
    let is_cluster_ip = way
        .callee
        .service()
        .is_some_and(|it| it.cluster_ips.contains(&dialled));
    let is_for_all = policy
        .spec
        .rules(Direction::Incoming)?
        .get(*rule)?
        .peers
        .is_empty();
    (!is_cluster_ip && !is_for_all).then_some((*policy, Doubt::SourceNat))
}

/// Where its packets may be going, after NAT. Empty where that is not known.
fn destinations(view: &ClusterView, way: &Way, behind: Option<&Behind>) -> Vec<SocketAddr> {
    let heading = way
        .dropped
        .and_then(|it| it.heading())
        .or(way.call.translation.address());
    let dialled = way.call.flow.destination();
    match (way.callee, behind) {
        (Callee::Loopback, _) | (Callee::Service(..), None) => Vec::new(),
        (Callee::Service(..), Some(behind)) => {
            match heading.filter(|it| behind.targets.contains_key(it)) {
                Some(target) => vec![target],
                None => behind.targets.keys().copied().collect(),
            }
        }
        // A hostPort's number is not the pod's own.
        (Callee::Pod(pod), _) if heading.is_none() => {
            let mapped = view
                .last_map(pod.node)
                .and_then(|it| it.pod(pod.namespace, pod.name));
            let is_own = mapped.is_none_or(|it| it.addresses().any(|ip| ip == dialled.ip()));
            Vec::from_iter(is_own.then_some(dialled))
        }
        _ => vec![heading.unwrap_or(dialled)],
    }
}
