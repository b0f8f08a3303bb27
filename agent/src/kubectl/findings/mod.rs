//! `portwatch findings [NAME]`

mod answer;
mod question;
mod rows;
mod tenant;
mod watch;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use serde_json::{Value, json};

use self::answer::Answer;
use self::question::Question;
use self::rows::Layout;
use super::flags::{FailOn, Listing};
use super::source::duration;
use crate::ignore::Ignoring;
use crate::output::json::object_json;
use crate::output::{Format, nothing, refuse_gaps};
use crate::status;

/// The flags of `findings`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only what concerns this object: NAME, KIND/NAME, node/NAME or NAMESPACE/NAME
    #[arg(value_parser = crate::password::refuse_url)]
    name: Option<String>,
    /// Also the Warnings that closed within this time, such as 12h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    since: Option<Duration>,
    /// List only silenced findings, each with the rule that silences it
    #[arg(long, conflicts_with_all = ["since", "exit_code"])]
    silenced: bool,
    /// Go on, and print each finding as it opens and closes
    #[arg(short = 'w', long, conflicts_with = "exit_code")]
    watch: bool,
    /// Exit 1 if there is a finding, and 2 if there is none but the name or a node is unknown
    #[arg(long)]
    exit_code: bool,
    /// With --exit-code, the least severity that makes the exit status 1
    #[arg(
        long,
        value_name = "SEVERITY",
        default_value = "risk",
        requires = "exit_code"
    )]
    fail_on: FailOn,
    /// With --exit-code, exit 0 although some nodes are unseen
    #[arg(long, requires = "exit_code")]
    allow_unseen: bool,
    #[command(flatten)]
    ignoring: Ignoring,
    #[command(flatten)]
    listing: Listing,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Listing {
        scope,
        source,
        output,
    } = &args.listing;
    let question = Question {
        name: args.name.as_deref().map(str::trim),
        since: args.since,
        is_of_silenced: args.silenced,
        ignore: args.ignoring.list(),
        scope,
        source,
    };
    let cluster = source.cluster().await?;
    let layout = Layout {
        is_wide: output.is_wide(),
        has_history: args.since.is_some(),
        has_states: args.watch,
        has_rules: args.silenced,
    };
    if args.watch {
        return watch::run(&cluster, question, layout, output.format).await;
    }
    let answer = Answer::take(&cluster, &question).await?;
    let mut severities = answer
        .rows
        .iter()
        .map(|it| it.fault.found.draft.reason.severity());
    let fails = args.exit_code && severities.any(|it| args.fail_on.covers(it));
    if args.exit_code && !fails {
        if let Some(miss) = &answer.miss {
            bail!("{miss}");
        }
        if !args.allow_unseen {
            refuse_gaps(&answer.sight, "give an all-clear")?;
        }
    }
    let data = || {
        let mut json =
            json!({"findings": Value::from_iter(answer.rows.iter().map(|it| layout.json(it)))});
        json["source"] = json!(answer.basis.as_str());
        if let Some(objects) = &answer.matched {
            json["matched"] = objects.iter().map(object_json).collect();
        }
        json
    };
    let text = || match answer.rows[..] {
        _ if output.format == Some(Format::Csv) => layout.spreadsheet(&answer.rows, true),
        [] => Ok(answer
            .all_clear(&question)
            .map(|it| nothing(&it))
            .unwrap_or_default()),
        _ => Ok(layout.table(&answer.rows, answer.now, true)),
    };
    output.print(&answer.sight, data, text)?;
    Ok(status::of(fails))
}
