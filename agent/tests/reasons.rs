//! The manual, the alerts and the dashboards against the table of reasons. `deploy/generate` writes what is generated.

use std::path::Path;

use portwatch_diagnose::{Brief, REASONS};
use portwatch_model::Reason;
use serde_json::json;

const MANUAL: &str = include_str!("../../docs/findings.md");

#[expect(clippy::unwrap_used, reason = "a test may panic")]
fn assert_generated(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    if std::env::var_os("UPDATE_REASONS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "{file} is out of date: run deploy/generate"
    );
}

/// What is under the heading that the reason's anchor leads to.
fn section(reason: Reason) -> Option<&'static str> {
    MANUAL.split("\n## ").find_map(|section| {
        let (heading, text) = section.split_once('\n')?;
        (heading.to_lowercase() == reason.section()).then_some(text)
    })
}

#[test]
fn the_input_of_the_alerts_and_dashboards_is_generated_from_the_table() {
    let words = |brief: Brief| format!("{} {}", brief.what, brief.fix);
    let published = REASONS.iter().filter(|(_, rule)| !rule.is_only_of_plans);
    let rows = published.map(|(reason, rule)| {
        let causes = rule
            .causes
            .iter()
            .map(|it| json!({"name": it.name, "words": it.brief.map(words)}));
        json!({
            "name": reason.as_str(),
            "type": reason.severity().as_str(),
            "section": reason.section(),
            "summary": rule.brief.what,
            "fix": rule.brief.fix,
            "causes": Vec::from_iter(causes),
        })
    });
    let table = serde_json::Value::from_iter(rows);
    assert_generated("deploy/monitoring/reasons.json", &format!("{table:#}\n"));
}

#[test]
fn the_manuals_list_of_reasons_is_generated_from_the_table() {
    let head = "| Reason | Type | Means |\n|---|---|---|\n";
    let (before, rest) = MANUAL.split_once(head).unwrap();
    let (_, after) = rest.split_once("\n\n").unwrap();
    let rows = String::from_iter(REASONS.iter().map(|(reason, rule)| {
        let (anchor, kind) = (reason.section(), reason.severity().as_str());
        format!(
            "| [{reason}](#{anchor}) | {kind} | {} |\n",
            rule.brief.what.trim_end_matches('.')
        )
    }));
    assert_generated(
        "docs/findings.md",
        &format!("{before}{head}{rows}\n{after}"),
    );
}

#[test]
fn each_reason_has_a_section_of_the_manual_that_names_its_causes() {
    let mut missing = Vec::new();
    for (reason, rule) in REASONS {
        let Some(text) = section(*reason) else {
            missing.push(format!("## {reason}"));
            continue;
        };
        let unnamed = rule
            .causes
            .iter()
            .filter(|it| !text.contains(&format!("`{}`", it.name)));
        missing.extend(unnamed.map(|it| format!("`{}` under {reason}", it.name)));
    }
    assert!(missing.is_empty(), "docs/findings.md lacks {missing:#?}");
}

#[test]
fn the_manual_has_no_row_for_a_cause_that_the_table_lacks() {
    for (reason, rule) in REASONS {
        let tables = section(*reason)
            .unwrap_or_default()
            .split("| Cause |")
            .skip(1);
        let rows =
            tables.flat_map(|table| table.lines().skip(2).take_while(|it| it.starts_with('|')));
        let first_cells = rows.filter_map(|row| row.split('|').nth(1));
        for name in first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
            assert!(
                rule.causes.iter().any(|it| it.name == name),
                "{reason} has no cause {name}"
            );
        }
    }
}
