//! Before 0.2.0 an Event named every party, whatever its namespace. Such an Event may still be there, and only its note
//! tells whom it named.

use portwatch_model::Finding;

/// Whether a stored note of this finding names a pod or a process that the finding's readers may not know of.
pub(super) fn names_strangers(note: &str, finding: &Finding) -> bool {
    if finding.problem.without_strangers.is_none() {
        return false;
    }
    let is_strangers = |pod: &str| {
        pod.split_once('/')
            .is_some_and(|(it, _)| Some(it) != finding.on.namespace.as_deref())
    };
    let words = Vec::from_iter(note.split(' '));
    words.windows(3).any(|words| match words {
        [_, "pod", name] => is_strangers(name),
        // A pod that the API server did not list, and a listener in none of the pod's containers.
        ["uid" | "tcp" | "udp", _, "(process"] => true,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::queue::tests::finding;

    #[test]
    fn only_a_pod_or_process_of_another_namespace_breaks_the_rule_and_never_between_rivals() {
        for (note, expected) in [
            (
                "Callers have been turned away since 14:02:11 UTC, among them pod bank/teller.",
                true,
            ),
            (
                "Callers have been turned away, among them pod shop/web-5d8 and pod bank/teller. Listen on 0.0.0.0.",
                true,
            ),
            (
                "Its Ready pod listens on tcp 0.0.0.0:15008 (process ztunnel).",
                true,
            ),
            (
                "It is held by the pod with uid 3-3 (process vault, pid 7).",
                true,
            ),
            (
                "It listens on tcp 0.0.0.0:7301 (container main, process java), among them pod shop/web-5d8 and node node-a.",
                false,
            ),
            (
                "It is held by pod shop/web-1 (process java, pid 7). Run `kubectl delete pod -n shop web-1`.",
                false,
            ),
            (
                "Callers have been turned away, among them a pod in another namespace (10.244.0.9).",
                false,
            ),
        ] {
            let mut finding = finding("shop", "web", 80);
            finding.problem.without_strangers = Some(String::new());
            assert_eq!(names_strangers(note, &finding), expected, "{note}");
            finding.problem.without_strangers = None;
            assert!(!names_strangers(note, &finding), "{note}");
        }
    }
}
