//! What the Tracker can ask of the host. Each query is a type, and has one type of reply.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::{
    Address, CallCounts, Connections, Flow, Flows, Listeners, NamespaceList, NetnsId, PodRef, Port,
    PortSockets, Protocol, Provenance, Socket, UnixHolder, UnixName, Walk,
};

/// Which processes are looked at for their namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// None, unless the tracer has seen a port open in a namespace that is not known, or a container's first call.
    Hinted,
    New,
    All,
}

/// How much a reply about listeners is to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The asker has the last reply, and need not hear it again if nothing points to a change.
    /// A new socket that [looks like a client's](crate::looks_like_client) is [`Holders::Unsought`].
    Changes,
    /// Every socket, with its holders.
    Full,
}

/// One type of query.
pub trait Ask: Into<Query> {
    type Reply;

    /// None if the exchange has no reply, or is of another type of query.
    fn reply_in(exchange: Exchange) -> Option<Self::Reply>;
}

macro_rules! queries {
    ($($(#[$doc:meta])* $variant:ident: $query:ident { $($field:ident: $kind:ty),* } -> $reply:ty;)*) => {
        /// Any query.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Query {
            $($variant($query),)*
        }

        /// A query with its reply. There is none if what it asks about has gone, or cannot be read.
        #[derive(Clone, Debug)]
        pub enum Exchange {
            $($variant($query, Option<$reply>),)*
        }

        impl Query {
            pub fn unanswered(self) -> Exchange {
                match self {
                    $(Query::$variant(query) => Exchange::$variant(query, None),)*
                }
            }
        }

        impl Exchange {
            pub fn query(&self) -> Query {
                match self {
                    $(Exchange::$variant(query, _) => Query::$variant(*query),)*
                }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $query {
                $(pub $field: $kind,)*
            }

            impl From<$query> for Query {
                fn from(query: $query) -> Query {
                    Query::$variant(query)
                }
            }

            impl Ask for $query {
                type Reply = $reply;

                fn reply_in(exchange: Exchange) -> Option<$reply> {
                    match exchange {
                        Exchange::$variant(_, reply) => reply,
                        _ => None,
                    }
                }
            }
        )*
    };
}

queries! {
    /// Which namespaces exist.
    Namespaces: AskNamespaces { depth: Depth } -> NamespaceList;
    /// A namespace's TCP listeners and unconnected UDP sockets.
    Listeners: AskListeners { netns: NetnsId, detail: Detail, room: usize } -> Listeners;
    /// The sockets on one port, with their holders. Those that overlap `address` have a cap of their own.
    Port: AskPort { netns: NetnsId, protocol: Protocol, port: Port, address: Address, listeners_only: bool } -> PortSockets;
    /// The connections on one local port, without their holders.
    Connected: AskConnected { netns: NetnsId, protocol: Protocol, port: Port } -> Vec<Socket>;
    /// A namespace's connections, as counts.
    Connections: AskConnections { netns: NetnsId } -> Connections;
    /// The TCP connections of a namespace, or those that came to one of its ports.
    Walk: AskWalk { netns: NetnsId, port: Option<Port> } -> Walk;
    /// The namespace's own addresses.
    Addresses: AskAddresses { netns: NetnsId } -> Vec<IpAddr>;
    /// The ids of the containers that have a process in the namespace.
    Containers: AskContainers { netns: NetnsId } -> Vec<String>;
    /// The pods that the kubelet keeps logs of, whether or not the API server has them.
    PodNames: AskPodNames {} -> Vec<Arc<PodRef>>;
    /// Where a process comes from.
    Provenance: AskProvenance { pid: u32 } -> Provenance;
    /// The calls and drops since the last such query, in every namespace. There is no reply without eBPF.
    Calls: AskCalls {} -> CallCounts;
    /// The flows to one port of the namespace's own addresses that NAT leads elsewhere, and that may be going unanswered.
    /// All such queries of a batch cost one reading of conntrack.
    Flows: AskFlows { netns: NetnsId, protocol: Protocol, port: Port } -> Vec<Flows>;
    /// Where NAT has led the latest unanswered try of a call, if conntrack has one. All such queries of a batch cost one reading.
    Lead: AskLead { netns: NetnsId, flow: Flow } -> Option<SocketAddr>;
    /// Who has a Unix socket's name.
    UnixHolder: AskUnixHolder { netns: NetnsId, name: UnixName } -> UnixHolder;
}

impl Query {
    pub fn netns(self) -> Option<NetnsId> {
        match self {
            Query::Namespaces(_) | Query::PodNames(_) | Query::Provenance(_) | Query::Calls(_) => {
                None
            }
            Query::Listeners(AskListeners { netns, .. })
            | Query::Port(AskPort { netns, .. })
            | Query::Flows(AskFlows { netns, .. })
            | Query::Lead(AskLead { netns, .. })
            | Query::UnixHolder(AskUnixHolder { netns, .. })
            | Query::Connected(AskConnected { netns, .. })
            | Query::Connections(AskConnections { netns })
            | Query::Walk(AskWalk { netns, .. })
            | Query::Addresses(AskAddresses { netns })
            | Query::Containers(AskContainers { netns }) => Some(netns),
        }
    }
}

/// What the host gives for a query.
#[derive(Clone, Debug)]
pub struct Answer {
    pub exchange: Exchange,
    /// The processor time that it took.
    pub cost: Duration,
}

impl Answer {
    pub fn query(&self) -> Query {
        self.exchange.query()
    }
}
