//! What an agent cannot do or see.

/// What a reduced mode is about. Its name is a metric's attribute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitKind {
    ApiServer,
    PortMap,
    Privileges,
    SandboxedPod,
    SockDiag,
    SocketOptions,
    /// One that a later release has written.
    Other(String),
}

impl LimitKind {
    const KNOWN: [LimitKind; 6] = [
        LimitKind::ApiServer,
        LimitKind::PortMap,
        LimitKind::Privileges,
        LimitKind::SandboxedPod,
        LimitKind::SockDiag,
        LimitKind::SocketOptions,
    ];

    pub fn as_str(&self) -> &str {
        match self {
            LimitKind::ApiServer => "api-server",
            LimitKind::PortMap => "port-map",
            LimitKind::Privileges => "privileges",
            LimitKind::SandboxedPod => "sandboxed-pod",
            LimitKind::SockDiag => "sock-diag",
            LimitKind::SocketOptions => "socket-options",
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
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub kind: LimitKind,
    /// A sentence that says what is missing, and what to do.
    pub detail: String,
}
