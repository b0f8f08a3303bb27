//! What Events tell of other namespaces. Two pods meet in an incident, and all that is a pod's is named after it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;

use super::drawn::holds;
use super::incidents::{Incident, Party, play};
use super::stage::*;
use crate::facts::declared;
use crate::{Settings, cluster_findings};

/// Whether the Event has anything of the party, but for the name of a Service.
fn tells_of(finding: &Finding, redact: bool, party: &Party) -> bool {
    let note = finding
        .problem
        .for_event(redact)
        .replace(&format!("{}/service", party.namespace), "");
    let is_related = finding
        .related_pod(redact)
        .is_some_and(|it| it.name == party.name);
    is_related || note.contains(party.name) || note.contains(party.namespace)
}

#[test]
fn an_event_names_nothing_of_another_namespace_but_its_rival_for_a_host_port() {
    use Incident::*;
    let party = |usual: Party| {
        let kinds = select(&["Deployment", "DaemonSet", "StatefulSet"][..]);
        (any::<bool>(), kinds).prop_map(move |(prefers_host, kind)| Party {
            prefers_host,
            kind,
            ..usual
        })
    };
    let reasons = RefCell::new(BTreeSet::new());
    let draws = (
        select(Incident::all()),
        party(Party::VICTIM),
        party(Party::OTHER),
        any::<bool>(),
    );
    holds(draws, |(incident, victim, other, has_tracer)| {
        let mut stage = Stage::with(Settings {
            map_events: true,
            has_tracer,
            ..settings()
        });
        if incident == Risks {
            stage.kernel.ephemeral.range = "20000-60999".parse().unwrap();
        }
        let of_controller = cluster_findings(&play(incident, &mut stage, &victim, &other));
        let of_agent = stage.events.iter().map(|it| Finding::clone(&it.finding));
        let mut has_withheld = false;
        for finding in of_agent.chain(of_controller.iter().map(|it| it.draft.worded())) {
            reasons.borrow_mut().insert(finding.reason);
            for party in [&victim, &other] {
                let may_be_named = match finding.on.namespace.as_deref() {
                    Some(own) if own == party.namespace => continue,
                    Some(_) => incident.is_a_contest(),
                    // On a Node, which is for those who have host ports.
                    None => {
                        incident == Orphaned
                            || stage.pods.values().any(|it| {
                                it.id.name == party.name
                                    && (it.host_network || declared::claims(it).count() > 0)
                            })
                            || incident == StaleRule && party.prefers_host
                    }
                };
                prop_assert!(
                    may_be_named || !tells_of(&finding, false, party),
                    "{finding:#?}"
                );
                prop_assert!(
                    finding.on.namespace.is_none() || !tells_of(&finding, true, party),
                    "{finding:#?}"
                );
                has_withheld |= !may_be_named && finding.problem.message.contains(party.name);
            }
        }
        Ok(has_withheld)
    });
    // The first has no Event. The second takes several passes, and has its test in `policies_breached`.
    reasons
        .borrow_mut()
        .extend([Reason::PolicyWouldBlock, Reason::PolicyNotEnforced]);
    assert_eq!(
        Vec::from_iter(reasons.into_inner()),
        Reason::ALL,
        "each reason needs an incident"
    );
}
