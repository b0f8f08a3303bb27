//! An object, as kubectl's users type it.

use std::str::FromStr;

use portwatch_model::{ObjectKind, ObjectRef, WorkloadKind, printable};

use crate::password::refuse_url;

/// Each kind, with its short name.
const KINDS: [(ObjectKind, &str); 11] = [
    (ObjectKind::Service, "svc"),
    (ObjectKind::Pod, "po"),
    (ObjectKind::Workload(WorkloadKind::Deployment), "deploy"),
    (ObjectKind::Workload(WorkloadKind::DaemonSet), "ds"),
    (ObjectKind::Workload(WorkloadKind::StatefulSet), "sts"),
    (ObjectKind::Workload(WorkloadKind::Job), "job"),
    (ObjectKind::Workload(WorkloadKind::CronJob), "cj"),
    (ObjectKind::Workload(WorkloadKind::ReplicaSet), "rs"),
    (
        ObjectKind::Workload(WorkloadKind::ReplicationController),
        "rc",
    ),
    (ObjectKind::Workload(WorkloadKind::Rollout), "ro"),
    (ObjectKind::Node, "no"),
];

/// `NAME` or `KIND/NAME`.
#[derive(Clone, Debug)]
pub(super) struct ObjectName {
    pub(super) kind: Option<ObjectKind>,
    pub(super) name: String,
}

impl ObjectName {
    /// The objects that it may be, the likeliest first.
    pub(super) fn candidates(&self, namespace: &str) -> Vec<ObjectRef> {
        let kinds = KINDS.into_iter().map(|(kind, _)| kind);
        let kinds = kinds.filter(|kind| {
            *kind != ObjectKind::Node && self.kind.as_ref().is_none_or(|it| it == kind)
        });
        let object = |kind| ObjectRef {
            api_version: String::new(),
            kind,
            namespace: Some(namespace.into()),
            name: self.name.clone(),
            uid: None,
        };
        kinds.map(object).collect()
    }
}

/// Whether the word is the kind in the singular, the plural or short, in any case, and with or without its group.
pub(super) fn spells(word: &str, kind: &ObjectKind) -> bool {
    let bare = word.split('.').next().unwrap_or_default().to_lowercase();
    if *kind == ObjectKind::NetworkPolicy {
        return ["networkpolicy", "networkpolicies", "netpol"].contains(&bare.as_str());
    }
    if *kind == ObjectKind::Ingress && bare == "ing" {
        return true;
    }
    let singular = kind.as_str().to_lowercase();
    bare.strip_prefix(&singular)
        .is_some_and(|rest| ["", "s", "es"].contains(&rest))
        || KINDS
            .iter()
            .any(|(known, short)| known == kind && bare == *short)
}

fn kind(word: &str) -> Result<ObjectKind, String> {
    let known = KINDS
        .into_iter()
        .map(|(kind, _)| kind)
        .find(|kind| spells(word, kind));
    known.ok_or_else(|| {
        format!("\"{word}\" is not service, pod or a kind of workload; give a namespace with -n")
    })
}

impl FromStr for ObjectName {
    type Err = String;

    fn from_str(text: &str) -> Result<ObjectName, String> {
        let text = printable(refuse_url(text)?.trim().as_bytes());
        let (kind, name) = match text.split_once('/') {
            Some((word, name)) => (Some(kind(word)?), name),
            None => (None, text.as_str()),
        };
        if name.is_empty() || name.contains('/') {
            return Err("expected NAME or KIND/NAME, such as service/web".into());
        }
        Ok(ObjectName {
            kind,
            name: name.into(),
        })
    }
}

/// A pod or a workload: `NAME`, `KIND/NAME` or `NAMESPACE/KIND/NAME`.
#[derive(Clone, Debug)]
pub(super) struct CallerName {
    pub(super) namespace: Option<String>,
    pub(super) object: ObjectName,
}

impl FromStr for CallerName {
    type Err = String;

    fn from_str(text: &str) -> Result<CallerName, String> {
        let qualified = text
            .trim()
            .split_once('/')
            .filter(|(_, rest)| rest.contains('/'));
        let (namespace, object) = qualified.map_or((None, text), |(namespace, rest)| {
            (Some(namespace.into()), rest)
        });
        let is_caller =
            |it: &ObjectName| !matches!(it.kind, Some(ObjectKind::Service | ObjectKind::Node));
        let object = object.parse().ok().filter(is_caller);
        let object = object
            .ok_or("expected a pod or a workload, such as deploy/web or NAMESPACE/pod/NAME")?;
        Ok(CallerName { namespace, object })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_a_pod_or_a_workload_and_may_have_a_namespace() {
        let read = |text: &str| {
            text.parse::<CallerName>()
                .map(|it| (it.namespace, it.object.name))
        };
        assert_eq!(read("deploy/web"), Ok((None, "web".into())));
        assert_eq!(
            read(" batch/pod/nightly\r"),
            Ok((Some("batch".into()), "nightly".into()))
        );
        for text in ["svc/web", "node/a", "batch/nightly", "a/pod/b/c", ""] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_kind_is_read_as_kubectl_reads_it() {
        let kind = |text: &str| {
            text.parse::<ObjectName>()
                .map(|it| it.kind.map(|kind| kind.to_string()))
        };
        for text in [
            "deploy/web",
            "Deployment/web",
            "deployments.apps/web",
            " deployment.v1.apps/web\r",
        ] {
            assert_eq!(kind(text), Ok(Some("Deployment".into())), "{text}");
        }
        assert_eq!(kind("web"), Ok(None));
        assert!(
            ["shop/web", "svc/", "svc/a/b", ""]
                .iter()
                .all(|text| kind(text).is_err())
        );
    }
}
