//! Why a Service or some pods turn callers away: each port, from the caller to the socket.

mod at_address;
mod calls;
mod cause;
mod evidence;
mod from;
mod host_name;
mod node;
mod pods;
mod policies;
mod port;
mod referrer;
mod service;
mod sockets;
mod target;
mod traffic_policy;
mod walk;

use portwatch_model::{ObjectKey, ObjectKind, Pod};

pub use self::at_address::{AtAddress, PodsToRead};
pub use self::cause::WalkCause;
pub use self::evidence::Evidence;
pub use self::from::OneCaller;
pub use self::host_name::HostName;
pub use self::referrer::{Referred, for_host, for_webhook};
pub use self::target::{Target, arguments, candidates, is_known};
pub use self::walk::{Health, Walk};
use super::sight::{Asked, Sight, Weight, doubt_about};
use crate::facts::ownership::runs;
use crate::facts::way::Way;

/// The answer about one object.
pub struct Why {
    pub object: ObjectKey,
    /// The caller whose way it follows, if one.
    pub from: Option<ObjectKey>,
    pub walks: Vec<Walk>,
    pub sight: Sight,
}

/// None if there is no such Service, or no pod of such an object.
pub fn why(evidence: &Evidence, target: impl Into<Target>) -> Option<Why> {
    answer(evidence, target.into(), None)
}

/// The same for the way of one caller.
pub fn why_from(
    evidence: &mut Evidence,
    target: impl Into<Target>,
    from: &OneCaller,
) -> Option<Why> {
    evidence.callers_nodes = Some(from.pods.iter().map(|it| it.node.clone()).collect());
    answer(evidence, target.into(), Some(from))
}

fn answer(evidence: &Evidence, target: Target, from: Option<&OneCaller>) -> Option<Why> {
    let Target {
        object,
        focus,
        found_as,
    } = &target;
    let (view, key) = (evidence.view, object.key());
    let (mut walks, pods) = match object.kind {
        ObjectKind::Service => service::walks(evidence, view.services.get(&key)?, focus),
        ObjectKind::Node => (node::walks(evidence, &key, focus)?, Vec::new()),
        ObjectKind::Address => (vec![node::of_address(&key, focus)], Vec::new()),
        _ => {
            let pods = Vec::from_iter(evidence.pods.iter().filter(|it| runs(object, &it.id)));
            (pods::walks(evidence, object, &pods, focus)?, pods)
        }
    };
    let mut sight = Sight::of_nodes(view, Asked::Callers, |node| match object.kind {
        ObjectKind::Node => node.name == object.name,
        ObjectKind::Address => true,
        _ => pods.iter().any(|pod| pod.node == node.name),
    });
    if let Some(from) = from {
        walks = from::narrow(evidence, from, &target, &pods, walks);
        sight.note_unread_kinds(view);
    } else {
        let is_own = |way: &Way| {
            let is_whole_workload = object.kind != ObjectKind::Service && !focus.has_port();
            is_whole_workload
                && way
                    .caller
                    .pod()
                    .is_some_and(|it| calls::is_among(it, &pods))
        };
        let mut ways = evidence.ways();
        ways.retain(|it| is_own(it) || calls::is_for(evidence, it, &target, &pods));
        walks.extend(match object.kind {
            ObjectKind::Address => calls::breaks(evidence, &key, &ways),
            _ => calls::walks(evidence, &key, &ways),
        });
    }
    if let Some((first, found_as)) = walks.first_mut().zip(found_as.clone()) {
        first.facts.insert(0, found_as);
    }
    sight.note_failing_calls(view, &key.namespace);
    let mut why = Why {
        object: key,
        from: from.map(|it| it.object.key()),
        walks,
        sight,
    };
    if why.health() == Health::Well
        && let Some((doubt, first)) = doubt(evidence, &pods).zip(why.walks.first_mut())
    {
        first.facts.push(format!("It cannot be judged: {doubt}."));
        first.conclude(Health::Unknown, WalkCause::Unseen, None);
    }
    Some(why)
}

/// What keeps an object in which no break was found from being called well.
fn doubt(evidence: &Evidence, pods: &[&Pod]) -> Option<String> {
    if evidence.view.coverage.lacks_services() {
        return Some("the Services cannot be listed".into());
    }
    let mut staying = pods.iter().filter(|it| !it.finished && !it.terminating);
    staying.find_map(|pod| doubt_about(evidence.view, pod))
}

impl Why {
    /// Of a workload that has no pod.
    pub fn without_pods(workload: ObjectKey, sight: Sight) -> Why {
        let fix = "Unless it is scaled to zero or has finished, `kubectl describe` says why its pods are not made.".into();
        let walk = Walk::of(&workload, String::new(), None).with(
            "It has no pod.".into(),
            Health::Broken,
            WalkCause::NoPods,
            Some(fix),
        );
        Why {
            object: workload,
            from: None,
            walks: vec![walk],
            sight,
        }
    }

    /// Of an Ingress or a webhook configuration. `answers` are those about its targets.
    pub fn of_referrer(referred: Referred, answers: Vec<Why>) -> Why {
        let mut sight = Sight::default();
        sight.add(Weight::Remark, referred.caveat().into());
        let mut all = Why {
            object: referred.object,
            from: None,
            walks: referred.walks,
            sight,
        };
        for answer in answers {
            all.from = answer.from;
            all.walks.extend(answer.walks);
            all.sight.extend(answer.sight);
        }
        all
    }

    /// Whether it lists calls that keep failing, and that may be optional.
    pub fn has_optional_calls(&self) -> bool {
        self.walks
            .iter()
            .any(|it| it.cause == Some(WalkCause::OptionalCall))
    }

    pub fn health(&self) -> Health {
        self.walks
            .iter()
            .map(|it| it.health)
            .max()
            .unwrap_or(Health::Unknown)
    }
}
