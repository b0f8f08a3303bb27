//! The closed ports of one namespace at which calls keep coming, without those that are only scanned.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{
    Binding, Caller, Clocks, Moment, Pod, PodUid, ProbeKind, Protocol, Refusal, RefusedCalls,
    SCANNED_PORTS, Time,
};

use crate::facts::declared;

/// Callers are turned away once that has gone on for this long, and for so many tries.
pub(super) const LASTING: Duration = Duration::from_secs(10);
const LASTING_TRIES: u32 = 3;
/// Tries this far apart are of one streak, as those of a scraper that comes once a minute.
const LONGEST_PAUSE: Duration = Duration::from_secs(70);
/// A streak that has lasted is over after three of its longest pauses, and no sooner than this.
const SHORTEST_END: Duration = Duration::from_secs(20);
const MAX_STREAKS: usize = 32;
const MAX_CALLERS: usize = 8;
/// A caller who has not tried for this long is no longer named.
const CALLER_MEMORY: Duration = LONGEST_PAUSE.saturating_mul(3);

/// Calls to one closed port, with no long pause between them.
pub(crate) struct RefusalStreak {
    pub(crate) called: Binding,
    /// Whom the calls are for. None for a port of the host that no pod declares.
    pub(crate) pod: Option<PodUid>,
    pub(crate) is_declared: bool,
    pub(crate) has_lasted: bool,
    pub(crate) since: Time,
    first: Moment,
    last: Moment,
    longest_pause: Duration,
    tries: u32,
    callers: Vec<Calling>,
}

/// One caller of a streak.
struct Calling {
    /// None for the node or the pod itself, where the last agent's map tells of them.
    ip: Option<IpAddr>,
    is_local_pod: bool,
    tries: u32,
    last: Moment,
    /// As the map has it. One who comes after the streak has lasted must come back first, so that passers-by cause no writes.
    name: Option<Caller>,
}

impl Calling {
    fn recalled(name: Caller, last: Moment) -> Calling {
        let ip = if let Caller::Address(ip) = name {
            Some(ip)
        } else {
            None
        };
        Calling {
            ip,
            is_local_pod: false,
            tries: 0,
            last,
            name: Some(name),
        }
    }
}

/// The streaks of one namespace.
#[derive(Default)]
pub(crate) struct RefusalStreaks(Vec<RefusalStreak>);

/// A scan tries all its ports about equally often, so a real caller at the scanner's address shows as more.
fn stands_out(tries: u32, mut of_all_ports: Vec<u32>) -> bool {
    of_all_ports.sort_unstable();
    of_all_ports.len() < SCANNED_PORTS
        || tries
            > of_all_ports[of_all_ports.len() / 2]
                .saturating_mul(2)
                .saturating_add(1)
}

/// Of one reading of the kernel's counts, those that are of no scan.
pub(super) fn without_scans(calls: Vec<RefusedCalls>) -> Vec<RefusedCalls> {
    let mut by_caller = BTreeMap::<_, Vec<RefusedCalls>>::new();
    for it in calls {
        by_caller
            .entry((it.netns, it.called.protocol, it.caller))
            .or_default()
            .push(it);
    }
    let real = by_caller.into_values().flat_map(|calls| {
        let tries: Vec<u32> = calls.iter().map(|it| it.tries).collect();
        calls
            .into_iter()
            .filter(move |it| stands_out(it.tries, tries.clone()))
    });
    real.collect()
}

impl RefusalStreaks {
    pub(crate) fn lasting(&self) -> impl Iterator<Item = &RefusalStreak> {
        self.0.iter().filter(|streak| streak.has_lasted)
    }

    pub(crate) fn are_forming(&self) -> bool {
        self.0
            .iter()
            .any(|streak| !streak.has_lasted && streak.tries > 1)
    }

    /// `pod` is whom the calls are for, and must be Ready.
    pub(super) fn hear(
        &mut self,
        calls: RefusedCalls,
        is_from_local_pod: bool,
        pod: Option<&Pod>,
        is_declared: bool,
        now: Clocks,
    ) {
        let unready_for = pod.map_or(Duration::ZERO, |pod| {
            pod.readiness_changed.since(now.at(calls.first).time)
        });
        let first = calls.first + unready_for;
        if calls.last < first {
            return;
        }
        let uid = pod.map(|pod| &pod.id.uid);
        if !self.0.iter().any(|it| it.called == calls.called) {
            self.make_room();
            self.0.push(RefusalStreak::new(
                calls.called,
                uid.cloned(),
                is_declared,
                now.at(first),
            ));
        }
        if let Some(streak) = self
            .0
            .iter_mut()
            .find(|it| it.called == calls.called && it.pod.as_ref() == uid)
        {
            streak.add(calls, is_from_local_pod);
        }
    }

    fn make_room(&mut self) {
        let worth = |(_, it): &(usize, &RefusalStreak)| {
            (
                it.is_declared,
                it.has_lasted,
                it.tries.min(LASTING_TRIES),
                it.last,
            )
        };
        if let Some((least, _)) = self
            .0
            .iter()
            .enumerate()
            .min_by_key(worth)
            .filter(|_| self.0.len() >= MAX_STREAKS)
        {
            self.0.remove(least);
        }
    }

    pub(super) fn recall(&mut self, refusal: &Refusal, is_declared: bool, now: Clocks) {
        self.0.retain(|it| it.called != refusal.called);
        self.make_room();
        self.0.push(RefusalStreak {
            has_lasted: true,
            since: refusal.since,
            // How often its callers come is not known.
            longest_pause: LONGEST_PAUSE / 3,
            callers: refusal
                .callers
                .iter()
                .map(|&caller| Calling::recalled(caller, now.moment))
                .collect(),
            ..RefusalStreak::new(
                refusal.called,
                refusal.pod.as_ref().map(|pod| pod.uid.clone()),
                is_declared,
                now,
            )
        });
    }

    /// Ends those whose callers have gone, and those that no longer hold.
    pub(super) fn keep(&mut self, now: Moment, holds: impl Fn(&RefusalStreak) -> bool) {
        self.0.retain(|streak| {
            let end = if streak.has_lasted {
                SHORTEST_END.max(3 * streak.longest_pause)
            } else {
                LONGEST_PAUSE
            };
            now.since(streak.last) <= end && holds(streak)
        });
    }

    /// Marks those that have lasted by now. `own` are the node's addresses.
    pub(super) fn mark_lasting<'a>(
        &mut self,
        pod_of: impl Fn(&PodUid) -> Option<&'a Pod>,
        own: &[IpAddr],
        now: Time,
    ) {
        // A slow scan shows only here: it has too few ports in each reading.
        let tries_of = |ip: Option<IpAddr>| {
            let at = self
                .0
                .iter()
                .filter(|streak| streak.callers.iter().any(|it| it.ip == ip));
            Vec::from_iter(at.map(|streak| streak.tries))
        };
        let is_ripe = |streak: &&RefusalStreak| {
            let pod = streak.pod.as_ref().and_then(&pod_of);
            streak.is_long_enough(pod, now)
                && streak
                    .callers
                    .iter()
                    .any(|it| stands_out(streak.tries, tries_of(it.ip)))
        };
        let ripe: BTreeSet<_> = self
            .0
            .iter()
            .filter(|it| !it.has_lasted)
            .filter(is_ripe)
            .map(|it| it.called)
            .collect();
        for streak in &mut self.0 {
            let has_ripened = ripe.contains(&streak.called);
            streak.has_lasted |= has_ripened;
            let is_due =
                |it: &Calling| has_ripened || streak.has_lasted && it.tries >= LASTING_TRIES;
            for calling in streak
                .callers
                .iter_mut()
                .filter(|it| it.name.is_none() && is_due(it))
            {
                calling.name = calling
                    .ip
                    .map(|ip| Caller::of(ip, streak.called.address.ip(), own));
            }
        }
    }
}

impl RefusalStreak {
    fn new(
        called: Binding,
        pod: Option<PodUid>,
        is_declared: bool,
        first: Clocks,
    ) -> RefusalStreak {
        RefusalStreak {
            called,
            pod,
            is_declared,
            has_lasted: false,
            since: first.time,
            first: first.moment,
            last: first.moment,
            longest_pause: Duration::ZERO,
            tries: 0,
            callers: Vec::new(),
        }
    }

    pub(crate) fn callers(&self) -> Vec<Caller> {
        Vec::from_iter(BTreeSet::from_iter(
            self.callers.iter().filter_map(|it| it.name),
        ))
    }

    fn add(&mut self, calls: RefusedCalls, is_local_pod: bool) {
        self.longest_pause = self
            .longest_pause
            .max(calls.first.since(self.last))
            .min(LONGEST_PAUSE);
        self.last = self.last.max(calls.last);
        self.tries = self.tries.saturating_add(calls.tries);
        self.callers
            .retain(|it| calls.last.since(it.last) <= CALLER_MEMORY);
        let ip = Some(calls.caller);
        if let Some(known) = self.callers.iter_mut().find(|it| it.ip == ip) {
            (known.tries, known.last) = (known.tries.saturating_add(calls.tries), calls.last);
            return;
        }
        if self.callers.len() == MAX_CALLERS {
            // A balancer's many addresses must not hide a pod, which shows that somebody suffers.
            self.callers.sort_by_key(|it| {
                std::cmp::Reverse((it.is_local_pod, it.name.is_some(), it.tries))
            });
            self.callers
                .pop_if(|it| it.name.is_none() || is_local_pod && !it.is_local_pod);
        }
        if self.callers.len() < MAX_CALLERS {
            self.callers.push(Calling {
                ip,
                is_local_pod,
                tries: calls.tries,
                last: calls.last,
                name: None,
            });
        }
    }

    fn is_long_enough(&self, pod: Option<&Pod>, now: Time) -> bool {
        let span = self.last.since(self.first);
        let tries = match pod {
            Some(pod) => self
                .tries
                .saturating_sub(self.probes_within(span, pod, now)),
            // On a public node, strangers try the usual ports all day, each once or twice.
            None => self.callers.iter().map(|it| it.tries).max().unwrap_or(0),
        };
        span >= LASTING && tries >= LASTING_TRIES
    }

    /// At most so many of the tries were the kubelet's, which is no caller.
    fn probes_within(&self, span: Duration, pod: &Pod, now: Time) -> u32 {
        if self.called.protocol != Protocol::Tcp
            || !declared::names(pod, Protocol::Tcp, self.called.port)
        {
            return 0;
        }
        let probes = pod.containers.iter().flat_map(|container| {
            let age = container
                .running_since
                .map_or(Duration::ZERO, |since| now.since(since));
            container
                .probes
                .iter()
                .filter(move |it| it.kind != ProbeKind::Startup && age >= it.initial_delay)
        });
        let of_port = probes.filter(|probe| probe.port == Some(self.called.port));
        of_port
            .map(|probe| (span.as_secs() / probe.period.as_secs().max(1)) as u32 + 2)
            .sum()
    }
}
