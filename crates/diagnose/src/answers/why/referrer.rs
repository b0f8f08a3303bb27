//! From an Ingress or a webhook configuration to its Services.

use std::collections::BTreeMap;

use portwatch_model::cluster::{ClusterView, Reference, ReferenceSource, Referrer, ServiceBackend};
use portwatch_model::{ObjectKey, ObjectKind, Protocol};

use super::cause::WalkCause;
use super::target::{Entry, Focus, Target};
use super::walk::{Health, Walk};
use crate::answers::PortFilter;
use crate::findings::common::missing_port::{MissingPort, named_by, source_name};
use crate::wording::phrases::{capitalised, listed};

/// Where an Ingress or a webhook configuration leads.
pub struct Referred {
    /// The Services' ports, each once.
    pub targets: Vec<Target>,
    /// One for each reference that ends before a Service's port.
    pub(super) walks: Vec<Walk>,
    pub(super) object: ObjectKey,
}

/// The Ingress with only its rules for that host, if it has any. A wildcard stands for one label.
pub fn for_host(ingress: &Referrer, name: &str) -> Option<Referrer> {
    let wildcard = name.split_once('.').map(|(_, rest)| format!("*.{rest}"));
    [Some(name), wildcard.as_deref()]
        .into_iter()
        .flatten()
        .find_map(|wanted| {
            narrowed(
                ingress,
                |it| matches!(it, ReferenceSource::Rule { host, .. } if host == wanted),
            )
        })
}

/// The configuration with only the webhook of that name, if it has one.
pub fn for_webhook(configuration: &Referrer, name: &str) -> Option<Referrer> {
    narrowed(
        configuration,
        |it| matches!(it, ReferenceSource::Webhook(own) if own == name),
    )
}

fn narrowed(referrer: &Referrer, is_kept: impl Fn(&ReferenceSource) -> bool) -> Option<Referrer> {
    let mut kept = referrer.clone();
    kept.references.retain(|it| is_kept(&it.source));
    (!kept.references.is_empty()).then_some(kept)
}

impl Referred {
    pub fn by(view: &ClusterView, referrer: &Referrer) -> Referred {
        let (object, mut walks) = (referrer.object.key(), Vec::new());
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        for reference in &referrer.references {
            match follow(view, &object, reference) {
                Ok(end) => sources
                    .entry(end)
                    .or_default()
                    .push(source_name(&reference.source)),
                Err(walk) => walks.push(*walk),
            }
        }
        if referrer.references.is_empty() {
            let (walk, fact) = (
                Walk::of(&object, String::new(), None),
                "It leads to no Service.".into(),
            );
            walks.push(walk.with(fact, Health::Unknown, WalkCause::Unseen, None));
        }
        let targets = sources.into_iter().map(|((service, focus), sources)| {
            let found_as = format!("{object} leads here, by {}.", listed(sources.into_iter()));
            Target::new(&view.services[&service].object, focus, found_as)
        });
        Referred {
            targets: targets.collect(),
            walks,
            object,
        }
    }

    /// What an answer about it leaves out.
    pub(super) fn caveat(&self) -> &'static str {
        match self.object.kind {
            ObjectKind::Ingress => {
                "This follows the Ingress to its Services. Its controller and its TLS are not judged."
            }
            _ => {
                "This follows each webhook to its Service. Its TLS, and the API server's way into the cluster, are not judged."
            }
        }
    }
}

fn follow(
    view: &ClusterView,
    object: &ObjectKey,
    reference: &Reference,
) -> Result<(ObjectKey, Focus), Box<Walk>> {
    let source = capitalised(&source_name(&reference.source));
    let end = |fact, health, cause, fix| {
        Box::new(Walk::of(object, String::new(), None).with(fact, health, cause, fix))
    };
    let Some(backend @ ServiceBackend { service: key, .. }) = &reference.backend else {
        let fact = format!(
            "{source} leads to something other than a Service, which portwatch cannot follow."
        );
        return Err(end(fact, Health::Unknown, WalkCause::Unseen, None));
    };
    let Some(service) = view.services.get(key) else {
        return Err(if view.coverage.lacks_services() {
            let fact = format!("{source} leads to {key}, and the Services cannot be listed.");
            end(fact, Health::Unknown, WalkCause::Unseen, None)
        } else {
            let fact = format!("{source} leads to {key}, which does not exist.");
            let fix = "Create the Service, or correct its name there.".into();
            end(fact, Health::Broken, WalkCause::NoService, Some(fix))
        });
    };
    let port = match named_by(service, backend) {
        Some(own) => Some(own.port),
        None if service.is_external_name => None,
        None => {
            let MissingPort { what, fix } = MissingPort::of(&reference.source, backend, service);
            return Err(end(what, Health::Broken, WalkCause::NoSuchPort, Some(fix)));
        }
    };
    let focus = Focus {
        ports: PortFilter {
            port,
            protocol: Some(Protocol::Tcp),
        },
        entry: match object.kind {
            ObjectKind::Ingress => Entry::Endpoints,
            _ => Entry::Inside,
        },
        ..Focus::default()
    };
    Ok((key.clone(), focus))
}
