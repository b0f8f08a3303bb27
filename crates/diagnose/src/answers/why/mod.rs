//! Why a Service or some pods turn callers away: each port, from the caller to the socket.

mod cause;
mod evidence;
mod pods;
mod service;
mod traffic_policy;
mod walk;

use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Pod};

pub use self::cause::WalkCause;
pub use self::evidence::Evidence;
pub use self::walk::{Health, Walk};
use super::sight::{Asked, Sight, doubt_about};
use crate::facts::ownership::runs;

/// The answer about one object.
pub struct Why {
    pub object: ObjectKey,
    pub walks: Vec<Walk>,
    pub sight: Sight,
}

/// None if there is no such Service, or no pod of such an object.
pub fn why(evidence: &Evidence, object: &ObjectRef) -> Option<Why> {
    let view = evidence.view;
    let (walks, pods) = match object.kind {
        ObjectKind::Service => service::walks(evidence, view.services.get(&object.key())?),
        _ => {
            let pods = Vec::from_iter(evidence.pods.iter().filter(|it| runs(object, &it.id)));
            (pods::walks(evidence, object, &pods)?, pods)
        }
    };
    let sight = Sight::of_nodes(view, Asked::Callers, |node| {
        pods.iter().any(|pod| pod.node == node.name)
    });
    let mut why = Why {
        object: object.key(),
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
            walks: vec![walk],
            sight,
        }
    }

    pub fn health(&self) -> Health {
        self.walks
            .iter()
            .map(|it| it.health)
            .max()
            .unwrap_or(Health::Unknown)
    }
}
