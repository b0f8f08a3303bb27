//! A planned Ingress or webhook names a port that its Service lacks.

use std::collections::BTreeMap;

use portwatch_model::cluster::{Reference, Referrer, Service};
use portwatch_model::{CauseName, ObjectKey, Owner, Protocol, Reason};

use super::cause::Cause;
use crate::findings::common::missing_port::{MissingPort, named_by};
use crate::views::plan::Plan;
use crate::{Audience, Draft, Problem};

pub(super) fn in_plan(plan: &Plan) -> Vec<Draft> {
    if plan.referrers.is_empty() {
        return Vec::new();
    }
    // A saved map has no cluster IPs, and no names of ports. A Service with no ports may be a patch.
    let live = plan.live_services().filter(|it| !it.cluster_ips.is_empty());
    let known = live.chain(plan.services());
    let known = known.filter(|it| !it.is_external_name && !it.ports.is_empty());
    let services = BTreeMap::from_iter(known.map(|it| (it.object.key(), it)));
    let mut drafts = Vec::new();
    for referrer in &plan.referrers {
        let references = referrer.references.iter();
        drafts.extend(references.filter_map(|it| draft(referrer, it, &services)));
    }
    drafts
}

fn draft(
    referrer: &Referrer,
    reference: &Reference,
    services: &BTreeMap<ObjectKey, &Service>,
) -> Option<Draft> {
    let backend = reference.backend.as_ref()?;
    let service = services.get(&backend.service)?;
    if named_by(service, backend).is_some() {
        return None;
    }
    let problem = MissingPort::of(&reference.source, backend, service);
    let draft =
        Draft::on_object(&referrer.object, problem).port(Protocol::Tcp, backend.port.number());
    Some(draft.holder(Owner::Object(service.object.clone())))
}

impl Problem for MissingPort {
    fn reason(&self) -> Reason {
        Reason::CallsFailing
    }

    fn cause(&self) -> CauseName {
        Cause::NoSuchPort.into()
    }

    fn sentence(&self, _: &Draft, _: &Audience) -> String {
        format!("{} {}", self.what, self.fix)
    }
}
