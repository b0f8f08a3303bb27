//! What an agent cannot do or see.

/// What a reduced mode is about. Its name is a metric's attribute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LimitKind {
    ApiServer,
    Conntrack,
    PortMap,
    Privileges,
    Refusals,
    SandboxedPod,
    SockDiag,
    SocketOptions,
    Workloads,
    /// One that a later release has written.
    Other(String),
}

impl LimitKind {
    const KNOWN: [LimitKind; 9] = [
        LimitKind::Conntrack,
        LimitKind::Refusals,
        LimitKind::ApiServer,
        LimitKind::PortMap,
        LimitKind::Privileges,
        LimitKind::SandboxedPod,
        LimitKind::SockDiag,
        LimitKind::SocketOptions,
        LimitKind::Workloads,
    ];

    /// Many healthy nodes lack what it names, and all that an agent did without it is still done. So it fires no alert.
    pub fn is_optional(&self) -> bool {
        matches!(
            self,
            LimitKind::Conntrack | LimitKind::Refusals | LimitKind::Workloads
        )
    }

    pub fn as_str(&self) -> &str {
        match self {
            LimitKind::ApiServer => "api-server",
            LimitKind::Conntrack => "conntrack",
            LimitKind::PortMap => "port-map",
            LimitKind::Refusals => "refusals",
            LimitKind::Privileges => "privileges",
            LimitKind::SandboxedPod => "sandboxed-pod",
            LimitKind::SockDiag => "sock-diag",
            LimitKind::SocketOptions => "socket-options",
            LimitKind::Workloads => "workloads",
            LimitKind::Other(name) => name,
        }
    }
}

impl From<&str> for LimitKind {
    fn from(name: &str) -> LimitKind {
        let known = LimitKind::KNOWN
            .into_iter()
            .find(|kind| kind.as_str() == name);
        known.unwrap_or_else(|| LimitKind::Other(name.into()))
    }
}

/// A reduced mode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Limit {
    pub kind: LimitKind,
    /// A sentence that says what is missing, and what to do.
    pub detail: String,
}
