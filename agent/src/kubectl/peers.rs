//! `portwatch peers KIND/NAME [PORT]`

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use portwatch_cluster::MapPart;
use portwatch_diagnose::answers::{
    Asked, Connected, Peer, PeerName, Server, Sight, Unread, Weight,
};
use portwatch_diagnose::{name_nodes, span};
use portwatch_model::cluster::ClusterView;
use portwatch_model::{ObjectKey, ObjectKind, ObjectRef, Pod, Port, Protocol};
use serde_json::{Value, json};

use super::object_name::ObjectName;
use super::port_query::PortQuery;
use super::source::{Source, explain, namespace_of, read_ports};
use crate::output::json::{object_json, timestamp};
use crate::output::table::Table;
use crate::output::{Output, joined, nothing, port_name};

/// The flags of `peers`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Service, a pod, a workload or a node, such as deploy/db or node/node-a
    #[arg(value_name = "KIND/NAME")]
    object: ObjectName,
    /// Only the callers of this TCP port
    port: Option<PortQuery>,
    /// Its namespace [default: the context's]
    #[arg(short = 'n', long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let protocol = args.port.and_then(|it| it.protocol);
    ensure!(
        protocol.is_none_or(|it| it == Protocol::Tcp),
        "only a TCP port has connections that can be read"
    );
    let cluster = args.source.cluster().await?;
    let namespace = namespace_of(args.namespace, &cluster)?;
    let nodes = args.source.filter(MapPart::Whole);
    let (view, pods) = tokio::join!(read_ports(&cluster, nodes), cluster.list_pods(&namespace));
    let (mut view, mut pods) = (view?, pods.map_err(|error| explain(error, "pods"))?);
    view.maps.retain(|node, _| view.nodes.contains_key(node));
    let (subject, servers) = servers(
        &args.object,
        &namespace,
        args.port.map(|it| it.port),
        &view,
        &pods,
    )?;

    let mut answer = Connected::to(&servers, &view, &pods);
    // A map can lack a new pod for a minute.
    if !answer.addresses().is_empty() {
        // They only help to name callers, so a list that fails is passed over.
        view.slices = cluster
            .list_slices(None)
            .await
            .ok()
            .map(BTreeMap::from_iter);
        pods.extend(
            cluster
                .pods_at(&Connected::to(&servers, &view, &pods).addresses())
                .await,
        );
        answer = Connected::to(&servers, &view, &pods);
    }
    let mut sight = Sight::of(&view, Asked::HostPorts);
    let unread = Vec::from_iter(
        answer
            .unread
            .iter()
            .map(|(why, servers)| unread(*why, servers)),
    );
    let Some(read) = answer.read else {
        bail!(
            "cannot tell who is connected. {}",
            joined(unread.iter().chain(sight.notes(Weight::Remark)), " ")
        );
    };
    unread
        .into_iter()
        .for_each(|line| sight.add(Weight::Gap, line));
    let age = span(view.now.since(read));
    let data = || {
        let peers = Value::from_iter(answer.peers.iter().map(to_json));
        json!({"object": object_json(&subject), "read": timestamp(read), "complete": answer.unread.is_empty(), "peers": peers})
    };
    let text = || {
        Ok(match answer.peers[..] {
            [] if answer.unread.is_empty() => nothing(&format!(
                "No connections, as of {age} ago. That is a sample, which can miss short connections."
            )),
            [] => nothing(&format!(
                "No connections to those that were read, as of {age} ago."
            )),
            _ => format!(
                "{}\nAs of {age} ago.\n",
                table(&answer.peers, args.output.is_wide())
            ),
        })
    };
    args.output.print(&sight, data, text)
}

fn servers(
    given: &ObjectName,
    namespace: &str,
    port: Option<Port>,
    view: &ClusterView,
    pods: &[Pod],
) -> anyhow::Result<(ObjectKey, Vec<Server>)> {
    let name = &given.name;
    if given.kind == Some(ObjectKind::Node) {
        ensure!(view.nodes.contains_key(name), "there is no node \"{name}\"");
        return Ok((
            ObjectRef::node(name).key(),
            Server::of_node(view, name, port),
        ));
    }
    for object in given.candidates(namespace) {
        let servers = match view.services.get(&object.key()) {
            Some(service) => {
                let servers = Server::of_service(service, pods, port);
                let servers =
                    servers.with_context(|| format!("{} has no such TCP port", object.key()))?;
                ensure!(
                    !servers.is_empty(),
                    "{} selects no running pod",
                    object.key()
                );
                servers
            }
            None => Server::of_object(&object, pods, port),
        };
        if !servers.is_empty() {
            return Ok((object.key(), servers));
        }
    }
    let kind = given
        .kind
        .as_ref()
        .map_or("Service, pod or workload", ObjectKind::as_str);
    bail!("no {kind} \"{name}\" is running in namespace {namespace}")
}

fn unread(why: Unread, servers: &[String]) -> String {
    let servers = name_nodes(servers);
    match why {
        Unread::NoMap => format!("No current port map has {servers}."),
        Unread::Off => format!(
            "The agent of {servers} reads no peers: agent.peers is false, or the agent is older."
        ),
        Unread::NotYet => format!(
            "The connections of {servers} have not been read yet, are out of sight, or do not all fit in the port map."
        ),
    }
}

fn to_json(peer: &Peer) -> Value {
    let (kind, namespace, name) = match &peer.name {
        PeerName::Workload(party) => (
            party.kind.as_str(),
            party.namespace.clone(),
            party.name.clone(),
        ),
        PeerName::Node(name) => ("Node", None, Some(name.clone())),
        PeerName::Address(ip) => ("Address", None, Some(ip.to_string())),
        PeerName::Within => ("Self", None, None),
        PeerName::Others => ("Others", None, None),
    };
    json!({
        "port": peer.port.get(),
        "peer": {"kind": kind, "namespace": namespace, "name": name},
        "connections": peer.connections,
        "pods": peer.pods,
    })
}

fn table(peers: &[Peer], is_wide: bool) -> String {
    let mut table = Table::new(["PORT", "PEER", "CONNECTIONS", "PODS"]);
    for peer in peers {
        let name = match &peer.name {
            PeerName::Workload(party) => party.to_string(),
            PeerName::Node(name) => format!("node {name}"),
            PeerName::Address(ip) => ip.to_string(),
            PeerName::Within => "the pod itself or its mesh proxy".into(),
            PeerName::Others => "others".into(),
        };
        let pods = match peer.pods.len() {
            count @ 1.. if !is_wide => count.to_string(),
            _ => joined(&peer.pods, ","),
        };
        table.add(
            [
                port_name(peer.port, Protocol::Tcp),
                name,
                peer.connections.to_string(),
                pods,
            ],
            None,
        );
    }
    table.render()
}
