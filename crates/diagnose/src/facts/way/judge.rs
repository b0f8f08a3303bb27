//! The verdict on one failing call. The functions read like the two tables of `docs/failing-calls.md`.

use std::time::Duration;

use portwatch_model::cluster::{ClusterView, Service};
use portwatch_model::{
    Binding, CallerFate, Direction, DropCause, MappedPod, ObjectRef, Outcome, Reason, Time,
    Translation,
};

use super::behind::Behind;
use super::course::{ByPolicy, CATCHING_UP, NEW_RULES, Way};
use super::ends::{Callee, Origin, PodAt};
use super::troubles::Troubles;
use super::verdict::{Excuse, Fault, Harm, Verdict};
use crate::facts::networks::are_near;
use crate::facts::policy::Doubt;
use crate::facts::routes::{Backend, MAP_LAG};
use crate::facts::serving::listener_for;

/// A call that only its callee's node tells of waits this long for its caller's node, which knows what was dialled.
const ONE_SIDED: Duration = Duration::from_secs(50);
const NO_PODS: Duration = Duration::from_secs(60);
const STARTING: Duration = Duration::from_secs(300);
const LOST: Duration = Duration::from_secs(120);
/// A client goes on to a pod's new address once its cache of names has expired, which takes 30 s as a rule.
const OLD_ADDRESS: Duration = Duration::from_secs(60);
/// A Service's selection is read again after this long.
const SELECTION_LIFE: Duration = Duration::from_secs(600);

/// What one verdict goes by.
pub(super) struct Case<'c, 'a> {
    pub(super) view: &'a ClusterView,
    pub(super) troubles: &'c Troubles,
    pub(super) way: &'c Way<'a>,
    /// Of a call to a port that its Service has.
    pub(super) behind: Option<&'c Behind<'a>>,
    /// A Ready replica of the caller fails the same call, or the caller fails another that goes to a pod or a Service.
    pub(super) has_other_culprit: bool,
    /// When a policy that isolates either end last did.
    pub(super) policy_changed: Time,
}

/// When the pods of a Service with no ready endpoint are next to be listed.
pub(super) fn selection_due(view: &ClusterView, service: &Service, behind: &Behind) -> Time {
    let read = view
        .selections
        .get(&service.object.key())
        .map_or(Time(0), |it| it.as_of);
    let marks = [NO_PODS, STARTING].map(|it| behind.changed + it);
    marks
        .into_iter()
        .find(|it| read < *it)
        .unwrap_or(read + SELECTION_LIFE)
}

impl Case<'_, '_> {
    pub(super) fn verdict(&self) -> Verdict {
        let verdict = match (self.way.caller, self.way.callee) {
            (_, Callee::Loopback) => Verdict::Optional(Excuse::Loopback),
            (Origin::Via(_) | Origin::Outside, _) => Verdict::Optional(Excuse::Outsider),
            _ if self.way.call.outcome == Outcome::NoSourcePort => self.without_source_port(),
            (_, Callee::Service(service, _)) => self.to_service(service),
            _ => self.to_address(),
        };
        match verdict {
            Verdict::Fault(fault, due) => {
                Verdict::Fault(fault, due.map(|it| it.max(self.earliest())))
            }
            other => other,
        }
    }

    /// No Event comes before this, whatever the fault.
    fn earliest(&self) -> Time {
        let Way {
            caller,
            call,
            dropped,
            callee_node,
            ..
        } = *self.way;
        let nodes = [caller.node(), dropped.map(|it| it.node), callee_node]
            .into_iter()
            .flatten();
        let returns = nodes
            .filter_map(|it| self.view.nodes.get(it))
            .map(|it| it.readiness_changed + CATCHING_UP);
        let of_caller = (call.direction == Direction::Incoming).then(|| call.since + ONE_SIDED);
        // A new pod's labels are in its node's next map.
        let lacks_labels = matches!(self.way.by_policy, ByPolicy::Unknown(_, Doubt::PodLabels));
        let of_labels = lacks_labels.then(|| call.since + MAP_LAG + CATCHING_UP);
        returns
            .chain(of_caller)
            .chain(of_labels)
            .max()
            .unwrap_or_default()
    }

    /// EphemeralPortsLow is on the pod, or on the Node for the host's network.
    fn without_source_port(&self) -> Verdict {
        let on_node = || {
            self.troubles
                .on(&ObjectRef::node(self.way.caller.node()?).key(), None)
        };
        let found = [self.trouble_of_caller(), on_node()];
        if found.contains(&Some(Reason::EphemeralPortsLow)) {
            Verdict::Explained(Reason::EphemeralPortsLow)
        } else {
            Verdict::Unexplained
        }
    }

    fn trouble_of_caller(&self) -> Option<Reason> {
        let pod = self.way.caller.pod()?;
        self.troubles.on_pod(pod.namespace, pod.name, None)
    }

    fn to_service(&self, service: &Service) -> Verdict {
        let Some(behind) = self.behind else {
            return self.of_a_pod(Fault::NoSuchPort, service.changed + CATCHING_UP);
        };
        if let Some(reason) = behind.trouble {
            return Verdict::Explained(reason);
        }
        if !behind.is_known {
            return Verdict::Unexplained;
        }
        // A service proxy itself rejects or drops the calls that it has no endpoint for, so the drop tells nothing there.
        if behind.targets.is_empty() {
            return self.without_endpoints(service, behind);
        }
        let (call, node) = (self.way.call, self.way.caller.node().unwrap_or_default());
        let is_to_cluster_ip = service.cluster_ips.contains(&call.flow.called);
        if is_to_cluster_ip && service.is_internally_local && !behind.nodes.contains(node) {
            return self.without_local_pod(behind, node);
        }
        let heading = self.way.dropped.and_then(|it| it.heading());
        let is_to_endpoint = heading.is_some_and(|it| behind.targets.contains_key(&it));
        if !is_to_endpoint && call.last < behind.changed + NEW_RULES {
            return Verdict::Outdated;
        }
        if self.way.callee_node.is_some_and(|it| self.view.is_down(it)) {
            return Verdict::Unexplained;
        }
        let settled = behind.changed + CATCHING_UP;
        if let Some(verdict) = self.denied(behind.is_served, settled) {
            return verdict;
        }
        match self.way.drop_cause() {
            Some(DropCause::NatFull) => self.of_a_pod(Fault::NatFull, settled),
            Some(DropCause::ConntrackFull) => self.of_a_pod(Fault::ConntrackFull, settled),
            // On its way in from outside, a Service has filters of its own: a traffic policy, and source ranges.
            Some(DropCause::Filter) if is_to_endpoint || is_to_cluster_ip => self.filtered(settled),
            // A verdict through NFQUEUE has no reason, and nor has the blackhole route of an address that no pod has.
            Some(DropCause::Unspecified) if is_to_endpoint => self.filtered(settled),
            _ if is_to_cluster_ip => self.never_arrives(behind, settled),
            _ => Verdict::Unexplained,
        }
    }

    fn without_endpoints(&self, service: &Service, behind: &Behind) -> Verdict {
        let after = |wait| Some(behind.changed + wait);
        if behind.lacks_name {
            return Verdict::Fault(Fault::NoneReady, after(NO_PODS));
        }
        if service.selector.is_empty() {
            return Verdict::Fault(Fault::NoneReady, after(STARTING));
        }
        let selection = self
            .view
            .selections
            .get(&service.object.key())
            .filter(|it| it.as_of >= behind.changed);
        let may_have_pods =
            selection.is_some_and(|it| it.pods.as_ref().is_none_or(|it| !it.is_empty()));
        let (fault, wait) = if may_have_pods || !behind.listed_nodes.is_empty() {
            (Fault::NoneReady, STARTING)
        } else {
            (Fault::NoPods, NO_PODS)
        };
        Verdict::Fault(
            fault,
            after(wait).filter(|due| selection.is_some_and(|it| it.as_of >= *due)),
        )
    }

    fn without_local_pod(&self, behind: &Behind, node: &str) -> Verdict {
        let since = self.way.call.since;
        // A DaemonSet counts a new node only once that has lost its taints.
        let is_new = self.view.nodes.get(node).is_some_and(|it| {
            !it.taints.is_empty() && since.since(it.readiness_changed) < STARTING
        });
        let is_due = behind.listed_nodes.contains(node)
            || behind.awaits_daemons
            || is_new && behind.has_daemons;
        Verdict::Fault(
            Fault::NoLocalPod,
            Some(if is_due {
                since + STARTING
            } else {
                behind.changed + CATCHING_UP
            }),
        )
    }

    /// Under a mesh, what was dialled says nothing of the Service's rules.
    fn never_arrives(&self, behind: &Behind, settled: Time) -> Verdict {
        let call = self.way.call;
        if call.has_own_nat || call.outcome == Outcome::Refused {
            Verdict::Unexplained
        } else if call.translation == Translation::Untranslated {
            Verdict::Fault(Fault::NoRule, Some(settled))
        } else if behind.is_served && behind.shows_drops {
            Verdict::Fault(Fault::Lost, Some(settled.max(call.since + LOST)))
        } else {
            Verdict::Unexplained
        }
    }

    fn to_address(&self) -> Verdict {
        let Way { callee, call, .. } = *self.way;
        let pod = match callee {
            Callee::Pod(pod) => Some(pod),
            _ => None,
        };
        if let Some(reason) = self.trouble_of_callee() {
            return Verdict::Explained(reason);
        }
        if pod.is_some_and(|it| it.is_unready)
            || self.way.callee_node.is_some_and(|it| self.view.is_down(it))
        {
            return Verdict::Optional(Excuse::NotReady);
        }
        if let Some(verdict) =
            self.denied(pod.is_some_and(|it| self.backend(it).is_served()), Time(0))
        {
            return verdict;
        }
        match (self.way.drop_cause(), pod, self.harm()) {
            (Some(DropCause::NatFull), ..) => self.of_a_pod(Fault::NatFull, Time(0)),
            (Some(DropCause::ConntrackFull), ..) => self.of_a_pod(Fault::ConntrackFull, Time(0)),
            (Some(DropCause::Filter | DropCause::Unspecified), Some(_), _) => {
                self.filtered(Time(0))
            }
            (_, Some(pod), _) if call.outcome == Outcome::Refused && !self.is_refused_by(pod) => {
                Verdict::Optional(Excuse::NotReady)
            }
            (.., None) => Verdict::Optional(Excuse::NoHarm),
            (_, Some(pod), _)
                if call.outcome == Outcome::Refused && self.has_serving_replica(pod) =>
            {
                Verdict::Optional(Excuse::Standby)
            }
            (cause, _, Some(harm)) => {
                let fault = if cause == Some(DropCause::Filter) {
                    Fault::Filter
                } else {
                    Fault::Harms(harm)
                };
                self.of_a_pod(
                    fault,
                    if harm == Harm::NoOtherWay {
                        call.since + OLD_ADDRESS
                    } else {
                        Time(0)
                    },
                )
            }
        }
    }

    fn trouble_of_callee(&self) -> Option<Reason> {
        let flow = self.way.call.flow;
        match self.way.callee {
            Callee::Node(node) => self
                .troubles
                .on(&ObjectRef::node(node).key(), Some(flow.port))
                .filter(|it| *it != Reason::EphemeralPortsLow),
            Callee::Pod(pod) => {
                // A hostPort's number is not the pod's own.
                let is_on_node = self
                    .view
                    .nodes
                    .get(pod.node)
                    .is_some_and(|it| it.addresses.contains(&flow.called));
                let port = Some(flow.port).filter(|_| !is_on_node);
                let of_services = || {
                    let slices = self.view.slices_in(pod.namespace);
                    let mut own = slices
                        .filter(|(_, slice)| slice.endpoints.iter().any(|it| it.ip == flow.called));
                    own.find_map(|(key, _)| self.troubles.on(&key.service, port))
                };
                self.troubles
                    .on_pod(pod.namespace, pod.name, port)
                    .or_else(of_services)
            }
            _ => None,
        }
    }

    /// A pod's node tells of its refusals only while the pod is Ready.
    fn is_refused_by(&self, pod: PodAt) -> bool {
        self.backend(pod).refusal.is_some()
    }

    fn backend<'b>(&'b self, pod: PodAt<'b>) -> Backend<'b> {
        let called = self.way.call.flow.called_binding();
        Backend::of(self.view, pod.namespace, pod.name, pod.node, called)
    }

    fn has_serving_replica(&self, pod: PodAt) -> bool {
        let called = self.way.call.flow.called_binding();
        let serves = |it: &MappedPod| {
            let is_replica = it
                .ports
                .workload
                .as_ref()
                .map(|(kind, name)| (kind, name.as_str()))
                == pod.workload;
            is_replica
                && it.addresses().any(|ip| {
                    listener_for(
                        &it.ports,
                        Binding {
                            address: ip.into(),
                            ..called
                        },
                    )
                    .is_some()
                })
        };
        pod.workload.is_some()
            && self
                .view
                .live_maps()
                .any(|(_, map)| map.pods_in(pod.namespace).iter().any(serves))
    }

    /// None unless policies deny the call, and it ends as it would at a plugin's filter. A plugin may also ignore them.
    fn denied(&self, is_served: bool, due: Time) -> Option<Verdict> {
        let (denial, call) = (self.way.denial()?, self.way.call);
        let is_filtered = match self.way.dropped.and_then(|it| it.call.drop) {
            Some(drop) => {
                !drop.is_in_pod && matches!(drop.cause, DropCause::Filter | DropCause::Unspecified)
            }
            // An older kernel tells of no drops, and Open vSwitch shows none.
            None if call.outcome == Outcome::Unanswered => {
                self.behind.is_none() || call.translation != Translation::Untranslated
            }
            None => is_served,
        };
        // A rule that admitted a pod does not admit the address that it has left behind.
        let is_former_pod = matches!(self.way.callee, Callee::Address)
            && call.worked > Some(self.policy_changed)
            && are_near(call.flow.caller, call.flow.called);
        if !is_filtered || is_former_pod {
            return None;
        }
        let is_slip = denial.nearest.as_ref().is_some_and(|it| it.is_slip);
        let (fault, is_incoming) = (
            Fault::Policy(denial.direction),
            denial.direction == Direction::Incoming,
        );
        Some(match (self.way.callee.namespace(), self.harm()) {
            (None, None) => Verdict::Optional(Excuse::NoHarm),
            (None, Some(_)) => self.of_a_pod(fault, due),
            _ if is_incoming && self.is_kept_out() && !is_slip => {
                Verdict::Optional(Excuse::Stranger)
            }
            _ => Verdict::Fault(fault, Some(due)),
        })
    }

    /// Whether it is a stranger's, who never got through and is none the worse for that.
    fn is_kept_out(&self) -> bool {
        let Way {
            caller,
            callee,
            call,
            ..
        } = *self.way;
        let is_stranger = caller.pod().map(|it| it.namespace) != callee.namespace();
        is_stranger && call.worked.is_none() && self.harm().is_none()
    }

    /// A policy that could not be judged may be doing its job, by keeping out a stranger.
    fn filtered(&self, due: Time) -> Verdict {
        let is_no_policy =
            matches!(self.way.by_policy, ByPolicy::Admitted) && self.view.policies.are_all_read();
        if !is_no_policy && self.is_kept_out() {
            Verdict::Optional(Excuse::Stranger)
        } else {
            Verdict::Fault(Fault::Filter, Some(due))
        }
    }

    /// For a fault whose Event goes on the caller. A node's own processes call all sorts of things.
    fn of_a_pod(&self, fault: Fault, due: Time) -> Verdict {
        match self.way.caller {
            Origin::Pod(_) => Verdict::Fault(fault, Some(due)),
            _ => Verdict::Optional(Excuse::NoHarm),
        }
    }

    fn harm(&self) -> Option<Harm> {
        let call = self.way.call;
        if call.direction == Direction::Incoming || call.is_intermittent {
            return None;
        }
        let suffers = |fate: &CallerFate| {
            *fate != CallerFate::CarriesOn
                && !self.has_other_culprit
                && self.trouble_of_caller().is_none()
        };
        // Under a mesh, a connect that worked may have reached only the proxy.
        let is_cut_off = call.worked.is_some() && !call.has_other_way && !call.has_own_nat;
        call.fate
            .filter(suffers)
            .map(Harm::Caller)
            .or(is_cut_off.then_some(Harm::NoOtherWay))
    }
}
