//! A node keeps the pods of finished Jobs until somebody deletes them, and may have tens of thousands.

use std::cmp::Reverse;

use crate::{Container, DeclaredPort, Demand, Pod, Time, granted};

/// The most finished pods that an agent keeps. They hold no port, and matter only for what has just happened.
pub const MAX_FINISHED_PODS: usize = 256;
/// A larger pod counts as several.
const USUAL_BYTES: usize = 8 * 1024;

impl Pod {
    /// When it finished, if it has. One that never ran goes by its creation.
    pub fn finished_at(&self) -> Option<Time> {
        let runs = self.containers.iter().filter_map(|it| it.last_run.as_ref());
        let last = runs.map(|run| run.finished).max();
        self.finished.then(|| last.unwrap_or(self.created))
    }

    /// Roughly, of the parts whose size its author chooses freely.
    fn bytes(&self) -> usize {
        let of_container =
            |it: &Container| size_of::<Container>() + it.ports.len() * size_of::<DeclaredPort>();
        let annotation = self.id.ignore.as_deref().map_or(0, str::len);
        annotation + self.containers.iter().map(of_container).sum::<usize>()
    }
}

/// The indexes of the finished pods for which there is no room: the earliest of the namespaces that have most.
pub fn long_finished<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<usize> {
    let mut finished = Vec::from_iter(pods.enumerate().filter(|(_, pod)| pod.finished));
    finished.sort_by_cached_key(|(_, pod)| Reverse(pod.finished_at()));
    let demands = finished.iter().map(|(_, pod)| {
        Demand::one(Some(&pod.id.namespace), ()).sized(1 + pod.bytes() / USUAL_BYTES)
    });
    let granted = granted(&Vec::from_iter(demands), MAX_FINISHED_PODS);
    let surplus = finished
        .iter()
        .zip(granted)
        .filter(|(_, is_granted)| !is_granted);
    let mut surplus = Vec::from_iter(surplus.map(|((index, _), _)| *index));
    surplus.sort_unstable();
    surplus
}

pub fn drop_long_finished(pods: &mut Vec<Pod>) {
    for index in long_finished(pods.iter()).into_iter().rev() {
        pods.swap_remove(index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::PodRef;

    fn pod(namespace: &str, number: u64, annotation_bytes: usize) -> Pod {
        let id = PodRef {
            namespace: namespace.into(),
            ignore: Some("8".repeat(annotation_bytes).into()),
            ..PodRef::default()
        };
        Pod {
            created: Time(number),
            finished: true,
            ..Pod::named(id.into())
        }
    }

    fn kept(mut pods: Vec<Pod>) -> Vec<u64> {
        drop_long_finished(&mut pods);
        let mut kept = Vec::from_iter(pods.iter().map(|it| it.created.0));
        kept.sort_unstable();
        kept
    }

    #[test]
    fn every_running_pod_stays_and_so_do_the_latest_of_the_finished() {
        let pods = (0..1000).map(|number| Pod {
            finished: number >= 300,
            ..pod("jobs", number, 0)
        });
        assert_eq!(
            kept(pods.collect()),
            Vec::from_iter((0..300).chain(744..1000))
        );
    }

    #[test]
    fn large_pods_count_as_several_and_push_out_no_other_namespaces() {
        let large = (1..1000).map(|number| pod("jobs", number, 2 * USUAL_BYTES));
        let pods = large.chain([pod("small", 0, 0)]).collect();
        assert_eq!(kept(pods), Vec::from_iter((0..1).chain(915..1000)));
    }
}
