//! When a conflict is over: its loser has the port, is well without it, or has gone.

use std::time::Duration;

use portwatch_model::{
    Binding, Container, ContainerKind, Moment, OwnerKey, Pod, ProbeKind, Process, Protocol, Success,
};

use super::conflict::{Conflict, FORGET_AFTER, Grounds};
use super::inference::LONGEST_RUN;
use crate::Draft;
use crate::facts::ownership::are_siblings;
use crate::views::binds::harm::{Harm, ROUNDING};
use crate::views::node::{Listening, Namespace, NodeView};

/// A host process that opens another port this long after it failed has been told to. Sooner, it is still starting.
const RELOAD: Duration = Duration::from_secs(15);
/// Where the holder was its own container, a new socket is the loser's only if no try fails for this long.
const CALM: Duration = Duration::from_secs(10);
/// A run that has lasted this much longer than the one that failed has got past the bind.
pub(super) const OUTLIVED: Duration = Duration::from_secs(30);
/// Whoever ran a command by `exec` has seen its error. The conflict stays this long, in case they try again.
const AFTER_EXEC: Duration = Duration::from_secs(60);

/// How a conflict ended.
pub(super) enum Recovery {
    /// The loser holds the port.
    Won(Binding),
    Over,
}

/// What a bind by a process that failed before says of the conflict.
pub(super) fn by_success(conflict: &Conflict, pid: u32, success: Success) -> Option<Recovery> {
    let (want, binding) = (&conflict.want, success.binding);
    let is_loser = conflict
        .latest
        .process
        .as_ref()
        .is_some_and(|process| process.pid == pid)
        && !conflict.latest.has_exited;
    let is_serving = success.listening || binding.protocol == Protocol::Udp;
    if !is_loser
        || !is_serving
        || binding.protocol != want.protocol
        || Some(binding.address) != want.address
    {
        return None;
    }
    if Some(binding.port) == want.port {
        return Some(Recovery::Won(binding));
    }
    // A UDP port may be a query's, which only its age tells.
    (success.listening && success.fixed && is_reload(conflict, success.at))
        .then_some(Recovery::Over)
}

/// What the node's listeners and pods say of it.
pub(super) fn by_view(conflict: &Conflict, node: &NodeView) -> Option<Recovery> {
    let draft = conflict.draft.as_ref()?;
    let is_deleted = draft
        .owner
        .pod()
        .is_some_and(|pod| node.pods.get(&pod.uid).is_none());
    if is_deleted && node.pods.live_since.is_some() {
        return Some(Recovery::Over);
    }
    let namespace = conflict
        .netns(node)
        .and_then(|netns| node.namespaces.get(&netns));
    let container = node
        .pods
        .container_named(&draft.owner)
        .map(|(_, container)| container);
    let signs = Signs {
        conflict,
        draft,
        node,
        container,
        namespace,
    };
    if let Some(binding) = signs.port_won() {
        return Some(Recovery::Won(binding));
    }
    let is_over = container.is_some_and(|container| signs.is_well(container))
        || signs.is_succeeded()
        || signs.has_moved()
        || signs.has_lapsed();
    is_over.then_some(Recovery::Over)
}

/// In a pod a late port is a slow start.
fn is_reload(conflict: &Conflict, opened: Moment) -> bool {
    !matches!(conflict.want.owner, OwnerKey::Pod(_)) && opened.since(conflict.tried) >= RELOAD
}

struct Signs<'a> {
    conflict: &'a Conflict,
    draft: &'a Draft,
    node: &'a NodeView,
    container: Option<&'a Container>,
    namespace: Option<&'a Namespace>,
}

impl Signs<'_> {
    fn port_won(&self) -> Option<Binding> {
        let want = &self.conflict.want;
        let namespace = self
            .namespace
            .filter(|namespace| namespace.polled >= Some(self.conflict.tried))?;
        let won = namespace.on_port(want.port?).find(|listener| {
            let socket = &listener.socket;
            socket.binding.protocol == want.protocol
                && want.overlaps(socket.binding.address)
                && !self.conflict.held_meanwhile.contains(&socket.id)
                && socket
                    .holders
                    .processes()
                    .iter()
                    .any(|process| self.is_loser(process))
                && !self.is_fallback(listener)
                && (!self.conflict.is_within() || self.is_calm(listener))
        });
        won.map(|listener| listener.socket.binding)
    }

    /// Whether the process is the loser, or a successor of it.
    fn is_loser(&self, process: &Process) -> bool {
        if OwnerKey::from(process) != self.conflict.want.owner {
            return false;
        }
        // Where the holder is of the same pod or unit, only the container and the program tell the two apart.
        let (owner, loser) = (self.node.pods.owner(process), &self.draft.owner);
        match self
            .draft
            .holder
            .as_ref()
            .filter(|holder| holder.key() == self.conflict.want.owner)
        {
            Some(_) if self.conflict.is_within() => {
                owner.container() == loser.container()
                    && loser.program().is_some_and(|it| it.name == process.name)
            }
            Some(_) => owner.container().is_some() && owner.container() == loser.container(),
            None => true,
        }
    }

    /// Whether it is another address, which the loser took for want of the one that it lost.
    fn is_fallback(&self, listener: &Listening) -> bool {
        let latest = &self.conflict.latest;
        let is_later = listener
            .opened_after
            .is_some_and(|poll| poll > self.conflict.tried);
        let is_anothers = latest
            .process
            .as_ref()
            .is_some_and(|loser| !listener.socket.holders.processes().contains(loser));
        !self
            .conflict
            .want
            .is_exactly(listener.socket.binding.address.ip())
            && !is_later
            && !is_anothers
    }

    fn is_calm(&self, listener: &Listening) -> bool {
        let is_checked =
            self.conflict.grounds != Grounds::Inherited || self.conflict.look.is_some();
        is_checked
            && self.node.has_lasted(listener, CALM)
            && self.node.now.moment.since(self.conflict.tried) >= CALM
    }

    fn is_well(&self, container: &Container) -> bool {
        let (latest, now) = (&self.conflict.latest, self.node.now);
        let is_probe_passing = matches!(
            self.conflict.grounds,
            Grounds::NoExcuse(harm) | Grounds::DespiteExcuse(harm)
                if matches!(harm, Harm::IsFailingProbe(ProbeKind::Readiness | ProbeKind::Startup))
        );
        let was_one_command =
            latest.is_exec && latest.has_exited && now.moment.since(latest.at.moment) >= AFTER_EXEC;
        self.has_finished(container)
            || container.ready
                && (is_probe_passing || was_one_command || self.has_outlived(container))
    }

    /// As an init container or a Job does.
    fn has_finished(&self, container: &Container) -> bool {
        let is_inherited = self.conflict.grounds == Grounds::Inherited;
        let run = container
            .last_run
            .as_ref()
            .filter(|run| is_inherited || run.finished + ROUNDING >= self.conflict.latest.at.time);
        !container.restarts_always
            && container.running_since.is_none()
            && run.is_some_and(|run| run.exit_code == 0)
    }

    fn has_outlived(&self, container: &Container) -> bool {
        let length = container
            .last_run
            .as_ref()
            .map(|run| run.finished.since(run.started).min(LONGEST_RUN));
        let age = container
            .running_since
            .map(|since| self.node.now.time.since(since));
        self.has_restarted(container)
            && age
                .zip(length)
                .is_some_and(|(age, length)| age >= length + OUTLIVED)
    }

    /// Whether the run that failed has ended. A status can also be of the run before it.
    fn has_restarted(&self, container: &Container) -> bool {
        let latest = &self.conflict.latest;
        container
            .running_since
            .is_some_and(|since| since > latest.at.time)
            || latest
                .process
                .as_ref()
                .is_some_and(|process| self.node.pods.ended_run(&process.origin).is_some())
    }

    /// Its pod has failed for good, and a later pod of its Job has done the work, or could now.
    fn is_succeeded(&self) -> bool {
        let Some(failed) = self.conflict.finished_pod(self.node) else {
            return false;
        };
        let has_succeeded = |pod: &Pod| {
            let mut runs = pod
                .containers
                .iter()
                .filter(|it| it.kind == ContainerKind::Regular)
                .map(|it| it.last_run.as_ref());
            pod.finished
                && runs.all(|run| {
                    run.is_some_and(|run| {
                        run.exit_code == 0 && Some(run.finished) >= self.draft.occurred
                    })
                })
        };
        self.conflict.look.is_some_and(|look| look.is_free)
            || self
                .node
                .pods
                .all()
                .any(|pod| has_succeeded(pod) && are_siblings(&pod.id, &failed.id))
    }

    /// A host process has stopped trying, and serves on another port of that protocol and address.
    fn has_moved(&self) -> bool {
        let (conflict, want) = (self.conflict, &self.conflict.want);
        let Some(namespace) = self
            .namespace
            .filter(|_| is_reload(conflict, self.node.now.moment))
        else {
            return false;
        };
        namespace.listeners.iter().any(|listener| {
            let binding = listener.socket.binding;
            listener
                .opened_after
                .is_some_and(|poll| is_reload(conflict, poll))
                && (binding.protocol == want.protocol
                    && Some(binding.port) != want.port
                    && want.is_exactly(binding.address.ip()))
                && listener.owner_key() == want.owner
                && namespace.is_fixed(listener, &self.node.pods)
                && self.node.is_serving(listener)
        })
    }

    /// Nobody tries any more, and either the port is free or the loser has gone.
    fn has_lapsed(&self) -> bool {
        let conflict = self.conflict;
        let is_free = conflict.look.is_some_and(|look| look.is_free);
        // Of an inherited conflict nobody knows when it was last tried, but a crash loop will try again.
        if conflict.grounds == Grounds::Inherited
            && is_free
            && self.container.is_none_or(|container| container.ready)
        {
            return true;
        }
        let is_quiet = self.node.now.moment.since(conflict.latest.at.moment) >= FORGET_AFTER;
        is_quiet && (is_free || conflict.want.port.is_none() || self.has_loser_gone())
    }

    fn has_loser_gone(&self) -> bool {
        let conflict = self.conflict;
        if conflict.latest.has_exited
            || self
                .container
                .is_some_and(|it| it.running_since.is_none() || self.has_restarted(it))
        {
            return true;
        }
        // The last agent knew the loser's PID, and did not store it. One that listens on nothing has most likely gone.
        let listens = || {
            self.namespace.is_some_and(|it| {
                it.listeners
                    .iter()
                    .any(|it| it.owner_key() == conflict.want.owner)
            })
        };
        conflict.grounds == Grounds::Inherited
            && (conflict.is_within() || self.container.is_none() && !listens())
    }
}
