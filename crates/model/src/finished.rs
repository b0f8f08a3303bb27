//! A node keeps the pods of finished Jobs until somebody deletes them, and may have tens of thousands.

use crate::{Pod, Time};

/// The most finished pods that an agent keeps. They hold no port, and matter only for what has just happened.
pub const MAX_FINISHED_PODS: usize = 256;

impl Pod {
    /// When it finished, if it has. One that never ran goes by its creation.
    pub fn finished_at(&self) -> Option<Time> {
        let runs = self.containers.iter().filter_map(|it| it.last_run.as_ref());
        let last = runs.map(|run| run.finished).max();
        self.finished.then(|| last.unwrap_or(self.created))
    }
}

/// Drops all but the latest of the finished pods.
pub fn drop_long_finished(pods: &mut Vec<Pod>) {
    let others = pods.iter().filter(|pod| !pod.finished).count();
    if pods.len() > others + MAX_FINISHED_PODS {
        pods.sort_by_cached_key(|pod| pod.finished_at().map(std::cmp::Reverse));
        pods.truncate(others + MAX_FINISHED_PODS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_running_pod_stays_and_so_do_the_latest_of_the_finished() {
        let pod = |number: u64| Pod {
            created: Time(number),
            finished: number >= 300,
            ..Pod::named(Default::default())
        };
        let mut pods = Vec::from_iter((0..1000).map(pod));
        drop_long_finished(&mut pods);
        let mut kept = Vec::from_iter(pods.iter().map(|it| it.created.0));
        kept.sort_unstable();
        assert_eq!(kept, Vec::from_iter((0..300).chain(744..1000)));
    }
}
