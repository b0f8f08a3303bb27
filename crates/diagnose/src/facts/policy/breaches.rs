//! The calls that policies deny, and that their callees accept all the same.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::cluster::{Accepted, ClusterView, NetworkPolicy, STALE_AFTER};
use portwatch_model::{Direction, MappedPod, NodeMap, ObjectKey, Protocol, Time};

use super::admission::Evaluator;
use super::attempt::{Attempt, End};
use crate::facts::routes::MAP_LAG;
use crate::facts::serving::mesh_proxy;

/// A network plugin may take this long to follow a change.
const GRACE: Duration = Duration::from_secs(15);
/// By then each map has said so if a pod's labels have changed, or if the call has begun to fail.
const CERTAIN: Duration = MAP_LAG.saturating_add(Duration::from_secs(10));
/// Of each policy, so many are followed.
const MAX_OF_POLICY: usize = 4;

/// A pod with its node.
#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) node: String,
    pub(crate) pod: MappedPod,
}

impl Placed {
    /// As its node's map has it now, if it still has that address.
    fn now<'a>(&self, view: &'a ClusterView) -> Option<(&'a str, &'a MappedPod)> {
        let (map, (namespace, name)) = (view.live_map(&self.node)?, self.pod.key());
        let pod = map.pod(namespace, name).filter(|it| it.ip == self.pod.ip)?;
        Some((&map.node, pod))
    }
}

/// One such call.
#[derive(Clone)]
pub(crate) struct Breach {
    pub(crate) direction: Direction,
    pub(crate) caller: Placed,
    pub(crate) callee: Placed,
    pub(crate) call: Accepted,
    /// Since then it has been denied at each look. A call from before may have been made under other policies, labels or pods.
    denied_since: Time,
}

impl Breach {
    fn has_gone_on(&self) -> bool {
        self.call.made >= self.denied_since + GRACE
    }

    /// When it is sure that the policy is not enforced. None until the call is made again.
    pub(crate) fn due(&self) -> Option<Time> {
        self.has_gone_on().then(|| self.denied_since + CERTAIN)
    }

    fn is_of(&self, callee: &MappedPod, call: &Accepted) -> bool {
        (self.call.caller, self.call.port) == (call.caller, call.port)
            && self.callee.pod.key() == callee.key()
    }
}

/// The breaches of a cluster, from one look to the next.
#[derive(Default)]
pub(crate) struct Breaches {
    /// Each is under the first policy that isolates its pod.
    pub(crate) by_policy: BTreeMap<ObjectKey, Vec<Breach>>,
    /// The heartbeat of each map whose calls have been looked at.
    seen: HashMap<String, Time>,
}

/// A proxy's calls are not those that its pod makes, and a pod on the host network may count as its node.
fn is_plain(pod: &MappedPod) -> bool {
    !(pod.ports.host_network || pod.ports.has_nat || mesh_proxy(&pod.ports).is_some())
}

type At<'a> = (&'a str, &'a MappedPod);

fn denier<'a>(
    evaluator: &Evaluator<'a>,
    caller: At<'a>,
    callee: At<'a>,
    call: &Accepted,
) -> Option<(Direction, &'a NetworkPolicy)> {
    let own = callee
        .1
        .addresses()
        .find(|it| it.is_ipv4() == call.caller.is_ipv4())?;
    let passage = evaluator.passage(&Attempt {
        caller: End::mapped(caller.1, caller.0).with_address(call.caller),
        callee: End::mapped(callee.1, callee.0).with_address(own),
        protocol: Protocol::Tcp,
        port: call.port,
    });
    let (direction, policies) = passage
        .denial()
        .filter(|_| is_plain(caller.1) && is_plain(callee.1))?;
    // The caller's policies may admit the Service that it dialled, which the callee does not see.
    let has_blocks =
        |it: &&NetworkPolicy| direction == Direction::Outgoing && it.spec.has_blocks(direction);
    (!policies.iter().any(has_blocks)).then_some((direction, *policies.first()?))
}

/// None for an address that two maps claim.
fn pods_at<'a>(
    view: &'a ClusterView,
    wanted: impl Iterator<Item = IpAddr>,
) -> HashMap<IpAddr, Option<At<'a>>> {
    let mut holders = HashMap::<_, Vec<At>>::from_iter(wanted.map(|ip| (ip, Vec::new())));
    if holders.is_empty() {
        return HashMap::new();
    }
    for (_, map) in view.live_maps() {
        for pod in &map.pods {
            for ip in pod.addresses() {
                holders.entry(ip).and_modify(|it| it.push((&map.node, pod)));
            }
        }
    }
    let only = |all: Vec<At<'a>>| all.first().copied().filter(|_| all.len() == 1);
    holders
        .into_iter()
        .map(|(ip, all)| (ip, only(all)))
        .collect()
}

impl Breaches {
    /// Whether a map has been written since the last look.
    pub(crate) fn lacks_a_map(&self, view: &ClusterView) -> bool {
        let mut maps = view
            .maps
            .iter()
            .filter_map(|(node, it)| Some((node, it.as_ref().ok()?)));
        maps.any(|(node, it)| self.seen.get(node) != Some(&it.heartbeat))
    }

    /// Looks at the calls of the maps that are new, or of all. Gives how many it has judged.
    pub(crate) fn update(&mut self, view: &ClusterView, is_of_all: bool) -> usize {
        let has_policies = view.policies.all.as_ref().is_some_and(|it| !it.is_empty());
        let evaluator =
            Evaluator::of(&view.policies).filter(|_| has_policies && view.policies.are_all_read());
        let Some(evaluator) = evaluator else {
            *self = Breaches::default();
            return 0;
        };
        let (mut fresh, mut rewritten) = (Vec::<(&NodeMap, &[Accepted])>::new(), BTreeSet::new());
        self.seen.retain(|node, _| view.maps.contains_key(node));
        for (node, stored) in view
            .maps
            .iter()
            .filter_map(|(node, it)| Some((node, it.as_ref().ok()?)))
        {
            let is_new = self.seen.get(node) != Some(&stored.heartbeat);
            if is_new {
                self.seen.insert(node.clone(), stored.heartbeat);
                rewritten.insert(node.as_str());
            }
            if (is_new || is_of_all) && view.live_map(node).is_some() {
                fresh.push((&stored.map, &stored.accepted));
            }
        }
        let calls = || {
            fresh
                .iter()
                .flat_map(|(map, calls)| calls.iter().map(move |it| (*map, it)))
        };
        let callers = pods_at(view, calls().map(|(_, it)| it.caller));

        let mut before = std::mem::take(&mut self.by_policy);
        let mut judged = before.values().map(Vec::len).sum();
        for (map, call) in calls() {
            let callee = map
                .pods
                .get(call.pod as usize)
                .map(|it| (map.node.as_str(), it));
            let Some((caller, callee)) = callers.get(&call.caller).copied().flatten().zip(callee)
            else {
                continue;
            };
            judged += 1;
            let Some((direction, policy)) = denier(&evaluator, caller, callee, call) else {
                continue;
            };
            let (key, placed) = (policy.object.key(), |(node, pod): At| Placed {
                node: node.into(),
                pod: pod.clone(),
            });
            let known = before.get_mut(&key).and_then(|all| {
                let is_it =
                    |it: &Breach| it.is_of(callee.1, call) && it.caller.pod.key() == caller.1.key();
                Some(all.swap_remove(all.iter().position(is_it)?))
            });
            let breach = Breach {
                direction,
                caller: placed(caller),
                callee: placed(callee),
                call: *call,
                denied_since: known.map_or(view.now, |it| it.denied_since),
            };
            self.add(key, breach, view.now);
        }
        // The rest stand until their callees' nodes write again.
        for (key, all) in before {
            let is_denied = |it: &Breach| {
                let ends = it.caller.now(view).zip(it.callee.now(view));
                let denier =
                    ends.and_then(|(caller, callee)| denier(&evaluator, caller, callee, &it.call));
                denier.is_some_and(|(_, policy)| policy.object.key() == key)
            };
            for breach in all
                .into_iter()
                .filter(|it| !rewritten.contains(it.callee.node.as_str()) && is_denied(it))
            {
                self.add(key.clone(), breach, view.now);
            }
        }
        judged
    }

    /// Those stay that have gone on, and then those that are likeliest to.
    fn add(&mut self, policy: ObjectKey, breach: Breach, now: Time) {
        let all = self.by_policy.entry(policy).or_default();
        all.push(breach);
        all.sort_by_key(|it| {
            (
                !it.has_gone_on(),
                now.since(it.call.made) > STALE_AFTER,
                it.denied_since,
            )
        });
        all.truncate(MAX_OF_POLICY);
    }
}
