//! Manifests, as people save them.

mod error;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;

use portwatch_model::cluster::Planned;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

pub use self::error::ManifestError;
use self::yaml::{Node, Shape};
use crate::objects;

/// The most bytes of manifests that one run reads.
pub const MAX_INPUT: u64 = 64 << 20;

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
}

/// Reads YAML or JSON. An object that names no namespace is put in `namespace`.
pub fn read_manifests(bytes: &[u8], namespace: &str) -> Result<Manifests, ManifestError> {
    let mut manifests = Manifests::default();
    yaml::each_document(&decode(bytes)?, &mut |document| {
        manifests.add(document, None, namespace)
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
    ) -> Result<(), ManifestError> {
        let field = |name| node.get(name).and_then(Node::text);
        let (api_version, kind) = match (
            &node.shape,
            field("apiVersion").zip(field("kind")).or(implied),
        ) {
            (Shape::Null, _) => return Ok(()),
            (Shape::Map(entries), _) if entries.is_empty() => return Ok(()),
            (Shape::List(items), _) => {
                return items
                    .iter()
                    .try_for_each(|item| self.add(item, implied, namespace));
            }
            (Shape::Map(_), Some(name)) => name,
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
            );
        }
        self.objects += 1;
        // Other groups have kinds of the same names, such as Knative's Service.
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let (has_containers, mut planned) = match (group, kind) {
            ("", "Service") => (
                true,
                Planned::Service(typed::<objects::Service>(node)?.into_model()),
            ),
            ("", "Pod") => {
                let pod: objects::Pod = typed(node)?;
                (
                    pod.has_containers(),
                    Planned::Workload(pod.into_workload(namespace)),
                )
            }
            ("apps" | "extensions", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet")
            | ("batch", "Job" | "CronJob")
            | ("", "ReplicationController") => {
                let workload: objects::Workload = typed(node)?;
                (
                    workload.has_containers(),
                    Planned::Workload(workload.into_model(api_version, kind, namespace)),
                )
            }
            _ => {
                let cause = format!("{api_version} has no kind \"{kind}\"");
                self.fragments.extend(
                    is_misspelt(group, kind).then(|| ManifestError::new(node.line, &cause)),
                );
                return Ok(());
            }
        };
        let object = match &mut planned {
            Planned::Workload(workload) => &mut workload.object,
            Planned::Service(service) => &mut service.object,
        };
        object.namespace.get_or_insert_with(|| namespace.into());
        if object.name.is_empty() {
            self.fragments.push(ManifestError::new(
                node.line,
                &format!("this {kind} has no metadata.name"),
            ));
        } else if !has_containers {
            self.fragments.push(ManifestError::new(
                node.line,
                &format!("{kind} {} has no containers", object.name),
            ));
        } else {
            self.planned.push(Located {
                line: node.line,
                planned,
            });
        }
        Ok(())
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

fn typed<T: DeserializeOwned>(node: &Node) -> Result<T, ManifestError> {
    serde_path_to_error::deserialize(node.to_json()).map_err(|error| {
        let mut place = node;
        for segment in error.path() {
            let inner = match (segment, &place.shape) {
                (Segment::Map { key }, _) => place.get(key),
                (Segment::Seq { index }, Shape::List(items)) => {
                    items.get(*index).map(|item| &**item)
                }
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
