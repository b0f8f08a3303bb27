//! Finds what a destination stands for in the cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{anyhow, bail, ensure};
use futures::future::try_join_all;
use portwatch_cluster::Cluster;
use portwatch_diagnose::answers::{
    AtAddress, HostName, PodsToRead, PortFilter, Referred, Target, arguments, candidates, for_host,
    for_webhook, is_known,
};
use portwatch_model::cluster::{ClusterView, Coverage, Referrer};
use portwatch_model::{ObjectKind, Pod};

use super::destination::{Destination, Place};
use crate::kubectl::object_name::ObjectName;
use crate::kubectl::source::{explain, is_namespace_name, optional};

const LOOPBACK: &str = "a call to loopback stays in the caller's own pod or node; ask about that pod, as in `why pod/NAME`";

/// What a destination stands for.
pub(super) enum Meant {
    One(Target),
    Referrer(Referred),
    /// No Service or pod has this name, but a workload may. With a hint for the error to give if none has.
    Podless(ObjectName, Option<String>),
}

/// The pods of the namespaces that have been read.
#[derive(Default)]
pub(super) struct Pods(BTreeMap<String, Vec<Pod>>);

impl Pods {
    /// A name that no namespace can have has no pods, and must not become part of a URL.
    pub(super) async fn read(
        &mut self,
        cluster: &Cluster,
        namespace: &str,
    ) -> anyhow::Result<&[Pod]> {
        if is_namespace_name(namespace) && !self.0.contains_key(namespace) {
            let pods = cluster.list_pods(namespace).await;
            self.0.insert(
                namespace.into(),
                pods.map_err(|error| explain(error, "pods"))?,
            );
        }
        Ok(self.of(namespace))
    }

    pub(super) fn of(&self, namespace: &str) -> &[Pod] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }
}

/// What a destination is looked for in.
pub(super) struct Lookup<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) view: &'a ClusterView,
    /// That of a short name.
    pub(super) namespace: &'a str,
    pub(super) pods: &'a mut Pods,
}

/// The one thing that `what` may be. None if it is nothing.
fn only<T>(
    what: &str,
    mut all: Vec<T>,
    to_ask: impl Fn(&T) -> String,
) -> anyhow::Result<Option<T>> {
    let each = Vec::from_iter(all.iter().map(to_ask));
    ensure!(
        all.len() < 2,
        "{what} is ambiguous; try {}",
        candidates(&each)
    );
    Ok(all.pop())
}

impl Lookup<'_> {
    pub(super) async fn find(
        &mut self,
        Destination { place, ports }: Destination,
    ) -> anyhow::Result<Meant> {
        match place {
            Place::Address(ip) => self.address(ip, ports).await,
            Place::Object(ObjectName {
                kind: Some(ObjectKind::Node),
                name,
            }) => {
                ensure!(
                    ports.port.is_some(),
                    "why takes one port of a node, as in node/{name}:10250; for the whole node, try `findings node/{name}`"
                );
                let address = self
                    .view
                    .nodes
                    .get(&name)
                    .and_then(|it| it.addresses.first());
                let address = address
                    .ok_or_else(|| anyhow!("there is no node \"{name}\" with an address"))?;
                self.address(*address, ports).await
            }
            Place::Object(name) => Ok(self
                .object(&name, ports)
                .await?
                .map_or(Meant::Podless(name, None), Meant::One)),
            Place::Host(name) => self.host(name, ports).await,
            Place::Ingress(name) => {
                let all = self.cluster.list_ingresses(Some(self.namespace)).await;
                let mut all = all.map_err(|error| explain(error, Coverage::INGRESSES))?;
                all.retain(|it| it.object.name == name);
                let missing = || {
                    anyhow!(
                        "there is no Ingress \"{name}\" in namespace {}",
                        self.namespace
                    )
                };
                self.referrer(&name, all)?.ok_or_else(missing)
            }
            Place::Webhooks(kinds, name) => self.webhooks(&kinds, &name).await,
        }
    }

    async fn object(
        &mut self,
        name: &ObjectName,
        ports: PortFilter,
    ) -> anyhow::Result<Option<Target>> {
        let pods = self.pods.read(self.cluster, self.namespace).await?;
        let mut candidates = name.candidates(self.namespace).into_iter();
        let object = candidates.find(|it| is_known(self.view, pods, it));
        Ok(object.map(|it| Target::at_port(&it, ports)))
    }

    async fn address(&mut self, ip: IpAddr, ports: PortFilter) -> anyhow::Result<Meant> {
        ensure!(!ip.is_loopback() && !ip.is_unspecified(), LOOPBACK);
        let address = AtAddress::new(self.view, ip, ports);
        let of_pods = |error| explain(error, "pods");
        let pods = match address.pods_to_read() {
            PodsToRead::None => Vec::new(),
            PodsToRead::OfNode(node) => self.cluster.list_pods_on(node).await.map_err(of_pods)?,
            PodsToRead::AtAddress(namespaces) => {
                let mut pods = self.cluster.list_pods_at(ip).await.map_err(of_pods)?;
                for namespace in namespaces {
                    pods.extend_from_slice(self.pods.read(self.cluster, namespace).await?);
                }
                pods
            }
        };
        let target = only(&ip.to_string(), address.targets(&pods)?, Target::arguments)?;
        target
            .map(Meant::One)
            .ok_or_else(|| anyhow!("nothing has {ip}"))
    }

    /// A word with no dot and no port is first of all an object's name, as for kubectl.
    async fn host(&mut self, name: String, ports: PortFilter) -> anyhow::Result<Meant> {
        let (host, is_short) = (HostName::new(&name, self.namespace), !name.contains('.'));
        let object = ObjectName {
            kind: None,
            name: name.clone(),
        };
        let namesake = self.object(&object, ports).await?;
        if let Some(target) = namesake
            .clone()
            .filter(|_| is_short && ports.port.is_none())
        {
            return Ok(Meant::One(target));
        }
        let mut pods = Vec::new();
        for namespace in host.namespaces(self.view) {
            pods.extend_from_slice(self.pods.read(self.cluster, namespace).await?);
        }
        let mut targets = host.targets(self.view, &pods, ports);
        match namesake {
            // That it listens would be a false all-clear: a call to its name finds no address.
            Some(it)
                if targets.is_empty()
                    && ports.port.is_some()
                    && it.object.kind.workload().is_some() =>
            {
                let (namespace, workload) = (self.namespace, it.object.key());
                let tip = format!("try `why {}`", it.arguments());
                let tips = Vec::from_iter([tip].into_iter().chain(host.hint(self.view, ports)));
                bail!(
                    "there is no Service \"{name}\" in namespace {namespace}, and {workload} has no name in DNS without one; {}",
                    tips.join(", or ")
                )
            }
            Some(it) if targets.is_empty() || !is_short => targets.push(it),
            _ => {}
        }
        if let Some(target) = only(&name, targets, Target::arguments)? {
            return Ok(Meant::One(target));
        }
        if let Some(ip) = host.address(self.view) {
            return self.address(ip, ports).await;
        }
        ensure!(name != "localhost", LOOPBACK);
        let hint = host.hint(self.view, ports);
        if is_short {
            return Ok(Meant::Podless(object, hint));
        }
        let mut coverage = Coverage::default();
        let ingresses = optional(
            self.cluster.list_ingresses(None).await,
            Coverage::INGRESSES,
            &mut coverage,
        )?;
        let hint = hint.unwrap_or(match ingresses {
            Some(_) => "portwatch resolves no name, so give the address if you have it".into(),
            None => "you may not list ingresses, and one may have that host".into(),
        });
        let serving = ingresses
            .iter()
            .flatten()
            .filter_map(|it| for_host(it, &name));
        let ingress = self.referrer(&name, serving.collect())?;
        Ok(ingress.unwrap_or(Meant::Podless(object, Some(hint))))
    }

    /// A configuration's own name goes before that of a webhook.
    async fn webhooks(&self, kinds: &[ObjectKind], name: &str) -> anyhow::Result<Meant> {
        let list = async |kind: &ObjectKind| {
            let all = self.cluster.list_webhooks(kind).await;
            all.map_err(|error| explain(error, &format!("{}s", kind.as_str().to_lowercase())))
        };
        let all = try_join_all(kinds.iter().map(list)).await?.concat();
        let mut named = Vec::from_iter(all.iter().filter(|it| it.object.name == name).cloned());
        if named.is_empty() {
            named.extend(all.iter().filter_map(|it| for_webhook(it, name)));
        }
        match self.referrer(name, named)? {
            Some(meant) => Ok(meant),
            None => bail!("there is no webhook or webhook configuration \"{name}\""),
        }
    }

    fn referrer(&self, name: &str, all: Vec<Referrer>) -> anyhow::Result<Option<Meant>> {
        let referrer = only(name, all, |it| arguments(&it.object.key(), ""))?;
        Ok(referrer.map(|it| Meant::Referrer(Referred::by(self.view, &it))))
    }
}
