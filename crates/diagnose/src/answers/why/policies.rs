//! What NetworkPolicies say of one caller's way, whether or not it has ever called.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, Service, ServicePort};
use portwatch_model::{Direction, ObjectKind, Pod, Port, Protocol};

use super::cause::WalkCause;
use super::target::Target;
use super::walk::{Health, Walk};
use crate::Audience;
use crate::facts::policy::{Admission, Attempt, Denials, End, Passage};
use crate::findings::common::denial::{field_names, reason_for};
use crate::wording::phrases::listed;

/// The two ends of a way.
pub(super) struct Crossing<'a> {
    pub(super) view: &'a ClusterView,
    pub(super) denials: Denials<'a>,
    pub(super) callers: Vec<End<'a>>,
    /// The pods of what is asked about.
    pub(super) pods: &'a [&'a Pod],
    pub(super) target: &'a Target,
}

/// Keeps one of each set of pods that policies treat alike, and a second in case that one is the other end itself.
pub(super) fn distinct<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<End<'a>> {
    let (mut once, mut twice) = (BTreeSet::new(), BTreeSet::new());
    let is_new = |pod: &&'a Pod| {
        let kind = (&pod.id.labels, pod.host_network.then_some(&pod.node));
        once.insert(kind) || twice.insert(kind)
    };
    pods.filter(|it| !it.finished)
        .filter(is_new)
        .map(End::listed)
        .collect()
}

impl<'a> Crossing<'a> {
    /// Each with its own port.
    fn callees(&self, walk: &Walk, protocol: Protocol, port: Port) -> Vec<(End<'a>, Port)> {
        let pods = self.pods.iter().copied();
        let focus = &self.target.focus;
        if let (ObjectKind::Node | ObjectKind::Address, Some(ip)) =
            (&walk.object.kind, focus.address)
        {
            return vec![(self.end_at(ip), port)];
        }
        let service = self.view.services.get(&walk.object);
        let Some(service) = service.filter(|it| !focus.bypasses(it) || it.selector.is_empty())
        else {
            let port = focus
                .ports
                .port
                .filter(|_| service.is_some())
                .unwrap_or(port);
            return distinct(pods).into_iter().map(|it| (it, port)).collect();
        };
        let Some(entry) = service
            .ports
            .iter()
            .find(|it| (it.protocol, it.port) == (protocol, port))
        else {
            return Vec::new();
        };
        let selected = distinct(pods.filter(|it| service.selects(&it.id.namespace, &it.id.labels)));
        let mut all = Vec::from_iter(
            selected
                .into_iter()
                .filter_map(|it| Some((it, it.pod?.target_of(entry)?))),
        );
        if service.selector.is_empty() {
            all = self.endpoints(service, entry);
        }
        let behind_service = |(end, port): (End<'a>, Port)| {
            let is_of_family = |ip: &&IpAddr| {
                end.address
                    .is_some_and(|it| it.addr().is_ipv4() == ip.is_ipv4())
            };
            let dialled = service.cluster_ips.iter().find(is_of_family);
            (dialled.map_or(end, |it| end.behind(*it)), port)
        };
        all.into_iter().map(behind_service).collect()
    }

    /// The node or pod that has the address, or else the bare address.
    fn end_at(&self, ip: IpAddr) -> End<'a> {
        let known = self.view.last_maps().find_map(|(node, map)| {
            if node.addresses.contains(&ip) {
                return Some(End {
                    node: Some(&node.name),
                    ..End::default()
                });
            }
            let mut pods = map.pods.iter();
            let pod = pods.find(|it| it.addresses().any(|own| own == ip))?;
            Some(End::mapped(pod, &node.name))
        });
        known.unwrap_or_default().with_address(ip)
    }

    /// Those of a Service with no selector.
    fn endpoints(&self, service: &Service, entry: &ServicePort) -> Vec<(End<'a>, Port)> {
        let endpoints = self.view.slices_of(service).flat_map(|slice| {
            let target = slice.port_for(entry);
            slice
                .endpoints
                .iter()
                .filter_map(move |it| Some((it.ip, target?)))
        });
        endpoints
            .map(|(ip, port)| (self.end_at(ip), port))
            .collect()
    }

    /// Adds the verdict to a step. A call that `has_worked` outweighs a doubt.
    pub(super) fn judge(&self, walk: &mut Walk, has_worked: bool) {
        let Some((protocol, port)) = walk.port else {
            return;
        };
        let callees = self.callees(walk, protocol, port);
        let attempts = self.callers.iter().flat_map(|&caller| {
            callees.iter().map(move |&(callee, port)| Attempt {
                caller,
                callee,
                protocol,
                port,
            })
        });
        let judged = Vec::from_iter(attempts.map(|it| (self.denials.evaluator.passage(&it), it)));
        let is_of_all = judged.iter().all(|(it, _)| it.denial().is_some());
        if let Some(denial) = judged
            .iter()
            .find_map(|(passage, it)| self.denials.explain(it, passage))
        {
            let (miss, fix) = denial.explanation(&Audience::EVERYTHING);
            let calls = if is_of_all {
                "these calls"
            } else {
                "these calls between some of the pods"
            };
            walk.facts
                .push(format!("{} {calls}. {miss}", denial.subject()));
            if denial.is_denied_twice {
                walk.facts
                    .push("The called pod's ingress policies deny them too.".into());
            }
            if has_worked {
                walk.facts.push("If a call has worked since the policies changed, the network plugin does not enforce the policies.".into());
            }
            walk.conclude(
                Health::Broken,
                WalkCause::Policy(denial.direction),
                Some(fix),
            );
        } else if let Some((policy, doubt)) = judged.iter().find_map(|(it, _)| it.doubt()) {
            let policy = policy.object.key();
            walk.facts.push(format!(
                "Whether {policy} admits these calls is not known, since {}.",
                reason_for(doubt)
            ));
            if !has_worked {
                walk.conclude(Health::Unknown, WalkCause::PolicyUnknown, None);
            }
        } else if !judged.is_empty() {
            walk.facts.push(admitting(judged.iter().map(|(it, _)| it)));
        }
    }

    /// For an object of which no port is known.
    pub(super) fn judge_without_port(&self, walk: &mut Walk) {
        let callers = self.callers.iter().map(|it| (*it, Direction::Outgoing));
        let callees = distinct(self.pods.iter().copied());
        let ends = callers.chain(callees.into_iter().map(|it| (it, Direction::Incoming)));
        let mut isolating = ends.filter_map(|(end, direction)| {
            Some(self.denials.evaluator.isolating(end.pod?, direction))
        });
        if let Some(policy) = isolating.find_map(|it| Some(it.first()?.0)) {
            let policy = policy.object.key();
            walk.facts.push(format!(
                "Whether {policy} admits the caller is not known, since the port is unknown."
            ));
            walk.conclude(Health::Unknown, WalkCause::PolicyUnknown, None);
        }
    }
}

fn admitting<'p>(passages: impl Iterator<Item = &'p Passage<'p>>) -> String {
    let (mut rules, mut is_exempt) = (BTreeSet::new(), false);
    for (direction, admission) in passages.flat_map(Passage::sides) {
        is_exempt |= *admission == Admission::Exempt;
        if let Admission::Admitted(policy, rule) = admission {
            let (side, policy) = (field_names(direction).0, policy.object.key());
            rules.insert(format!("{side} rule {} of {policy}", rule + 1));
        }
    }
    match rules.len() {
        0 if is_exempt => {
            "NetworkPolicies never block calls to a pod from its own node or from itself.".into()
        }
        0 => "No NetworkPolicy isolates either end.".into(),
        _ => format!("These calls are admitted by {}.", listed(rules.into_iter())),
    }
}
