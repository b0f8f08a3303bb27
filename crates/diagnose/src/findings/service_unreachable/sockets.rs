//! A Service sends its callers to a port or an address on which its Ready pods do not listen, or to pods of another
//! workload that never serves.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use portwatch_model::{CauseName, Reason};

use super::cause::Cause;
use crate::facts::callers::TurnedAway;
use crate::facts::routes::{Route, turned_away};
use crate::facts::serving::{Gap, Miss};
use crate::views::routing::Routing;
use crate::wording::phrases::{capitalised, counted};
use crate::{Audience, ClusterDraft, Draft, Problem};

/// The node counts refusals at a port that no pod declares whether or not a pod is Ready, so they may be of a rollout.
const HOST_ROLLOUT: Duration = Duration::from_secs(30);

struct Unreachable {
    route: String,
    fix: String,
    miss: Miss,
    ready: usize,
    unseen: usize,
    callers: TurnedAway,
}

struct TooWide {
    route: String,
    blame: String,
    callers: TurnedAway,
}

pub(super) fn in_namespace(routing: &Routing) -> Vec<ClusterDraft> {
    let mut broken: Vec<_> = routing
        .troubled_routes()
        .filter_map(|route| Some((route, route.refused_mismatch()?)))
        .collect();
    // Charts often put a headless Service beside the usual one, and one fault is one Event.
    broken.sort_by_key(|(route, _)| route.service.is_headless);
    let mut told = BTreeSet::new();
    broken.retain(|(route, _)| {
        let news = route
            .refusing()
            .filter(|it| told.insert((it.node, it.called)))
            .count();
        news > 0 || !route.service.is_headless
    });
    broken
        .into_iter()
        .filter_map(|(route, miss)| found(routing, route, miss))
        .chain(
            routing
                .troubled_routes()
                .filter_map(|route| too_wide(routing, route)),
        )
        .collect()
}

fn too_wide(routing: &Routing, route: &Route) -> Option<ClusterDraft> {
    let refusing = Vec::from_iter(
        route
            .bystanders()
            .into_iter()
            .filter(|it| it.refusal.is_some()),
    );
    let callers = turned_away(refusing.iter().copied(), routing.survey.caller_names())?;
    let (called, since) = (refusing.first()?.called, callers.since);
    let problem = TooWide {
        route: route.title(),
        blame: route.blame_selector()?,
        callers,
    };
    let nodes = BTreeSet::from_iter(refusing.iter().map(|it| it.node.to_owned()));
    Some(ClusterDraft {
        draft: Draft::on_object(&route.service.object, problem)
            .port(called.protocol, called.port)
            .since(since),
        nodes: nodes.into_iter().collect(),
    })
}

fn is_sure(routing: &Routing, route: &Route, miss: &Miss) -> bool {
    let is_of_a_pod = route
        .refusing()
        .any(|it| it.refusal.is_some_and(|refusal| refusal.pod.is_some()));
    if !is_of_a_pod && routing.view.now.since(route.changed) < HOST_ROLLOUT {
        return false;
    }
    // Standbys turn everyone away while they elect a leader, or if the leader is out of sight.
    let may_be_standbys = route.allows_standby(miss) && miss.gap == Gap::Elsewhere;
    let is_never_meant =
        miss.declarer.is_none() && route.refusing().count() == route.backends.len();
    !may_be_standbys || is_never_meant || route.is_all_known() && route.is_settled(routing.view)
}

fn found(routing: &Routing, route: &Route, miss: &Miss) -> Option<ClusterDraft> {
    let callers = turned_away(route.refusing(), routing.survey.caller_names())?;
    let since = callers.since;
    let problem = Unreachable {
        route: route.title(),
        fix: route.fix(miss),
        miss: miss.clone(),
        ready: route.backends.len(),
        unseen: route.backends.iter().filter(|it| !it.is_known()).count(),
        callers,
    };
    let draft = Draft::on_object(&route.service.object, problem)
        .port(miss.called.protocol, miss.called.port);
    let nodes: BTreeSet<_> = route.refusing().map(|it| it.node.to_owned()).collect();
    Some(ClusterDraft {
        draft: draft.since(since).once(is_sure(routing, route, miss)),
        nodes: nodes.into_iter().collect(),
    })
}

impl Problem for Unreachable {
    fn reason(&self) -> Reason {
        Reason::ServiceUnreachable
    }

    fn cause(&self) -> CauseName {
        match self.miss.gap {
            Gap::Loopback => Cause::Loopback.into(),
            Gap::OtherFamily => Cause::OtherFamily.into(),
            Gap::OtherProtocol | Gap::Elsewhere | Gap::Closed | Gap::Nowhere => {
                Cause::NoListener.into()
            }
        }
    }

    fn unnamed_callers(&self) -> Vec<IpAddr> {
        self.callers.unnamed()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        let pods = match (self.ready, self.unseen) {
            (1, _) => "its Ready pod listens".into(),
            (ready, 0) => format!("its {ready} Ready pods listen"),
            (ready, unseen) => format!(
                "of its {}, of which portwatch cannot see {unseen}, the others listen",
                counted(ready, "Ready pod")
            ),
        };
        format!(
            "{} reaches no listener: {pods} {}. {} {}",
            capitalised(&self.route),
            self.miss.place(to),
            self.callers.sentence(to),
            self.fix,
        )
    }
}

impl Problem for TooWide {
    fn reason(&self) -> Reason {
        Reason::ServiceUnreachable
    }

    fn cause(&self) -> CauseName {
        Cause::Selector.into()
    }

    fn unnamed_callers(&self) -> Vec<IpAddr> {
        self.callers.unnamed()
    }

    fn sentence(&self, _: &Draft, to: &Audience) -> String {
        format!(
            "{} reaches no listener in some of its pods. {} {}",
            capitalised(&self.route),
            self.callers.sentence(to),
            self.blame
        )
    }
}
