//! `portwatch policy KIND/NAME`

use anyhow::{Context, bail};
use portwatch_cluster::{MapPart, policy_manifest};
use portwatch_diagnose::answers::{Drafted, Weight, draft_policy};
use portwatch_model::{Direction, ObjectKind, printable};

use super::object_name::ObjectName;
use super::source::{Source, explain, namespace_of, read_peers_of, read_ports};
use crate::output::json::timestamp;
use crate::output::{print_with_notes, refuse_gaps};

/// The flags of `policy`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Service, a pod or a workload, such as deploy/db
    #[arg(value_name = "KIND/NAME")]
    object: ObjectName,
    /// Admit what it calls, and DNS, in place of who calls it
    #[arg(long)]
    egress: bool,
    /// Its namespace [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    /// Print it even if some calls may be missing from the record
    #[arg(long)]
    allow_unseen: bool,
    #[command(flatten)]
    source: Source,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    if args.object.kind == Some(ObjectKind::Node) {
        bail!("a NetworkPolicy selects pods, so policy takes a Service, a pod or a workload");
    }
    let cluster = args.source.cluster().await?;
    let namespace = namespace_of(args.namespace, &cluster)?;
    let (view, pods, other_kinds) = tokio::join!(
        read_ports(&cluster, args.source.filter(MapPart::Whole)),
        cluster.list_pods(&namespace),
        cluster.list_other_policy_kinds()
    );
    let (mut view, pods) = (view?, pods.map_err(|error| explain(error, "pods"))?);
    view.policies.other_kinds = other_kinds.ok();
    read_peers_of(&cluster, &[namespace.as_str()].into(), &mut view).await?;

    let direction = if args.egress {
        Direction::Outgoing
    } else {
        Direction::Incoming
    };
    let candidates = args.object.candidates(&namespace);
    let drafted = candidates
        .iter()
        .find_map(|it| draft_policy(&view, it, &pods, direction));
    let drafted = drafted.with_context(|| {
        let kind = args
            .object
            .kind
            .as_ref()
            .map_or("Service, pod or workload", ObjectKind::as_str);
        format!(
            "no {kind} \"{}\" is running in namespace {namespace}",
            args.object.name
        )
    })??;
    if !args.allow_unseen {
        refuse_gaps(&drafted.sight, "draft a policy that admits all who need it")?;
    }
    print_with_notes(&yaml(&drafted, direction)?, &drafted.sight)
}

/// It has no time that passes, so the same calls give the same bytes.
fn yaml(drafted: &Drafted, direction: Direction) -> anyhow::Result<String> {
    let calls = match direction {
        Direction::Incoming => "the TCP calls to these pods",
        Direction::Outgoing => "DNS, and the TCP calls of these pods",
    };
    let span = match drafted.watched.began().and_then(timestamp) {
        Some(since) => format!("since {since}"),
        None => "in the last 24 hours".into(),
    };
    let mut comments = vec![
        format!("It admits {calls} that portwatch has seen {span}."),
        "It may lack UDP and SCTP, which are not seen when they work, and calls that were not made in that time, such as a weekly job's.".into(),
    ];
    comments.extend(drafted.sight.notes(Weight::Caveat).cloned());
    comments.extend(drafted.remarks.iter().cloned());
    let lines = comments
        .iter()
        .map(|it| format!("# {}\n", printable(it.as_bytes())));
    Ok(String::from_iter(lines) + &serde_saphyr::to_string(&policy_manifest(&drafted.policy))?)
}
