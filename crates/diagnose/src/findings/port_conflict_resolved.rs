//! The loser of a conflict has its port at last.

use portwatch_model::{Binding, CauseName, Reason};

use super::Rule;
use crate::{Audience, Draft, Problem};

/// The Tracker drafts it when a conflict ends.
pub(super) const RULE: Rule = Rule::new("The loser of a conflict has its port now.", "");

struct Resolved {
    binding: Binding,
    /// The conflict's.
    cause: CauseName,
    is_among_rivals: bool,
}

pub(crate) fn draft(conflict: &Draft, binding: Binding) -> Draft {
    let problem = Resolved {
        binding,
        cause: conflict.cause.clone(),
        is_among_rivals: conflict.problem.is_among_rivals(),
    };
    let draft = Draft::new(conflict.on.clone(), conflict.owner.clone(), problem);
    draft
        .node(conflict.node_name())
        .binding(binding)
        .holder(conflict.holder.clone())
}

impl Problem for Resolved {
    fn reason(&self) -> Reason {
        Reason::PortConflictResolved
    }

    fn is_among_rivals(&self) -> bool {
        self.is_among_rivals
    }

    fn cause(&self) -> CauseName {
        self.cause.clone()
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} now holds {} on {}.",
            to.subject(&about.owner),
            self.binding,
            about.node_name()
        )
    }
}
