//! Who is behind a caller's address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use portwatch_model::cluster::{ClusterView, EndpointState};
use portwatch_model::{Caller, Pod, Refusal, Remote, Time};

use super::addresses::of_node;
use crate::Audience;
use crate::wording::phrases::listed;

/// A message names so many callers.
pub(crate) const NAMED_CALLERS: usize = 3;

/// A caller, as far as it is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallerName {
    Pod {
        namespace: String,
        name: String,
        ip: IpAddr,
    },
    Node(String),
    Address(IpAddr),
    /// The first address of a public /24 or /48.
    Network(IpAddr),
    Within,
}

impl CallerName {
    pub(crate) fn of(
        caller: Caller,
        node: &str,
        name_of: impl Fn(IpAddr) -> Option<CallerName>,
    ) -> CallerName {
        match caller {
            Caller::Within => CallerName::Within,
            Caller::Node => CallerName::Node(node.into()),
            Caller::Address(ip) => name_of(ip).unwrap_or(CallerName::Address(ip)),
        }
    }
}

/// Since when callers have been turned away, and some of them.
#[derive(Clone, Debug)]
pub(crate) struct TurnedAway {
    pub(crate) since: Time,
    pub(crate) callers: BTreeSet<CallerName>,
}

impl TurnedAway {
    /// `name_of` tells who has an address.
    pub(crate) fn of(
        refusal: &Refusal,
        node: &str,
        name_of: impl Fn(IpAddr) -> Option<CallerName>,
    ) -> TurnedAway {
        let name = |caller: &Caller| CallerName::of(*caller, node, &name_of);
        TurnedAway {
            since: refusal.since,
            callers: refusal.callers.iter().map(name).collect(),
        }
    }

    pub(crate) fn joined(mut self, other: TurnedAway) -> TurnedAway {
        self.since = self.since.min(other.since);
        self.callers.extend(other.callers);
        self
    }

    pub(crate) fn has_a_pod(&self) -> bool {
        self.callers
            .iter()
            .any(|it| matches!(it, CallerName::Pod { .. }))
    }

    pub(crate) fn unnamed(&self) -> Vec<IpAddr> {
        let address = |caller: &CallerName| match caller {
            CallerName::Address(ip) => Some(*ip),
            _ => None,
        };
        self.callers.iter().filter_map(address).collect()
    }

    pub(crate) fn names(&self, to: &Audience) -> Vec<String> {
        let name = |caller: &CallerName| match caller {
            CallerName::Pod {
                namespace,
                name,
                ip,
            } if !to.may_name(Some(namespace)) && !to.is_redacting() => {
                format!("{} ({ip})", to.pod_named(namespace, name))
            }
            CallerName::Pod {
                namespace, name, ..
            } => to.pod_named(namespace, name),
            CallerName::Node(name) => format!("node {name}"),
            CallerName::Address(_) | CallerName::Network(_) if to.is_redacting() => "a peer".into(),
            CallerName::Network(ip) => format!("{ip}/{}", Remote::prefix(*ip)),
            CallerName::Address(ip) => ip.to_string(),
            CallerName::Within => "the pod itself or its mesh proxy".into(),
        };
        let mut seen = BTreeSet::new();
        self.callers
            .iter()
            .map(name)
            .filter(|name| seen.insert(name.clone()))
            .collect()
    }

    /// `Its callers include pod shop/web-5d8. `, or nothing.
    pub(crate) fn mention(&self, to: &Audience) -> String {
        match self.names(to) {
            names if names.is_empty() => String::new(),
            names => format!("Its callers include {}. ", listed(names.into_iter())),
        }
    }

    /// `Callers have been turned away since 14:02:11 UTC, among them pod shop/web-5d8.`
    pub(crate) fn sentence(&self, to: &Audience) -> String {
        let (since, names) = (self.since.of_day(), self.names(to));
        if names.is_empty() {
            return format!("Callers have been turned away since {since}.");
        }
        format!(
            "Callers have been turned away since {since}, among them {}.",
            listed(names.into_iter().take(NAMED_CALLERS))
        )
    }
}

/// The owners of some callers' addresses.
pub(crate) struct CallerNames(BTreeMap<IpAddr, Option<CallerName>>);

impl CallerNames {
    /// Of those that any node has refused.
    pub(crate) fn of(view: &ClusterView) -> CallerNames {
        let refusals = view.live_maps().flat_map(|(_, map)| &map.refusals);
        CallerNames::among(view, refusals.flat_map(|it| &it.callers))
    }

    pub(crate) fn among<'a>(
        view: &ClusterView,
        callers: impl Iterator<Item = &'a Caller>,
    ) -> CallerNames {
        let address = |caller: &Caller| {
            if let Caller::Address(ip) = caller {
                Some((*ip, None))
            } else {
                None
            }
        };
        let mut names = CallerNames(callers.filter_map(address).collect());
        if names.0.is_empty() {
            return names;
        }
        let pod = |namespace: &str, name: &str, ip| CallerName::Pod {
            namespace: namespace.into(),
            name: name.into(),
            ip,
        };
        // Each source is surer than the one before: a map can be a minute old, and a node's address is no one pod's.
        for mapped in view.live_maps().flat_map(|(_, map)| &map.pods) {
            names.learn(mapped.addresses(), |ip| {
                pod(&mapped.ports.namespace, &mapped.name, ip)
            });
        }
        for (key, slice) in view.slices.iter().flatten() {
            for endpoint in slice
                .endpoints
                .iter()
                .filter(|it| it.state == EndpointState::Ready && !it.pod.is_empty())
            {
                names.learn([endpoint.ip], |ip| {
                    pod(&key.service.namespace, &endpoint.pod, ip)
                });
            }
        }
        for node in view.nodes.values() {
            names.learn(of_node(node, view.live_map(&node.name)), |_| {
                CallerName::Node(node.name.clone())
            });
        }
        names
    }

    /// Takes the API server's word, which is newer than any map's. A finished pod's address may be another's by now.
    pub(crate) fn knowing(mut self, pods: &[Pod]) -> CallerNames {
        for pod in pods.iter().filter(|it| !it.host_network && !it.finished) {
            self.learn(pod.ips.iter().copied(), |ip| CallerName::Pod {
                namespace: pod.id.namespace.clone(),
                name: pod.id.name.clone(),
                ip,
            });
        }
        self
    }

    fn learn(
        &mut self,
        addresses: impl IntoIterator<Item = IpAddr>,
        name: impl Fn(IpAddr) -> CallerName,
    ) {
        for ip in addresses {
            self.0.entry(ip).and_modify(|known| *known = Some(name(ip)));
        }
    }

    pub(crate) fn turned_away(&self, refusal: &Refusal, node: &str) -> TurnedAway {
        TurnedAway::of(refusal, node, |ip| self.0.get(&ip)?.clone())
    }
}
