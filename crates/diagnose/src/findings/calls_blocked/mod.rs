//! A NetworkPolicy or another filter drops or rejects calls.

mod cause;
mod filter;
mod policy;

pub(crate) use self::cause::Cause;
use super::Rule;

pub(super) const RULE: Rule = Rule {
    causes: Cause::ALL,
    in_calls: |failures| [policy::in_calls(failures), filter::in_calls(failures)].concat(),
    needs_maps: Some("CallsBlocked"),
    #[cfg(test)]
    incident: Some(tests::incident),
    ..Rule::new(
        "A NetworkPolicy or a firewall drops calls.",
        "Its Event names the policy, or the node.",
    )
};

#[cfg(test)]
mod tests {
    use portwatch_model::{DropCause, Outcome};

    use crate::tests::incidents::Scene;

    pub(super) fn incident(
        Scene {
            stage,
            victim,
            app,
            other,
            ..
        }: Scene,
    ) {
        let called = format!("tcp {}:5432", other.ip);
        stage.dial(app, victim.ip, &called, Outcome::Connected);
        for _ in 0..3 {
            stage.pass(60.0);
            stage.drop_call(victim.ip, &called, None, DropCause::Filter);
        }
    }
}
