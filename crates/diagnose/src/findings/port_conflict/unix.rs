//! PortConflict on a Unix socket. Whether the failed bind is a fault is for `views::binds` to say.

use portwatch_model::{CauseName, Finding, Owner, Reason, UnixHolder, UnixName};

use super::cause::Cause;
use crate::views::node::NodeView;
use crate::wording::phrases::process;
use crate::{Audience, Draft, Problem};

struct NameTaken {
    name: UnixName,
    /// No socket on the node is bound to a file of this name.
    is_stale: bool,
}

pub(crate) fn draft(
    node: &NodeView,
    loser: Owner,
    name: UnixName,
    found: Option<&UnixHolder>,
) -> Draft {
    let is_stale = !name.is_abstract() && found == Some(&UnixHolder::Nobody);
    let holder = match found {
        Some(UnixHolder::Here(holders)) => Some(node.holder(holders)),
        _ => None,
    };
    // Each pod has its own files, so another's socket of the same path may have nothing to do with this one.
    let holder = holder.filter(|holder| name.is_abstract() || holder.pod_uid() == loser.pod_uid());
    Draft::on_node(&node.name, loser, NameTaken { name, is_stale }).holder(holder)
}

/// Whether a stored finding is one of these.
pub(crate) fn is_about_a_name(finding: &Finding) -> bool {
    matches!(
        Cause::of(finding),
        Some(Cause::UnixName | Cause::UnixStaleFile | Cause::UnixFile)
    )
}

impl Problem for NameTaken {
    fn reason(&self) -> Reason {
        Reason::PortConflict
    }

    fn cause(&self) -> CauseName {
        match (self.name.is_abstract(), self.is_stale) {
            (true, _) => Cause::UnixName.into(),
            (false, true) => Cause::UnixStaleFile.into(),
            (false, false) => Cause::UnixFile.into(),
        }
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        let holder = match &about.holder {
            Some(Owner::Pod {
                pod,
                container: Some(container),
                program: Some(program),
            }) if about.owner.pod_uid() == Some(&pod.uid) => Some(format!(
                "container {container} of the same pod ({})",
                process(program)
            )),
            holder => holder.as_ref().map(|holder| to.owner(holder)),
        };
        let why = match (self.name.is_abstract(), holder) {
            (true, Some(holder)) => format!(
                "it is held by {holder}. An abstract name belongs to the network, which all host-network pods share, as the \
                 containers of a pod do. Give one of them another name."
            ),
            (true, None) => "the name was in use, and portwatch found no holder. If it happens again, look for a short-lived process.".into(),
            (false, Some(holder)) => format!("it is held by {holder}. Give one of them another path."),
            (false, None) if self.is_stale => "the file is stale, and no socket has it. Remove it before each start.".into(),
            (false, None) => "the file exists. Unless another program serves it through a shared volume, remove it before each start.".into(),
        };
        format!(
            "{} cannot bind the Unix socket {} on {}: {why}",
            to.subject(&about.owner),
            self.name,
            about.node_name()
        )
    }
}
