//! The CustomResourceDefinition, derived from the stored types. `UPDATE_CRD=1 cargo test --workspace crd` writes it.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::stored;

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../deploy/chart/crd/portmap.yaml"
);

fn definition() -> Value {
    let resource = stored::resource();
    let column = |name, kind, field| json!({"name": name, "type": kind, "jsonPath": format!(".status.{field}")});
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
    let schema = json!({
        "description": "The ports of the Node of the same name, as its portwatch agent sees them.",
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "status": status_schema(),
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

fn status_schema() -> Schema {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let settings = settings.with_transform(RecursiveTransform(for_kubernetes));
    settings
        .into_generator()
        .into_root_schema_for::<stored::Status>()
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
fn the_charts_file_is_what_the_stored_types_give() {
    let yaml = serde_saphyr::to_string(&definition()).unwrap();
    let derived = format!(
        "# Derived by crates/cluster/src/portmap/crd.rs. Change the stored types, not this file.\n{yaml}"
    );
    if std::env::var_os("UPDATE_CRD").is_some() {
        std::fs::write(FILE, &derived).unwrap();
    }
    assert!(
        std::fs::read_to_string(FILE).unwrap() == derived,
        "the CRD is out of date: run this test with UPDATE_CRD=1, and then deploy/render"
    );
}
