//! `portwatch findings --watch`. It lists again and again, so it needs no right that `findings` does not.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use portwatch_cluster::Cluster;
use portwatch_diagnose::answers::Weight;
use portwatch_model::FindingKey;

use super::answer::{Answer, Basis};
use super::question::Question;
use super::rows::{Layout, Row, State};
use crate::output::{Format, note, progress, remark};

/// No map changes more often than twice this.
const INTERVAL: Duration = Duration::from_secs(5);
/// On a large cluster it rests this many times as long as a reading took.
const REST: u32 = 10;

pub(super) async fn run(
    cluster: &Cluster,
    mut question: Question<'_>,
    layout: Layout,
    format: Option<Format>,
) -> anyhow::Result<ExitCode> {
    let (mut open, mut told, mut has_titles) = (BTreeMap::new(), BTreeSet::new(), true);
    let mut is_first = true;
    loop {
        let began = Instant::now();
        let sight = match Answer::take(cluster, &question).await {
            Ok(answer) => {
                progress::end();
                let rows = changes(&mut open, &answer);
                if !rows.is_empty() || is_first && format == Some(Format::Csv) {
                    std::io::stdout()
                        .write_all(text(&rows, &answer, layout, format, has_titles)?.as_bytes())?;
                    has_titles = false;
                } else if is_first {
                    answer
                        .all_clear(&question)
                        .iter()
                        .for_each(|line| remark(line));
                }
                answer.sight.notes(Weight::Remark).cloned().collect()
            }
            Err(error) if is_first => return Err(error),
            Err(error) => vec![format!(
                "What is shown may be out of date: {error:#}. Trying again."
            )],
        };
        sight
            .iter()
            .filter(|it| !told.contains(*it))
            .for_each(|it| note(it));
        (told, is_first, question.since) = (sight.into_iter().collect(), false, None);
        tokio::time::sleep(INTERVAL.max(began.elapsed() * REST)).await;
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    finding: FindingKey,
    /// An Event tells of its holder only there.
    note: Option<String>,
}

/// Brings `open` up to date. A finding that went out of sight with its node has not closed.
fn changes(open: &mut BTreeMap<RowKey, Row>, answer: &Answer) -> Vec<Row> {
    let (mut before, mut rows) = (std::mem::take(open), Vec::new());
    for row in &answer.rows {
        let finding = &row.fault.found.draft;
        let key = RowKey {
            finding: finding.key(),
            note: (answer.basis == Basis::Events).then(|| finding.worded().problem.message),
        };
        if row.state == State::Closed
            || before.remove(&key).is_none_or(|it| it.state != State::Open)
        {
            rows.push(row.clone());
        }
        open.extend((row.state == State::Open).then(|| (key, row.clone())));
    }
    let unseen = BTreeSet::from_iter(answer.sight.unseen.iter().map(|it| &it.node));
    let is_blind = |node: &String| unseen.contains(node) && !answer.seen.contains(node);
    for (key, mut row) in before {
        if row.fault.found.nodes.iter().any(is_blind) {
            let was = std::mem::replace(&mut row.state, State::Unseen);
            rows.extend((was != State::Unseen).then(|| row.clone()));
            open.insert(key, row);
        } else {
            (row.state, row.fault.closed) = (State::Closed, Some(answer.now));
            rows.push(row);
        }
    }
    rows
}

fn text(
    rows: &[Row],
    answer: &Answer,
    layout: Layout,
    format: Option<Format>,
    has_titles: bool,
) -> anyhow::Result<String> {
    let data = rows.iter().map(|row| layout.json(row));
    match format {
        Some(Format::Json) => Ok(data.map(|it| format!("{it}\n")).collect()),
        Some(Format::Yaml) => data
            .map(|it| Ok(format!("---\n{}", serde_saphyr::to_string(&it)?)))
            .collect(),
        Some(Format::Csv) => layout.spreadsheet(rows, has_titles),
        _ => Ok(layout.table(rows, answer.now, has_titles)),
    }
}
