//! The way of each failing call: from its caller, through the Service and the nodes, to the socket.
//!
//! The controller and `why` both go by [`follow`].

mod behind;
mod chains;
mod course;
mod ends;
mod judge;
mod policies;
mod troubles;
mod verdict;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, ServicePort};
use portwatch_model::{CallerFate, Direction, DropCause, ObjectKey, Pod, Time};

use self::behind::Behind;
pub(crate) use self::behind::{selects, workloads_beside};
use self::course::Report;
pub(crate) use self::course::{ByPolicy, Way};
use self::ends::Ends;
pub(crate) use self::ends::{Callee, Origin, PodAt};
use self::judge::{Case, selection_due};
use self::policies::Joiner;
pub(crate) use self::troubles::Troubles;
pub(crate) use self::verdict::{Excuse, Fault, Harm, Verdict};
use crate::facts::policy::Denials;

/// A cluster's failing calls.
#[derive(Default)]
pub(crate) struct Ways<'a> {
    pub(crate) all: Vec<Way<'a>>,
    /// The Services whose pods some verdict goes by, each with when those are next to be listed.
    pub(crate) wanted: BTreeMap<ObjectKey, Time>,
}

/// `listed` are pods as the API server has them now. `troubles` is asked only if a call fails.
pub(crate) fn follow<'a>(
    view: &'a ClusterView,
    listed: &'a [Pod],
    troubles: impl FnOnce() -> Troubles,
) -> Ways<'a> {
    let with_calls = view.maps.iter().filter(|(_, it)| {
        it.as_ref()
            .is_ok_and(|it| !it.map.failing_calls().is_empty())
    });
    let maps = with_calls
        .filter(|(node, _)| view.nodes.contains_key(*node))
        .filter_map(|(node, _)| view.live_map(node));
    let reports = maps.flat_map(|map| {
        map.failing_calls().iter().map(|call| Report {
            node: &map.node,
            call,
        })
    });
    let (outgoing, incoming): (Vec<_>, Vec<_>) =
        reports.partition(|it| it.call.direction == Direction::Outgoing);
    if outgoing.is_empty() && incoming.is_empty() {
        return Ways::default();
    }
    let mut wanted = HashSet::from_iter(outgoing.iter().map(|it| it.call.flow.called));
    wanted.extend(
        outgoing
            .iter()
            .filter_map(|it| Some(it.call.translation.address()?.ip())),
    );
    wanted.extend(
        incoming
            .iter()
            .flat_map(|it| [it.call.flow.caller, it.call.flow.called]),
    );
    let mut follower = Follower {
        view,
        ends: Ends::of(view, &wanted, listed),
        troubles: troubles(),
        behind: HashMap::new(),
    };
    let mut ways = follower.join(&outgoing, &incoming);
    let wanted = follower.judge(&mut ways);
    chains::pass_blame_on(view, &mut ways);
    Ways { all: ways, wanted }
}

/// A port of a Service in one IP family, by the place of its entry in the view.
type PortId = (*const ServicePort, bool);

/// The source of a call as its callee's node sees it. A node may give its own address to its pods' calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source<'a> {
    Address(IpAddr),
    Node(&'a str),
}

struct Follower<'a> {
    view: &'a ClusterView,
    ends: Ends<'a>,
    troubles: Troubles,
    behind: HashMap<PortId, Behind<'a>>,
}

fn port_id(callee: Callee, called: IpAddr) -> Option<PortId> {
    match callee {
        Callee::Service(_, Some(port)) => Some((std::ptr::from_ref(port), called.is_ipv4())),
        _ => None,
    }
}

impl<'a> Follower<'a> {
    /// A way with no verdict yet.
    fn begin(&mut self, caller: Origin<'a>, callee: Callee<'a>, report: Report<'a>) -> Way<'a> {
        let called = report.call.flow.called;
        if let (Callee::Service(service, Some(port)), Some(id)) = (callee, port_id(callee, called))
        {
            let new = || Behind::of(self.view, &self.troubles, service, port, called.is_ipv4());
            self.behind.entry(id).or_insert_with(new);
        }
        Way {
            caller,
            callee,
            call: report.call,
            dropped: report.call.drop.map(|_| report),
            callee_node: None,
            by_policy: ByPolicy::Unread,
            verdict: Verdict::Unexplained,
        }
    }

    fn behind(&self, way: &Way) -> Option<&Behind<'a>> {
        self.behind.get(&port_id(way.callee, way.call.flow.called)?)
    }

    /// Makes one way of each call that both its ends tell of.
    fn join(&mut self, outgoing: &[Report<'a>], incoming: &[Report<'a>]) -> Vec<Way<'a>> {
        let mut by_source = HashMap::<Source, Vec<usize>>::new();
        for (index, report) in incoming.iter().enumerate() {
            let ip = report.call.flow.caller;
            let source = self.ends.node(ip).map_or(Source::Address(ip), Source::Node);
            by_source.entry(source).or_default().push(index);
        }
        let (mut ways, mut is_joined) = (Vec::new(), vec![false; incoming.len()]);
        for &report in outgoing {
            let (node, flow) = (report.node, report.call.flow);
            let caller = report
                .call
                .pod
                .as_ref()
                .map_or(Origin::Node(node), |it| Origin::Pod(PodAt::of(it, node)));
            let mut way = self.begin(caller, self.ends.callee(flow), report);
            let sources = [Source::Address(flow.caller), Source::Node(node)];
            for &index in sources.iter().filter_map(|it| by_source.get(it)).flatten() {
                let arrival = incoming[index];
                let to = arrival.call.flow.destination();
                let is_its = to == flow.destination()
                    || self
                        .behind(&way)
                        .is_some_and(|it| it.targets.contains_key(&to));
                if is_its && arrival.call.flow.protocol == flow.protocol {
                    is_joined[index] = true;
                    way.dropped = way.dropped.or(Some(arrival));
                }
            }
            ways.push(way);
        }
        for (&report, _) in incoming
            .iter()
            .zip(is_joined)
            .filter(|(_, is_joined)| !is_joined)
        {
            let flow = report.call.flow;
            let callee = match &report.call.pod {
                Some(pod) => Callee::Pod(PodAt::of(pod, report.node)),
                None => self.ends.callee(flow),
            };
            // A call to the pod's own address would keep failing at its caller too.
            let callee = match callee {
                Callee::Pod(pod) => self.ends.service_before(pod, flow).unwrap_or(callee),
                _ => callee,
            };
            let is_a_verdict = !matches!(
                report.cause(),
                Some(DropCause::NoNeighbour | DropCause::NoRoute)
            );
            if is_a_verdict && !matches!(callee, Callee::Address) {
                ways.push(self.begin(self.ends.origin(report.call), callee, report));
            }
        }
        for way in &mut ways {
            let heading = way
                .dropped
                .and_then(Report::heading)
                .or(way.call.translation.address());
            way.callee_node = match way.callee {
                Callee::Pod(pod) => Some(pod.node),
                Callee::Node(node) => Some(node),
                _ => heading.and_then(|it| {
                    let endpoint = self
                        .behind(way)
                        .and_then(|behind| Some(behind.targets.get(&it)?.node));
                    endpoint.or_else(|| Some(self.ends.pod(it.ip())?.node))
                }),
            };
        }
        ways
    }

    /// Gives the Services whose pods are to be listed.
    fn judge(&self, ways: &mut [Way<'a>]) -> BTreeMap<ObjectKey, Time> {
        let of_pods = || ways.iter().filter_map(|it| Some((it.caller.pod()?, it)));
        let carrying_on = of_pods().filter(|(_, way)| way.call.fate == Some(CallerFate::CarriesOn));
        let optional = BTreeSet::from_iter(
            carrying_on
                .map(|(pod, way)| (pod.namespace, pod.workload, way.call.flow.destination())),
        );
        let is_inside = |way: &Way| matches!(way.callee, Callee::Service(..) | Callee::Pod(_));
        let waiting = of_pods()
            .filter(|(_, way)| is_inside(way) && way.call.fate != Some(CallerFate::CarriesOn));
        let waiting = BTreeSet::from_iter(waiting.map(|(pod, _)| (pod.namespace, pod.name)));

        let (mut wanted, denials) = (BTreeMap::new(), Denials::of(self.view));
        let joiner = denials.as_ref().map(|denials| Joiner {
            view: self.view,
            ends: &self.ends,
            denials,
        });
        for way in ways {
            let has_other_culprit = way.caller.pod().is_some_and(|pod| {
                let is_optional = pod.workload.is_some()
                    && optional.contains(&(
                        pod.namespace,
                        pod.workload,
                        way.call.flow.destination(),
                    ));
                is_optional || !is_inside(way) && waiting.contains(&(pod.namespace, pod.name))
            });
            let behind = self.behind(way);
            let mut policy_changed = Time(0);
            if let Some(joiner) = &joiner {
                (way.by_policy, policy_changed) = joiner.judge(way, behind);
            }
            let case = Case {
                view: self.view,
                troubles: &self.troubles,
                way,
                behind,
                has_other_culprit,
                policy_changed,
            };
            way.verdict = case.verdict();
            way.wait_for_try_after(policy_changed);
            if let Some((service, behind)) = way.callee.service().zip(behind)
                && behind.is_known
                && behind.targets.is_empty()
                && !service.selector.is_empty()
                && way.caller.node().is_some()
            {
                wanted.insert(
                    service.object.key(),
                    selection_due(self.view, service, behind),
                );
            }
        }
        wanted
    }
}
