//! A new or changed NetworkPolicy would cut off calls that were seen to work.

use std::collections::{BTreeMap, BTreeSet};

use portwatch_model::cluster::{IpNet, Labels, NetworkPolicy, Outline};
use portwatch_model::{
    CallParty, CauseName, Direction, ObjectKey, Owner, Port, Protocol, Reason, Time,
};

use super::common::denial::{reason_for, unread_kinds};
use super::{Rule, causes};
use crate::facts::policy::{
    Admission, Attempt, DNS_PORT, Denial, Denials, Doubt, End, Evaluator, Member, SeenCall, Side,
};
use crate::views::plan::Plan;
use crate::wording::phrases::{listed, span};
use crate::{Audience, Draft, Problem};

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    is_only_of_plans: true,
    in_plan,
    ..Rule::new(
        "A NetworkPolicy in the manifests would cut off calls that were seen.",
        "Add the rule that its message gives.",
    )
};

causes! {
    PolicyWouldBlock:
    Ingress = "ingress",
    Egress = "egress",
    Dns = "dns",
}

/// What a change of policies does to a call.
enum Effect {
    Denies(Denial),
    MayDeny(Doubt),
}

/// The calls of one peer on one port.
struct CutOff {
    cause: Cause,
    effect: Effect,
    callers: BTreeSet<String>,
    callees: BTreeSet<String>,
    port: String,
    last: Time,
    now: Time,
    unread_kinds: String,
}

/// The policies as they are, and as they would be.
struct Change<'a> {
    changed: &'a BTreeMap<ObjectKey, &'a NetworkPolicy>,
    before: Evaluator<'a>,
    after: Denials<'a>,
    replaced: &'a Replaced<'a>,
}

/// The pods of workloads that the manifests have too, as they would be. By workload and present labels.
type Replaced<'a> = BTreeMap<(&'a CallParty, &'a Labels), Outline>;

/// A pod may have gained labels as it ran, and is taken to gain those again.
fn replaced<'a>(plan: &Plan<'a>) -> Replaced<'a> {
    let outlines = plan
        .workloads
        .iter()
        .filter_map(|it| Some((it.object.key().as_its_pods_tell(), it.outline.as_deref()?)));
    let outlines = BTreeMap::from_iter(outlines);
    let mut all = Replaced::new();
    for (party, pods) in &plan.traffic.pods.0 {
        let Some(outline) = outlines.get(&party.object().key()) else {
            continue;
        };
        for labels in pods.iter().filter_map(|it| it.labels()) {
            all.entry((party, labels)).or_insert_with(|| {
                let mut new = Outline::clone(outline);
                new.labels = labels.clone().into_iter().chain(new.labels).collect();
                new
            });
        }
    }
    all
}

/// Whether the called pod's next version declares a new port in place of the call's.
fn is_port_moving(old: &Attempt, new: &Attempt) -> bool {
    let declared = |it: &Attempt| {
        let ports = it.callee.pod.and_then(|pod| pod.declared(it.protocol));
        BTreeSet::from_iter(ports.into_iter().flatten().map(|(_, port)| port))
    };
    let (before, after) = (declared(old), declared(new));
    before.contains(&old.port) && !after.contains(&old.port) && !after.is_subset(&before)
}

impl<'a> Change<'a> {
    fn end_after(&self, side: Side<'a>) -> End<'a> {
        let outline = side
            .party
            .zip(side.labels())
            .and_then(|it| self.replaced.get(&it));
        let replace = |pod: Member<'a>| outline.map_or(pod, |it| pod.replaced_by(it));
        End {
            pod: side.end.pod.map(replace),
            ..side.end
        }
    }

    /// With the changed policy that brings it about.
    fn effect(&self, call: &SeenCall<'a>) -> Option<(&'a NetworkPolicy, Direction, Effect)> {
        let (old, before) = (call.attempt(), self.before.passage(&call.attempt()));
        let new = Attempt {
            caller: self.end_after(call.caller),
            callee: self.end_after(call.callee),
            ..old
        };
        if before.denial().is_some() || is_port_moving(&old, &new) {
            return None;
        }
        let after = self.after.evaluator.passage(&new);
        let planned = |live: &NetworkPolicy| self.changed.get(&live.object.key()).copied();
        if let Some((direction, isolating)) = after.denial() {
            let admitted = before.sides().into_iter().find_map(|side| match side {
                (own, Admission::Admitted(policy, _)) if own == direction => planned(policy),
                _ => None,
            });
            let culprit = admitted.or_else(|| isolating.iter().find_map(|it| planned(it)))?;
            return Some((
                culprit,
                direction,
                Effect::Denies(self.after.explain(&new, &after)?),
            ));
        }
        after
            .sides()
            .into_iter()
            .zip(before.sides())
            .find_map(|sides| match sides {
                (_, (_, Admission::Unknown(..))) => None,
                ((direction, Admission::Unknown(policy, doubt)), _) => {
                    Some((planned(policy)?, direction, Effect::MayDeny(*doubt)))
                }
                _ => None,
            })
    }
}

/// A lookup that works leaves no trace, so each pod of these namespaces is taken to make them.
fn lookups<'a>(plan: &Plan<'a>, changed: &[&NetworkPolicy]) -> Vec<SeenCall<'a>> {
    let anywhere = Side {
        end: End::at(IpNet::default()),
        party: None,
    };
    let server = plan
        .traffic
        .dns
        .first()
        .copied()
        .or(Port::new(DNS_PORT).map(|it| (anywhere, it)));
    let namespaces = BTreeSet::from_iter(changed.iter().map(|it| it.namespace()));
    let pods = namespaces
        .into_iter()
        .flat_map(|it| plan.traffic.pods.in_namespace(it));
    let lookup = |caller| {
        let (callee, port) = server?;
        Some(SeenCall {
            caller,
            callee,
            protocol: Protocol::Udp,
            port,
            worked: None,
        })
    };
    pods.filter_map(lookup).collect()
}

fn in_plan(plan: &Plan) -> Vec<Draft> {
    let (view, live) = (plan.view, &plan.view.policies);
    let changed = Vec::from_iter(
        plan.policies
            .iter()
            .copied()
            .filter(|it| live.would_change(it)),
    );
    if changed.is_empty() || !plan.has_cluster() {
        return Vec::new();
    }
    let mut namespaces = live.namespaces.clone();
    if let Some(all) = &mut namespaces {
        for &(name, labels) in &plan.namespaces {
            all.entry(name.into()).or_default().extend(labels.clone());
        }
    }
    let by_key = BTreeMap::from_iter(changed.iter().map(|it| (it.object.key(), *it)));
    let all_live = || live.all.iter().flatten();
    let staying = all_live()
        .filter(|(key, _)| !by_key.contains_key(key))
        .map(|(_, it)| it);
    let after = Evaluator::new(changed.iter().copied().chain(staying), namespaces.as_ref());
    let change = Change {
        changed: &by_key,
        before: Evaluator::new(all_live().map(|(_, it)| it), live.namespaces.as_ref()),
        after: Denials::new(view, after),
        replaced: &replaced(plan),
    };

    let seen = plan
        .traffic
        .calls
        .iter()
        .copied()
        .filter(|it| it.worked.is_some());
    let mut found = BTreeMap::new();
    for call in seen.chain(lookups(plan, &changed)) {
        let Some((policy, direction, effect)) = change.effect(&call) else {
            continue;
        };
        let (cause, peer) = match (call.worked, direction, &effect) {
            (None, Direction::Outgoing, Effect::Denies(_)) => (Cause::Dns, None),
            (None, ..) => continue,
            (_, Direction::Incoming, _) => (Cause::Ingress, call.caller.party),
            (_, Direction::Outgoing, _) => (Cause::Egress, call.callee.party),
        };
        let is_note =
            cause == Cause::Dns || live.all.is_none() || matches!(effect, Effect::MayDeny(_));
        let key = (
            &policy.object,
            CauseName::from(cause),
            peer,
            call.protocol,
            call.port,
            is_note,
        );
        let cut_off = found.entry(key).or_insert_with(|| CutOff {
            cause,
            effect,
            callers: BTreeSet::new(),
            callees: BTreeSet::new(),
            port: format!("{}/{}", call.port, call.protocol),
            last: Time(0),
            now: view.now,
            unread_kinds: unread_kinds(view),
        });
        cut_off.callers.insert(call.caller.to_string());
        cut_off.callees.insert(call.callee.to_string());
        cut_off.last = cut_off.last.max(call.worked.unwrap_or_default());
    }
    let draft = |((policy, _, peer, protocol, port, is_note), problem): (
        (_, _, Option<&CallParty>, _, Port, _),
        _,
    )| {
        let holder = peer.map(|it| Owner::Object(it.object()));
        Draft::on_object(policy, problem)
            .holder(holder)
            .port(protocol, port)
            .note_if(is_note)
    };
    found.into_iter().map(draft).collect()
}

impl Problem for CutOff {
    fn reason(&self) -> Reason {
        Reason::PolicyWouldBlock
    }

    fn cause(&self) -> CauseName {
        self.cause.into()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let [callers, callees] =
            [&self.callers, &self.callees].map(|it| listed(it.iter().cloned()));
        let calls = format!(
            "the calls from {callers} to port {} of {callees}, last seen at {}, {} ago",
            self.port,
            self.last.of_day(),
            span(self.now.since(self.last))
        );
        match (&self.effect, self.cause) {
            (Effect::Denies(denial), Cause::Dns) => {
                let (miss, fix) = denial.explanation(to);
                format!(
                    "It would deny DNS to {callers}. portwatch does not see successful lookups, but nearly every pod needs DNS. {miss} {fix}"
                )
            }
            (Effect::Denies(denial), _) => format!(
                "It would cut off {calls}. {}{}",
                denial.advice(to),
                self.unread_kinds
            ),
            (Effect::MayDeny(doubt), _) => {
                format!("It may cut off {calls}, since {}.", reason_for(*doubt))
            }
        }
    }
}
