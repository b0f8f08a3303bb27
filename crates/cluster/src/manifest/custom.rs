//! The pod templates of kinds that Kubernetes itself does not have.

use std::rc::Rc;

use super::yaml::{Node, Shape};

/// Policies and patches quote pod templates, and make no pods.
const QUOTING: [&str; 3] = ["patches", "rules", "status"];

/// Each pod template in the object, laid out as a built-in workload is.
pub(super) fn workloads(object: &Node, kind: &str) -> Vec<Node> {
    let mut templates = Vec::new();
    if let Some(spec) = object.get("spec") {
        search(spec, &mut templates);
    }
    let workload = |(parent, template): (&Node, &Rc<Node>)| {
        // Other kinds give these names to fields of their own.
        let of_kind = |wanted: &str, field| parent.get(field).filter(|_| kind == wanted);
        let is_count = |node: &&Rc<Node>| node.text().is_some_and(|it| it.parse::<u32>().is_ok());
        let spec = Node::map(
            parent.line,
            [
                ("template", Some(template)),
                ("replicas", parent.get("replicas").filter(is_count)),
                ("strategy", of_kind("Rollout", "strategy")),
                ("updateStrategy", of_kind("DaemonSet", "updateStrategy")),
            ],
        );
        Node::map(
            object.line,
            [
                ("metadata", object.get("metadata")),
                ("spec", Some(&spec.into())),
            ],
        )
    };
    templates.into_iter().map(workload).collect()
}

/// Adds each template under `node`, with the map that holds it.
fn search<'a>(node: &'a Node, found: &mut Vec<(&'a Node, &'a Rc<Node>)>) {
    match &node.shape {
        Shape::List(items) => items.iter().for_each(|item| search(item, found)),
        Shape::Map(entries) => {
            for (key, value) in entries {
                let containers = value.get("spec").and_then(|spec| spec.get("containers"));
                let has_containers = containers
                    .is_some_and(|it| matches!(&it.shape, Shape::List(all) if !all.is_empty()));
                if has_containers && key.to_lowercase().contains("template") {
                    found.push((node, value));
                } else if !QUOTING.contains(&&**key) {
                    search(value, found);
                }
            }
        }
        Shape::Null | Shape::Scalar(..) => {}
    }
}
