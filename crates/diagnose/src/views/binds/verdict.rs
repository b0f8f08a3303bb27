//! Whether a failed bind is a fault.

use portwatch_model::{Attempt, BindError, Owner, VerdictName};

use super::deaths::Deaths;
use super::excuse::Excuse;
use super::failure::Failure;
use super::harm::Harm;
use crate::views::node::NodeView;

/// What a failed bind comes to, by all that is known now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Fault(Harm),
    Excused(Excuse),
}

pub(crate) fn verdict(failure: &Failure, node: &NodeView, deaths: &Deaths) -> Verdict {
    if let Some(excuse) = Excuse::first_of(&Excuse::FINAL, failure, node) {
        return Verdict::Excused(excuse);
    }
    if let Some(harm) = Harm::of(failure, node, deaths) {
        return Verdict::Fault(harm);
    }
    match Excuse::first_of(&Excuse::UNLESS_HARMED, failure, node) {
        Some(excuse) => Verdict::Excused(excuse),
        None => Verdict::Fault(Harm::LacksPort),
    }
}

/// A verdict with its case, for the log.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub verdict: VerdictName,
    pub loser: Owner,
    pub attempt: Attempt,
    pub error: BindError,
}

impl Ruling {
    pub(crate) fn new(verdict: Verdict, failure: &Failure, node: &NodeView) -> Ruling {
        let verdict = match verdict {
            Verdict::Fault(harm) => VerdictName {
                kind: "fault",
                name: harm.as_str(),
            },
            Verdict::Excused(excuse) => VerdictName {
                kind: "excuse",
                name: excuse.as_str(),
            },
        };
        Ruling {
            verdict,
            loser: failure.loser.owner(node),
            attempt: failure.attempt,
            error: failure.error,
        }
    }
}

#[cfg(test)]
mod tests {
    use portwatch_model::ProbeKind;

    use super::*;

    #[test]
    fn the_manual_lists_the_verdicts_in_the_order_in_which_they_are_tried() {
        let manual = include_str!("../../../../../docs/findings.md");
        let (_, section) = manual.split_once("### Is a failed bind a fault?").unwrap();
        let rows = section.lines().take_while(|line| !line.starts_with('#'));
        let listed: Vec<_> = rows
            .filter_map(|row| row.strip_prefix("| `")?.split('`').next())
            .collect();
        let harms = [
            Harm::ContainerEnds,
            Harm::IsFailingProbe(ProbeKind::Liveness),
            Harm::FailsProbe,
            Harm::Dies,
        ];
        let tried = [
            &Excuse::FINAL.map(Excuse::as_str)[..],
            &harms.map(Harm::as_str),
            &Excuse::UNLESS_HARMED.map(Excuse::as_str),
        ];
        assert_eq!(listed, tried.concat());
    }
}
