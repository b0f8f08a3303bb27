//! Manifests, as people save them.

mod custom;
mod error;
mod room;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;
use std::collections::BTreeMap;

use portwatch_model::cluster::Planned;
use portwatch_model::{ObjectKind, printable};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

pub use self::error::ManifestError;
pub use self::room::Room;
use self::yaml::{Node, Shape, shortened};
use crate::objects;

/// The most bytes of manifests that one run reads.
pub const MAX_INPUT: u64 = 64 << 20;
const WEBHOOKS: &str = objects::Webhooks::GROUP;

/// A planned object, with where it starts in its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    pub line: usize,
    pub planned: Planned,
}

/// What one file holds.
#[derive(Debug, Default)]
pub struct Manifests {
    pub planned: Vec<Located>,
    /// How many objects of any kind there are.
    pub objects: usize,
    /// Documents that are not whole objects, such as a chart's values or a patch.
    pub fragments: Vec<ManifestError>,
    /// How many of the objects are not among `planned`, by kind.
    pub passed_over: BTreeMap<String, usize>,
    /// Custom objects whose pod template does not have the usual types.
    pub unreadable: Vec<ManifestError>,
}

/// Reads YAML or JSON. An object that names no namespace is put in `namespace`.
pub fn read_manifests(
    bytes: &[u8],
    namespace: &str,
    room: &mut Room,
) -> Result<Manifests, ManifestError> {
    let mut manifests = Manifests::default();
    yaml::each_document(&decode(bytes)?, &mut |document| {
        manifests.add(document, None, namespace, room)
    })?;
    Ok(manifests)
}

/// UTF-8, or what a byte order mark says: PowerShell's `>` writes UTF-16.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ManifestError> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|character| {
        character == '\0' || has_errors && character == char::REPLACEMENT_CHARACTER
    }) {
        Some(bad) => {
            let line = text[..bad].matches('\n').count() + 1;
            Err(ManifestError::new(
                line,
                &format!(
                    "this is not {} text; save the file as UTF-8",
                    encoding.name()
                ),
            ))
        }
        // Files that were joined keep their marks.
        None if text.contains("\n\u{feff}") => Ok(text.replace("\n\u{feff}", "\n").into()),
        None => Ok(text),
    }
}

impl Manifests {
    /// The items of a `DeploymentList` take their type, `implied`, from it.
    fn add(
        &mut self,
        node: &Node,
        implied: Option<(&str, &str)>,
        namespace: &str,
        room: &mut Room,
    ) -> Result<(), ManifestError> {
        room.take_document(node)?;
        let field = |name| node.get(name).and_then(|it| it.text());
        let (api_version, kind) = match (
            &node.shape,
            field("apiVersion").zip(field("kind")).or(implied),
        ) {
            (Shape::Null, _) => return Ok(()),
            (Shape::Map(entries), _) if entries.is_empty() => return Ok(()),
            (Shape::List(items), _) => {
                return items
                    .iter()
                    .try_for_each(|item| self.add(item, implied, namespace, room));
            }
            (Shape::Map(_), Some((api_version, kind))) => (shortened(api_version), shortened(kind)),
            _ => {
                self.fragments.push(ManifestError::new(
                    node.line,
                    "this is not a Kubernetes object: it needs apiVersion and kind",
                ));
                return Ok(());
            }
        };
        if let Some((of, items)) = kind.strip_suffix("List").zip(node.get("items")) {
            return self.add(
                items,
                (!of.is_empty()).then_some((api_version, of)),
                namespace,
                room,
            );
        }
        self.objects += 1;
        let before = self.planned.len();
        self.add_object(node, api_version, kind, namespace, room)?;
        if self.planned.len() == before {
            *self
                .passed_over
                .entry(printable(kind.as_bytes()))
                .or_default() += 1;
        }
        Ok(())
    }

    fn add_object(
        &mut self,
        node: &Node,
        api_version: &str,
        kind: &str,
        namespace: &str,
        room: &mut Room,
    ) -> Result<(), ManifestError> {
        let of_workload = |workload: objects::Workload| {
            let has_containers = workload.has_containers();
            let spec = workload.into_planned(api_version, kind, namespace);
            (Planned::Workload(spec), has_containers)
        };
        let of_webhooks =
            |all: objects::Webhooks, kind| (Planned::Referrer(all.into_model(kind)), true);
        // Other groups have kinds of the same names, such as Knative's Service.
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let (planned, has_containers) = match (group, kind) {
            ("", "Service") => (
                Planned::Service(judged::<objects::Service>(node, room)?.into_model()),
                true,
            ),
            ("networking.k8s.io", "NetworkPolicy") => {
                let policy: objects::NetworkPolicy = judged(node, room)?;
                (Planned::Policy(policy.into_model()), true)
            }
            ("networking.k8s.io", "Ingress") => {
                let ingress: objects::Ingress = judged(node, room)?;
                (Planned::Referrer(ingress.into_model(namespace)), true)
            }
            (WEBHOOKS, "MutatingWebhookConfiguration") => {
                of_webhooks(judged(node, room)?, ObjectKind::MutatingWebhooks)
            }
            (WEBHOOKS, "ValidatingWebhookConfiguration") => {
                of_webhooks(judged(node, room)?, ObjectKind::ValidatingWebhooks)
            }
            ("", "Namespace") => {
                let (object, labels) = judged::<objects::Namespace>(node, room)?.into_model();
                (Planned::Namespace(object, labels), true)
            }
            ("", "Pod") => {
                let pod: objects::Pod = judged(node, room)?;
                let has_containers = pod.has_containers();
                (
                    Planned::Workload(pod.into_workload(namespace)),
                    has_containers,
                )
            }
            ("apps" | "extensions", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet")
            | ("batch", "Job" | "CronJob")
            | ("", "ReplicationController") => of_workload(judged(node, room)?),
            _ if is_misspelt(group, kind) => {
                let cause = format!("{api_version} has no kind \"{kind}\"");
                self.fragments.push(ManifestError::new(node.line, &cause));
                return Ok(());
            }
            // Its pods are Knative's to make, and may have no host port.
            (_, "Service") => return Ok(()),
            _ => {
                for workload in custom::workloads(node, kind) {
                    room.take_values(&workload)?;
                    match typed(&workload) {
                        Ok(workload) => {
                            self.plan(of_workload(workload).0, true, node.line, namespace)
                        }
                        Err(error) => self.unreadable.push(error),
                    }
                }
                return Ok(());
            }
        };
        self.plan(planned, has_containers, node.line, namespace);
        Ok(())
    }

    fn plan(&mut self, mut planned: Planned, has_containers: bool, line: usize, namespace: &str) {
        let object = match &mut planned {
            Planned::Workload(workload) => &mut workload.object,
            Planned::Service(service) => &mut service.object,
            Planned::Policy(policy) => &mut policy.object,
            Planned::Referrer(referrer) => &mut referrer.object,
            Planned::Namespace(object, _) => {
                object.namespace = Some(object.name.clone());
                object
            }
        };
        if !object.kind.is_of_webhooks() {
            object.namespace.get_or_insert_with(|| namespace.into());
        }
        let lack = match (&object.kind, &object.name) {
            (kind, name) if name.is_empty() => format!("this {kind} has no metadata.name"),
            (kind, name) if !has_containers => format!("{kind} {name} has no containers"),
            _ => return self.planned.push(Located { line, planned }),
        };
        self.fragments.push(ManifestError::new(line, &lack));
    }
}

/// A typing error must not make a workload an unknown kind that passes unchecked. A custom kind's group has a dot.
fn is_misspelt(group: &str, kind: &str) -> bool {
    const READ: [&str; 9] = [
        "CronJob",
        "DaemonSet",
        "Deployment",
        "Job",
        "Pod",
        "ReplicaSet",
        "ReplicationController",
        "Service",
        "StatefulSet",
    ];
    let is_name = !kind.is_empty()
        && kind
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_custom = group.trim_end_matches('.').contains('.');
    !is_name || !is_custom && READ.iter().any(|known| known.eq_ignore_ascii_case(kind))
}

fn judged<T: DeserializeOwned>(node: &Node, room: &mut Room) -> Result<T, ManifestError> {
    room.take_values(node)?;
    typed(node)
}

fn typed<T: DeserializeOwned>(node: &Node) -> Result<T, ManifestError> {
    serde_path_to_error::deserialize(node.to_json()).map_err(|error| {
        let mut place = node;
        for segment in error.path() {
            let inner = match (segment, &place.shape) {
                (Segment::Map { key }, _) => place.get(key),
                (Segment::Seq { index }, Shape::List(items)) => items.get(*index),
                _ => None,
            };
            let Some(inner) = inner else { break };
            place = inner;
        }
        ManifestError::new(
            place.line,
            &format!(
                "{}: {}",
                error.path(),
                in_yaml_terms(&error.inner().to_string())
            ),
        )
    })
}

/// serde names Rust's types.
fn in_yaml_terms(error: &str) -> String {
    let Some((found, expected)) = error.rsplit_once(", expected ") else {
        return error.into();
    };
    let expected = match expected {
        "u16" | "a nonzero u16" => "a port from 1 to 65535",
        "u32" | "i32" | "i64" => "a whole number",
        "a sequence" => "a list",
        _ if expected.starts_with("struct ") => "a map",
        _ => expected,
    };
    let found = ["invalid type: ", "invalid value: ", "unknown variant "]
        .iter()
        .find_map(|it| found.strip_prefix(it));
    found.map_or(error.into(), |found| {
        format!("expected {expected}, found {found}")
    })
}
