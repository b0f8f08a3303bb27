use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Invalid, ObjectRef, Owner, Port, Protocol, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// Something is failing now.
    Warning,
    /// Something will fail one day. The controller publishes these, once for each workload.
    Risk,
    /// Something happened. It never stays open.
    Notice,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Severity::Warning => "warning",
            Severity::Risk => "risk",
            Severity::Notice => "notice",
        }
    }

    /// The `type` of its Event.
    pub fn event_type(self) -> &'static str {
        if self == Severity::Warning {
            "Warning"
        } else {
            "Normal"
        }
    }
}

macro_rules! reasons {
    ($($reason:ident: $severity:ident,)*) => {
        /// The `reason` of an Event. `docs/findings.md` has a section for each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $($reason,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$reason,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Reason::$reason => stringify!($reason),)*
                }
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Reason::$reason => Severity::$severity,)*
                }
            }
        }
    };
}

reasons! {
    PortConflict: Warning,
    BindFailed: Warning,
    PortShadowed: Warning,
    PortShared: Warning,
    PortOrphaned: Warning,
    HostPortBlocked: Warning,
    TrafficBeforeReady: Warning,
    ReadyWithoutListener: Warning,
    PortUnreachable: Warning,
    EphemeralPortsLow: Warning,
    InvalidIgnore: Warning,
    PortInEphemeralRange: Risk,
    PortInNodePortRange: Risk,
    HostPortUndeclared: Risk,
    RolloutWillConflict: Risk,
    PortConflictResolved: Notice,
    PortMapChanged: Notice,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Reason {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Reason, Invalid> {
        let known = Reason::ALL
            .iter()
            .find(|reason| reason.as_str().eq_ignore_ascii_case(text));
        known
            .copied()
            .ok_or_else(|| Invalid("it is not a reason that portwatch reports".into()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub reason: Reason,
    /// Where it happens. None if it concerns no single node.
    pub node: Option<String>,
    /// The object that its Event goes on.
    pub on: ObjectRef,
    /// Who is affected.
    pub owner: Owner,
    /// The other party, if there is one.
    pub holder: Option<Owner>,
    pub protocol: Option<Protocol>,
    pub address: Option<IpAddr>,
    pub port: Option<Port>,
    /// A stable word for the cause, such as `replica`. It may be empty.
    pub cause: String,
    pub message: String,
    /// The message without other namespaces' pods, processes and peers.
    pub redacted: String,
    /// When it last happened, for what happens again and again rather than holds.
    pub occurred: Option<Time>,
}

/// Equal for one finding, whichever agent or controller finds it and when. It holds no PID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub String);

impl Finding {
    pub fn key(&self) -> Key {
        // Host processes share the Node, so there the owner tells findings apart.
        let owner = if self.on.namespace.is_none() {
            self.owner.identity()
        } else {
            String::new()
        };
        Key(format!(
            "{}\n{}\n{owner}\n{}\n{}\n{}\n{}",
            self.reason,
            self.on.identity(),
            self.protocol.map_or("", Protocol::as_str),
            self.port.map_or(0, Port::get),
            self.cause,
            self.holder
                .as_ref()
                .map(Owner::identity)
                .unwrap_or_default(),
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenFinding {
    pub finding: Arc<Finding>,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// A [`Severity::Notice`] is opened, and never closed.
    Opened,
    Recurred,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub kind: ChangeKind,
    /// When it happened, which can be before it was judged.
    pub at: Time,
    pub finding: Arc<Finding>,
    /// An annotation or a setting silences it: it is counted, and gets no Event.
    pub silenced: bool,
}
