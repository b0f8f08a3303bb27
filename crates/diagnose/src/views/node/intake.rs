//! Says whose each count of the kernel's is, and puts it in the record.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use portwatch_model::{
    AskWalk, CallCounts, CallSource, Caller, Counted, Direction, DropCause, Flow, NetnsId, Network,
    Outcome, PacketDrop, Pod, PodUid, Port, Protocol, Remote, Sighting, Translation, Uncounted,
    Walk, Whose, looks_like_client,
};

use super::calls::{callee, is_declared, is_open};
use super::record::{Failed, Placed, StreakKey, Who, take_scans};
use super::summary::counts_for;
use super::{Count, NodeView};
use crate::facts::networks::public_network;

/// A count waits this long for its pod or its namespace to be known. What is still unknown then is another node's on the
/// same kernel, or a namespace's that is no pod's.
const PATIENCE: Duration = Duration::from_secs(40);
const MAX_WAITING: usize = 2048;

impl NodeView {
    /// None says that the kernel counts nothing.
    pub(super) fn hear_calls(&mut self, counts: Option<CallCounts>) {
        self.watch.is_sample = counts.is_none();
        let Some(counts) = counts else { return };
        self.watch.read = self.now.time;
        let mut probes = std::mem::take(&mut self.record.probes);
        let mut all = probes.sift(counts.counted, |it| self.is_probe(it), self.now.moment);
        self.record.probes = probes;
        for scanned in take_scans(&mut all) {
            self.count_scanned(&scanned);
        }
        self.losses.hear(&all, &self.pods, self.now);
        // Of a call that both failed and worked, the later decides.
        all.sort_by_key(|it| it.last);
        let mut waiting = std::mem::take(&mut self.watch.waiting);
        waiting.append(&mut all);
        waiting.retain(|it| self.place(it).is_none() && self.now.moment.since(it.last) < PATIENCE);

        let mut uncounted = std::mem::take(&mut self.watch.waiting_losses);
        uncounted.extend(counts.uncounted.into_iter().map(|it| (it, self.now.moment)));
        for Counted {
            source,
            sighting,
            calls,
            last,
            ..
        } in waiting.drain(MAX_WAITING.min(waiting.len())..)
        {
            let direction = match sighting {
                Sighting::Accepted => Some(Direction::Incoming),
                Sighting::Made { .. } => Some(Direction::Outgoing),
                Sighting::Dropped { .. } => None,
            };
            match uncounted
                .iter_mut()
                .find(|(it, _)| (&it.source, it.direction) == (&source, direction))
            {
                Some((known, _)) => known.count = known.count.saturating_add(calls),
                None => uncounted.push((
                    Uncounted {
                        source,
                        direction,
                        count: calls,
                    },
                    last,
                )),
            }
        }
        uncounted.retain(|(it, at)| {
            self.place_loss(it).is_none() && self.now.moment.since(*at) < PATIENCE
        });
        waiting.shrink_to_fit();
        (self.watch.waiting, self.watch.waiting_losses) = (waiting, uncounted);

        if counts.of_anyone > 0 {
            let is_news = self.record.cuts.until(None).is_none();
            self.record
                .cuts
                .add(Whose::Anyone, self.now.time.whole_seconds());
            self.record.note_news(is_news);
        }
        self.record.counters.uncounted += u64::from(counts.of_anyone) + u64::from(counts.skipped);
        self.record.fit(self.now);
    }

    /// The kubelet sets SO_LINGER on its probes' sockets from Kubernetes 1.27, and few other programs do.
    fn is_probe(&self, it: &Counted) -> bool {
        let Flow {
            caller,
            called,
            port,
            protocol,
        } = it.flow;
        let probes = |pod: &Pod| {
            let mut probes = pod.containers.iter().flat_map(|it| &it.probes);
            protocol == Protocol::Tcp && probes.any(|it| it.port == Some(port))
        };
        let is_of_node = Some(it.source.netns) == self.host_id && it.source.pod.is_none();
        match it.sighting {
            _ if Caller::is_probe_source(caller) => true,
            // A pod is probed before its status has its address.
            Sighting::Made { lingers: true, .. } if is_of_node => {
                let may_be_called = |pod: &&Pod| {
                    pod.ips.is_empty() || pod.host_network || pod.ips.contains(&called)
                };
                !self.pods.was_listed || self.pods.recent().filter(may_be_called).any(probes)
            }
            // A probe goes straight to its pod. Any other caller on the node that does so shows by its own socket.
            Sighting::Dropped { cause, dialled }
                if !cause.is_on_arrival()
                    && self.addresses.contains(&caller)
                    && dialled.is_none_or(|to| to == it.flow.destination()) =>
            {
                self.pods
                    .recent()
                    .any(|pod| pod.ips.contains(&called) && probes(pod))
            }
            _ => false,
        }
    }

    /// None while that is not known. A namespace's number is reused within milliseconds, so the cgroup goes first.
    fn owner_of(&self, source: &CallSource) -> Option<Who> {
        if self
            .watch
            .waits_for_pods(self.pods.was_listed, self.now.moment)
        {
            return None;
        }
        let namespace = self.namespaces.get(&source.netns);
        let Some(uid) = &source.pod else {
            return match &namespace?.network {
                Network::Pod(uid) => Some(Who::Pod(uid.clone().into())),
                _ => Some(Who::Node),
            };
        };
        match namespace.map(|it| it.pod()) {
            // Istio's ztunnel keeps sockets in other pods' namespaces.
            Some(Some(host)) if *host != **uid && self.is_a_guest(uid, source.netns) => {
                Some(Who::Pod(host.clone().into()))
            }
            Some(own) if own.is_none_or(|it| it == &**uid) => Some(Who::Pod(uid.clone())),
            _ => self.pods.has_met(uid).then(|| Who::Pod(uid.clone())),
        }
    }

    fn is_a_guest(&self, uid: &PodUid, netns: NetnsId) -> bool {
        let own = self.pods.get(uid).and_then(|pod| self.netns_of(pod));
        own.is_some_and(|own| own != netns)
    }

    /// Without a cgroup v2 tree, only its listener tells which pod on the host network a call is for.
    fn callee_on_host(&self, who: Who, flow: Flow) -> Who {
        let host = self.host().filter(|_| who == Who::Node);
        let mut listeners = host.into_iter().flat_map(|it| it.on_port(flow.port));
        let listener = listeners.find(|it| it.socket.binding.overlaps(flow.called_binding()));
        listener
            .and_then(|it| it.pod())
            .map_or(who, |uid| Who::Pod(uid.clone().into()))
    }

    fn placed(&self, who: Who, direction: Direction, flow: Flow, netns: NetnsId) -> Placed {
        let is_incoming = direction == Direction::Incoming;
        let is_on_host = Some(netns) == self.host_id;
        let remote = match Caller::of(flow.caller, flow.called, &[]) {
            _ if !is_incoming => Remote::at(flow.called),
            // Every process on the host network shares its addresses.
            Caller::Within if is_on_host => Remote::One(Caller::Node),
            Caller::Within => Remote::One(Caller::Within),
            _ if self.addresses.contains(&flow.caller) => Remote::at(flow.caller),
            _ if public_network(flow.caller, [flow.called].into_iter()).is_none() => {
                Remote::at(flow.caller)
            }
            _ => {
                let on_host = self.pods.all().filter(|it| it.host_network);
                let own = on_host.flat_map(|it| it.ips.iter().copied());
                public_network(flow.caller, own).map_or(Remote::at(flow.caller), Remote::Network)
            }
        };
        let key = StreakKey {
            who,
            direction,
            port: flow.port,
            protocol: flow.protocol,
            called: flow.called,
            caller: is_incoming.then_some(flow.caller),
            drops_to: None,
        };
        Placed { key, remote }
    }

    fn count(&mut self, call: &Placed, outcome: Outcome, calls: u32) {
        let key = &call.key;
        if calls > 0 {
            let owner = |log: &_| counts_for(&key.who, log, &self.name);
            self.record.count(
                (&key.who, key.direction, key.protocol),
                outcome,
                calls,
                owner,
                self.now.moment,
            );
        }
    }

    /// None if its owner is not known yet.
    fn place(&mut self, it: &Counted) -> Option<()> {
        let (who, netns) = (self.owner_of(&it.source)?, it.source.netns);
        let (who, direction, outcome) = match it.sighting {
            Sighting::Accepted => (
                self.callee_on_host(who, it.flow),
                Direction::Incoming,
                Outcome::Connected,
            ),
            Sighting::Made { outcome, .. } => (who, Direction::Outgoing, outcome),
            Sighting::Dropped { cause, dialled } => {
                let dialled = dialled.and_then(|to| {
                    Some(Flow {
                        called: to.ip(),
                        port: Port::new(to.port())?,
                        ..it.flow
                    })
                });
                self.place_drop(it, who, cause, dialled.unwrap_or(it.flow));
                return Some(());
            }
        };
        self.meet(&who);
        let call = self.placed(who, direction, it.flow, netns);
        self.count(&call, outcome, it.calls);
        if outcome != Outcome::Connected {
            let failed = self.failed(it, outcome, None);
            self.record.fail(&call, &failed, self.now);
            return Some(());
        }
        self.record
            .connect(&call, it.calls, it.closed, it.last, self.now);
        if let Some(namespace) = self.namespaces.get_mut(&netns) {
            // The walk may have found these connections too.
            namespace.walk.is_in_doubt |= namespace.walk.done.is_some_and(|at| it.first <= at);
        }
        if direction == Direction::Incoming {
            self.traffic.hear(netns, it, &self.addresses, self.now);
        }
        Some(())
    }

    fn failed(&self, it: &Counted, outcome: Outcome, drop: Option<PacketDrop>) -> Failed {
        Failed {
            netns: drop.map(|_| it.source.netns),
            outcome,
            source: it.flow.caller,
            drop,
            translation: match it.sighting {
                Sighting::Dropped {
                    dialled: Some(dialled),
                    ..
                } => Translation::of(dialled, it.flow.destination()),
                _ => Translation::Unknown,
            },
            tries: it.calls,
            first: self.now.at(it.first),
            last: it.last,
        }
    }

    /// A drop counts at each end that is on this node. `here` owns the namespace in which it was dropped.
    fn place_drop(&mut self, it: &Counted, here: Who, cause: DropCause, dialled: Flow) {
        let (netns, flow) = (it.source.netns, it.flow);
        let is_in_pod = here != Who::Node;
        let drop = Some(PacketDrop { cause, is_in_pod });
        if cause == DropCause::NoSocket {
            return self.place_refusal(it, drop);
        }
        let end_at = |ip: IpAddr| match self.pods.at(ip) {
            Some(pod) => Some(Who::Pod(pod.id.uid.clone().into())),
            None if ip.is_loopback() => Some(here.clone()),
            None => self.addresses.contains(&ip).then_some(Who::Node),
        };
        let is_here = |end: &Who| !is_in_pod || *end == here;
        let caller = end_at(flow.caller).filter(|it| is_here(it) && !cause.is_on_arrival());
        let callee = match end_at(flow.called).filter(is_here) {
            Some(who) => Some((self.callee_on_host(who, flow), flow)),
            // It was on its way through, as from a NodePort to another node.
            None => caller.is_none().then(|| (here.clone(), dialled)),
        };
        // The callee's own streak ends when it accepts a call. The caller's ends when any pod of the Service does.
        let is_led_away = callee.is_none()
            && dialled != flow
            && matches!(cause, DropCause::Filter | DropCause::Unspecified);
        let is_partial =
            is_led_away || matches!(cause, DropCause::NatFull | DropCause::ConntrackFull);
        let mut callers = Vec::from_iter(caller);
        if callers == [Who::Node] {
            let known = self.record.dialling_on_host(dialled);
            callers = if known.is_empty() { callers } else { known };
        }
        let ends = callers
            .into_iter()
            .map(|who| (who, Direction::Outgoing, dialled));
        let ends = ends.chain(callee.map(|(who, flow)| (who, Direction::Incoming, flow)));
        let failed = self.failed(it, Outcome::Dropped, drop);
        if cause == DropCause::BufferFull
            && let Some(namespace) = self.namespaces.get_mut(&netns)
        {
            namespace.hear_overflow(flow.called_binding(), &failed);
        }
        for (who, direction, flow) in ends {
            self.meet(&who);
            let call = self.placed(who, direction, flow, netns);
            // A TCP caller's socket has an outcome of its own.
            if direction == Direction::Incoming || flow.protocol != Protocol::Tcp {
                self.count(&call, Outcome::Dropped, it.calls);
            }
            self.record.fail(&call, &failed, self.now);
            if is_partial {
                self.record.fail_in_part(&call, it.flow.called, &failed);
            }
        }
    }

    /// The call of a packet that found no socket, with the pod that it was for. None for a late reply to a UDP client.
    fn refused(&self, it: &Counted) -> Option<(Placed, Option<&Pod>)> {
        let (namespace, called) = (
            self.namespaces.get(&it.source.netns)?,
            it.flow.called_binding(),
        );
        let pod = callee(&self.pods, &namespace.network, called);
        if !is_declared(pod, &namespace.network, called)
            && looks_like_client(called, &namespace.ephemeral)
        {
            return None;
        }
        let uid = pod.map(|it| &it.id.uid).or(namespace.pod());
        let who = uid.map_or(Who::Node, |uid| Who::Pod(Arc::new(uid.clone())));
        Some((
            self.placed(who, Direction::Incoming, it.flow, it.source.netns),
            pod,
        ))
    }

    fn count_scanned(&mut self, it: &Counted) {
        if let Some((call, _)) = self.refused(it) {
            self.meet(&call.key.who);
            self.count(&call, Outcome::Refused, it.calls);
        }
    }

    /// A pod turns callers away only while it is Ready.
    fn place_refusal(&mut self, it: &Counted, drop: Option<PacketDrop>) {
        let Some((call, pod)) = self.refused(it) else {
            return;
        };
        let mut failed = self.failed(it, Outcome::Refused, drop);
        let is_ready = pod.map_or(call.key.who == Who::Node, Pod::is_ready);
        let unready_for = pod.map_or(Duration::ZERO, |it| {
            it.readiness_changed.since(failed.first.time)
        });
        failed.first = self.now.at(it.first + unready_for);
        self.meet(&call.key.who);
        self.count(&call, Outcome::Refused, it.calls);
        if !is_ready || failed.last < failed.first.moment {
            return;
        }
        if let Some(namespace) = self.namespaces.get_mut(&it.source.netns) {
            // No hook sees a UDP port close.
            namespace.has_changed |= is_open(namespace, it.flow.called_binding());
        }
        self.record.fail(&call, &failed, self.now);
    }

    /// None if its owner is not known yet. A drop that is lost hides no caller: one who keeps trying stands out.
    fn place_loss(&mut self, lost: &Uncounted) -> Option<()> {
        let who = self.owner_of(&lost.source)?;
        self.record.counters.uncounted += u64::from(lost.count);
        if let Some(direction) = lost.direction {
            self.meet(&who);
            self.record.lose(&who, direction, self.now);
            self.namespaces
                .entry(lost.source.netns)
                .and_modify(|it| it.walk.is_in_doubt = true);
        }
        Some(())
    }

    pub(super) fn hear_walk(&mut self, query: AskWalk, walk: Option<Walk>, cost: Duration) {
        let (netns, now) = (query.netns, self.now);
        if let Some(port) = query.port {
            let flows = walk.map(|it| it.flows);
            return flows.iter().for_each(|it| {
                self.traffic
                    .sample(netns, port, it, &self.addresses, now.moment)
            });
        }
        let Some(namespace) = self.namespaces.get_mut(&netns) else {
            return;
        };
        namespace.walk.asked = Some(Count {
            at: now.moment,
            cost,
            sockets_in_use: namespace.sockets_in_use,
        });
        let Some(walk) = walk else { return };
        let is_first = namespace.walk.done.replace(now.moment).is_none();
        namespace.walk.is_in_doubt = false;

        let source = |pod| CallSource { netns, pod };
        let Some(here) = self.owner_of(&source(None)) else {
            return;
        };
        let mut walked = Vec::new();
        for it in walk
            .flows
            .into_iter()
            .filter(|it| !Caller::is_probe_source(it.flow.caller))
        {
            let who = match it.direction {
                Direction::Incoming => self.callee_on_host(here.clone(), it.flow),
                Direction::Outgoing => self.owner_of(&source(it.pod)).unwrap_or(here.clone()),
            };
            self.meet(&who);
            walked.push((self.placed(who, it.direction, it.flow, netns), it.open));
        }
        let on_host = self
            .pods
            .all()
            .filter(|it| it.host_network && here == Who::Node);
        let mut owners = Vec::from_iter(on_host.map(|it| Who::Pod(it.id.uid.clone().into())));
        owners.extend(
            walked
                .iter()
                .map(|(it, _)| it.key.who.clone())
                .chain([here.clone()]),
        );
        owners.sort();
        owners.dedup();
        self.record.set_open(&owners, walked, now);
        for (who, direction) in owners
            .iter()
            .flat_map(|who| walk.cut.iter().map(move |it| (who, *it)))
        {
            self.record.lose(who, direction, now);
        }
        self.record.note_news(is_first);
        self.record.fit(now);
    }
}
