//! Why a Service or some pods turn callers away: each port, from the caller to the socket.

mod calls;
mod cause;
mod evidence;
mod from;
mod pods;
mod policies;
mod service;
mod traffic_policy;
mod walk;

use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Pod};

pub use self::cause::WalkCause;
pub use self::evidence::Evidence;
pub use self::from::OneCaller;
pub use self::walk::{Health, Walk};
use super::sight::{Asked, Sight, doubt_about};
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
pub fn why(evidence: &Evidence, object: &ObjectRef) -> Option<Why> {
    answer(evidence, object, None)
}

/// The same for the way of one caller.
pub fn why_from(evidence: &mut Evidence, object: &ObjectRef, from: &OneCaller) -> Option<Why> {
    evidence.callers_nodes = Some(from.pods.iter().map(|it| it.node.clone()).collect());
    answer(evidence, object, Some(from))
}

fn answer(evidence: &Evidence, object: &ObjectRef, from: Option<&OneCaller>) -> Option<Why> {
    let (view, key) = (evidence.view, object.key());
    let (mut walks, pods) = match object.kind {
        ObjectKind::Service => service::walks(evidence, view.services.get(&object.key())?),
        _ => {
            let pods = Vec::from_iter(evidence.pods.iter().filter(|it| runs(object, &it.id)));
            (pods::walks(evidence, object, &pods)?, pods)
        }
    };
    let mut sight = Sight::of_nodes(view, Asked::Callers, |node| {
        pods.iter().any(|pod| pod.node == node.name)
    });
    if let Some(from) = from {
        walks = from::narrow(evidence, from, &key, &pods, walks);
        sight.note_unread_kinds(view);
    } else {
        let is_caller = |way: &Way| {
            object.kind != ObjectKind::Service
                && way
                    .caller
                    .pod()
                    .is_some_and(|it| calls::is_among(it, &pods))
        };
        let mut ways = evidence.ways();
        ways.retain(|it| is_caller(it) || calls::is_for(evidence, it, &key, &pods));
        walks.extend(calls::walks(evidence, &key, &ways));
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
