//! The map's list of the calls that keep failing, made from the streaks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use portwatch_model::{
    Binding, CallFailure, CallKey, CallerFate, Clocks, Direction, DropCause, FailingCall, Flow,
    Moment, Outcome, Pod, PodUid, Protocol, Remote, Time, Translation,
};

use super::log::{Row, Who};
use super::refusals::scan_level;
use super::streak::{LASTING, Streak, StreakKey};
use super::{Placed, Record};
use crate::facts::networks::{are_near, public_network};

/// Conntrack is asked where a call leads once it has failed for so long, which is shortly before it keeps failing.
const FIRST_LOOK: Duration = Duration::from_secs(20);
/// It is asked again when the failure is twice as old, and at least this often.
const LATEST_LOOK: Duration = Duration::from_secs(600);
const MAX_LOOKS: usize = 256;

fn flow_of(key: &StreakKey, streak: &Streak) -> Flow {
    Flow {
        caller: match streak.remote {
            Remote::Network(network) => network,
            _ => streak.source,
        },
        called: key.called,
        port: key.port,
        protocol: key.protocol,
    }
}

impl Record {
    /// Notes how the pods fare whose calls fail.
    pub(crate) fn follow_callers<'a>(
        &mut self,
        pod: impl Fn(&PodUid) -> Option<&'a Pod>,
        now: Clocks,
    ) {
        for (key, streak) in &mut self.streaks {
            if key.direction == Direction::Outgoing
                && let Some(pod) = key.who.pod().and_then(&pod)
            {
                streak.runs.follow(pod, streak.since, now);
            }
        }
    }

    /// Whether a call of the pod's to another has failed since then, and has not worked again.
    pub(crate) fn has_failed_calls(&self, pod: &PodUid, since: Moment) -> bool {
        self.streaks.iter().any(|(key, it)| {
            let is_out = key.direction == Direction::Outgoing && !key.called.is_loopback();
            is_out && key.who.pod() == Some(pod) && it.pace.last >= since
        })
    }

    /// Those whose calls to the owner's port fail, and then those who have called it since then.
    pub(crate) fn callers_at(
        &self,
        who: &Who,
        Binding { port, protocol, .. }: Binding,
        since: Time,
    ) -> impl Iterator<Item = Remote> {
        let at = |called: IpAddr| StreakKey {
            who: who.clone(),
            direction: Direction::Incoming,
            port,
            protocol,
            called,
            caller: None,
            drops_to: None,
        };
        let (first, last) = (Ipv4Addr::UNSPECIFIED, Ipv6Addr::from_bits(u128::MAX));
        let failing = self.streaks.range(at(first.into())..at(last.into()));
        let rows = self.logs.get(who).map(|it| it.rows(Direction::Incoming));
        let rows = rows
            .into_iter()
            .flat_map(move |it| it.on_port(port, protocol));
        let recent = rows.filter(move |(_, row)| row.is_in_use(since));
        failing
            .map(|(_, it)| it.remote)
            .chain(recent.map(|(remote, _)| remote))
    }

    /// Those on the host network whose own sockets have dialled this. A dropped packet has only the address that they share.
    pub(crate) fn dialling_on_host(&self, flow: Flow) -> Vec<Who> {
        let key = CallKey {
            port: flow.port,
            protocol: flow.protocol,
            remote: Remote::at(flow.called),
        };
        let logs = self.logs.iter().filter(|(who, log)| match who {
            Who::Pod(_) => log.identity.as_ref().is_some_and(|it| it.host_network),
            _ => **who == Who::Node,
        });
        let dialling = logs.filter(|(_, log)| {
            log.rows(Direction::Outgoing)
                .all
                .get(&key)
                .is_some_and(Row::has_dialled)
        });
        dialling.map(|(who, _)| who.clone()).collect()
    }

    /// The namespaces of the owners that have no room for a new call, which is then not followed.
    pub(crate) fn with_full_logs(&self, now: Moment) -> impl Iterator<Item = Option<&str>> {
        let full = self
            .logs
            .values()
            .filter(move |it| it.rows(Direction::Outgoing).is_full(now));
        full.map(|it| it.namespace())
    }

    /// The calls that vanish with no drop on this node to tell where NAT has led them. A public address is no Service's.
    pub(crate) fn untraced(&self, now: Moment) -> impl Iterator<Item = Flow> {
        let due = self.streaks.iter().filter(move |(key, it)| {
            let is_private = !key.called.is_loopback()
                && public_network(key.called, [it.source].into_iter()).is_none();
            let vanishes = matches!(it.outcome, Outcome::Unanswered | Outcome::Unreachable)
                && it.drop.is_none();
            let is_due = match it.traced {
                None => it.tries > 1 && now.since(it.first) >= FIRST_LOOK,
                Some(at) => {
                    it.pace.last > at
                        && now.since(at) >= at.since(it.alike_since).clamp(LASTING, LATEST_LOOK)
                }
            };
            (key.direction, key.protocol) == (Direction::Outgoing, Protocol::Tcp)
                && vanishes
                && is_due
                && is_private
        });
        due.take(MAX_LOOKS).map(|(key, it)| flow_of(key, it))
    }

    pub(crate) fn hear_lead(&mut self, flow: Flow, leads_to: Option<SocketAddr>, now: Moment) {
        let translation = leads_to.map_or(Translation::Unknown, |it| {
            Translation::of(flow.destination(), it)
        });
        for (key, streak) in &mut self.streaks {
            if key.direction == Direction::Outgoing
                && streak.drop.is_none()
                && flow_of(key, streak) == flow
            {
                streak.trace(None, translation, now);
            }
        }
    }

    /// Takes over a call that the last agent found failing.
    pub(crate) fn recall_failing(&mut self, call: &FailingCall, now: Clocks) {
        let Flow {
            caller,
            called,
            port,
            protocol,
        } = call.flow;
        let is_incoming = call.direction == Direction::Incoming;
        let drops_to = call.translation.address().map_or(called, |it| it.ip());
        let placed = Placed {
            key: StreakKey {
                who: call
                    .pod
                    .as_ref()
                    .map_or(Who::Node, |it| Who::Pod(it.uid.clone().into())),
                direction: call.direction,
                port,
                protocol,
                called,
                caller: is_incoming.then_some(caller),
                drops_to: call.is_intermittent.then_some(drops_to),
            },
            remote: match is_incoming {
                true if call.is_from_network => Remote::Network(caller),
                true => Remote::at(caller),
                false => Remote::at(called),
            },
        };
        if !call.is_intermittent {
            let failure = CallFailure {
                outcome: call.outcome,
                drop: call.drop,
                since: call.since,
                worked: None,
                is_lasting: true,
            };
            self.change_row(&placed, false, now, |row| row.fail(failure, call.last));
        }
        let streak = Streak::recalled(placed.remote, call, now);
        self.streaks.insert(placed.key, streak);
    }

    /// Without those of scanners, and those that end at a socket or for want of one. Each owner's come in the order in which
    /// they are to be kept. `pod` gives those that are running, and `own` has the node's addresses.
    pub(crate) fn failing<'a>(
        &self,
        pod: impl Fn(&PodUid) -> Option<&'a Pod>,
        own: &[IpAddr],
        now: Clocks,
    ) -> Vec<FailingCall> {
        let is_on_the_way = |key: &StreakKey, it: &Streak| {
            key.caller.is_none() || it.drop.is_some_and(|it| !it.cause.is_on_arrival())
        };
        let all = || {
            self.streaks
                .iter()
                .filter(|(key, it)| is_on_the_way(key, it))
        };
        if !all().any(|(_, it)| it.is_lasting) {
            return Vec::new();
        }
        let pair = |key: &StreakKey| (key.who.clone(), key.caller, key.called, key.drops_to);
        let mut tries = BTreeMap::<_, Vec<u32>>::new();
        all().for_each(|(key, it)| tries.entry(pair(key)).or_default().push(it.tries));
        let levels =
            BTreeMap::from_iter(tries.into_iter().map(|(pair, it)| (pair, scan_level(it))));

        let lasting = all().filter(|(key, it)| {
            it.is_lasting && it.tries > levels[&pair(key)] && !self.repeats_whole_call(key, it)
        });
        let mut calls = Vec::from_iter(lasting.filter_map(|(key, streak)| {
            let pod = match key.who.pod() {
                Some(uid) => Some(pod(uid)?),
                None => None,
            };
            self.entry(key, streak, pod, own, now)
        }));
        calls.sort_by_key(|it| {
            let is_harmed =
                it.fate.is_some_and(|it| it != CallerFate::CarriesOn) || it.worked.is_some();
            (
                it.is_from_network || it.flow.called.is_loopback(),
                Reverse(is_harmed),
                it.flow,
                it.direction,
                it.since,
            )
        });
        // A network's addresses are one caller, and a Service's blocked pods one fault.
        calls.dedup_by(|next, kept| {
            (next.flow, next.direction, &next.pod) == (kept.flow, kept.direction, &kept.pod)
        });
        calls
    }

    /// Whether these are the drops of a call that fails as a whole, for the same cause.
    fn repeats_whole_call(&self, key: &StreakKey, streak: &Streak) -> bool {
        let whole = || {
            self.streaks.get(&StreakKey {
                drops_to: None,
                ..key.clone()
            })
        };
        key.drops_to.is_some() && whole().is_some_and(|it| it.is_lasting && it.drop == streak.drop)
    }

    /// None for a pod that is leaving, and for calls to one that is not Ready.
    fn entry(
        &self,
        key: &StreakKey,
        streak: &Streak,
        pod: Option<&Pod>,
        own: &[IpAddr],
        now: Clocks,
    ) -> Option<FailingCall> {
        let is_incoming = key.direction == Direction::Incoming;
        if pod.is_some_and(|it| it.terminating || it.finished || is_incoming && !it.is_ready()) {
            return None;
        }
        let log = self.logs.get(&key.who)?;
        let on_port = || log.rows(key.direction).on_port(key.port, key.protocol);
        // An outsider that comes through a NodePort has the node's address.
        let is_outside = |remote: Remote| {
            remote
                .address()
                .map_or(matches!(remote, Remote::Network(_)), |ip| {
                    own.contains(&ip) || !are_near(ip, key.called)
                })
        };
        let mut ways = on_port().filter(|(remote, _)| !is_incoming || is_outside(*remote));
        let last = streak.last_alike();
        let is_unreachable = streak
            .drop
            .is_some_and(|it| matches!(it.cause, DropCause::NoNeighbour | DropCause::NoRoute));
        Some(FailingCall {
            pod: pod.map(|it| it.id.clone()),
            direction: key.direction,
            flow: flow_of(key, streak),
            is_from_network: matches!(streak.remote, Remote::Network(_)),
            outcome: if is_unreachable {
                Outcome::Unreachable
            } else {
                streak.outcome
            },
            drop: streak.drop,
            translation: streak.translation,
            since: streak.since.whole_seconds(),
            last: now.at(last).time.whole_seconds(),
            worked: on_port()
                .find(|(remote, _)| *remote == streak.remote)
                .and_then(|(_, row)| row.worked.map(Time::whole_seconds)),
            is_intermittent: key.drops_to.is_some(),
            has_other_way: ways.any(|(_, row)| row.is_in_use(streak.since)),
            has_own_nat: log.has_nat,
            fate: pod
                .filter(|_| !is_incoming)
                .and_then(|it| streak.runs.fate(it, streak.since, now.time)),
            confirmations: (last.since(streak.alike_since).as_secs() / LASTING.as_secs())
                .checked_ilog2()
                .map_or(0, |it| it.min(3) as u8 + 1),
        })
    }
}
