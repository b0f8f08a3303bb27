//! The CustomResourceDefinitions, derived from the stored types. `deploy/generate` writes them.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{log, stored};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart/crd");

fn column(name: &str, kind: &str, field: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": format!(".status.{field}")})
}

fn of_port_map() -> Value {
    let wide = |mut column: Value| {
        column["priority"] = 1.into();
        column
    };
    let columns = [
        column("Listeners", "integer", "counts.listeners"),
        column("Claims", "integer", "counts.claims"),
        column("Warnings", "integer", "counts.warnings"),
        column("Risks", "integer", "counts.risks"),
        column("eBPF", "string", "agent.ebpf"),
        column("Heartbeat", "date", "heartbeat"),
        wide(column("Ephemeral", "string", "ephemeralRange")),
        wide(column("Version", "string", "agent.version")),
    ];
    let description = "The ports of the Node of the same name, as its portwatch agent sees them.";
    definition::<stored::Status>(&stored::resource(), description, &columns)
}

fn of_finding_log() -> Value {
    let description = "The ages and the history of the findings of portwatch's controller.";
    definition::<log::stored::Status>(
        &log::stored::resource(),
        description,
        &[column("Heartbeat", "date", "heartbeat")],
    )
}

fn definition<Status: JsonSchema>(
    resource: &kube::api::ApiResource,
    description: &str,
    columns: &[Value],
) -> Value {
    let schema = json!({
        "description": description,
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "status": status_schema::<Status>(),
        },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", resource.plural, resource.group)},
        "spec": {
            "group": resource.group,
            "scope": "Cluster",
            "names": {
                "kind": resource.kind,
                "listKind": format!("{}List", resource.kind),
                "plural": resource.plural,
                "singular": resource.kind.to_lowercase(),
            },
            "versions": [{
                "name": resource.version,
                "served": true,
                "storage": true,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn status_schema<Status: JsonSchema>() -> Schema {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(RecursiveTransform(for_kubernetes));
    settings.into_generator().into_root_schema_for::<Status>()
}

fn for_kubernetes(schema: &mut Schema) {
    // The API server would write defaults into stored maps. Nothing writes a null, and titles are Rust's names.
    for keyword in ["default", "nullable", "title"] {
        schema.remove(keyword);
    }
    // It knows neither `uint16` nor `ip`, and warns of them.
    if schema
        .get("format")
        .is_some_and(|format| format != "date-time")
    {
        schema.remove("format");
    }
}

#[test]
fn the_charts_files_are_what_the_stored_types_give() {
    for (name, definition) in [("portmap", of_port_map()), ("findinglog", of_finding_log())] {
        let (file, yaml) = (
            format!("{FOLDER}/{name}.yaml"),
            serde_saphyr::to_string(&definition).unwrap(),
        );
        let derived = format!(
            "# Derived by crates/cluster/src/portmap/crd.rs. Change the stored types, not this file.\n{yaml}"
        );
        if std::env::var_os("UPDATE_CRD").is_some() {
            std::fs::write(&file, &derived).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == derived,
            "the CRD is out of date: run deploy/generate"
        );
    }
}
