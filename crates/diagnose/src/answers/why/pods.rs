//! From the Services, hostPorts and probes of a pod or a workload to its sockets.

use portwatch_model::{ObjectRef, Owner, Pod};

use super::cause::WalkCause;
use super::evidence::Evidence;
use super::port::{followed_ports, of_port};
use super::service::along;
use super::target::Focus;
use super::walk::{Health, Walk, readiness};
use crate::Draft;

/// None if the pod or workload has no pod at all.
pub(super) fn walks(
    evidence: &Evidence,
    object: &ObjectRef,
    all: &[&Pod],
    focus: &Focus,
) -> Option<Vec<Walk>> {
    all.first()?;
    let pods = Vec::from_iter(
        all.iter()
            .copied()
            .filter(|it| !it.finished && !it.terminating),
    );
    let mut whole = Walk::of(&object.key(), String::new(), None);
    let ready = pods.iter().filter(|it| it.is_ready()).count();
    whole.facts.push(if pods.is_empty() {
        "No pod of it runs.".into()
    } else {
        readiness(ready, pods.len(), "pod")
    });
    whole.facts.extend(evidence.down_nodes(all));
    let ports = followed_ports(evidence, &pods, focus).into_iter();
    let of_ports = ports.filter_map(|(port, protocol)| {
        of_port(evidence, &object.key(), &pods, focus, protocol, port)
    });
    let of_ports = Vec::from_iter(of_ports);
    // A call to a pod's own address arrives whether or not the pod is Ready.
    let is_dialled = focus.dialled().is_some() && !of_ports.is_empty();
    if ready == 0 && !is_dialled {
        evidence.none_ready(&mut whole, if pods.is_empty() { all } else { &pods });
    } else if focus.has_port() && of_ports.is_empty() {
        whole
            .facts
            .push("It has no address in the IP family of the call.".into());
        whole.conclude(Health::Broken, WalkCause::OtherFamily, None);
    }
    let mut walks = vec![whole];
    walks.extend(of_ports);
    if !focus.has_port() {
        walks.extend(of_services(evidence, &pods));
    }
    // A fault at another port may be why nothing listens on this one.
    let is_broken = walks.iter().any(|it| it.health == Health::Broken);
    let is_in_focus = |finding: &Draft| {
        let is_on_port = [None, focus.ports.port, focus.outer_port].contains(&finding.port);
        !focus.has_port() || is_on_port || ready == 0 && is_broken
    };
    evidence.add_warnings(&mut walks, |finding| {
        let is_its = finding.on.key() == object.key()
            || matches!(&finding.owner, Owner::Object(it) if it.key() == object.key())
            || all
                .iter()
                .any(|it| finding.owner.pod_uid() == Some(&it.id.uid));
        is_its && is_in_focus(finding)
    });
    Some(walks)
}

fn of_services(evidence: &Evidence, pods: &[&Pod]) -> Vec<Walk> {
    let is_wanted = |name: &str| pods.iter().any(|it| it.id.name == name);
    let (mut walks, focus) = (Vec::new(), Focus::default());
    for service in evidence.view.services.values() {
        let is_selected = |it: &Pod| {
            !it.finished && !it.terminating && service.selects(&it.id.namespace, &it.id.labels)
        };
        if !pods.iter().any(|it| is_selected(it)) {
            continue;
        }
        if evidence.view.slices.is_none() {
            let walk = Walk::of(&service.object.key(), String::new(), None);
            walks.push(walk.with(
                "Its EndpointSlices cannot be read.".into(),
                Health::Unknown,
                WalkCause::Unseen,
                None,
            ));
        }
        walks.extend(evidence.unjudged_ports(service));
        let selected = evidence.pods.iter().filter(|it| is_selected(it)).count();
        for route in evidence.routes(service, &focus) {
            let names = route
                .backends
                .iter()
                .map(|it| it.pod)
                .chain(route.nameless.iter().map(|it| &*it.pod));
            if names.into_iter().any(is_wanted) {
                walks.push(along(evidence, &route, &focus, selected, &is_wanted));
            }
        }
    }
    walks
}
