//! The other side of a PortShadowed: the pod whose hostPort takes the traffic, and whose owner can mend it.

use portwatch_model::{Port, Protocol, Reason};

use super::common::advice::MOVE;
use super::{Rule, fix};
use crate::{Audience, Draft, Problem};

/// The Tracker drafts it for each PortShadowed.
pub(super) const RULE: Rule = Rule::new("A pod's hostPort takes a listener's traffic.", fix::MOVE);

struct Taking {
    protocol: Protocol,
    port: Port,
}

/// The Event for the holder of an agent's finding, if that is a PortShadowed.
pub(crate) fn of_holder(shadowed: &Draft) -> Option<Draft> {
    if shadowed.reason != Reason::PortShadowed {
        return None;
    }
    let taker = shadowed.holder.clone()?;
    let (protocol, port) = shadowed.protocol.zip(shadowed.port)?;
    let draft = Draft::on_node(shadowed.node_name(), taker, Taking { protocol, port });
    Some(draft.port(protocol, port).holder(shadowed.owner.clone()))
}

impl Problem for Taking {
    fn reason(&self) -> Reason {
        Reason::PortShadowing
    }

    fn is_among_rivals(&self) -> bool {
        true
    }

    fn sentence(&self, about: &Draft, to: &Audience) -> String {
        format!(
            "{} has the {} hostPort {} on {}, a NAT rule that takes the traffic of {}, which listens on that port. {MOVE}",
            to.subject(&about.owner),
            self.protocol,
            self.port,
            about.node_name(),
            about.holder_name(to),
        )
    }
}
