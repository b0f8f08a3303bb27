//! Which closed ports keep turning callers away, judged from the streaks of their callers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Binding, Caller, Counted, DropCause, Moment, NetnsId, SCANNED_PORTS, Sighting, Time,
};

use super::log::Who;
use super::streak::{Failed, LASTING_TRIES, LONGEST_PAUSE, Pace, Streak, StreakKey};

/// Callers are turned away once that has gone on for this long.
pub(crate) const LASTING: Duration = Duration::from_secs(10);
const MAX_PER_NAMESPACE: usize = 32;
const MAX_CALLERS: usize = 8;
/// A caller who has not tried for this long is no longer named.
const CALLER_MEMORY: Duration = LONGEST_PAUSE.saturating_mul(3);

/// A closed port of one namespace, and whom its calls are for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RefusedPort {
    pub(crate) netns: NetnsId,
    pub(crate) who: Who,
    pub(crate) called: Binding,
}

impl RefusedPort {
    /// Many healthy pods call a port on loopback where nothing listens.
    pub(super) fn of(key: &StreakKey, streak: &Streak) -> Option<RefusedPort> {
        key.caller.filter(|_| !key.called.is_loopback())?;
        Some(RefusedPort {
            netns: streak.refused_in()?,
            who: key.who.clone(),
            called: key.binding(),
        })
    }
}

/// A port whose refusals have lasted.
pub(crate) struct Lasting {
    pub(crate) since: Time,
    pace: Pace,
    /// With when each last tried.
    callers: BTreeMap<Caller, Moment>,
}

impl Lasting {
    pub(crate) fn callers(&self) -> Vec<Caller> {
        self.callers.keys().copied().collect()
    }
}

/// What the judging needs to know of the node.
pub(crate) trait Ports {
    /// Whether the port is still closed, and meant for the same Ready pod.
    fn refuses(&self, port: &RefusedPort) -> bool;
    fn is_declared(&self, port: &RefusedPort) -> bool;
    fn name(&self, caller: IpAddr, called: IpAddr) -> Caller;
    fn is_local_pod(&self, caller: Caller) -> bool;
}

/// The most tries at one port that a scan explains, given a caller's tries at each. A scan tries all about equally often.
pub(super) fn scan_level(mut tries: Vec<u32>) -> u32 {
    if tries.len() < SCANNED_PORTS {
        return 0;
    }
    tries.sort_unstable();
    tries[tries.len() / 2].saturating_mul(2).saturating_add(1)
}

/// Takes out of one reading the packets of a scan that found no socket, and gives them.
pub(crate) fn take_scans(all: &mut Vec<Counted>) -> Vec<Counted> {
    let caller = |it: &Counted| {
        let is_refused = matches!(
            it.sighting,
            Sighting::Dropped {
                cause: DropCause::NoSocket,
                ..
            }
        );
        is_refused.then_some((it.source.netns, it.flow.protocol, it.flow.caller))
    };
    let mut tries = BTreeMap::<_, Vec<u32>>::new();
    for (caller, calls) in all.iter().filter_map(|it| Some((caller(it)?, it.calls))) {
        tries.entry(caller).or_default().push(calls);
    }
    let levels = BTreeMap::from_iter(
        tries
            .into_iter()
            .map(|(caller, it)| (caller, scan_level(it))),
    );
    let is_scan = |it: &mut Counted| caller(it).is_some_and(|caller| it.calls <= levels[&caller]);
    all.extract_if(.., is_scan).collect()
}

/// The streaks at one port, each with its caller.
type Callers<'a> = Vec<(IpAddr, &'a Streak)>;

fn total_tries(callers: &Callers) -> u32 {
    callers
        .iter()
        .fold(0, |sum, (_, it)| sum.saturating_add(it.tries))
}

fn has_lasted(port: &RefusedPort, callers: &Callers) -> bool {
    let streaks = || callers.iter().map(|(_, it)| it);
    let tries = match port.who {
        // On a public node, strangers try the usual ports all day, each once or twice.
        Who::Node => streaks().map(|it| it.tries).max().unwrap_or(0),
        _ => total_tries(callers),
    };
    let ends = streaks()
        .map(|it| it.first)
        .min()
        .zip(streaks().map(|it| it.pace.last).max());
    tries >= LASTING_TRIES && ends.is_some_and(|(first, last)| last.since(first) >= LASTING)
}

fn newly_lasting(callers: &Callers) -> Option<Lasting> {
    let streaks = || callers.iter().map(|(_, it)| it);
    let mut lasts = Vec::from_iter(streaks().map(|it| it.pace.last));
    lasts.sort_unstable();
    let between_callers = lasts.windows(2).map(|pair| pair[1].since(pair[0])).max();
    let of_returning = streaks().filter(|it| it.pace.last.since(it.first) >= LASTING);
    let pause = of_returning
        .map(|it| it.pace.longest_pause)
        .min()
        .or(between_callers)?;
    Some(Lasting {
        since: streaks().map(|it| it.since).min()?,
        pace: Pace {
            last: *lasts.last()?,
            longest_pause: pause,
        },
        callers: BTreeMap::new(),
    })
}

/// The ports whose refusals have lasted.
#[derive(Default)]
pub(crate) struct Refusals(BTreeMap<RefusedPort, Lasting>);

impl Refusals {
    pub(crate) fn all(&self) -> impl Iterator<Item = (&RefusedPort, &Lasting)> {
        self.0.iter()
    }

    pub(crate) fn recall(
        &mut self,
        port: RefusedPort,
        since: Time,
        callers: &[Caller],
        now: Moment,
    ) {
        let lasting = Lasting {
            since,
            pace: Pace::recalled(now),
            callers: callers.iter().map(|it| (*it, now)).collect(),
        };
        self.0.insert(port, lasting);
    }

    pub(super) fn hear(&mut self, port: &RefusedPort, failed: &Failed) {
        if let Some(lasting) = self.0.get_mut(port) {
            lasting.pace.add(failed);
        }
    }

    /// Gives the ports that no longer refuse anybody, sorted. Their streaks are over.
    pub(super) fn review(
        &mut self,
        streaks: &BTreeMap<StreakKey, Streak>,
        node: &impl Ports,
        now: Moment,
    ) -> Vec<RefusedPort> {
        let mut ports = BTreeMap::<RefusedPort, Callers>::new();
        for (key, streak) in streaks {
            if let Some((port, caller)) = RefusedPort::of(key, streak).zip(key.caller) {
                ports.entry(port).or_default().push((caller, streak));
            }
        }
        let has_ended =
            |port: &RefusedPort, it: &mut Lasting| it.pace.has_stopped(now) || !node.refuses(port);
        let stopped = Vec::from_iter(self.0.extract_if(.., has_ended).map(|(port, _)| port));
        let is_over = |port: &RefusedPort, _: &mut Callers| {
            stopped.binary_search(port).is_ok() || !node.refuses(port)
        };
        let ended = Vec::from_iter(ports.extract_if(.., is_over).map(|(port, _)| port));

        // A slow scan shows only here: it has too few ports in each reading.
        let mut tries = BTreeMap::<_, Vec<u32>>::new();
        for (port, callers) in &ports {
            let total = total_tries(callers);
            for (caller, _) in callers {
                tries.entry((port.netns, *caller)).or_default().push(total);
            }
        }
        let levels = BTreeMap::from_iter(tries.into_iter().map(|(key, it)| (key, scan_level(it))));
        for (port, callers) in ports {
            let total = total_tries(&callers);
            let stands_out = || {
                callers
                    .iter()
                    .any(|(ip, _)| total > levels[&(port.netns, *ip)])
            };
            let is_new = !self.0.contains_key(&port) && has_lasted(&port, &callers) && stands_out();
            if is_new && self.make_room(&port, node) {
                self.0
                    .extend(newly_lasting(&callers).map(|it| (port.clone(), it)));
            }
            if let Some(lasting) = self.0.get_mut(&port) {
                lasting.name(callers, is_new, port.called, node);
            }
        }
        ended
    }

    /// A declared port takes the place of one that is not. False if there is no room.
    fn make_room(&mut self, port: &RefusedPort, node: &impl Ports) -> bool {
        let neighbours = || self.0.keys().filter(|it| it.netns == port.netns);
        if neighbours().count() < MAX_PER_NAMESPACE {
            return true;
        }
        let undeclared = neighbours().find(|it| node.is_declared(port) && !node.is_declared(it));
        undeclared
            .cloned()
            .and_then(|it| self.0.remove(&it))
            .is_some()
    }
}

impl Lasting {
    /// One who comes after the refusals have lasted must come back first, so that passers-by cause no writes.
    fn name(&mut self, mut callers: Callers, is_new: bool, called: Binding, node: &impl Ports) {
        callers.sort_by_key(|(_, it)| Reverse(it.tries));
        for (ip, streak) in callers {
            let caller = node.name(ip, called.address.ip());
            if !self.callers.contains_key(&caller) {
                if !is_new && streak.tries < LASTING_TRIES {
                    continue;
                }
                // A balancer's many addresses must not hide a pod, which shows that somebody suffers.
                if self.callers.len() >= MAX_CALLERS {
                    let mut named = self.callers.keys().copied();
                    let outsider =
                        named.rfind(|it| node.is_local_pod(caller) && !node.is_local_pod(*it));
                    let Some(outsider) = outsider else { continue };
                    self.callers.remove(&outsider);
                }
            }
            let last = self.callers.entry(caller).or_default();
            *last = streak.pace.last.max(*last);
        }
        let latest = self.pace.last;
        self.callers
            .retain(|_, last| latest.since(*last) <= CALLER_MEMORY);
    }
}
